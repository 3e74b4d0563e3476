/*
 * The queues that the receive core shares with a client: receives in, completions out. They lie in
 * the client's memory, so the core believes nothing in them; sizes and its own indices are private.
 */
#pragma once

#include "proto/compiler.h"

/* The core reaches a ring one aligned cell at a time, so no access straddles two map elements. */
#define MRC_CELL_BYTES 32

struct mrc_ring_word {
	uint32_t value;
	uint8_t padding[MRC_CACHE_LINE - sizeof(uint32_t)];
};

/* Indices count entries since the ring was made; entry i is in slot i modulo the depth. */
struct mrc_ring_header {
	/* Only the client moves it: work requests posted, or completions taken. */
	struct mrc_ring_word client_index;
	/* Only the device moves it: work requests finished, whose slots are free again. */
	struct mrc_ring_word device_index;
	/*
	 * One side asks the other for a signal. On a completion queue the client sets it before it
	 * sleeps; on a receive queue the daemon sets it to hear of every new receive.
	 */
	struct mrc_ring_word armed;
	/* Set by the device, for good: a completion queue overflowed. */
	struct mrc_ring_word failed;
};

/* The device's private record of where a ring is. */
struct mrc_ring {
	uint64_t offset; /* of the header in its piece; a multiple of MRC_CACHE_LINE */
	uint32_t piece;
	uint32_t depth; /* a power of two */
};

struct mrc_receive_entry {
	uint64_t id;
	uint64_t address;
	uint32_t length;
	uint32_t key;
	uint64_t reserved;
};

enum mrc_completion_source {
	MRC_FROM_SEND_QUEUE,	/* `opcode` is the work request's */
	MRC_FROM_RECEIVE_QUEUE, /* `opcode` is that of the message's last packet, or zero */
};

struct mrc_completion_entry {
	uint64_t id;
	uint32_t length;
	uint32_t immediate;
	uint32_t qp_number;
	uint8_t status; /* zero for success */
	uint8_t source; /* enum mrc_completion_source */
	uint8_t opcode;
	uint8_t tag;
	uint32_t reserved;
	uint32_t stamp; /* the entry's index + 1, written last */
};

_Static_assert(sizeof(struct mrc_receive_entry) == MRC_CELL_BYTES, "one cell");
_Static_assert(sizeof(struct mrc_completion_entry) == MRC_CELL_BYTES, "one cell");

MRC_INLINE uint64_t mrc_ring_bytes(uint32_t depth, uint64_t entry_bytes)
{
	return sizeof(struct mrc_ring_header) + depth * entry_bytes;
}

/* Where an entry is, counted from the ring's header. */
MRC_INLINE uint64_t mrc_ring_slot(uint32_t depth, uint32_t index, uint64_t entry_bytes)
{
	return mrc_ring_bytes(index & (depth - 1), entry_bytes);
}
