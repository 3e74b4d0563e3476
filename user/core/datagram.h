/* Putting a packet into a frame. */
#pragma once

#include "proto/frame.h"
#include "proto/packet.h"

#define DATAGRAM_MAX_FRAME (MRC_MAX_FRAMING_BYTES + MRC_MAX_DATAGRAM)

/* Any packet's encoded headers, and what follows them. */
struct datagram {
	const struct mrc_headers *headers;
	uint32_t header_length;
	const uint8_t *payload;
	uint32_t payload_length;
	uint32_t pad;
};

/* Encodes a data packet's headers into `headers`. */
struct datagram datagram_of_data(struct mrc_headers *headers, const struct mrc_packet *packet,
				 const uint8_t *payload);

uint32_t datagram_frame_length(const struct mrc_envelope *envelope,
			       const struct datagram *datagram);

/*
 * Writes the whole frame, aligned to two bytes, and returns its length. The mCRC is that of the
 * copy, so a client that changes the payload meanwhile cannot make a packet that is never accepted.
 */
uint32_t datagram_write_frame(uint8_t *frame, const struct mrc_envelope *envelope,
			      const struct datagram *datagram);

/* The largest QP MTU whose packets fit in IP packets of `link_mtu` bytes, or zero. */
uint32_t datagram_largest_mtu(uint32_t link_mtu, uint32_t ip_version);

/* The link MTU that a QP MTU needs. */
uint32_t datagram_link_mtu(uint32_t mtu, uint32_t ip_version);
