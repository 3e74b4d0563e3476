/* Queue pairs: making them, and posting work. */
#include <inttypes.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "lib/queue.h"
#include "lib/sized.h"

#define DEFAULT_DEPTH 256

static const struct queue_shape send_shape = {"send queue", DEFAULT_DEPTH, MROCE_MAX_QUEUE_DEPTH,
					      sizeof(struct mrc_send_entry)};
static const struct queue_shape receive_shape = {
	"receive queue", DEFAULT_DEPTH, MROCE_MAX_QUEUE_DEPTH, sizeof(struct mrc_receive_entry)};

static void free_qp(struct mroce_qp *qp)
{
	queue_free(&qp->sends, qp->handle.context);
	queue_free(&qp->receives, qp->handle.context);
	handle_free(&qp->handle);
}

static int set_up(struct mroce_qp *qp, const struct mroce_qp_options *options)
{
	struct mroce_context *context = qp->handle.context;
	int error = queue_init(&qp->sends, context, &send_shape, options->send_depth);

	if (!error)
		error = queue_init(&qp->receives, context, &receive_shape, options->receive_depth);
	if (error)
		return error;

	struct mrc_response response;
	struct mrc_request request = {
		.type = MRC_REQUEST_QP_CREATE,
		.qp.send_ring = queue_location(&qp->sends),
		.qp.receive_ring = queue_location(&qp->receives),
		.qp.send_cq = options->send_cq->handle.id,
		.qp.receive_cq =
			(options->receive_cq ? options->receive_cq : options->send_cq)->handle.id,
		.qp.send_depth = qp->sends.depth,
		.qp.receive_depth = qp->receives.depth,
		.qp.max_mtu = options->max_mtu,
		.qp.flows = options->flows,
	};

	qp->handle.user = options->user;
	error = handle_create(&qp->handle, &request, &response, false);
	if (error)
		return error;
	qp->number = response.number;
	qp->doorbell_index = response.doorbell_index;
	return 0;
}

int mroce_qp_create(struct mroce_context *context, const struct mroce_qp_options *options,
		    struct mroce_qp **qp)
{
	struct mroce_qp_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (!known.send_cq)
		return FAIL(EINVAL, "a QP needs a completion queue; set send_cq");

	struct mroce_qp *self = handle_alloc(context, sizeof(*self));

	if (!self)
		return -ENOMEM;
	error = set_up(self, &known);
	if (error)
		free_qp(self);
	else
		*qp = self;
	return error;
}

int mroce_qp_destroy(struct mroce_qp *qp)
{
	int error = qp ? context_destroy_object(qp->handle.context, qp->handle.id) : 0;

	if (qp && !error)
		free_qp(qp);
	return error;
}

uint32_t mroce_qp_number(const struct mroce_qp *qp)
{
	return qp->number;
}

int mroce_qp_query(struct mroce_qp *qp, struct mroce_qp_info *info)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_QUERY, .object = qp->handle.id};
	struct mrc_response response;
	int error = sized_check(info);

	if (!error)
		error = context_call(qp->handle.context, &request, &response, NULL, 0);
	if (!error)
		sized_write(info, &response.qp, sizeof(response.qp));
	return error;
}

static void ring_doorbell(const struct mroce_qp *qp)
{
	struct mroce_context *context = qp->handle.context;

	if (mrc_pending_add(&context->doorbell->qps, qp->doorbell_index,
			    &context->doorbell->sleeping))
		eventfd_write(context->doorbell_fd, 1);
}

static int check_room(const struct mroce_qp *qp, const struct queue *queue)
{
	if (queue->index - mrc_load(&queue->header->device_index.value) < queue->depth)
		return 0;

	int error = context_check_daemon(qp->handle.context);

	return error ? error
		     : FAIL(EAGAIN, "the queue is full; poll for completions, then post again");
}

static int check_send(const struct mroce_qp *qp, const struct mroce_send_request *request)
{
	uint64_t max_message = mrc_peek(&qp->max_message);

	if (request->opcode > MROCE_OP_WRITE_IMMEDIATE || request->flags ||
	    !is_all_zero(request->reserved, sizeof(request->reserved)))
		return FAIL(
			EINVAL,
			"the request has an opcode, flag or field that this version does not know");
	if (request->opcode == MROCE_OP_WRITE && !request->buffer.length)
		return FAIL(EINVAL, "a plain Write cannot be empty; use a Write with immediate");
	if (!max_message)
		return FAIL(ENOTCONN, "the QP is not connected");
	if (request->buffer.length > max_message)
		return FAIL(EMSGSIZE,
			    "a message on this QP can have %" PRIu64 " bytes at most; split it",
			    max_message);
	return check_room(qp, &qp->sends);
}

int mroce_qp_post_send(struct mroce_qp *qp, const struct mroce_send_request *requests,
		       uint32_t count)
{
	struct queue *queue = &qp->sends;
	uint32_t posted = 0;
	int error = 0;

	pthread_mutex_lock(&queue->lock);
	for (; posted < count && !(error = check_send(qp, &requests[posted])); posted++) {
		const struct mroce_send_request *request = &requests[posted];
		struct mrc_send_entry *entry = queue_entry(queue, queue->index++, sizeof(*entry));

		*entry = (struct mrc_send_entry){
			.id = request->id,
			.address = (uintptr_t)request->buffer.address,
			.length = request->buffer.length,
			.key = request->buffer.key,
			.remote_address = request->remote_address,
			.remote_key = request->remote_key,
			.immediate = request->immediate,
			.opcode = request->opcode,
		};
	}
	mrc_store(&queue->header->client_index.value, queue->index);
	pthread_mutex_unlock(&queue->lock);
	if (!posted)
		return error;
	ring_doorbell(qp);
	return (int)posted;
}

static int check_receive(const struct mroce_qp *qp, const struct mroce_receive_request *request)
{
	if (!is_all_zero(request->reserved, sizeof(request->reserved)))
		return FAIL(EINVAL, "the request has a field that this version does not know");
	return check_room(qp, &qp->receives);
}

int mroce_qp_post_receive(struct mroce_qp *qp, const struct mroce_receive_request *requests,
			  uint32_t count)
{
	struct queue *queue = &qp->receives;
	uint32_t posted = 0;
	int error = 0;

	pthread_mutex_lock(&queue->lock);
	for (; posted < count && !(error = check_receive(qp, &requests[posted])); posted++) {
		const struct mroce_receive_request *request = &requests[posted];
		struct mrc_receive_entry *entry =
			queue_entry(queue, queue->index++, sizeof(*entry));

		*entry = (struct mrc_receive_entry){
			.id = request->id,
			.address = (uintptr_t)request->buffer.address,
			.length = request->buffer.length,
			.key = request->buffer.key,
		};
	}
	/* A full barrier: the daemon sets `armed` and then looks at this index. */
	mrc_exchange(&queue->header->client_index.value, queue->index);
	pthread_mutex_unlock(&queue->lock);
	if (!posted)
		return error;
	if (mrc_load(&queue->header->armed.value))
		ring_doorbell(qp);
	return (int)posted;
}
