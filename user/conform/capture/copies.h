/*
 * Knows a packet that comes again. The network may have copied it, or the capture may have it from
 * two interfaces, whose frames are written in batches: thousands of others can lie between.
 */
#pragma once

#include "conform/capture/cache.h"
#include "conform/codec/codec.h"
#include "conform/codec/frame.h"

/* What all copies of a packet so far have shown. */
struct transmission {
	uint64_t key;
	uint64_t time;
	bool is_copied, was_whole, was_marked;
};

/* Zeroed, it is empty. */
struct copies {
	struct cache newer, older;
	uint32_t newer_count;
};

/* Adds one if the packet is new. It is valid until the next call. */
struct transmission *copies_get(struct copies *copies, const struct codec_datagram *datagram,
				const struct codec_packet *packet, uint64_t time);
void copies_free(struct copies *copies);
