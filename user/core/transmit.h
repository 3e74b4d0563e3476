/* Turning the sender's bursts into frames. */
#pragma once

#include "core/endpoint.h"

/* Part of a packet's payload. */
struct source_part {
	struct location location;
	uint32_t length;
};

/* Sends the next burst of the endpoint whose turn it is, and sets its timer. Returns the packets
 * that it took. */
uint32_t transmit_turn(struct endpoint *endpoint);

/*
 * Finds a packet's payload, which is not empty. Returns the number of parts, or zero if a key no
 * longer allows it.
 */
uint32_t transmit_locate(const struct endpoint *endpoint, const struct outgoing *outgoing,
			 struct source_part parts[MRC_MAX_SEGMENTS]);

/*
 * Sends one packet of a burst. A payload that is NULL, and not empty, fails its message; a
 * response's does so only once the peer is known to lack it.
 */
void transmit_packet(struct endpoint *endpoint, const struct burst *burst,
		     const struct outgoing *outgoing, const uint8_t *payload);
