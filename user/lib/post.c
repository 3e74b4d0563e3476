/* Posting work. */
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "lib/qp.h"
#include "lib/tail.h"

#define SEND_FLAGS                                                         \
	((uint32_t)(MROCE_REQUEST_COMPLETION_FENCE | MROCE_REQUEST_FENCE | \
		    MROCE_REQUEST_UNSIGNALLED | MROCE_REQUEST_INLINE | MROCE_REQUEST_LINKED))
#define ATOMIC_BYTES 8

_Static_assert((int)MROCE_REQUEST_COMPLETION_FENCE == MRC_WORK_COMPLETION_FENCE &&
		       (int)MROCE_REQUEST_FENCE == MRC_WORK_FENCE &&
		       (int)MROCE_REQUEST_UNSIGNALLED == MRC_WORK_UNSIGNALLED &&
		       (int)MROCE_REQUEST_INLINE == MRC_WORK_INLINE,
	       "flags are copied as they are");

/* A request's buffers, whichever way it gave them. */
struct buffer_list {
	const struct mroce_buffer *buffers;
	uint32_t count;
	uint64_t length;
};

static inline int read_list(struct buffer_list *list, const struct queue *queue,
			    const struct mroce_buffer *single, const struct mroce_buffer *buffers,
			    uint32_t count)
{
	if (!count) {
		*list = (struct buffer_list){single, 1, single->length};
		return 0;
	}
	if (count > queue->max_buffers)
		return FAIL(EINVAL, "the queue was made for %u buffers in a request, not %u",
			    queue->max_buffers, count);
	if (!buffers)
		return FAIL(EINVAL, "buffer_count is set, but buffers is NULL");
	*list = (struct buffer_list){buffers, count, 0};
	for (uint32_t i = 0; i < count; i++)
		list->length += buffers[i].length;
	return 0;
}

static inline void write_segments(struct mrc_work *work, const struct buffer_list *list)
{
	struct mrc_segment *segments = (struct mrc_segment *)(work + 1);
	uint8_t count = 0;

	for (uint32_t i = 0; i < list->count; i++) {
		const struct mroce_buffer *buffer = &list->buffers[i];

		if (buffer->length)
			segments[count++] = (struct mrc_segment){(uintptr_t)buffer->address,
								 buffer->length, buffer->key};
	}
	work->segment_count = count;
}

static void write_inline(struct mrc_work *work, const struct buffer_list *list)
{
	uint8_t *next = (uint8_t *)(work + 1);

	for (uint32_t i = 0; i < list->count; i++) {
		if (list->buffers[i].length)
			next = mempcpy(next, list->buffers[i].address, list->buffers[i].length);
	}
}

static inline int check_room(struct mroce_context *context, const struct queue *queue,
			     uint32_t entries)
{
	if (queue->index - mrc_load(&queue->header->device_index.value) <= queue->depth - entries)
		return 0;

	int error = context_check_daemon(context);

	return error ? error
		     : FAIL(EAGAIN, "the queue is full; poll for completions, then post again");
}

/* Not by write(), which is a cancellation point. */
static void ring_doorbell(struct mroce_context *context, struct mrc_pending *set, uint32_t index)
{
	if (mrc_pending_add(set, index, &context->doorbell->sleeping))
		syscall(SYS_write, context->doorbell_fd, &(uint64_t){1}, sizeof(uint64_t));
}

static int check_fields(const struct mroce_send_request *request)
{
	uint32_t unknown = request->flags & ~SEND_FLAGS;

	for (size_t i = 0; i < ARRAY_LENGTH(request->reserved); i++)
		unknown |= request->reserved[i];
	if (unknown || request->opcode > MROCE_OP_COMPARE_SWAP)
		return FAIL(
			EINVAL,
			"the request has an opcode, flag or field that this version does not know");
	return 0;
}

static int check_operation(const struct mroce_tag *tag, const struct mroce_send_request *request,
			   uint64_t length)
{
	uint32_t opcode = request->opcode;
	bool is_atomic = opcode == MROCE_OP_FETCH_ADD || opcode == MROCE_OP_COMPARE_SWAP;
	bool is_read = opcode == MROCE_OP_READ || opcode == MROCE_OP_READ_IMMEDIATE;

	if (opcode == MROCE_OP_WRITE && !length && !(tag->flags & MROCE_QUEUE_EMPTY_WRITES))
		return FAIL(EINVAL, "a plain Write cannot be empty; use a Write with immediate");
	if ((is_atomic || is_read) && (request->flags & MROCE_REQUEST_INLINE))
		return FAIL(EINVAL, "only Sends and Writes can be inline");
	if (is_atomic && length != ATOMIC_BYTES)
		return FAIL(EINVAL, "an atomic needs a buffer of 8 bytes, not %" PRIu64, length);
	if (is_atomic && request->remote_address % ATOMIC_BYTES)
		return FAIL(EINVAL, "an atomic's remote address must be a multiple of 8");
	return 0;
}

