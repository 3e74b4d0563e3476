/* The client's end of a shared ring, and the objects made of them. */
#pragma once

#include "lib/context.h"

struct queue {
	pthread_mutex_t lock;
	struct block *block;
	struct mrc_ring_header *header;
	uint32_t depth;
	uint32_t index; /* the client's: entries posted or taken */
};

struct mroce_cq {
	struct handle handle;
	struct queue completions;
};

struct mroce_qp {
	struct handle handle;
	struct queue sends;
	struct queue receives;
	uint32_t number;
	uint32_t doorbell_index;
	uint64_t max_message; /* zero until it is connected */
};

struct queue_shape {
	const char *name;
	uint32_t default_depth;
	uint32_t max_depth;
	size_t entry_bytes;
};

int queue_init(struct queue *queue, struct mroce_context *context, const struct queue_shape *shape,
	       uint32_t depth);

/* Accepts a queue that is all zeros. */
void queue_free(struct queue *queue, struct mroce_context *context);

static inline struct mrc_location queue_location(const struct queue *queue)
{
	return block_location(queue->block, queue->header);
}

static inline void *queue_entry(const struct queue *queue, uint32_t index, size_t entry_bytes)
{
	return (uint8_t *)queue->header + mrc_ring_slot(queue->depth, index, entry_bytes);
}
