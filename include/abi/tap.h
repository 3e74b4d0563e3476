/*
 * Copies of frames, for `mroce capture`. XDP puts its own into a BPF ring buffer, and the daemon
 * into a ring of the same format. A writer reserves a record and only then reads the clock. So a
 * reader that reads the clock and then a ring's position has every record from before that time.
 */
#pragma once

#include "proto/state.h"
#include "proto/wire.h"

#define MRC_TAP_MAX_SNAP 9216
#define MRC_TAP_MIN_RING (1u << 16)
#define MRC_TAP_MAX_RING (1u << 28)
/* Stands for the port of a frame between two QPs of one daemon. */
#define MRC_TAP_LOOPED MRC_MAX_PORTS

/* A ring's entry starts with a word that has its length, without this header, and two flags. */
#define MRC_TAP_HEADER_BYTES 8
#define MRC_TAP_BUSY (1u << 31)
#define MRC_TAP_DISCARDED (1u << 30)

struct mrc_tap_record {
	uint64_t time;
	uint64_t dropped; /* by then, in both rings */
	uint32_t length;
	uint32_t captured; /* that many bytes follow */
};

/* The start of the daemon's file. Its ring comes MRC_TAP_MIN_RING bytes in. */
struct mrc_tap_file {
	uint64_t consumed;
	uint64_t produced __attribute__((aligned(MRC_CACHE_LINE)));
	uint64_t dropped; /* set when the capture ends */
};

MRC_INLINE uint64_t mrc_tap_entry_bytes(uint32_t length)
{
	return (MRC_TAP_HEADER_BYTES + (uint64_t)length + 7) & ~(uint64_t)7;
}

MRC_INLINE bool mrc_tap_is_peer(const struct mrc_tap_filter *filter,
				const struct mrc_address *address)
{
	uint32_t difference = 0;

	for (uint32_t i = 0; i < sizeof(address->word) / sizeof(address->word[0]); i++)
		difference |= address->word[i] ^ filter->peer.word[i];
	return !difference;
}

/* `base` is read only if the datagram's `length` covers it. */
MRC_INLINE bool mrc_tap_selects(const struct mrc_tap_filter *filter, uint32_t port,
				const struct mrc_envelope *envelope,
				const struct mrc_base_header *base, uint32_t length)
{
	mrc_be32 qp = mrc_swap32(filter->qp);

	if (filter->ports && !(filter->ports >> port & 1))
		return false;
	if (filter->vlan_id && filter->vlan_id != mrc_vlan_id(envelope))
		return false;
	if (filter->has_peer && !mrc_tap_is_peer(filter, &envelope->source) &&
	    !mrc_tap_is_peer(filter, &envelope->dest))
		return false;
	return !qp || (length >= sizeof(*base) && (base->dest_qp == qp || base->source_qp == qp));
}
