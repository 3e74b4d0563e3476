/*
 * The second way out of an AF_XDP port: UDP sockets, to which a whole burst is one message that the
 * kernel cuts up (UDP_SEGMENT). Copy-mode AF_XDP runs the whole way down for each frame instead.
 * What the sockets refuse is given back, to leave by AF_XDP after all.
 */
#pragma once

#include <pthread.h>

#include "io/udp_outbox.h"
#include "io/udp_sources.h"

struct bulk_report {
	uint64_t frames_sent;
	uint64_t frames_returned;
	uint32_t source_sockets;
	int refusal;	      /* the errno for which the sockets now rest, or zero */
	int segmenting_error; /* the errno that ended segmenting, if any did */
};

/* What the threads of one port share. */
struct bulk_sockets {
	pthread_mutex_t lock;
	struct udp_sources sources;
};

/* What each has to itself. */
struct bulk {
	struct bulk_sockets *sockets;
	struct udp_source *held; /* or NULL */
	uint64_t now;		 /* as of the latest bulk_send() */
	uint64_t expires_at;	 /* when a socket may have been idle for long enough, or NEVER */
	uint64_t rests_until;
	uint64_t frames_taken;
	struct udp_outbox outbox;
};

/* At most `limit` are bound. Both return NULL if there is no memory. A bulk is freed by free(). */
struct bulk_sockets *bulk_sockets_create(uint32_t ifindex, uint32_t limit);
struct bulk *bulk_create(struct bulk_sockets *sockets, struct frame_taker to_port);

/* After the last bulk_send(). Accepts NULL. */
void bulk_sockets_destroy(struct bulk_sockets *sockets);

/* False for a while after a refusal, since each costs as much as sending. */
static inline bool bulk_is_willing(const struct bulk *bulk)
{
	return !bulk->rests_until;
}

/* Takes the frame at udp_outbox_next_frame(). */
void bulk_commit(struct bulk *bulk, uint32_t length);

/* Empties the outbox. Returns when to call again even if it stays empty, or NEVER. */
uint64_t bulk_send(struct bulk *bulk, uint64_t now);

void bulk_add_to_report(const struct bulk *bulk, struct bulk_report *report);
