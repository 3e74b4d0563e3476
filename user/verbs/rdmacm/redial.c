#include "verbs/rdmacm/redial.h"

#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "verbs/rdmacm/connection.h"

#define GRACE SECOND
#define PAUSE (50 * MILLISECOND)

/* Any id may have gone during the pause, so they are found through their device. */
static void *redial_after_pause(void *argument)
{
	struct device *device = argument;
	struct id *id;

	usleep(PAUSE / MICROSECOND);
	mroce_verbs_lock();
	device->will_redial = false;
	LIST_FOREACH(id, &device->ids, link) {
		if (id->awaits_redial && id->state == ID_CONNECTING)
			connection_dial_again(id);
		id->awaits_redial = false;
	}
	mroce_verbs_unlock();
	return NULL;
}

bool redial_later(struct id *id)
{
	struct device *device = id->device;
	pthread_t thread;

	if (!id->redials_until)
		id->redials_until = clock_now() + GRACE;
	else if (clock_now() >= id->redials_until)
		return false;
	if (!device->will_redial) {
		/* It inherits this thread's mask, and so takes none of the program's signals. */
		if (pthread_create(&thread, NULL, redial_after_pause, device))
			return false;
		pthread_detach(thread);
	}
	device->will_redial = id->awaits_redial = true;
	return true;
}
