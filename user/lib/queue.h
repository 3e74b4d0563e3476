/* The client's end of a shared ring, and the objects that are little more than one. */
#pragma once

#include "lib/context.h"

/* Every entry is kernel memory, used or not. An SRQ's are shared among many QPs. */
#define DEFAULT_QUEUE_DEPTH 64
#define DEFAULT_SRQ_DEPTH 256

struct queue {
	pthread_mutex_t lock;
	struct block *block;
	struct mrc_ring_header *header;
	uint32_t depth;
	uint32_t entry_bytes;
	uint32_t index;	      /* the client's: entries posted or taken */
	uint32_t max_buffers; /* in one work request */
};

struct mroce_cq {
	struct handle handle;
	struct queue completions;
	/* Only hints, so threads may overwrite each other's. */
	uint32_t long_waits; /* in a row */
	uint32_t backlog;    /* as the latest completion has it */
};

struct mroce_srq {
	struct handle handle;
	struct queue receives;
	uint32_t doorbell_index;
};

/* Checks an option against its limit, and replaces zero by the default. */
int queue_choose(uint32_t *option, const char *name, uint32_t fallback, uint32_t limit);

/* The depth is rounded up to a power of two. */
int queue_init(struct queue *queue, struct mroce_context *context, uint32_t depth,
	       uint32_t entry_bytes);

/* Makes the queue as new. The device must have let go of it. */
void queue_clear(struct queue *queue);

/* Accepts a queue that is all zeros. */
void queue_free(struct queue *queue, struct mroce_context *context);

static inline struct mrc_location queue_location(const struct queue *queue)
{
	return block_location(queue->block, queue->header);
}

static inline struct mrc_queue_request queue_describe(const struct queue *queue)
{
	return (struct mrc_queue_request){queue_location(queue), queue->depth, queue->entry_bytes};
}

static inline void *queue_entry(const struct queue *queue, uint32_t index)
{
	return (uint8_t *)queue->header + mrc_ring_slot(queue->depth, index, queue->entry_bytes);
}
