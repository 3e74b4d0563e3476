/* A random peer: it keeps several messages under way in each stream, and now and then it lies. */
#pragma once

#include "scene.h"

#define PEER_FLOWS 3
#define PEER_MESSAGES 4	   /* under way in a stream */
#define PEER_MAX_PACKETS 3 /* in a message */

struct peer_message {
	struct packet last; /* its last packet, apart from the flow's fields */
	uint32_t unsent;    /* a bit for each POSN that has not been delivered */
};

struct peer_stream {
	int32_t next_msn;
	int32_t next_csn;
	int32_t next_asked; /* the MSN of this host's next Read or atomic */
	struct peer_message messages[PEER_MESSAGES];
};

struct peer {
	uint64_t random;
	uint32_t honesty;	 /* one packet in so many has a field that is wrong */
	struct scene *scenes[2]; /* which are alike; both are told what this host has sent */
	struct peer_stream streams[STREAM_COUNT];
	struct peer_message *latest;
	uint32_t latest_posn;
};

void peer_make_frame(struct peer *peer, struct frame *frame);

/* The latest frame was delivered, so its part of its message is not sent again. */
void peer_note_delivery(struct peer *peer);

/* Cuts `length` bytes into at most as many spans as the scene allows, anywhere in the region. */
struct list random_list(uint64_t *random, const struct scene *scene, uint32_t length,
			struct span spans[MRC_MAX_SEGMENTS]);
