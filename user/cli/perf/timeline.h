/* How many messages completed in each interval of a run. */
#pragma once

#include "base/util.h"

/* Later intervals are left out. */
#define TIMELINE_MAX_INTERVALS 1000000

/* With every field zero, it records nothing. */
struct timeline {
	uint64_t interval;
	uint64_t length; /* up to the last interval in which something completed */
	uint64_t *messages;
};

int timeline_open(struct timeline *timeline, uint64_t interval);
void timeline_close(struct timeline *timeline);

/* `elapsed` is the time since the run began, and never falls. */
void timeline_add(struct timeline *timeline, uint64_t elapsed);
