/* A program's end of a shared ring. */
#pragma once

#include "proto/ring.h"
#include "report.h"

struct queue {
	struct mrc_ring ring;
	struct mrc_ring_header *header;
	uint32_t index;
	uint32_t max_buffers;
};

static inline void *queue_entry(const struct queue *queue, uint32_t index)
{
	return (uint8_t *)queue->header +
	       mrc_ring_slot(queue->ring.depth, index, queue->ring.entry_bytes);
}

static inline bool queue_has_room(const struct queue *queue)
{
	return queue->index - queue->header->device_index.value < queue->ring.depth;
}

/* After an entry has been written or read. */
static inline void queue_advance(struct queue *queue)
{
	queue->header->client_index.value = ++queue->index;
}

/* Returns false if there is no completion. */
static inline bool queue_poll(struct queue *queue, struct mrc_completion_entry *completion)
{
	const struct mrc_completion_entry *entry = queue_entry(queue, queue->index);

	CHECK(!queue->header->failed.value, "a completion queue with room for all has overflowed");
	if (entry->stamp != queue->index + 1)
		return false;
	*completion = *entry;
	queue_advance(queue);
	return true;
}
