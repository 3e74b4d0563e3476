#include "events.h"

#include "report.h"
#include "scratch.h"

#define MAX_EVENTS (1 << 22)
#define MAX_EVENTS_AT_ONE_INSTANT 20000

static struct timers timers;
static uint64_t now;
static uint32_t fired_now;

void events_init(uint64_t start)
{
	timers = (struct timers){.heap = scratch_mapping((MAX_EVENTS + 1) * sizeof(void *))};
	now = start;
	fired_now = 0;
}

uint64_t events_now(void)
{
	return now;
}

uint64_t events_next(void)
{
	return timers_next(&timers);
}

void events_fire_next(void)
{
	fired_now = events_next() == now ? fired_now + 1 : 0;
	CHECK(fired_now < MAX_EVENTS_AT_ONE_INSTANT, "livelock: time stands still");
	now = events_next();

	struct event *event = CONTAINER_OF(timers_pop(&timers, now), struct event, timer);

	event->fire(event);
}

void event_due_by(struct event *event, uint64_t time)
{
	CHECK(timers.count < MAX_EVENTS, "events pile up without end");
	if (time < timer_deadline(&event->timer))
		timers_set(&timers, &event->timer, MAX(time, now));
}
