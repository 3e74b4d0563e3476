/* Shared receive queues. */
#pragma once

#include "verbs/ibverbs/object.h"

struct srq {
	struct ibv_srq ibv;
	struct object object;
	struct mroce_srq *mroce;
	struct ibv_srq_attr attr;
	struct watch limit_watch;
};

static inline struct srq *srq_of(struct ibv_srq *srq)
{
	return CONTAINER_OF(srq, struct srq, ibv);
}

struct ibv_srq *srq_create_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr);

/* Raises the limit's event if that is due. Posting calls this, or it could hide a dip. */
void srq_check_limit(struct srq *srq);
