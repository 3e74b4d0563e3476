/*
 * The queues that the receive core shares with a client: work in, completions out. They lie in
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
	uint32_t depth;	      /* a power of two */
	uint32_t entry_bytes; /* a multiple of MRC_CELL_BYTES */
};

#define MRC_MAX_SEGMENTS 32
#define MRC_MAX_INLINE 1024

struct mrc_segment {
	uint64_t address;
	uint32_t length;
	uint32_t key;
};

/* All but the last have the values of enum mroce_request_flag. */
enum mrc_work_flag {
	MRC_WORK_COMPLETION_FENCE = 1 << 0,
	MRC_WORK_FENCE = 1 << 1,
	MRC_WORK_UNSIGNALLED = 1 << 2,
	MRC_WORK_INLINE = 1 << 3,
	/* A serial Write whose tail is the next entry, which has the completion for both. */
	MRC_WORK_BODY = 1 << 7,
};

/* A receive queue's entry, and the end of a send queue's. Segments or inline bytes follow it. */
struct mrc_work {
	uint64_t id;
	uint32_t length; /* of all its segments */
	uint8_t segment_count;
	uint8_t flags;	/* enum mrc_work_flag */
	uint8_t opcode; /* in a send queue: enum mroce_opcode */
	uint8_t reserved;
};

struct mrc_send_entry {
	uint64_t remote_address;
	uint32_t remote_key;
	uint32_t immediate;
	uint64_t operand;
	uint64_t compare;
	struct mrc_work work;
};

enum mrc_completion_source {
	MRC_FROM_SEND_QUEUE,	/* `opcode` is the work request's */
	MRC_FROM_RECEIVE_QUEUE, /* `opcode` is that of the message's last packet, or zero */
};

struct mrc_completion_entry {
	uint64_t id;
	uint32_t length;
	uint32_t immediate; /* or the key that was invalidated */
	uint32_t qp_number;
	uint8_t status; /* zero for success */
	uint8_t source; /* enum mrc_completion_source */
	uint8_t opcode;
	uint8_t tag;
	uint32_t backlog; /* of a send: about how many packets are to move after it */
	uint32_t stamp;	  /* the entry's index + 1, written last */
};

_Static_assert(sizeof(struct mrc_work) == sizeof(struct mrc_segment), "half a cell each");
_Static_assert(offsetof(struct mrc_send_entry, work) == MRC_CELL_BYTES, "one cell");
_Static_assert(sizeof(struct mrc_completion_entry) == MRC_CELL_BYTES, "one cell");

MRC_INLINE uint32_t mrc_whole_cells(uint64_t bytes)
{
	return (uint32_t)((bytes + MRC_CELL_BYTES - 1) / MRC_CELL_BYTES * MRC_CELL_BYTES);
}

MRC_INLINE uint32_t mrc_receive_entry_bytes(uint32_t segments)
{
	return mrc_whole_cells(sizeof(struct mrc_work) + segments * sizeof(struct mrc_segment));
}

MRC_INLINE uint32_t mrc_send_entry_bytes(uint32_t segments, uint32_t inline_bytes)
{
	return mrc_whole_cells(
		sizeof(struct mrc_send_entry) +
		mrc_max(segments * (uint32_t)sizeof(struct mrc_segment), inline_bytes));
}

MRC_INLINE uint64_t mrc_ring_bytes(uint32_t depth, uint64_t entry_bytes)
{
	return sizeof(struct mrc_ring_header) + depth * entry_bytes;
}

/* Where an entry is, counted from the ring's header. */
MRC_INLINE uint64_t mrc_ring_slot(uint32_t depth, uint32_t index, uint64_t entry_bytes)
{
	return mrc_ring_bytes(index & (depth - 1), entry_bytes);
}
