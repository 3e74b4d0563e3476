#include "verbs/ibverbs/post.h"

#include "verbs/ibverbs/srq.h"

#define CHUNK 16
#define KNOWN_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE)

_Static_assert(sizeof(struct ibv_sge) == sizeof(struct mroce_buffer) &&
		       offsetof(struct ibv_sge, length) == offsetof(struct mroce_buffer, length) &&
		       offsetof(struct ibv_sge, lkey) == offsetof(struct mroce_buffer, key),
	       "scatter lists are passed on as they are");

int post_report(const char *call, int error)
{
	/* Programs post until the queue is full, so that needs no explaining. */
	if (error == -EAGAIN)
		return errno = ENOMEM;
	return report_verb(call, error == -ENOTCONN ? -EINVAL : error);
}

/* A peer's first message can come before librdmacm has moved the QP to RTS. */
int post_check_state(struct qp *qp)
{
	int error = session_check(qp_ibv(qp)->context);

	if (!error && qp_state(qp) < IBV_QPS_RTS &&
	    !__atomic_load_n(&qp->pair->claimant, __ATOMIC_ACQUIRE))
		return FAIL(EINVAL, "the QP is not ready to send; move it to RTS first");
	return error;
}

static bool can_be_inline(uint32_t opcode)
{
	return opcode != MROCE_OP_READ && opcode != MROCE_OP_READ_IMMEDIATE &&
	       opcode != MROCE_OP_FETCH_ADD && opcode != MROCE_OP_COMPARE_SWAP;
}

/* Programs set IBV_SEND_INLINE by size alone, and it is ignored where it has no meaning. */
int post_translate_flags(const struct qp *qp, uint32_t send_flags, uint32_t opcode, uint32_t *flags)
{
	*flags =
		(send_flags & IBV_SEND_FENCE ? MROCE_REQUEST_FENCE : 0u) |
		(send_flags & IBV_SEND_SIGNALED || qp->signals_all ? 0u
								   : MROCE_REQUEST_UNSIGNALLED) |
		(send_flags & IBV_SEND_INLINE && can_be_inline(opcode) ? MROCE_REQUEST_INLINE : 0u);
	return send_flags & ~(uint32_t)KNOWN_FLAGS
		       ? FAIL(EINVAL, "send_flags has a bit that RC does not")
		       : 0;
}

static int translate_operation(const struct ibv_send_wr *wr, struct mroce_send_request *request)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		request->opcode =
			wr->opcode == IBV_WR_SEND ? MROCE_OP_SEND : MROCE_OP_SEND_IMMEDIATE;
		return 0;
	case IBV_WR_SEND_WITH_INV:
		request->opcode = MROCE_OP_SEND_INVALIDATE;
		request->remote_key = wr->invalidate_rkey;
		return 0;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		request->opcode = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? MROCE_OP_COMPARE_SWAP
									  : MROCE_OP_FETCH_ADD;
		request->remote_address = wr->wr.atomic.remote_addr;
		request->remote_key = wr->wr.atomic.rkey;
		request->compare =
			request->opcode == MROCE_OP_COMPARE_SWAP ? wr->wr.atomic.compare_add : 0;
		request->operand = request->opcode == MROCE_OP_COMPARE_SWAP
					   ? wr->wr.atomic.swap
					   : wr->wr.atomic.compare_add;
		return 0;
	case IBV_WR_RDMA_WRITE:
		request->opcode = MROCE_OP_WRITE;
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		request->opcode = MROCE_OP_WRITE_IMMEDIATE;
		break;
	case IBV_WR_RDMA_READ:
		request->opcode = MROCE_OP_READ;
		break;
	case IBV_WR_DRIVER1: /* §10.7 */
		request->opcode = MROCE_OP_READ_IMMEDIATE;
		break;
	default:
		return FAIL(EOPNOTSUPP, "MetaRoCE has no operation for opcode %u",
			    (uint32_t)wr->opcode);
	}
	request->remote_address = wr->wr.rdma.remote_addr;
	request->remote_key = wr->wr.rdma.rkey;
	return 0;
}

static int translate_send(const struct qp *qp, const struct ibv_send_wr *wr,
			  struct mroce_send_request *request)
{
	*request = (struct mroce_send_request){
		.id = wr->wr_id,
		.immediate = wr->imm_data,
		.buffers = (const struct mroce_buffer *)wr->sg_list,
		.buffer_count = (uint32_t)wr->num_sge,
	};

	int error = translate_operation(wr, request);

	return error ? error
		     : post_translate_flags(qp, wr->send_flags, request->opcode, &request->flags);
}

int post_requests(struct qp *qp, const struct mroce_send_request *requests, uint32_t count)
{
	return member_post(&qp->in_send_cq, qp->cap.max_send_wr, qp->tag, requests, count);
}

/* Returns how many, or if that is none, the first one's error. */
static int translate_chunk(const struct qp *qp, const struct ibv_send_wr *wr,
			   struct mroce_send_request requests[CHUNK])
{
	int count = 0;
	int error = 0;

	for (; wr && count < CHUNK && !(error = translate_send(qp, wr, &requests[count]));
	     wr = wr->next)
		count++;
	return count ? count : error;
}

int post_sends(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct mroce_send_request requests[CHUNK];
	struct qp *self = qp_of(qp);
	int error = post_check_state(self);

	while (wr && !error) {
		int count = translate_chunk(self, wr, requests);
		int taken = count > 0 ? post_requests(self, requests, (uint32_t)count) : count;

		for (error = MIN(taken, 0); wr && taken > 0; taken--)
			wr = wr->next;
	}
	if (error && bad_wr)
		*bad_wr = wr;
	return error ? post_report("ibv_post_send", error) : 0;
}

/* To the SRQ, or if there is none, to the tag. Leaves `*wr` at the first that was not taken. */
static int post_receive_list(struct mroce_srq *srq, struct mroce_tag *tag, struct ibv_recv_wr **wr)
{
	struct mroce_receive_request requests[CHUNK];

	while (*wr) {
		uint32_t count = 0;

		for (const struct ibv_recv_wr *next = *wr; next && count < CHUNK; next = next->next)
			requests[count++] = (struct mroce_receive_request){
				.id = next->wr_id,
				.buffers = (const struct mroce_buffer *)next->sg_list,
				.buffer_count = (uint32_t)next->num_sge,
			};

		int taken = from_mroce(srq ? mroce_srq_post_receive(srq, requests, count)
					   : mroce_tag_post_receive(tag, requests, count));

		if (taken < 0)
			return taken;
		while (*wr && taken--)
			*wr = (*wr)->next;
	}
	return 0;
}

int post_receives(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	int error = session_check(qp->context);

	if (!error && qp_state(qp_of(qp)) == IBV_QPS_RESET)
		error = FAIL(EINVAL, "the QP is in RESET; move it to INIT first");
	error = error ? error : post_receive_list(NULL, qp_of(qp)->tag, &wr);
	if (error && bad_wr)
		*bad_wr = wr;
	return error ? post_report("ibv_post_recv", error) : 0;
}

int post_srq_receives(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	int error = session_check(srq->context);

	if (!error)
		srq_check_limit(srq_of(srq));
	error = error ? error : post_receive_list(srq_of(srq)->mroce, NULL, &wr);
	if (error && bad_wr)
		*bad_wr = wr;
	return error ? post_report("ibv_post_srq_recv", error) : 0;
}
