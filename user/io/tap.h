/* The writing end of a capture's rings (abi/tap.h). */
#pragma once

#include "abi/tap.h"
#include "base/channel.h"

struct maps;
struct tap;

/*
 * Makes the rings, and switches XDP's half on. Adds the daemon's file to `rings`, even after a
 * failure, and then XDP's ring buffer if there is XDP. `ring_bytes` is a power of two.
 */
int tap_open(struct maps *maps, const struct mrc_tap_filter *filter, uint32_t ring_bytes,
	     struct descriptors *rings, struct tap **opened);

/* No thread may be in tap_frame(). */
void tap_close(struct tap *tap);

/* For any number of threads at once. Never waits for the reader. */
void tap_frame(struct tap *tap, uint32_t port, const uint8_t *frame, uint32_t length);
