/*
 * Each deletion waits for an RCU grace period, which takes 16 ms on stock kernels, and an array has
 * no batched deletion. Threads that wait together share one.
 */
#include "io/sweep.h"

#include <bpf/bpf.h>
#include <pthread.h>

#include "proto/compiler.h"

#define MAX_THREADS 512
#define SLOTS_PER_THREAD 2
#define STACK_BYTES (256 * KIB)

struct sweep {
	const struct sweep_range *ranges;
	uint32_t slots; /* of all the ranges, end to end */
	uint32_t next;
};

static void *run(void *argument)
{
	struct sweep *sweep = argument;

	for (uint32_t slot; (slot = mrc_fetch_add(&sweep->next, 1)) < sweep->slots;) {
		const struct sweep_range *range = sweep->ranges;

		for (; slot >= range->slots; range++)
			slot -= range->slots;
		bpf_map_delete_elem(range->outer_fd, range->list ? &range->list[slot] : &slot);
	}
	return NULL;
}

/* With fewer threads than it asks for, it only takes longer. */
void sweep_maps(const struct sweep_range *ranges, uint32_t count)
{
	struct sweep sweep = {.ranges = ranges};
	pthread_t threads[MAX_THREADS];
	pthread_attr_t attributes;
	uint32_t started = 0;

	for (uint32_t i = 0; i < count; i++)
		sweep.slots += ranges[i].slots;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	while (started < MIN(sweep.slots / SLOTS_PER_THREAD, MAX_THREADS) &&
	       mrc_peek(&sweep.next) < sweep.slots &&
	       !pthread_create(&threads[started], &attributes, run, &sweep))
		started++;
	pthread_attr_destroy(&attributes);
	run(&sweep);
	while (started)
		pthread_join(threads[--started], NULL);
}
