/* Completion queues. */
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "lib/queue.h"
#include "lib/sized.h"
#include "proto/wire.h"

/* About what sleeping and being woken cost. */
#define SPIN (30 * MICROSECOND)
/* After so many waits in a row that were this long, the next will not be ended by spinning. */
#define LONG_WAIT (5 * SPIN)
#define LONG_WAITS 4
/* While so many packets leave, a thread can be woken, and the daemon can use its CPU. */
#define DEEP_BACKLOG 64
/* XDP completes receives while the daemon is stopped, and then nobody rings. */
#define LONGEST_SLEEP (50 * MILLISECOND)
#define DEFAULT_DEPTH 1024

static void free_cq(struct mroce_cq *cq)
{
	queue_free(&cq->completions, cq->handle.context);
	handle_free(&cq->handle);
}

static int set_up(struct mroce_cq *cq, const struct mroce_cq_options *options)
{
	uint32_t depth = options->depth;
	int error = queue_choose(&depth, "a completion queue's depth", DEFAULT_DEPTH,
				 MROCE_MAX_CQ_DEPTH);

	if (!error)
		error = queue_init(&cq->completions, cq->handle.context, depth,
				   sizeof(struct mrc_completion_entry));
	if (error)
		return error;

	struct mrc_response response;
	struct mrc_request request = {
		.type = MRC_REQUEST_CQ_CREATE,
		.cq = {queue_location(&cq->completions), cq->completions.depth,
		       !(options->flags & MROCE_CQ_POLL_ONLY)},
	};

	return handle_create(&cq->handle, &request, &response, request.cq.can_wake);
}

int mroce_cq_create(struct mroce_context *context, const struct mroce_cq_options *options,
		    struct mroce_cq **cq)
{
	struct mroce_cq_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (known.flags & ~(uint32_t)MROCE_CQ_POLL_ONLY)
		return FAIL(EINVAL, "the flags have a bit that this version does not know");

	struct mroce_cq *self = handle_alloc(context, sizeof(*self));

	if (!self)
		return -ENOMEM;
	error = set_up(self, &known);
	if (error)
		free_cq(self);
	else
		*cq = self;
	return error;
}

int mroce_cq_destroy(struct mroce_cq *cq)
{
	int error = cq ? context_destroy_object(cq->handle.context, cq->handle.id) : 0;

	if (cq && !error)
		free_cq(cq);
	return error;
}

static int overflow_error(const struct queue *queue)
{
	return FAIL(
		EOVERFLOW,
		"a completion queue of %u entries overflowed; make it deeper, or poll it sooner",
		queue->depth);
}

static bool is_written(const struct queue *queue, uint32_t index)
{
	return mrc_load(&((struct mrc_completion_entry *)queue_entry(queue, index))->stamp) ==
	       index + 1;
}

/* The device writes `new` from slot `old->depth` on, so what is unread goes just before that. */
static void carry_over(const struct queue *old, struct queue *new)
{
	uint32_t count = 0;

	while (count < old->depth && is_written(old, old->index + count))
		count++;
	new->index = old->depth - count;
	for (uint32_t i = 0; i < count; i++) {
		struct mrc_completion_entry *entry = queue_entry(new, new->index + i);

		*entry = *(struct mrc_completion_entry *)queue_entry(old, old->index + i);
		entry->stamp = new->index + i + 1;
	}
	mrc_store(&new->header->client_index.value, new->index);
	if (!mrc_load(&old->header->failed.value))
		return;
	/* As at any overflow, an empty slot keeps what follows the loss from being read. */
	mrc_store(&new->header->failed.value, 1);
	mrc_store(&((struct mrc_completion_entry *)queue_entry(new, old->depth))->stamp, 0);
}

/* Leaves in `ring` whichever of the two is not the queue's. */
static int move_to(struct mroce_cq *cq, struct queue *ring)
{
	struct queue *queue = &cq->completions;
	struct mrc_request request = {.type = MRC_REQUEST_CQ_GROW,
				      .object = cq->handle.id,
				      .cq = {.ring = queue_location(ring), .depth = ring->depth}};
	struct mrc_response response;
	struct block *old = queue->block;

	ring->header->armed.value = mrc_load(&queue->header->armed.value);

	int error = context_call(cq->handle.context, &request, &response, NULL, 0);

	if (error)
		return error;
	carry_over(queue, ring);
	queue->block = ring->block;
	queue->header = ring->header;
	queue->depth = ring->depth;
	queue->index = ring->index;
	ring->block = old;
	return 0;
}

static uint32_t read_depth(struct queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	uint32_t depth = queue->depth;
	pthread_mutex_unlock(&queue->lock);

	return depth;
}

int mroce_cq_grow(struct mroce_cq *cq, uint32_t depth)
{
	struct queue *queue = &cq->completions;
	struct queue ring = {0};
	int error = queue_choose(&depth, "a completion queue's depth", 0, MROCE_MAX_CQ_DEPTH);

	/* This can take milliseconds, so polling goes on meanwhile. */
	if (!error && depth > read_depth(queue))
		error = queue_init(&ring, cq->handle.context, depth, queue->entry_bytes);
	pthread_mutex_lock(&queue->lock);
	if (ring.header && depth > queue->depth && !mrc_load(&queue->header->failed.value))
		error = move_to(cq, &ring);
	if (!error && mrc_load(&queue->header->failed.value))
		error = overflow_error(queue);
	pthread_mutex_unlock(&queue->lock);
	queue_free(&ring, cq->handle.context);
	return error;
}

