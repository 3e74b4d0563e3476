/* Posting lists of work requests. */
#pragma once

#include "verbs/ibverbs/qp.h"

int post_sends(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int post_receives(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int post_srq_receives(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* As mroce_tag_post_send(). */
int post_requests(struct qp *qp, const struct mroce_send_request *requests, uint32_t count);

/* Whether send requests may be posted now. */
int post_check_state(struct qp *qp);

/* The request's flags for verbs' enum ibv_send_flags. Errors: -EINVAL. */
int post_translate_flags(const struct qp *qp, uint32_t send_flags, uint32_t opcode,
			 uint32_t *flags);

/* The errno that verbs has for an error of libmroce's. */
int post_report(const char *call, int error);
