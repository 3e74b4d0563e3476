/* Emptying maps of maps quickly. */
#pragma once

#include "base/util.h"

struct sweep_range {
	int outer_fd;
	uint32_t slots;
};

/* Deletes the first `slots` entries of each map. */
void sweep_maps(const struct sweep_range *ranges, uint32_t count);
