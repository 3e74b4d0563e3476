/* A client's kernel-mapped memory: pieces, and the rings that lie in them. */
#pragma once

#include "daemon/client.h"

struct piece {
	struct object object;
	struct piece_job *job; /* kept for taking the piece apart, which then cannot fail */
	uint64_t ring_bytes;
};

int piece_create(struct call *call);

/* For a client that goes while its piece is being made. Accepts NULL. */
void piece_abandon(struct piece_job *job);

/* The client's piece that has all `bytes` at `location`, or NULL with the message set. */
struct piece *piece_find_range(struct client *client, const struct mrc_location *location,
			       uint64_t bytes);

uint32_t piece_slot(const struct piece *piece);

struct ring_limits {
	uint32_t max_depth;
	uint32_t min_entry_bytes;
	uint32_t max_entry_bytes;
};

/* Checks where a client has put a ring, and holds that piece until ring_release(). */
int ring_locate(struct client *client, const struct mrc_queue_request *request,
		const struct ring_limits *limits, struct mrc_ring *ring, struct piece **held);

/* Both accept a piece that is NULL. */
void ring_release(struct piece *piece, const struct mrc_ring *ring);
void piece_release(struct piece *piece);
