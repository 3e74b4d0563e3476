#include "core/work.h"

#include <string.h>

#define KNOWN_FLAGS \
	(MRC_WORK_COMPLETION_FENCE | MRC_WORK_FENCE | MRC_WORK_UNSIGNALLED | MRC_WORK_INLINE)

#define COMPLETION_BATCH 32
/* Entries that are fetched from the client's CPU while one is taken. */
#define FETCH_AHEAD 4
/* Of responses that are still to come. Even at 100 Gb/s they take longer than waking a thread. */
#define LULL_PACKETS 512
#define LULL (2 * MILLISECOND)

_Static_assert(MROCE_MAX_BUFFERS == MRC_MAX_SEGMENTS && MROCE_MAX_INLINE == MRC_MAX_INLINE &&
		       MROCE_MAX_TAGS == MRC_MAX_TAGS,
	       "the API's limits are the core's");

static enum mroce_status check_segments(const struct endpoint *endpoint, struct message *message)
{
	uint32_t access = message_asks(message) ? MRC_ACCESS_LOCAL_WRITE : 0;
	uint64_t length = 0;

	for (uint32_t i = 0; i < message->entry.work.segment_count; i++) {
		struct location location;

		if (!message->segments[i].length)
			continue;
		if (!tables_locate(endpoint->device->tables, endpoint->shared->domain, access,
				   &message->segments[i], &location))
			return MROCE_STATUS_LOCAL_PROTECTION;
		message->is_ordinary |= !location.bytes && !access;
		length += message->segments[i].length;
	}
	return length == message->entry.work.length ? MROCE_STATUS_SUCCESS
						    : MROCE_STATUS_LOCAL_OPERATION;
}

static bool is_body(const struct tag *tag, const struct mrc_work *work)
{
	return work->flags & MRC_WORK_BODY && work->opcode == MROCE_OP_WRITE &&
	       tag->setup.flags & MROCE_QUEUE_SERIAL_WRITES;
}

static bool is_well_formed(const struct tag *tag, const struct message *message)
{
	const struct mrc_work *work = &message->entry.work;
	uint32_t known_flags = KNOWN_FLAGS | (is_body(tag, work) ? MRC_WORK_BODY : 0);

	if (work->opcode > MROCE_OP_COMPARE_SWAP || work->flags & ~known_flags ||
	    work->segment_count > MRC_MAX_SEGMENTS)
		return false;
	if (message_is_empty_write(message))
		return tag->setup.flags & MROCE_QUEUE_EMPTY_WRITES;
	return !(work->flags & MRC_WORK_INLINE && message_asks(message));
}

static enum mroce_status check(const struct tag *tag, struct message *message)
{
	const struct endpoint *endpoint = tag->endpoint;
	const struct mrc_work *work = &message->entry.work;

	if (!is_well_formed(tag, message))
		return MROCE_STATUS_LOCAL_OPERATION;
	if (work->length > (uint64_t)endpoint->shared->mtu * MRC_MAX_MESSAGE_PACKETS ||
	    (message_is_atomic(message) && work->length != MRC_ATOMIC_BYTES))
		return MROCE_STATUS_LOCAL_LENGTH;
	return work->flags & MRC_WORK_INLINE ? MROCE_STATUS_SUCCESS
					     : check_segments(endpoint, message);
}

/* Returns false if there is no memory for it. */
static bool take(struct tag *tag, const uint8_t *slot)
{
	struct endpoint *endpoint = tag->endpoint;
	struct mrc_send_entry entry;

	memcpy(&entry, slot, sizeof(entry));
	/* Keeps the compiler from going back to the client's memory for a field. */
	__asm__ volatile("" : "+m"(entry));

	bool fits =
		message_extra_bytes(&entry.work) <= tag->setup.sends.entry_bytes - sizeof(entry);
	size_t extra = fits ? message_extra_bytes(&entry.work) : 0;
	struct message *message = message_create(extra);

	if (!message)
		return false;
	message->entry = entry;
	memcpy(message->segments, slot + sizeof(entry), extra);
	__asm__ volatile("" : : "r"(message) : "memory");

	enum mroce_status status = fits ? check(tag, message) : MROCE_STATUS_LOCAL_OPERATION;

	sender_post(&endpoint->sender, &tag->requests, message, endpoint->device->now);
	if (status)
		sender_fail_message(&endpoint->sender, message, status);
	else if (!message->is_void)
		order_place(message, tag->setup.flags);
	return true;
}

