#include "verbs/ibverbs/batch.h"

#include <stdlib.h>
#include <string.h>

#include "verbs/ibverbs/post.h"

#define KNOWN_OPERATIONS                                                                        \
	(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND | \
	 IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ |                              \
	 IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |              \
	 IBV_QP_EX_WITH_SEND_WITH_INV)

struct batch {
	pthread_mutex_t lock; /* from ibv_wr_start() until the batch is complete or aborted */
	uint32_t count;
	int error;	 /* the first */
	uint8_t *extras; /* for each request, max_inline_data bytes: those, or its buffers */
	size_t stride;
	struct mroce_send_request requests[];
};

static struct qp *self_of(struct ibv_qp_ex *qp)
{
	return qp_of(&qp->qp_base);
}

static void start(struct ibv_qp_ex *qp)
{
	struct batch *batch = self_of(qp)->batch;

	pthread_mutex_lock(&batch->lock);
	batch->count = 0;
	batch->error = 0;
}

static void abort_batch(struct ibv_qp_ex *qp)
{
	pthread_mutex_unlock(&self_of(qp)->batch->lock);
}

static int complete(struct ibv_qp_ex *qp)
{
	struct qp *self = self_of(qp);
	struct batch *batch = self->batch;
	int result = batch->error ? batch->error : post_check_state(self);

	if (!result && batch->count) {
		batch->requests[batch->count - 1].flags &= ~(uint32_t)MROCE_REQUEST_LINKED;
		result = post_requests(self, batch->requests, batch->count);
	}
	pthread_mutex_unlock(&batch->lock);
	return result < 0 ? post_report("ibv_wr_complete", result) : 0;
}

static void add(struct ibv_qp_ex *qp, struct mroce_send_request request)
{
	struct qp *self = self_of(qp);
	struct batch *batch = self->batch;

	if (!batch->error && batch->count == self->cap.max_send_wr)
		batch->error = -EAGAIN;
	/* The setter decides what is inline. */
	if (!batch->error)
		batch->error = post_translate_flags(self, qp->wr_flags & ~(uint32_t)IBV_SEND_INLINE,
						    request.opcode, &request.flags);
	if (batch->error)
		return;
	request.id = qp->wr_id;
	request.flags |= MROCE_REQUEST_LINKED;
	batch->requests[batch->count++] = request;
}

#define ADD(qp, operation, ...) \
	add(qp, (struct mroce_send_request){.opcode = MROCE_OP_##operation, __VA_ARGS__})

static void compare_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare,
			 uint64_t swap)
{
	ADD(qp, COMPARE_SWAP, .remote_address = address, .remote_key = rkey, .compare = compare,
	    .operand = swap);
}

static void fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t amount)
{
	ADD(qp, FETCH_ADD, .remote_address = address, .remote_key = rkey, .operand = amount);
}

static void rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	ADD(qp, READ, .remote_address = address, .remote_key = rkey);
}

static void rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	ADD(qp, WRITE, .remote_address = address, .remote_key = rkey);
}

static void rdma_write_immediate(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
				 __be32 immediate)
{
	ADD(qp, WRITE_IMMEDIATE, .remote_address = address, .remote_key = rkey,
	    .immediate = immediate);
}

static void send_plain(struct ibv_qp_ex *qp)
{
	ADD(qp, SEND);
}

static void send_immediate(struct ibv_qp_ex *qp, __be32 immediate)
{
	ADD(qp, SEND_IMMEDIATE, .immediate = immediate);
}

static void send_invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
	ADD(qp, SEND_INVALIDATE, .remote_key = rkey);
}

static void refuse(struct ibv_qp_ex *qp)
{
	struct batch *batch = self_of(qp)->batch;

	if (!batch->error)
		batch->error = FAIL(EOPNOTSUPP, "the batch has an operation that MetaRoCE lacks");
}

