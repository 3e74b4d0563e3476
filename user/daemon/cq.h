/* Completion queues, as the control thread sees them. */
#pragma once

#include "daemon/memory.h"

struct cq_ring {
	struct mrc_ring place;
	struct piece *piece;
	uint32_t index;
	bool has_index;
};

struct cq {
	struct object object;
	struct engine_cq engine;
	struct cq_ring ring;
};

int cq_create(struct call *call);
int cq_grow(struct call *call);

/* The engine has seen the queue with this index overflow. `context` is the daemon. */
void cq_on_report(void *context, uint32_t index);
