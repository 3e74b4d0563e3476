/* Shared receive queues. */
#include "base/error.h"
#include "lib/queue.h"
#include "lib/sized.h"

static void free_srq(struct mroce_srq *srq)
{
	queue_free(&srq->receives, srq->handle.context);
	handle_free(&srq->handle);
}

static int set_up(struct mroce_srq *srq, const struct mroce_srq_options *options)
{
	int error = queue_init(&srq->receives, srq->handle.context, options->depth,
			       mrc_receive_entry_bytes(options->max_buffers));

	if (error)
		return error;

	struct mrc_request request = {.type = MRC_REQUEST_SRQ_CREATE,
				      .srq = queue_describe(&srq->receives)};
	struct mrc_response response;

	error = handle_create(&srq->handle, &request, &response, false);
	if (error)
		return error;
	srq->receives.max_buffers = options->max_buffers;
	srq->doorbell_index = response.doorbell_index;
	return 0;
}

int mroce_srq_create(struct mroce_context *context, const struct mroce_srq_options *options,
		     struct mroce_srq **srq)
{
	struct mroce_srq_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (!error)
		error = queue_choose(&known.depth, "an SRQ's depth", DEFAULT_SRQ_DEPTH,
				     MROCE_MAX_QUEUE_DEPTH);
	if (!error)
		error = queue_choose(&known.max_buffers, "max_buffers", 1, MROCE_MAX_BUFFERS);
	if (error)
		return error;

	struct mroce_srq *self = handle_alloc(context, sizeof(*self));

	if (!self)
		return -ENOMEM;
	error = set_up(self, &known);
	if (error)
		free_srq(self);
	else
		*srq = self;
	return error;
}

int mroce_srq_destroy(struct mroce_srq *srq)
{
	int error = srq ? context_destroy_object(srq->handle.context, srq->handle.id) : 0;

	if (srq && !error)
		free_srq(srq);
	return error;
}

uint32_t mroce_srq_count(struct mroce_srq *srq)
{
	struct mrc_ring_header *header = srq->receives.header;
	uint32_t taken = mrc_load(&header->device_index.value);

	return mrc_load(&header->client_index.value) - taken;
}