static enum mroce_opcode receive_opcode(uint8_t wire_opcode)
{
	switch (wire_opcode) {
	case MRC_OP_WRITE_IMMEDIATE_LAST:
		return MROCE_OP_RECEIVE_WRITE_IMMEDIATE;
	case MRC_OP_READ_IMMEDIATE:
		return MROCE_OP_RECEIVE_READ_IMMEDIATE;
	default:
		return MROCE_OP_RECEIVE;
	}
}

static struct mroce_completion translate(const struct mrc_completion_entry *entry)
{
	struct mroce_completion completion = {
		.id = entry->id,
		.status = entry->status,
		.opcode = entry->opcode,
		.length = entry->length,
		.qp_number = entry->qp_number,
		.tag = entry->tag,
	};

	if (entry->source == MRC_FROM_SEND_QUEUE)
		return completion;
	completion.opcode = receive_opcode(entry->opcode);
	if (mrc_layout_of(entry->opcode).headers & MRC_HAS_IMMEDIATE) {
		completion.flags = MROCE_COMPLETION_IMMEDIATE;
		completion.immediate = entry->immediate;
	} else if (entry->opcode == MRC_OP_SEND_INVALIDATE && !entry->status) {
		completion.flags = MROCE_COMPLETION_INVALIDATED;
		completion.invalidated_key = entry->immediate;
	}
	return completion;
}

static int take(struct mroce_cq *cq, struct mroce_completion *completions, uint32_t count)
{
	struct queue *queue = &cq->completions;
	/* Errors are looked for first, so that all that came before one is still delivered. */
	bool has_overflowed = mrc_load(&queue->header->failed.value);
	uint32_t taken = 0;

	for (; taken < MIN(count, queue->depth) && is_written(queue, queue->index); taken++) {
		const struct mrc_completion_entry *entry = queue_entry(queue, queue->index++);

		completions[taken] = translate(entry);
		mrc_store(&cq->backlog, entry->backlog);
	}
	if (taken)
		mrc_store(&queue->header->client_index.value, queue->index);
	return taken || !has_overflowed ? (int)taken : overflow_error(queue);
}

int mroce_cq_poll(struct mroce_cq *cq, struct mroce_completion *completions, uint32_t count)
{
	int error = context_check_daemon(cq->handle.context);

	pthread_mutex_lock(&cq->completions.lock);
	int taken = take(cq, completions, count);
	pthread_mutex_unlock(&cq->completions.lock);

	return taken ? taken : error;
}

int mroce_cq_fd(const struct mroce_cq *cq)
{
	if (cq->handle.fd < 0)
		return FAIL(EINVAL, "the completion queue was made with MROCE_CQ_POLL_ONLY");
	return cq->handle.fd;
}

int mroce_cq_notify(struct mroce_cq *cq)
{
	int fd = mroce_cq_fd(cq);

	if (fd < 0)
		return fd;
	pthread_mutex_lock(&cq->completions.lock);
	/* A full barrier: the device writes a completion and then looks at this flag. */
	mrc_exchange(&cq->completions.header->armed.value, 1);
	pthread_mutex_unlock(&cq->completions.lock);
	return 0;
}

int mroce_cq_arm(struct mroce_cq *cq)
{
	int fd = mroce_cq_fd(cq);
	ssize_t length;
	uint8_t byte;

	if (fd < 0)
		return fd;
	do
		length = recv(fd, &byte, sizeof(byte), MSG_DONTWAIT);
	while (length > 0);
	if (!length)
		return context_lost_daemon(cq->handle.context);
	return mroce_cq_notify(cq);
}

static int spin(struct mroce_cq *cq, struct mroce_completion *completions, uint32_t count,
		uint64_t deadline)
{
	int taken;

	while (!(taken = mroce_cq_poll(cq, completions, count)) && clock_now() < deadline)
		cpu_relax();
	return taken;
}

int mroce_cq_wait(struct mroce_cq *cq, struct mroce_completion *completions, uint32_t count,
		  int timeout_ms)
{
	struct pollfd wake = {.fd = mroce_cq_fd(cq), .events = POLLIN};
	struct timespec left;

	if (wake.fd < 0)
		return wake.fd;
	if (!count)
		return FAIL(EINVAL, "cannot wait for no completions");

	uint64_t deadline = clock_deadline(timeout_ms);
	uint64_t start = clock_now();
	uint32_t long_waits = mrc_peek(&cq->long_waits);
	bool is_due_soon = long_waits < LONG_WAITS && mrc_peek(&cq->backlog) < DEEP_BACKLOG;
	int taken = spin(cq, completions, count, MIN(deadline, start + (is_due_soon ? SPIN : 0)));

	for (uint64_t now; !taken && (now = clock_now()) < deadline;) {
		int error = mroce_cq_arm(cq);

		taken = mroce_cq_poll(cq, completions, count);
		if (taken || error)
			return taken ? taken : error;
		if (ppoll(&wake, 1, clock_until(MIN(deadline, now + LONGEST_SLEEP), &left), NULL) <
		    0)
			return FAIL_ERRNO("waiting for a completion");
		taken = mroce_cq_poll(cq, completions, count);
	}
	mrc_store(&cq->long_waits,
		  clock_now() - start < LONG_WAIT ? 0 : MIN(long_waits + 1, LONG_WAITS));
	return taken;
}
