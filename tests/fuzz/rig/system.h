/* Time, chance and threads as the daemon sees them, so that an input always does the same thing. */
#pragma once

#include "base/util.h"

struct system {
	uint64_t now;
	uint64_t random;
	uint32_t mappings; /* of files, that are still there */
	bool had_event;	   /* in the control loop's latest turn, which never waits */
	bool drops_threads;
};

extern struct system fake;

/* Runs each thread that has been started, to its end. Returns whether there was any. */
bool system_run_threads(void);

/* Moves the process into a new network namespace with only a loopback, or exits. */
void sandbox_enter(void);

/* 198.18.0.0/24, which has a route in there and no hosts. */
#define SANDBOX_DEAD_END 0xc6120000u
