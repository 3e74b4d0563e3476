#include "verbs/ibverbs/courtesy.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "base/clock.h"

#define EMPTY_POLLS_PER_YIELD 64
/* A yield that takes this long has met a thread with real work. */
#define COSTLY_YIELD (500 * MICROSECOND)
#define CONTENDED_FOR (100 * MILLISECOND)
/* The kernel's timer slack adds 50 us, which is little beside a wait of this length. */
#define NAP_AFTER (100 * MICROSECOND)
#define NAP (50 * MICROSECOND)

static _Thread_local uint64_t idle_since; /* or zero */
static _Thread_local uint64_t contended_until;

/* Polling is no cancellation point, and leaves errno alone. */
static void nap(void)
{
	int saved_errno = errno;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	nanosleep(&(struct timespec){.tv_nsec = NAP}, NULL);
	pthread_setcancelstate(state, &state);
	errno = saved_errno;
}

/* The scheduler gives a thread that only yields its half of the CPU all the same. */
void courtesy_before_poll(uint32_t empty_polls)
{
	if (!empty_polls || empty_polls % EMPTY_POLLS_PER_YIELD)
		return;

	uint64_t now = clock_now();

	idle_since = idle_since ? idle_since : now;
	if (now < contended_until && now - idle_since >= NAP_AFTER) {
		nap();
		return;
	}
	sched_yield();
	if (clock_now() - now >= COSTLY_YIELD)
		contended_until = now + CONTENDED_FOR;
}

void courtesy_on_completion(void)
{
	idle_since = 0;
}
