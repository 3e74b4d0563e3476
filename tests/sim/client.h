/* A program's side of the shared queues. It posts and polls as libmroce does. */
#pragma once

#include "memory.h"

struct queue {
	struct mrc_ring ring;
	struct mrc_ring_header *header;
	uint32_t index;
	uint32_t max_buffers;
};

struct client {
	struct memory memory;
	struct queue completions;
};

static inline struct host *client_host(const struct client *client)
{
	return client->memory.process.host;
}

void queue_init(struct queue *queue, struct client *client, uint32_t depth, uint32_t entry_bytes);
void *queue_entry(const struct queue *queue, uint32_t index);

static inline bool queue_has_room(const struct queue *queue)
{
	return queue->index - queue->header->device_index.value < queue->ring.depth;
}

void client_create_cq(struct client *client, uint32_t depth);

/* Returns false if there is no completion. */
bool client_poll(struct client *client, struct mrc_completion_entry *completion);

/* An inline request's bytes come from `list` too. */
void client_post_send(struct client *client, struct queue *queue, uint32_t tag_index,
		      const struct mrc_send_entry *request, const struct buffer *list);

/* `set` and `index` say what to ring if the queue is armed. */
void client_post_receive(struct client *client, struct queue *queue, struct mrc_pending *set,
			 uint32_t index, const struct mrc_work *request, const struct buffer *list);
