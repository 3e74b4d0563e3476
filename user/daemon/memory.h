/* A client's kernel-mapped memory: pieces, and the regions and rings that lie in them. */
#pragma once

#include "daemon/client.h"

struct piece {
	struct object object;
	struct piece_job *job; /* kept for taking the piece apart, which then cannot fail */
};

int piece_create(struct call *call);

/* For a client that goes while its piece is being made. Accepts NULL. */
void piece_abandon(struct piece_job *job);

int region_create(struct call *call);

/* Checks where a client has put a ring, and holds that piece until piece_release(). */
int ring_locate(struct client *client, const struct mrc_location *location, uint32_t depth,
		uint32_t max_depth, size_t entry_bytes, struct mrc_ring *ring, struct piece **held);

/* Accepts NULL. */
void piece_release(struct piece *piece);