/* The request that a setter is for, and its room. NULL after an error, or if it does not fit. */
static struct mroce_send_request *latest(struct ibv_qp_ex *qp, bool fits, void **extra)
{
	struct batch *batch = self_of(qp)->batch;

	if (!batch->error && (!batch->count || !fits))
		batch->error = FAIL(
			EINVAL,
			"data was set before an operation, or is more than the QP was made for");
	if (batch->error)
		return NULL;
	*extra = batch->extras + (batch->count - 1) * batch->stride;
	return &batch->requests[batch->count - 1];
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
	void *extra;
	struct mroce_send_request *request =
		latest(qp, count <= self_of(qp)->cap.max_send_sge, &extra);

	if (!request || !count)
		return;
	request->buffers = memcpy(extra, list, count * sizeof(*list));
	request->buffer_count = (uint32_t)count;
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	set_sge_list(qp, 1, &(struct ibv_sge){address, length, lkey});
}

static void set_inline_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
	size_t room = self_of(qp)->cap.max_inline_data;
	size_t length = 0;
	void *extra;

	for (size_t i = 0; i < count; i++)
		length += MIN(list[i].length, room + 1);

	struct mroce_send_request *request = latest(qp, length <= room, &extra);

	if (!request)
		return;
	request->flags |= MROCE_REQUEST_INLINE;
	request->buffer = (struct mroce_buffer){extra, (uint32_t)length, 0};
	for (size_t i = 0; i < count; i++)
		extra = list[i].length ? mempcpy(extra, list[i].addr, list[i].length) : extra;
}

static void set_inline(struct ibv_qp_ex *qp, void *address, size_t length)
{
	set_inline_list(qp, 1, &(struct ibv_data_buf){address, length});
}

/* refuse() reads only its first argument, so it can stand for a function with any others. */
#define REFUSE(field) (qp->field = (__typeof__(qp->field))(void (*)(void))refuse)

static void set_functions(struct ibv_qp_ex *qp)
{
	qp->wr_start = start;
	qp->wr_complete = complete;
	qp->wr_abort = abort_batch;
	qp->wr_atomic_cmp_swp = compare_swap;
	qp->wr_atomic_fetch_add = fetch_add;
	qp->wr_rdma_read = rdma_read;
	qp->wr_rdma_write = rdma_write;
	qp->wr_rdma_write_imm = rdma_write_immediate;
	qp->wr_send = send_plain;
	qp->wr_send_imm = send_immediate;
	qp->wr_send_inv = send_invalidate;
	qp->wr_set_sge = set_sge;
	qp->wr_set_sge_list = set_sge_list;
	qp->wr_set_inline_data = set_inline;
	qp->wr_set_inline_data_list = set_inline_list;
	REFUSE(wr_bind_mw);
	REFUSE(wr_local_inv);
	REFUSE(wr_send_tso);
	REFUSE(wr_set_ud_addr);
	REFUSE(wr_set_xrc_srqn);
	REFUSE(wr_atomic_write);
}

int batch_create(struct qp *qp, uint64_t send_ops_flags)
{
	size_t depth = qp->cap.max_send_wr;
	size_t stride = roundup(qp->cap.max_inline_data, sizeof(struct ibv_sge));

	if (send_ops_flags & ~(uint64_t)KNOWN_OPERATIONS)
		return FAIL(EOPNOTSUPP, "send_ops_flags has an operation that MetaRoCE lacks");
	qp->batch =
		malloc(sizeof(*qp->batch) + depth * (sizeof(struct mroce_send_request) + stride));
	if (!qp->batch)
		return FAIL(ENOMEM, "out of memory");
	*qp->batch = (struct batch){.lock = PTHREAD_MUTEX_INITIALIZER,
				    .extras = (uint8_t *)&qp->batch->requests[depth],
				    .stride = stride};
	set_functions(&qp->extended);
	return 0;
}

void batch_destroy(struct batch *batch)
{
	free(batch);
}
