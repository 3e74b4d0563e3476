#include "base/timers.h"

#include <stdlib.h>

#include "base/error.h"

int timers_init(struct timers *timers, uint32_t capacity)
{
	*timers = (struct timers){.heap = calloc(capacity + 1, sizeof(struct timer *))};
	return timers->heap ? 0 : FAIL(ENOMEM, "out of memory");
}

void timers_free(struct timers *timers)
{
	free(timers->heap);
	*timers = (struct timers){0};
}

static void put(struct timers *timers, struct timer *timer, uint32_t position)
{
	timers->heap[position] = timer;
	timer->position = position;
}

/* Puts `timer` where it belongs, starting from a free position. */
static void settle(struct timers *timers, struct timer *timer, uint32_t position)
{
	struct timer **heap = timers->heap;

	for (; position > 1 && timer->deadline < heap[position / 2]->deadline; position /= 2)
		put(timers, heap[position / 2], position);
	for (uint32_t child = 2 * position; child <= timers->count; child = 2 * position) {
		if (child < timers->count && heap[child + 1]->deadline < heap[child]->deadline)
			child++;
		if (timer->deadline <= heap[child]->deadline)
			break;
		put(timers, heap[child], position);
		position = child;
	}
	put(timers, timer, position);
}

void timers_set(struct timers *timers, struct timer *timer, uint64_t deadline)
{
	uint32_t position = timer->position;

	timer->deadline = deadline;
	if (deadline != NEVER) {
		settle(timers, timer, position ? position : ++timers->count);
	} else if (position) {
		struct timer *last = timers->heap[timers->count--];

		if (last != timer)
			settle(timers, last, position);
		timer->position = 0;
	}
}

struct timer *timers_pop(struct timers *timers, uint64_t now)
{
	if (!timers->count || timers_next(timers) > now)
		return NULL;

	struct timer *timer = timers->heap[1];

	timers_set(timers, timer, NEVER);
	return timer;
}