/* A message can arrive, and be answered, before the call that connects the QP has returned. */
static uint64_t find_max_message(struct mroce_qp *qp)
{
	struct mroce_qp_info info = {.size = sizeof(info)};

	if (!mroce_qp_query(qp, &info) && info.max_message)
		mrc_store(&qp->max_message, info.max_message);
	return mrc_peek(&qp->max_message);
}

static int check_length(const struct mroce_tag *tag, uint32_t flags, uint64_t length)
{
	uint64_t max_message = mrc_peek(&tag->qp->max_message);

	if (!max_message)
		max_message = find_max_message(tag->qp);
	if (!max_message)
		return FAIL(ENOTCONN, "the QP is not connected");
	if ((flags & MROCE_REQUEST_INLINE) && length > tag->max_inline)
		return FAIL(EMSGSIZE, "the queue was made for %u inline bytes; raise max_inline",
			    tag->max_inline);
	if (length > max_message)
		return FAIL(EMSGSIZE,
			    "a message on this QP can have %" PRIu64 " bytes at most; split it",
			    max_message);
	return 0;
}

static void write_send(struct mrc_send_entry *entry, const struct mroce_send_request *request,
		       const struct buffer_list *list)
{
	*entry = (struct mrc_send_entry){
		.remote_address = request->remote_address,
		.remote_key = request->remote_key,
		.immediate = request->immediate,
		.operand = request->operand,
		.compare = request->compare,
		.work = {.id = request->id,
			 .length = (uint32_t)list->length,
			 .flags = (uint8_t)(request->flags & ~(uint32_t)MROCE_REQUEST_LINKED),
			 .opcode = (uint8_t)request->opcode},
	};
	if (request->flags & MROCE_REQUEST_INLINE)
		write_inline(&entry->work, list);
	else
		write_segments(&entry->work, list);
}

static int add_entries(struct mroce_tag *tag, const struct mroce_send_request *request,
		       const struct buffer_list *list)
{
	struct queue *queue = &tag->sends;
	uint32_t tail = tag->flags & MROCE_QUEUE_SERIAL_WRITES && request->opcode == MROCE_OP_WRITE
				? tail_length(request->remote_address, list->length)
				: 0;
	int error = check_room(tag->qp->handle.context, queue, tail ? 2 : 1);

	if (error)
		return error;

	struct mrc_send_entry *entry = queue_entry(queue, queue->index++);

	write_send(entry, request, list);
	if (tail)
		tail_split(entry, queue_entry(queue, queue->index++), tail);
	return 0;
}

static int add_send(struct mroce_tag *tag, const struct mroce_send_request *request)
{
	struct buffer_list list;
	int error = check_fields(request);

	if (!error)
		error = read_list(&list, &tag->sends, &request->buffer, request->buffers,
				  request->buffer_count);
	if (!error)
		error = check_operation(tag, request, list.length);
	if (!error)
		error = check_length(tag, request->flags, list.length);
	return error ? error : add_entries(tag, request, &list);
}

/* Takes back the entries of linked requests whose last one could not be added. */
static int add_sends(struct mroce_tag *tag, const struct mroce_send_request *requests,
		     uint32_t count)
{
	uint32_t end = tag->sends.index;
	uint32_t posted = 0;
	int error = 0;

	for (uint32_t i = 0; i < count && !(error = add_send(tag, &requests[i])); i++) {
		if (!(requests[i].flags & MROCE_REQUEST_LINKED)) {
			posted = i + 1;
			end = tag->sends.index;
		}
	}
	tag->sends.index = end;
	if (!posted && count && !error)
		return FAIL(EINVAL, "the last request of a call cannot be linked");
	return posted ? (int)posted : error;
}

/* Returns false while the tag is held. */
static bool publish_sends(struct mroce_tag *tag)
{
	struct queue *queue = &tag->sends;

	if (!tag->is_held)
		mrc_store(&queue->header->client_index.value, queue->index);
	return !tag->is_held;
}

