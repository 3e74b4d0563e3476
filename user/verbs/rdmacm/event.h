/* Channels, and the events in them. */
#pragma once

#include "verbs/mailbox.h"
#include "verbs/rdmacm/device.h"

struct channel {
	struct rdma_event_channel public;
	struct mailbox mailbox;
	const struct device *device; /* which tells whether it was inherited */
	/* The program, its ids, and the threads that wait on it, which programs leave behind. */
	uint32_t users;
};

struct event {
	struct rdma_cm_event public;
	struct letter letter;
	struct id *owner; /* whose end waits for its ack: for a request, the listener */
	TAILQ_ENTRY(event) link;
	bool is_allocated; /* rather than part of its id */
	uint8_t private_data[UINT8_MAX + 1];
};

static inline struct channel *channel_of(struct rdma_event_channel *channel)
{
	return CONTAINER_OF(channel, struct channel, public);
}

/* Returns the program's channel with one more user, or a new one if that is NULL. */
int channel_acquire(struct rdma_event_channel *wanted, struct channel **channel);
void channel_release(struct channel *channel);

/* Called without the lock. Errors: -EAGAIN, -EINTR, and those of making a channel. */
int channel_read(struct channel *channel, struct rdma_cm_event **event);

/* Returns NULL with the message set. */
struct event *event_allocate(void);

/* Returns `event`. */
struct event *event_prepare(struct event *event, struct id *id, enum rdma_cm_event_type type,
			    int status);

void event_post(struct event *event);
void event_ack(struct event *event);

/* Its owner no longer waits for its ack. */
void event_disown(const struct event *event);

/* Drops an unread event, and its id if it is a request. */
void event_drop(struct event *event);

/* Drops an id's unread events, and the ids of the requests among them. */
void events_drop(struct id *id);

/* Moves an id's unread events from its channel. */
void events_move(struct id *id, struct channel *to);

/* Lets go of the lock meanwhile. */
void events_await_acks(struct id *id);
