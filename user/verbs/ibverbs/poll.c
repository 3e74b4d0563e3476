/* Taking completions, by ibv_poll_cq() and by the extended interface. */
#include "verbs/ibverbs/courtesy.h"
#include "verbs/ibverbs/cq.h"
#include "verbs/ibverbs/qp.h"

#define CHUNK 16

static enum ibv_wc_status translate_status(uint32_t status)
{
	static const enum ibv_wc_status statuses[] = {
		[MROCE_STATUS_SUCCESS] = IBV_WC_SUCCESS,
		[MROCE_STATUS_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[MROCE_STATUS_COMPLETE_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[MROCE_STATUS_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[MROCE_STATUS_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
		[MROCE_STATUS_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[MROCE_STATUS_REMOTE_INVALID] = IBV_WC_REM_INV_REQ_ERR,
		[MROCE_STATUS_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
		[MROCE_STATUS_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
		[MROCE_STATUS_RETRY_EXCEEDED] = IBV_WC_RETRY_EXC_ERR,
		[MROCE_STATUS_RNR_RETRY_EXCEEDED] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MROCE_STATUS_TIMEOUT] = IBV_WC_RESP_TIMEOUT_ERR,
		[MROCE_STATUS_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
		[MROCE_STATUS_BAD_INVALIDATE] = IBV_WC_LOC_ACCESS_ERR,
	};

	return status < ARRAY_LENGTH(statuses) ? statuses[status] : IBV_WC_GENERAL_ERR;
}

static enum ibv_wc_opcode translate_opcode(uint32_t opcode)
{
	switch (opcode) {
	case MROCE_OP_WRITE:
	case MROCE_OP_WRITE_IMMEDIATE:
		return IBV_WC_RDMA_WRITE;
	case MROCE_OP_READ:
	case MROCE_OP_READ_IMMEDIATE:
		return IBV_WC_RDMA_READ;
	case MROCE_OP_FETCH_ADD:
		return IBV_WC_FETCH_ADD;
	case MROCE_OP_COMPARE_SWAP:
		return IBV_WC_COMP_SWAP;
	case MROCE_OP_RECEIVE:
		return IBV_WC_RECV;
	case MROCE_OP_RECEIVE_WRITE_IMMEDIATE:
		return IBV_WC_RECV_RDMA_WITH_IMM;
	case MROCE_OP_RECEIVE_READ_IMMEDIATE:
		return IBV_WC_DRIVER1; /* §10.7 */
	default:
		return IBV_WC_SEND;
	}
}

static struct ibv_wc translate(const struct mroce_completion *completion)
{
	struct ibv_wc wc = {
		.wr_id = completion->id,
		.status = translate_status(completion->status),
		.opcode = translate_opcode(completion->opcode),
		.vendor_err = completion->status,
		.byte_len = completion->length,
		.qp_num = make_qp_num(completion->qp_number, completion->tag),
	};

	if (completion->flags & MROCE_COMPLETION_IMMEDIATE) {
		wc.wc_flags = IBV_WC_WITH_IMM;
		wc.imm_data = completion->immediate;
	} else if (completion->flags & MROCE_COMPLETION_INVALIDATED) {
		wc.wc_flags = IBV_WC_WITH_INV;
		wc.invalidated_rkey = completion->invalidated_key;
	}
	return wc;
}

/* Said once, since some programs poll on. */
static int fail(struct cq *cq, int error)
{
	if (!__atomic_exchange_n(&cq->has_told_failure, true, __ATOMIC_RELAXED))
		report_line("ibv_poll_cq: %s", error_message());
	errno = -error;
	return error;
}

/* Threads may lose each other's counts, which is harmless. */
static void note_poll(struct cq *cq, bool was_empty)
{
	uint32_t count = was_empty ? __atomic_load_n(&cq->empty_polls, __ATOMIC_RELAXED) + 1 : 0;

	__atomic_store_n(&cq->empty_polls, count, __ATOMIC_RELAXED);
	if (!was_empty)
		courtesy_on_completion();
}

int cq_poll(struct ibv_cq *cq, int num_entries, struct ibv_wc *wc)
{
	struct mroce_completion completions[CHUNK];
	struct cq *self = cq_of(cq);
	int error = session_check(cq->context);
	int count = 0;

	/* Not after, or a caller who is told of an empty queue would act on old news. */
	courtesy_before_poll(__atomic_load_n(&self->empty_polls, __ATOMIC_RELAXED));
	for (int wanted = 0, taken = 0; !error && taken == wanted && count < num_entries;) {
		wanted = MIN(num_entries - count, CHUNK);
		taken = from_mroce(mroce_cq_poll(self->mroce, completions, (uint32_t)wanted));
		error = MIN(taken, 0);

		uint32_t kept =
			taken > 0 ? members_sift(&self->members, completions, (uint32_t)taken) : 0;

		for (uint32_t i = 0; i < kept; i++)
			wc[count++] = translate(&completions[i]);
	}
	if (error && !count)
		return fail(self, error);
	note_poll(self, !count);
	return count;
}

static struct cq *extended_of(struct ibv_cq_ex *cq)
{
	return cq_of(ibv_cq_ex_to_cq(cq));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct cq *self = extended_of(cq);
	int count = cq_poll(&self->ibv, 1, &self->current);

	if (count <= 0)
		return count ? -count : ENOENT;
	cq->wr_id = self->current.wr_id;
	cq->status = self->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&extended_of(cq)->poll_lock);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	int error = session_check(cq->context);

	if (error || (attr && attr->comp_mask))
		return error ? -fail(extended_of(cq), error) : EINVAL;
	pthread_mutex_lock(&extended_of(cq)->poll_lock);

	int code = next_poll(cq);

	if (code)
		end_poll(cq);
	return code;
}

#define READERS(X)                    \
	X(enum ibv_wc_opcode, opcode) \
	X(uint32_t, vendor_err)       \
	X(uint32_t, byte_len)         \
	X(__be32, imm_data)           \
	X(uint32_t, qp_num)           \
	X(uint32_t, src_qp)           \
	X(unsigned int, wc_flags)     \
	X(uint32_t, slid)             \
	X(uint8_t, sl)                \
	X(uint8_t, dlid_path_bits)

#define DEFINE_READER(type, field)                     \
	static type read_##field(struct ibv_cq_ex *cq) \
	{                                              \
		return extended_of(cq)->current.field; \
	}
READERS(DEFINE_READER)

void cq_extend(struct cq *cq)
{
	cq->poll_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	cq->extended.start_poll = start_poll;
	cq->extended.next_poll = next_poll;
	cq->extended.end_poll = end_poll;
#define SET_READER(type, field) cq->extended.read_##field = read_##field;
	READERS(SET_READER)
}
