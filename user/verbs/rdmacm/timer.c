#include "verbs/rdmacm/timer.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"

#define TICK (50 * MILLISECOND)

/* Any id may have gone during the pause, so they are found through their device. */
static bool tick(struct device *device)
{
	bool goes_on = false;
	struct id *id;

	usleep(TICK / MICROSECOND);
	mroce_verbs_lock();
	LIST_FOREACH(id, &device->ids, link) {
		void (*on_due)(struct id * id) = id->on_due;

		if (on_due && clock_now() >= id->due_at) {
			id->on_due = NULL;
			on_due(id);
		}
		goes_on |= !!id->on_due;
	}
	device->is_ticking = goes_on;
	mroce_verbs_unlock();
	return goes_on;
}

static void *run(void *device)
{
	while (tick(device))
		continue;
	return NULL;
}

/* Signals are for the program's own threads. */
static bool start_thread(struct device *device)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	device->is_ticking = !pthread_create(&thread, NULL, run, device);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (device->is_ticking)
		pthread_detach(thread);
	return device->is_ticking;
}

bool timer_set(struct id *id, uint64_t delay, void (*on_due)(struct id *id))
{
	if (!id->device->is_ticking && !start_thread(id->device))
		return false;
	id->due_at = clock_now() + delay;
	id->on_due = on_due;
	return true;
}
