#include "cli/perf/timeline.h"

#include <stdlib.h>

#include "base/error.h"

int timeline_open(struct timeline *timeline, uint64_t interval)
{
	/* Pages that the run does not reach cost nothing. */
	*timeline = (struct timeline){
		.interval = interval,
		.messages = calloc(TIMELINE_MAX_INTERVALS, sizeof(*timeline->messages)),
	};
	return timeline->messages ? 0 : FAIL(ENOMEM, "out of memory");
}

void timeline_close(struct timeline *timeline)
{
	free(timeline->messages);
}

void timeline_add(struct timeline *timeline, uint64_t elapsed)
{
	if (!timeline->messages)
		return;

	uint64_t index = elapsed / timeline->interval;

	timeline->length = MIN(index + 1, TIMELINE_MAX_INTERVALS);
	if (index < TIMELINE_MAX_INTERVALS)
		timeline->messages[index]++;
}
