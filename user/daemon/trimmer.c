#include "daemon/trimmer.h"

#include <malloc.h>

#include "base/clock.h"

#define INTERVAL SECOND
/* Less CPU time than this in an interval is quiet, and more since the last trim calls for one. */
#define BUSY (20 * MILLISECOND)

/* Trimming holds each arena's lock for milliseconds, which a busy engine could not afford. */
static void on_due(struct alarm *alarm)
{
	struct trimmer *trimmer = CONTAINER_OF(alarm, struct trimmer, alarm);
	uint64_t used = clock_read(CLOCK_PROCESS_CPUTIME_ID);

	if (used - trimmer->last_look < BUSY && used - trimmer->last_trim >= BUSY) {
		malloc_trim(0);
		used = trimmer->last_trim = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	}
	trimmer->last_look = used;
	loop_set_alarm(trimmer->loop, alarm, clock_now() + INTERVAL);
}

void trimmer_start(struct trimmer *trimmer, struct loop *loop)
{
	/*
	 * Frames that wait for ordinary memory come and go by the megabyte. But malloc_trim()
	 * leaves the top of another thread's arena alone, so this much can stay there for good.
	 */
	mallopt(M_TRIM_THRESHOLD, 8 * MIB);
	mallopt(M_MMAP_THRESHOLD, MIB);
	*trimmer = (struct trimmer){.loop = loop, .alarm.on_due = on_due};
	loop_set_alarm(loop, &trimmer->alarm, clock_now() + INTERVAL);
}
