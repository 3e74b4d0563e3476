/* How a client tells the daemon that it has posted work. */
#pragma once

#include "proto/pending.h"
#include "proto/ring.h"

/*
 * The client adds a tag's or SRQ's index after posting sends, or receives to a ring that is armed,
 * and writes to an eventfd if the daemon sleeps.
 */
struct mrc_doorbell {
	uint32_t sleeping;
	struct mrc_pending tags;
	struct mrc_pending srqs;
};
