/* Changing and ending a QP or one of its tags. */
#include <stdlib.h>

#include "base/error.h"
#include "lib/qp.h"
#include "proto/wire.h"

static int call(struct mroce_qp *qp, struct mrc_request *request)
{
	struct mrc_response response;

	request->object = qp->handle.id;
	return context_call(qp->handle.context, request, &response, NULL, 0);
}

static int call_on_tag(struct mroce_tag *tag, enum mrc_request_type type)
{
	return call(tag->qp, &(struct mrc_request){.type = type, .tag.number = tag->number});
}

int mroce_qp_configure(struct mroce_qp *qp, const char *settings)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_CONFIGURE, .settings = ""};
	int error = qp_copy_settings(request.settings, settings);

	return error ? error : call(qp, &request);
}

int mroce_qp_flush(struct mroce_qp *qp)
{
	int error = call(qp, &(struct mrc_request){.type = MRC_REQUEST_QP_FLUSH});

	/* One that was never connected has no MTU, and now takes sends only to flush them. */
	if (!error)
		mrc_compare_swap(&qp->max_message, 0,
				 (uint64_t)MRC_MAX_MTU * MRC_MAX_MESSAGE_PACKETS);
	return error;
}

int mroce_tag_set_sequence(struct mroce_tag *tag, const struct mroce_sequence *sequence)
{
	struct mrc_request request = {.type = MRC_REQUEST_TAG_SEQUENCE, .tag.number = tag->number};

	if (!sequence)
		return FAIL(EINVAL, "the sequence is NULL");
	request.tag.sequence = *sequence;
	/* The daemon may not have seen a request that is posted. */
	pthread_mutex_lock(&tag->sends.lock);

	int error = tag->sends.index
			    ? FAIL(EBUSY, "the tag has had a send request; reset the QP first")
			    : call(tag->qp, &request);

	pthread_mutex_unlock(&tag->sends.lock);
	return error;
}

int mroce_tag_flush(struct mroce_tag *tag)
{
	return call_on_tag(tag, MRC_REQUEST_TAG_FLUSH);
}

int mroce_tag_destroy(struct mroce_tag *tag)
{
	if (!tag)
		return 0;

	struct mroce_context *context = tag->qp->handle.context;
	int error = call_on_tag(tag, MRC_REQUEST_TAG_DESTROY);

	/* If the daemon has gone, so has the tag. */
	if (error && error != -EPIPE)
		return error;
	/* Tag 0 is a part of its QP, and keeps its rings for as long. */
	if (!tag->number) {
		tag->qp->lacks_first_tag = true;
		return 0;
	}
	pthread_mutex_lock(&context->handle_lock);
	LIST_REMOVE(tag, link);
	pthread_mutex_unlock(&context->handle_lock);
	tag_free_rings(tag);
	free(tag);
	return 0;
}
