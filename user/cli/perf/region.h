/* Zeroed, registered memory of the kind that the plan asks for. */
#pragma once

#include "cli/perf/perf.h"

struct region {
	struct mroce_mr *mr;
	void *heap; /* if it is ordinary memory */
};

int region_open(struct region *region, struct mroce_context *context, const struct plan *plan,
		uint64_t bytes, uint64_t access);

/* Call it before the context is closed, even if region_open() failed. */
void region_close(struct region *region);

static inline uint8_t *region_bytes(const struct region *region, uint64_t offset)
{
	return (uint8_t *)mroce_mr_address(region->mr) + offset;
}
