/* Events are timed in picoseconds, since a frame takes tens of nanoseconds. The core's clock is
 * coarser. */
#pragma once

#include "../sim/events.h"

#define PICOS_PER_NANO 1000

/* A host's clock does not start at zero, which the core may take for "not yet". */
#define BOOT_TIME SECOND

static inline uint64_t to_picos(uint64_t nanos)
{
	return nanos == NEVER ? NEVER : nanos * PICOS_PER_NANO;
}

static inline uint64_t host_clock(void)
{
	return BOOT_TIME + events_now() / PICOS_PER_NANO;
}

/* When host_clock() shows `time`. */
static inline uint64_t when_host_clock_shows(uint64_t time)
{
	return time == NEVER ? NEVER : to_picos(MAX(time, BOOT_TIME) - BOOT_TIME);
}

/* Picoseconds for `bytes`, rounded up so that no link is faster than its rate. */
static inline uint64_t time_to_send(uint64_t bytes, uint64_t rate)
{
	__extension__ unsigned __int128 scaled = (unsigned __int128)bytes * 8 * to_picos(SECOND);

	return (uint64_t)((scaled + rate - 1) / rate);
}
