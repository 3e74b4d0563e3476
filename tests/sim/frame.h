/* An Ethernet frame on its way between hosts. */
#pragma once

#include "events.h"
#include "proto/frame.h"
#include "proto/packet.h"

struct frame {
	struct event event; /* for whoever holds the frame */
	void *holder;
	uint32_t port; /* at which it arrives */
	uint32_t length;
	uint8_t bytes[];
};

/* Its bytes are not set. The last holder frees it with free(). */
struct frame *frame_create(uint32_t length);

/* For a frame as its host sent it. */
struct mrc_envelope frame_envelope(const struct frame *frame);

static inline uint32_t port_of(const struct mrc_address *address)
{
	return address->word[6] >> 8;
}

/* Returns the payload, or NULL if the frame is too damaged to have one. */
const uint8_t *frame_decode(const struct frame *frame, struct mrc_packet *packet);

void frame_trace(const struct frame *frame, const char *what);
