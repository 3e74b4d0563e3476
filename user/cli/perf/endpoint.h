/* What each end of a run has: a context, a region, a completion queue and the QPs. */
#pragma once

#include "cli/perf/region.h"

#define ENDPOINT_BATCH 64

struct lane {
	struct mroce_qp *qp;
	uint64_t posted;
	uint64_t completed;
};

struct endpoint {
	struct mroce_context *context;
	struct region region;
	struct mroce_cq *cq;
	struct lane *lanes;
	int side_fd;
};

struct endpoint_shape {
	uint64_t bytes;
	uint64_t access;
	struct mroce_qp_options qp; /* the completion queue is filled in */
};

/* The context is open already. */
int endpoint_equip(struct endpoint *endpoint, const struct plan *plan,
		   const struct endpoint_shape *shape);
void endpoint_close(struct endpoint *endpoint);

/* Adds what the first `qps` QPs have sent. */
int endpoint_count_traffic(struct endpoint *endpoint, uint64_t qps, struct traffic *traffic);

/* The error for a completion that failed, in the words of the QP's event if one comes. */
int endpoint_explain(struct endpoint *endpoint, const struct mroce_completion *completion);
