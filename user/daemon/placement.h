/* How many engine threads there are, and on which CPUs. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

/* For a thread that must not inherit an engine thread's CPU from the one that starts it. */
#define PLACE_ANYWHERE UINT32_MAX

struct placement {
	uint32_t thread_count;
	bool has_spare;	   /* the last of them only helps while the first cannot keep up */
	cpu_set_t chosen;  /* empty if the kernel places them */
	cpu_set_t allowed; /* to the daemon, when it started */
};

/* A list such as "2,4-7". */
int placement_parse_cpus(const char *text, cpu_set_t *cpus);

/* `threads` is zero for one on each of `cpus`, or else one. */
int placement_init(struct placement *placement, const cpu_set_t *cpus, uint32_t threads);

/* For a default of one thread: adds a spare, if the daemon has a second CPU. */
void placement_add_spare(struct placement *placement);

/*
 * The kernel tends to wake a thread on its waker's CPU, and leaves it there if the others are busy
 * too. This keeps `thread` to the caller's other CPUs. `*avoided` is the one from the last call.
 */
void placement_keep_apart(pthread_t thread, int *avoided);

/* Threads take the chosen CPUs in turn, from the lowest. Returns -1 if there are none. */
int placement_cpu(const struct placement *placement, uint32_t place);

/* `place` is the number of an engine thread, or PLACE_ANYWHERE. */
int placement_start(const struct placement *placement, uint32_t place, pthread_t *thread,
		    void *(*start)(void *argument), void *argument);
