/* Deadlines in a binary heap. The caller brings the clock. */
#pragma once

#include "base/util.h"

/* All zeros is a timer that is not running. */
struct timer {
	uint64_t deadline;
	uint32_t position; /* in the heap, from 1 */
};

struct timers {
	struct timer **heap;
	uint32_t count;
};

/* Makes room for `capacity` timers, so that starting one cannot fail. */
int timers_init(struct timers *timers, uint32_t capacity);
void timers_free(struct timers *timers);

/* Starts, moves or, with NEVER, stops a timer. */
void timers_set(struct timers *timers, struct timer *timer, uint64_t deadline);

/* Stops and returns the earliest timer that is due, or returns NULL. */
struct timer *timers_pop(struct timers *timers, uint64_t now);

static inline uint64_t timer_deadline(const struct timer *timer)
{
	return timer->position ? timer->deadline : NEVER;
}

static inline uint64_t timers_next(const struct timers *timers)
{
	return timers->count ? timers->heap[1]->deadline : NEVER;
}
