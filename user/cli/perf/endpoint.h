/* What each end of a run has: a context, a region, a completion queue and the QPs. */
#pragma once

#include "cli/perf/perf.h"

#define ENDPOINT_BATCH 64

struct lane {
	struct mroce_qp *qp;
	uint64_t posted;
	uint64_t completed;
};

struct endpoint {
	struct mroce_context *context;
	struct mroce_mr *mr;
	struct mroce_cq *cq;
	struct lane *lanes;
	int side_fd;
};

struct endpoint_shape {
	uint64_t bytes;
	uint64_t access;
	uint64_t qps;
	struct mroce_qp_options qp; /* the completion queue is filled in */
};

/* The context is open already. */
int endpoint_equip(struct endpoint *endpoint, const struct endpoint_shape *shape);
void endpoint_close(struct endpoint *endpoint);

static inline uint8_t *endpoint_bytes(const struct endpoint *endpoint, uint64_t offset)
{
	return (uint8_t *)mroce_mr_address(endpoint->mr) + offset;
}

/* The error for a completion that failed, in the words of the QP's event if one comes. */
int endpoint_explain(struct endpoint *endpoint, const struct mroce_completion *completion);
