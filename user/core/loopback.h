/* The frames that a host sends to itself, waiting to be received. */
#pragma once

#include <sys/queue.h>

#include "base/util.h"

struct loopback {
	STAILQ_HEAD(, looped_frame) frames;
	size_t bytes;
};

void loopback_init(struct loopback *loopback);
void loopback_free(struct loopback *loopback);

/* Queues a frame for the caller to fill at once. Returns NULL if there is no room. */
uint8_t *loopback_add(struct loopback *loopback, uint32_t length);

/* Passes on the frames that were waiting, and not those added meanwhile. False if none were. */
bool loopback_drain(struct loopback *loopback,
		    void (*on_frame)(void *context, const uint8_t *frame, uint32_t length),
		    void *context);

static inline bool loopback_is_empty(const struct loopback *loopback)
{
	return !loopback->bytes;
}
