/* Queue pairs: making, resetting and destroying them. */
#include "lib/qp.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "lib/sized.h"

void qp_forget_tags(struct mroce_qp *qp)
{
	for (struct mroce_tag *tag = LIST_FIRST(&qp->further_tags), *next; tag; tag = next) {
		next = LIST_NEXT(tag, link);
		free(tag);
	}
}

static void free_qp(struct mroce_qp *qp)
{
	struct mroce_tag *tag;

	tag_free_rings(&qp->first_tag);
	LIST_FOREACH(tag, &qp->further_tags, link)
		tag_free_rings(tag);
	qp_forget_tags(qp);
	handle_free(&qp->handle);
}

static struct mroce_tag_options first_tag_options(const struct mroce_qp_options *options)
{
	return (struct mroce_tag_options){
		.srq = options->srq,
		.send_depth = options->send_depth,
		.receive_depth = options->receive_depth,
		.flags = options->flags,
		.max_send_buffers = options->max_send_buffers,
		.max_receive_buffers = options->max_receive_buffers,
		.max_inline = options->max_inline,
	};
}

int qp_copy_settings(char copy[MRC_SETTINGS_BYTES], const char *settings)
{
	if (settings && !memccpy(copy, settings, 0, MRC_SETTINGS_BYTES))
		return FAIL(EINVAL, "a QP's settings can have %d characters at most",
			    MRC_SETTINGS_BYTES - 1);
	return 0;
}

static int set_up(struct mroce_qp *qp, const struct mroce_qp_options *options)
{
	struct mrc_request request = {
		.type = MRC_REQUEST_QP_CREATE,
		.qp = {.max_mtu = options->max_mtu,
		       .flows = options->flows,
		       .domain = options->domain,
		       .number_bits = options->number_bits},
	};
	struct mrc_response response;

	qp->handle.kind = HANDLE_QP;
	qp->handle.user = options->user;
	qp->send_cq = options->send_cq->handle.id;
	qp->receive_cq = options->receive_cq ? options->receive_cq->handle.id : qp->send_cq;
	if (options->profile)
		memcpy(request.qp.profile, options->profile, strlen(options->profile) + 1);

	int error = tag_init(&qp->first_tag, qp, first_tag_options(options), &request.qp.tag);

	if (!error)
		error = qp_copy_settings(request.qp.settings, options->settings);
	if (!error)
		error = handle_create(&qp->handle, &request, &response, false);
	if (error)
		return error;
	qp->number = response.number;
	qp->first_tag.doorbell_index = response.doorbell_index;
	return 0;
}

int mroce_qp_create(struct mroce_context *context, const struct mroce_qp_options *options,
		    struct mroce_qp **qp)
{
	struct mroce_qp_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (!known.send_cq)
		return FAIL(EINVAL, "a QP needs a completion queue; set send_cq");
	if (known.profile && strlen(known.profile) >= MRC_PROFILE_BYTES)
		return FAIL(EINVAL, "a profile's name has %d characters at most",
			    MRC_PROFILE_BYTES - 1);

	struct mroce_qp *self = handle_alloc(context, sizeof(*self));

	if (!self)
		return -ENOMEM;
	error = set_up(self, &known);
	if (error)
		free_qp(self);
	else
		*qp = self;
	return error;
}

int mroce_qp_destroy(struct mroce_qp *qp)
{
	int error = qp ? context_destroy_object(qp->handle.context, qp->handle.id) : 0;

	if (qp && !error)
		free_qp(qp);
	return error;
}

static void clear_tag(struct mroce_tag *tag)
{
	queue_clear(&tag->sends);
	queue_clear(&tag->receives);
	tag->is_held = false;
}

int mroce_qp_reset(struct mroce_qp *qp, uint32_t flags)
{
	struct mroce_context *context = qp->handle.context;
	struct mrc_request request = {
		.type = MRC_REQUEST_QP_RESET, .object = qp->handle.id, .reset_flags = flags};
	struct mrc_response response;
	struct mroce_tag *tag;

	if (flags & ~(uint32_t)MROCE_RESET_KEEP_NUMBER)
		return FAIL(EINVAL, "the flags have a bit that this version does not know");

	int error = context_call(context, &request, &response, NULL, 0);

	if (error)
		return error;
	qp->number = response.number;
	qp->max_message = 0;
	clear_tag(&qp->first_tag);
	pthread_mutex_lock(&context->handle_lock);
	LIST_FOREACH(tag, &qp->further_tags, link)
		clear_tag(tag);
	qp->handle.resets++;
	pthread_mutex_unlock(&context->handle_lock);
	return 0;
}

struct mroce_tag *mroce_qp_first_tag(struct mroce_qp *qp)
{
	return &qp->first_tag;
}

uint32_t mroce_qp_number(const struct mroce_qp *qp)
{
	return qp->number;
}

int mroce_qp_query(struct mroce_qp *qp, struct mroce_qp_info *info)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_QUERY, .object = qp->handle.id};
	struct mrc_response response;
	int error = sized_check(info);

	if (!error)
		error = context_call(qp->handle.context, &request, &response, NULL, 0);
	if (!error)
		sized_write(info, &response.qp, sizeof(response.qp));
	return error;
}
