/* Tags: sizing their rings, and adding them to a QP. */
#include <stdlib.h>

#include "base/error.h"
#include "lib/qp.h"
#include "lib/sized.h"
#include "proto/state.h"

_Static_assert(MROCE_MAX_BUFFERS == MRC_MAX_SEGMENTS && MROCE_MAX_INLINE == MRC_MAX_INLINE,
	       "the API's limits are the rings'");

static int choose_sizes(struct mroce_tag_options *options)
{
	int error = queue_choose(&options->send_depth, "send_depth", DEFAULT_QUEUE_DEPTH,
				 MROCE_MAX_QUEUE_DEPTH);

	if (!error)
		error = queue_choose(&options->receive_depth, "receive_depth", DEFAULT_QUEUE_DEPTH,
				     MROCE_MAX_QUEUE_DEPTH);
	if (!error)
		error = queue_choose(&options->max_send_buffers, "max_send_buffers", 1,
				     MROCE_MAX_BUFFERS);
	if (!error)
		error = queue_choose(&options->max_receive_buffers, "max_receive_buffers", 1,
				     MROCE_MAX_BUFFERS);
	if (!error)
		error = queue_choose(&options->max_inline, "max_inline",
				     options->max_send_buffers *
					     (uint32_t)sizeof(struct mrc_segment),
				     MROCE_MAX_INLINE);
	return error;
}

/* See MRC_MAX_RING_DEPTH. */
static uint32_t ring_depth(uint32_t depth, bool is_unordered)
{
	return round_up_to_power_of_two(depth) + (is_unordered ? MRC_MESSAGE_WINDOW : 0);
}

static int make_rings(struct mroce_tag *tag, const struct mroce_tag_options *options)
{
	struct mroce_context *context = tag->qp->handle.context;
	uint32_t flags = options->flags;
	uint32_t entries_per_send = flags & MROCE_QUEUE_SERIAL_WRITES ? 2 : 1;
	int error =
		queue_init(&tag->sends, context,
			   ring_depth(options->send_depth * entries_per_send,
				      flags & MROCE_QUEUE_UNORDERED_SENDS),
			   mrc_send_entry_bytes(options->max_send_buffers, options->max_inline));

	if (error)
		return error;
	if (options->srq)
		return queue_init(&tag->receives, context,
				  MIN(options->receive_depth, MRC_MESSAGE_WINDOW),
				  options->srq->receives.entry_bytes);
	return queue_init(
		&tag->receives, context,
		ring_depth(options->receive_depth, flags & MROCE_QUEUE_UNORDERED_RECEIVES),
		mrc_receive_entry_bytes(options->max_receive_buffers));
}

static struct mrc_tag_request describe(const struct mroce_tag *tag,
				       const struct mroce_tag_options *options)
{
	uint64_t send_cq = options->send_cq ? options->send_cq->handle.id : tag->qp->send_cq;
	uint64_t receive_cq = options->send_cq ? send_cq : tag->qp->receive_cq;

	return (struct mrc_tag_request){
		.sends = queue_describe(&tag->sends),
		.receives = queue_describe(&tag->receives),
		.send_cq = send_cq,
		.receive_cq = options->receive_cq ? options->receive_cq->handle.id : receive_cq,
		.srq = options->srq ? options->srq->handle.id : 0,
		.flags = options->flags,
		.has_sequence = options->sequence != NULL,
		.sequence = options->sequence ? *options->sequence : (struct mroce_sequence){0},
	};
}

int tag_init(struct mroce_tag *tag, struct mroce_qp *qp, struct mroce_tag_options options,
	     struct mrc_tag_request *request)
{
	tag->qp = qp;

	const char *objection = mrc_queue_flags_objection(options.flags);

	if (objection)
		return FAIL(EINVAL, "%s", objection);

	int error = choose_sizes(&options);

	if (!error)
		error = make_rings(tag, &options);
	if (error)
		return error;
	tag->sends.max_buffers = options.max_send_buffers;
	tag->receives.max_buffers = options.max_receive_buffers;
	tag->max_inline = options.max_inline;
	tag->flags = options.flags;
	tag->has_srq = options.srq != NULL;
	*request = describe(tag, &options);
	return 0;
}

void tag_free_rings(struct mroce_tag *tag)
{
	queue_free(&tag->sends, tag->qp->handle.context);
	queue_free(&tag->receives, tag->qp->handle.context);
}

static int set_up(struct mroce_tag *tag, struct mroce_qp *qp, uint32_t number,
		  const struct mroce_tag_options *options)
{
	struct mroce_context *context = qp->handle.context;
	struct mrc_request request = {.type = MRC_REQUEST_TAG_CREATE, .object = qp->handle.id};
	struct mrc_response response;
	int error = tag_init(tag, qp, *options, &request.tag);

	request.tag.number = tag->number = number;
	if (!error)
		error = context_call(context, &request, &response, NULL, 0);
	if (error)
		return error;
	tag->doorbell_index = response.doorbell_index;
	pthread_mutex_lock(&context->handle_lock);
	LIST_INSERT_HEAD(&qp->further_tags, tag, link);
	pthread_mutex_unlock(&context->handle_lock);
	return 0;
}

int mroce_tag_create(struct mroce_qp *qp, uint32_t number, const struct mroce_tag_options *options,
		     struct mroce_tag **tag)
{
	struct mroce_tag_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (!number || number >= MROCE_MAX_TAGS)
		return FAIL(EINVAL, "a further tag's number is from 1 to %d, not %u",
			    MROCE_MAX_TAGS - 1, number);

	struct mroce_tag *self = calloc(1, sizeof(*self));

	if (!self)
		return FAIL(ENOMEM, "out of memory");
	error = set_up(self, qp, number, &known);
	if (error) {
		tag_free_rings(self);
		free(self);
		return error;
	}
	*tag = self;
	return 0;
}
