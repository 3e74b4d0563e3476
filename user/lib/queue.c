#include "lib/queue.h"

#include "base/error.h"

int queue_init(struct queue *queue, struct mroce_context *context, const struct queue_shape *shape,
	       uint32_t depth)
{
	if (depth > shape->max_depth)
		return FAIL(EINVAL, "a %s can have %u entries at most, not %u", shape->name,
			    shape->max_depth, depth);
	*queue = (struct queue){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.depth = round_up_to_power_of_two(depth ? depth : shape->default_depth),
	};

	int error = heap_alloc(&context->heap, mrc_ring_bytes(queue->depth, shape->entry_bytes),
			       BLOCK_LIBRARY, &queue->block);

	if (!error)
		queue->header = (struct mrc_ring_header *)queue->block->address;
	return error;
}

void queue_free(struct queue *queue, struct mroce_context *context)
{
	heap_release(&context->heap, queue->block);
}
