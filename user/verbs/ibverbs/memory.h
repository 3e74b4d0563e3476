/* Protection domains. */
#pragma once

#include "verbs/ibverbs/object.h"

struct pd {
	struct ibv_pd ibv; /* its handle is libmroce's domain */
	struct object object;
	bool has_domain;
};

static inline struct pd *pd_of(struct ibv_pd *pd)
{
	return CONTAINER_OF(pd, struct pd, ibv);
}
