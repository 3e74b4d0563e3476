/* A program's side of the shared queues. It posts and polls as libmroce does. */
#pragma once

#include "memory.h"
#include "queue.h"

struct client {
	struct memory memory;
	struct queue completions;
};

static inline struct host *client_host(const struct client *client)
{
	return client->memory.process.host;
}

void queue_init(struct queue *queue, struct client *client, uint32_t depth, uint32_t entry_bytes);
void client_create_cq(struct client *client, uint32_t depth);

/* An inline request's bytes come from `list` too. */
void client_post_send(struct client *client, struct queue *queue, uint32_t tag_index,
		      const struct mrc_send_entry *request, const struct buffer *list);

/* `set` and `index` say what to ring if the queue is armed. */
void client_post_receive(struct client *client, struct queue *queue, struct mrc_pending *set,
			 uint32_t index, const struct mrc_work *request, const struct buffer *list);
