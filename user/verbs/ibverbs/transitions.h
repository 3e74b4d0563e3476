/* Which calls of ibv_modify_qp() are valid. */
#pragma once

#include "verbs/ibverbs/qp.h"

/* For tag 0, whose call can move the pair to `state`. Errors: -EINVAL, -EOPNOTSUPP. */
int transition_check(struct qp *qp, enum ibv_qp_state state, const struct ibv_qp_attr *attr,
		     uint32_t mask);

/* The part of that which needs no QP. */
int transition_check_values(const struct ibv_qp_attr *attr, uint32_t mask);
