/* Completion queues, as the control thread sees them. */
#pragma once

#include "daemon/memory.h"

struct cq {
	struct object object;
	struct engine_cq engine;
	struct mrc_ring ring;
	struct piece *piece;
	uint32_t index;
	bool has_index;
};

int cq_create(struct call *call);

/* The engine has seen the queue with this index overflow. `context` is the daemon. */
void cq_on_report(void *context, uint32_t index);
