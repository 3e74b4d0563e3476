/* Fetches reports on a thread of its own, so that keys work while the daemon is slow or stopped. */
#pragma once

#include <jansson.h>

#include "base/util.h"

struct sample {
	json_t *report; /* the taker's; or NULL, and then `problem` says why */
	char problem[256];
};

/*
 * Returns a socket from which each read gives a struct sample. Writing a QP's number to it, or
 * zero, asks for the next at once, and says whose flows are wanted. Closing it ends the thread.
 */
int sampler_start(uint64_t interval, uint32_t qp);
