/* The monotonic clock, which is also the one that XDP reads. */
#pragma once

#include <time.h>

#include "base/util.h"

static inline uint64_t clock_read(clockid_t id)
{
	struct timespec now = {0}; /* a thread's clock goes with the thread */

	clock_gettime(id, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

/* The deadline for a timeout in poll()'s convention. */
static inline uint64_t clock_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? NEVER : clock_now() + (uint64_t)timeout_ms * MILLISECOND;
}

/* The time left, as ppoll() wants it: stored in `*left`, or NULL for no deadline. */
static inline const struct timespec *clock_until(uint64_t deadline, struct timespec *left)
{
	if (deadline == NEVER)
		return NULL;

	uint64_t now = clock_now();
	uint64_t span = deadline > now ? deadline - now : 0;

	*left = (struct timespec){(time_t)(span / SECOND), (long)(span % SECOND)};
	return left;
}
