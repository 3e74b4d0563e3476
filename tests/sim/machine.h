/* The real device, with its tables in plain memory. */
#pragma once

#include "core/device.h"

struct machine {
	struct device device;
	struct tables tables;
	struct mrc_config config;
	struct mrc_bell bell;
	struct mrc_qp_index qp_index;
	struct mrc_region regions[MRC_RANDOM_SLOTS];
	struct mrc_cq cqs[MRC_MAX_CQS];
	struct mrc_srq srqs[MRC_MAX_SRQS];
};

/*
 * `machine` is all zeros, or as an earlier use left it once all its objects had gone: it is too big
 * to clear. `qps` and `tags` become chunk 0 of their tables.
 */
void machine_init(struct machine *machine, const struct device_ops *ops,
		  const struct settings *settings, struct mrc_qp *qps, struct mrc_tag *tags);

/* Whether the receive core has rung for a QP or a tag. */
static inline bool machine_has_news(const struct machine *machine)
{
	return machine->bell.qps.groups || machine->bell.tags.groups;
}