static void ring_for_tag(const struct mroce_tag *tag)
{
	struct mroce_context *context = tag->qp->handle.context;

	ring_doorbell(context, &context->doorbell->tags, tag->doorbell_index);
}

int mroce_tag_post_send(struct mroce_tag *tag, const struct mroce_send_request *requests,
			uint32_t count)
{
	pthread_mutex_lock(&tag->sends.lock);

	int posted = add_sends(tag, requests, count);
	bool has_news = posted > 0 && publish_sends(tag);

	pthread_mutex_unlock(&tag->sends.lock);
	if (has_news)
		ring_for_tag(tag);
	return posted;
}

uint32_t mroce_tag_hold_sends(struct mroce_tag *tag, int is_held)
{
	struct queue *queue = &tag->sends;

	pthread_mutex_lock(&queue->lock);

	uint32_t published = mrc_peek(&queue->header->client_index.value);
	uint32_t unfinished = published - mrc_load(&queue->header->device_index.value);

	tag->is_held = is_held;

	bool has_news = published != queue->index && publish_sends(tag);

	pthread_mutex_unlock(&queue->lock);
	if (has_news)
		ring_for_tag(tag);
	return unfinished;
}

int mroce_qp_post_send(struct mroce_qp *qp, const struct mroce_send_request *requests,
		       uint32_t count)
{
	if (qp->lacks_first_tag)
		return FAIL(EINVAL, "the QP's tag 0 has been destroyed; post to another");
	return mroce_tag_post_send(&qp->first_tag, requests, count);
}

static int add_receive(struct mroce_context *context, struct queue *queue,
		       const struct mroce_receive_request *request)
{
	struct buffer_list list;

	if (request->reserved || (request->flags & ~(uint32_t)MROCE_REQUEST_COMPLETION_FENCE))
		return FAIL(EINVAL, "the request has a flag or field that a receive cannot have");

	int error =
		read_list(&list, queue, &request->buffer, request->buffers, request->buffer_count);

	if (!error && list.length > UINT32_MAX)
		error = FAIL(EINVAL, "a receive's buffers must add up to less than 4 GiB");
	if (!error)
		error = check_room(context, queue, 1);
	if (error)
		return error;

	struct mrc_work *work = queue_entry(queue, queue->index++);

	*work = (struct mrc_work){.id = request->id,
				  .length = (uint32_t)list.length,
				  .flags = (uint8_t)request->flags};
	write_segments(work, &list);
	return 0;
}

static int add_receives(struct mroce_context *context, struct queue *queue,
			const struct mroce_receive_request *requests, uint32_t count)
{
	uint32_t posted = 0;
	int error = 0;

	pthread_mutex_lock(&queue->lock);
	while (posted < count && !(error = add_receive(context, queue, &requests[posted])))
		posted++;
	/* A full barrier: the daemon sets `armed` and then looks at this index. */
	mrc_exchange(&queue->header->client_index.value, queue->index);
	pthread_mutex_unlock(&queue->lock);
	return posted ? (int)posted : error;
}

int mroce_tag_post_receive(struct mroce_tag *tag, const struct mroce_receive_request *requests,
			   uint32_t count)
{
	struct mroce_context *context = tag->qp->handle.context;

	if (tag->has_srq)
		return FAIL(EINVAL, "this queue's receives come from an SRQ; post them to that");

	int posted = add_receives(context, &tag->receives, requests, count);

	if (posted > 0 && mrc_load(&tag->receives.header->armed.value))
		ring_for_tag(tag);
	return posted;
}

int mroce_qp_post_receive(struct mroce_qp *qp, const struct mroce_receive_request *requests,
			  uint32_t count)
{
	if (qp->lacks_first_tag)
		return FAIL(EINVAL, "the QP's tag 0 has been destroyed; post to another");
	return mroce_tag_post_receive(&qp->first_tag, requests, count);
}

int mroce_srq_post_receive(struct mroce_srq *srq, const struct mroce_receive_request *requests,
			   uint32_t count)
{
	struct mroce_context *context = srq->handle.context;
	int posted = add_receives(context, &srq->receives, requests, count);

	if (posted > 0 && mrc_load(&srq->receives.header->armed.value))
		ring_doorbell(context, &context->doorbell->srqs, srq->doorbell_index);
	return posted;
}
