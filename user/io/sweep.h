/* Emptying maps of maps quickly. */
#pragma once

#include "base/util.h"

struct sweep_range {
	int outer_fd;
	uint32_t slots;
	const uint32_t *list; /* of that many slots, or NULL for the first ones */
};

void sweep_maps(const struct sweep_range *ranges, uint32_t count);