void work_fetch(struct tag *tag)
{
	struct device *device = tag->endpoint->device;
	const struct mrc_ring *ring = &tag->setup.sends;
	struct mrc_ring_header *header = tables_ring(device->tables, ring);
	const struct stream *requests = &tag->requests;
	uint32_t fetched = (uint32_t)requests->next_order;
	uint32_t posted = mrc_load(&header->client_index.value) - fetched;

	for (uint32_t count =
		     MIN(posted, ring->depth - (fetched - (uint32_t)stream_oldest(requests)));
	     count; count--) {
		if (count > FETCH_AHEAD)
			__builtin_prefetch((const uint8_t *)header +
					   mrc_ring_slot(ring->depth, fetched + FETCH_AHEAD,
							 ring->entry_bytes));
		if (!take(tag, (const uint8_t *)header +
				       mrc_ring_slot(ring->depth, fetched++, ring->entry_bytes))) {
			/* It stays in the ring until there is memory. */
			receiver_announce(&device->receiver, tag->shared, MRC_NEWS_ADVANCE);
			return;
		}
	}
}

/* A body that has all arrived says nothing of its tail. */
static void keep_for_tail(struct stream *requests, const struct message *body)
{
	requests->body_length += body->entry.work.length;
	if (!requests->body_status && body->status != MROCE_STATUS_COMPLETE_FLUSHED)
		requests->body_status = body->status;
}

/* Whether many responses are to come, if the Reads behind this message are as long. */
static bool has_reads_behind(const struct endpoint *endpoint, const struct message *message)
{
	uint64_t bytes = (uint64_t)message->entry.work.length * endpoint->sender.terms.asked;

	return message_asks(message) && bytes > (uint64_t)LULL_PACKETS * endpoint->shared->mtu;
}

/* Returns whether the client is to have it. */
static bool describe(struct tag *tag, const struct message *message,
		     struct mrc_completion_entry *completion)
{
	struct endpoint *endpoint = tag->endpoint;
	struct stream *requests = &tag->requests;
	const struct mrc_work *work = &message->entry.work;
	enum mroce_status status = requests->body_status ? requests->body_status : message->status;
	uint64_t backlog = endpoint->sender.terms.unsent +
			   endpoint->sender.rivals * endpoint->settings.burst +
			   (has_reads_behind(endpoint, message) ? LULL_PACKETS : 0);

	*completion = (struct mrc_completion_entry){
		.id = work->id,
		.length = status ? 0 : requests->body_length + work->length,
		.qp_number = endpoint->shared->number,
		.status = (uint8_t)status,
		.source = MRC_FROM_SEND_QUEUE,
		.opcode = work->opcode,
		.tag = tag->setup.number,
		.backlog = (uint32_t)MIN(backlog, UINT32_MAX),
	};

	requests->body_status = MROCE_STATUS_SUCCESS;
	requests->body_length = 0;
	return status || !(work->flags & MRC_WORK_UNSIGNALLED);
}

static void report(struct tag *tag, const struct mrc_completion_entry *completions, uint32_t count)
{
	struct device *device = tag->endpoint->device;
	struct mrc_ring_header *header = tables_ring(device->tables, &tag->setup.sends);

	/* The slots are freed first, so that a client which sees a completion can post. */
	mrc_store(&header->device_index.value, (uint32_t)stream_oldest(&tag->requests));
	receiver_complete(&device->receiver, tag->shared, tag->setup.send_cq, completions, count);
}

void work_complete(struct tag *tag)
{
	struct endpoint *endpoint = tag->endpoint;
	struct mrc_completion_entry completions[COMPLETION_BATCH];
	uint32_t count = 0;
	bool has_any = false;

	for (struct message *message; (message = stream_complete(&tag->requests));) {
		has_any = true;
		endpoint->device->lull_until =
			has_reads_behind(endpoint, message) ? endpoint->device->now + LULL : 0;
		if (message->status)
			endpoint_recall(endpoint);
		endpoint->device->counters.tx_messages += !message->status;
		if (is_body(tag, &message->entry.work))
			keep_for_tail(&tag->requests, message);
		else
			count += describe(tag, message, &completions[count]);
		sender_retire(&endpoint->sender, message);
		if (count == COMPLETION_BATCH) {
			report(tag, completions, count);
			count = 0;
		}
	}
	if (has_any)
		report(tag, completions, count);
}
