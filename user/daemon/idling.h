/* What a data-path thread does while it has nothing to do, and has not yet gone to sleep. */
#pragma once

#include <sched.h>

#include "base/clock.h"

/* A client that posts in answer to a completion has done so by then. */
#define YIELD_AFTER (4 * MICROSECOND)
/* After a yield that took this long, the next comes a hundred times that much later. */
#define COSTLY_YIELD (500 * MICROSECOND)

/* Meanwhile the CPU is wanted, and a thread that sleeps gets it back sooner than one that yields.
 */
#define CONTENDED_SPIN (10 * MICROSECOND)

/* How long to go on without work before sleeping. */
static inline uint64_t idling_patience(uint64_t spin, uint64_t next_yield, uint64_t now)
{
	return now < next_yield ? MIN(spin, CONTENDED_SPIN) : spin;
}

/*
 * Whoever has the next thing to do, a client or another daemon, may be waiting for this very CPU.
 * But a program that only computes keeps the CPU for a whole time slice, so beside one this seldom
 * yields.
 */
static inline void idling_spin(uint64_t *next_yield, uint64_t now, uint64_t idle_for)
{
	if (idle_for < YIELD_AFTER || now < *next_yield) {
		cpu_relax();
		return;
	}
	sched_yield();

	uint64_t lost = clock_now() - now;

	if (lost > COSTLY_YIELD)
		*next_yield = now + MIN(100 * lost, SECOND);
}
