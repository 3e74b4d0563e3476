/* Virtual time, and what is due in it. */
#pragma once

#include "base/timers.h"

struct event {
	struct timer timer;
	void (*fire)(struct event *event);
};

void events_init(uint64_t start);
uint64_t events_now(void);

/* When the next event is due, or NEVER. */
uint64_t events_next(void);

/* Moves the clock to the next event, and fires it. */
void events_fire_next(void);

/* Has it fire at `time`, unless it is already due earlier. */
void event_due_by(struct event *event, uint64_t time);

static inline void event_due_in(struct event *event, uint64_t delay)
{
	event_due_by(event, events_now() + delay);
}
