/* How a client gives work to the daemon: a ring of requests per QP, and one doorbell. */
#pragma once

#include "proto/pending.h"
#include "proto/ring.h"

/* Follows a struct mrc_ring_header. The daemon copies an entry out before it looks at it. */
struct mrc_send_entry {
	uint64_t id;
	uint64_t address;
	uint32_t length;
	uint32_t key;
	uint64_t remote_address;
	uint32_t remote_key;
	uint32_t immediate;
	uint32_t opcode; /* enum mroce_opcode */
	uint32_t reserved[5];
};

_Static_assert(sizeof(struct mrc_send_entry) == MRC_CACHE_LINE, "one cache line");

/* The client adds a QP's index after posting, and writes to an eventfd if the daemon sleeps. */
struct mrc_doorbell {
	uint32_t sleeping;
	struct mrc_pending qps;
};
