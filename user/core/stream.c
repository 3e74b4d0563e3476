#include "core/stream.h"

#include <stdlib.h>

#include "proto/serial.h"

/* Probes that find no receive come ever more slowly, but at least this often. */
#define MAX_PROBE_INTERVAL (2 * MILLISECOND)
#define MAX_PROBE_DOUBLINGS 10
#define SHORTEST_BACKOFF (10 * MICROSECOND)

void stream_init(struct stream *stream, const struct settings *settings, struct mrc_tag *shared,
		 uint16_t first_msn, uint16_t first_csn)
{
	*stream = (struct stream){
		.settings = settings,
		.shared = shared,
		.failed_order = NEVER,
		.mtu = MRC_MIN_MTU,
		.first_msn = first_msn,
		.next_csn = first_csn,
	};
	TAILQ_INIT(&stream->messages);
	mrc_store(&shared->next_tx_msn, first_msn);
}

static void remove_message(struct stream *stream, struct message *message)
{
	if (stream->cursor == message)
		stream->cursor = TAILQ_NEXT(message, link);
	if (stream->hold.message == message)
		stream->hold.message = NULL;
	TAILQ_REMOVE(&stream->messages, message, link);
	free(message->refused);
	free(message);
}

void stream_free(struct stream *stream)
{
	for (struct message *message = TAILQ_FIRST(&stream->messages), *next; message;
	     message = next) {
		next = TAILQ_NEXT(message, link);
		remove_message(stream, message);
	}
}

struct message *stream_post(struct stream *stream, const struct mrc_send_entry *work)
{
	struct message *message = malloc(sizeof(*message));

	if (!message)
		return NULL;
	*message = (struct message){
		.stream = stream,
		.work = *work,
		.order = stream->next_order,
		.packets = work->length ? (work->length - 1) / stream->mtu + 1 : 1,
		.msn = mrc_step(stream->first_msn, (uint32_t)stream->next_order),
		.csn = stream->next_csn,
	};
	stream->next_order++;
	if (work->opcode != MROCE_OP_WRITE)
		stream->next_csn++;
	if (!stream_has_failed(stream))
		mrc_store(&stream->shared->next_tx_msn, mrc_step(message->msn, 1));
	TAILQ_INSERT_TAIL(&stream->messages, message, link);
	if (!stream->cursor)
		stream->cursor = message;
	return message;
}

static bool is_held(const struct stream *stream, const struct message *message)
{
	return stream->hold.message && message->order >= stream->hold.message->order;
}

bool stream_can_send(struct stream *stream, uint64_t now)
{
	struct message *message = stream->cursor;

	while (message && !message->refused_count && message->next_posn == message->packets)
		message = TAILQ_NEXT(message, link);
	stream->cursor = message;
	if (!message || message->order >= stream->failed_order)
		return false;
	if (message->order - TAILQ_FIRST(&stream->messages)->order >= stream->peer_window)
		return false;
	return !is_held(stream, message) || now >= stream->hold.probe_at;
}

struct stream_packet stream_take(struct stream *stream)
{
	struct message *message = stream->cursor;
	struct stream_packet packet = {
		.message = message,
		.was_refused = message->refused_count,
		.is_probe = is_held(stream, message),
	};

	if (packet.was_refused)
		packet.posn = message->refused[--message->refused_count];
	else
		packet.posn = (uint16_t)message->next_posn++;
	if (packet.is_probe) {
		stream->hold.probe_at = NEVER;
		stream->hold.probes++;
	}
	return packet;
}

uint64_t stream_deadline(const struct stream *stream, uint64_t now)
{
	return stream->hold.message && stream->hold.probe_at > now ? stream->hold.probe_at : NEVER;
}

void stream_on_delivered(struct message *message)
{
	message->delivered++;
	if (message->stream->hold.message == message)
		message->stream->hold.message = NULL;
}

bool stream_requeue(struct message *message, uint16_t posn)
{
	struct stream *stream = message->stream;

	if (message->refused_count == message->refused_capacity) {
		uint32_t capacity = MAX(2 * message->refused_capacity, 8);
		uint16_t *refused = reallocarray(message->refused, capacity, sizeof(*refused));

		if (!refused)
			return false;
		message->refused = refused;
		message->refused_capacity = capacity;
	}
	message->refused[message->refused_count++] = posn;
	if (stream->hold.message == message && stream->hold.probe_at == NEVER)
		stream->hold.probe_at = 0; /* this may have been the probe */
	if (!stream->cursor || message->order < stream->cursor->order)
		stream->cursor = message;
	return true;
}

static uint64_t probe_interval(uint32_t backoff_code, uint32_t probes)
{
	uint64_t asked = mrc_backoff_ns(backoff_code);

	if (!probes)
		return asked;

	uint64_t doubled = MAX(asked, SHORTEST_BACKOFF) << MIN(probes, MAX_PROBE_DOUBLINGS);

	return MAX(asked, MIN(doubled, MAX_PROBE_INTERVAL));
}

bool stream_hold(struct message *message, uint32_t backoff_code, uint64_t now)
{
	struct stream *stream = message->stream;
	struct hold *hold = &stream->hold;
	uint64_t limit = stream->settings->rnr_timeout;

	/* §4.10.2: a packet that was delivered shows that the receive is there by now. */
	if (message->delivered || (is_held(stream, message) && message != hold->message))
		return true;
	if (message != hold->message)
		*hold = (struct hold){.message = message, .since = now};
	hold->probe_at = now + probe_interval(backoff_code, hold->probes);
	return !limit || now - hold->since < limit;
}

void stream_fail(struct stream *stream, uint64_t order, enum mroce_status status)
{
	if (order >= stream->failed_order)
		return;
	stream->failed_order = order;
	stream->failed_status = status;
	if (stream->hold.message && stream->hold.message->order >= order)
		stream->hold.message = NULL;
}

uint64_t stream_first_undelivered(const struct stream *stream)
{
	const struct message *message;

	TAILQ_FOREACH(message, &stream->messages, link) {
		if (message->delivered < message->packets)
			return message->order;
	}
	return stream->next_order;
}

bool stream_complete(struct stream *stream, struct mrc_completion_entry *completion)
{
	struct message *message = TAILQ_FIRST(&stream->messages);

	if (!message)
		return false;

	bool is_delivered = message->delivered == message->packets;
	enum mroce_status status = MROCE_STATUS_SUCCESS;

	if (message->order == stream->failed_order)
		status = stream->failed_status;
	else if (message->order > stream->failed_order)
		status = is_delivered ? MROCE_STATUS_COMPLETE_FLUSHED : MROCE_STATUS_FLUSHED;
	else if (!is_delivered)
		return false;
	*completion = (struct mrc_completion_entry){
		.id = message->work.id,
		.length = status ? 0 : message->work.length,
		.status = (uint8_t)status,
		.source = MRC_FROM_SEND_QUEUE,
		.opcode = (uint8_t)message->work.opcode,
		.tag = (uint8_t)stream->shared->number,
	};
	remove_message(stream, message);
	return true;
}
