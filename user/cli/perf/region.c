#include "cli/perf/region.h"

#include <stdlib.h>

int region_open(struct region *region, struct mroce_context *context, const struct plan *plan,
		uint64_t bytes, uint64_t access)
{
	struct mroce_mr_options options = {.size = sizeof(options), .access = access};

	if (!plan->is_ordinary)
		return cli_check(mroce_mr_alloc(context, bytes, &options, &region->mr));
	region->heap = calloc(1, bytes);
	if (!region->heap)
		return FAIL(ENOMEM, "out of memory; lower --size, --qps or --depth");
	return cli_check(mroce_mr_register(context, region->heap, bytes, &options, &region->mr));
}

/* Mapped memory goes with its context, which needs no answer from a daemon that may be stopped. */
void region_close(struct region *region)
{
	if (!region->heap)
		return;

	int error = mroce_mr_deregister(region->mr);

	/* While the daemon has the region, a late packet could land in the block's next use. */
	if (!error || error == -EPIPE)
		free(region->heap);
}
