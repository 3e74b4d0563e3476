/* The ibv_wr_ calls, which build requests one field at a time and post all of them or none. */
#pragma once

#include "verbs/ibverbs/qp.h"

/* Errors: -EOPNOTSUPP (an operation that MetaRoCE lacks), -ENOMEM. */
int batch_create(struct qp *qp, uint64_t send_ops_flags);

/* Accepts NULL. */
void batch_destroy(struct batch *batch);
