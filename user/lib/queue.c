#include "lib/queue.h"

#include <string.h>

#include "base/error.h"

int queue_choose(uint32_t *option, const char *name, uint32_t fallback, uint32_t limit)
{
	if (*option > limit)
		return FAIL(EINVAL, "%s can be %u at most, not %u", name, limit, *option);
	if (!*option)
		*option = fallback;
	return 0;
}

int queue_init(struct queue *queue, struct mroce_context *context, uint32_t depth,
	       uint32_t entry_bytes)
{
	*queue = (struct queue){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.depth = round_up_to_power_of_two(depth),
		.entry_bytes = entry_bytes,
	};

	int error = heap_alloc(&context->heap, mrc_ring_bytes(queue->depth, entry_bytes),
			       BLOCK_QUEUE, &queue->block);

	if (!error)
		queue->header = (struct mrc_ring_header *)queue->block->address;
	return error;
}

void queue_clear(struct queue *queue)
{
	memset(queue->header, 0, sizeof(*queue->header));
	queue->index = 0;
}

void queue_free(struct queue *queue, struct mroce_context *context)
{
	heap_release(&context->heap, queue->block);
}
