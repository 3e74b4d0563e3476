#include "core/stream.h"

#include <stdlib.h>

#include "proto/progress.h"
#include "proto/serial.h"

/* Probes that find no receive come ever more slowly, but at least this often. */
#define MAX_PROBE_INTERVAL (2 * MILLISECOND)
#define MAX_PROBE_DOUBLINGS 10
#define SHORTEST_BACKOFF (10 * MICROSECOND)

void stream_init(struct stream *stream, enum stream_kind kind, struct stream_terms *terms,
		 struct mrc_tag *shared)
{
	*stream = (struct stream){
		.kind = kind,
		.terms = terms,
		.shared = shared,
		.failed_order = NEVER,
	};
	TAILQ_INIT(&stream->messages);
	TAILQ_INIT(&stream->finished);
}

void stream_number_from(struct stream *stream, uint16_t first_msn, uint16_t first_csn)
{
	stream->next_csn = first_csn;
	stream->shared->first_tx_msn = first_msn;
	mrc_store(&stream->shared->next_tx_msn, first_msn);
}

void stream_free(struct stream *stream)
{
	for (struct message *message = TAILQ_FIRST(&stream->messages), *next; message;
	     message = next) {
		next = TAILQ_NEXT(message, link);
		message_free(message);
	}
	stream_init(stream, stream->kind, stream->terms, stream->shared);
}

static uint32_t packets_for(const struct stream *stream, uint32_t length)
{
	return length ? (length - 1) / stream->terms->mtu + 1 : 1;
}

void stream_post(struct stream *stream, struct message *message, uint64_t now)
{
	message->stream = stream;
	message->order = stream->next_order++;
	message->posted_at = now;
	message->packets = packets_for(stream, message_payload_length(message));
	message->is_void = stream_has_failed(stream);
	stream->terms->unsent += message->is_void ? 0 : message->packets;
	if (stream->kind == STREAM_RESPONSES) {
		stream->terms->unsent_responses++;
	} else {
		message->msn = mrc_step(stream->shared->first_tx_msn, (uint32_t)message->order);
		message->csn = stream->next_csn;
		stream->next_csn += message_takes_receive(message);
	}
	TAILQ_INSERT_TAIL(&stream->messages, message, link);
	if (!stream->cursor)
		stream->cursor = message;
}

static bool is_held(const struct stream *stream, const struct message *message)
{
	return stream->hold.message && message->order >= stream->hold.message->order;
}

static bool has_packet(const struct message *message)
{
	return !message->is_void &&
	       (message->refused_count || message->next_posn < message->packets);
}

static bool may_start(const struct stream *stream, const struct message *message)
{
	uint64_t oldest = stream_oldest(stream);
	uint64_t ahead = message->order - oldest;

	return ahead < stream->terms->peer_window && oldest >= message->starts_at &&
	       !(ahead && message->entry.work.flags & MRC_WORK_FENCE);
}

/* Whether a request's next packet may leave. */
static bool may_send(const struct stream *stream, const struct message *message)
{
	const struct stream_terms *terms = stream->terms;

	if (!message->next_posn && !may_start(stream, message))
		return false;
	if (message->has_slot || message->is_answered || !message_asks(message))
		return true;
	if (terms->asked >= terms->max_asked)
		return false;
	/* One that goes again cannot wait for those behind it to give up their slots. */
	if (message->next_posn)
		return true;
	/* Behind a message that finds no receive, an atomic would hold a slot all that time. */
	if (terms->has_several_tags && stream->unmatched && message_is_atomic(message))
		return false;
	return stream->asked < terms->max_asked_by_one;
}

static void set_slot(struct stream *stream, struct message *message, bool has_slot)
{
	uint32_t change = (uint32_t)has_slot - message->has_slot;

	message->has_slot = has_slot;
	stream->terms->asked += change;
	stream->asked += change;
	stream->asked_atomics += message_is_atomic(message) ? change : 0;
}

static void set_unmatched(struct stream *stream, struct message *message, bool is_unmatched)
{
	stream->unmatched += (uint32_t)is_unmatched - message->is_unmatched;
	message->is_unmatched = is_unmatched;
}

bool stream_can_send(struct stream *stream, uint64_t now)
{
	struct message *message = stream->cursor;

	while (message && !has_packet(message))
		message = TAILQ_NEXT(message, link);
	stream->cursor = message;
	if (!message)
		return false;
	if (stream->kind != STREAM_RESPONSES && !may_send(stream, message))
		return false;
	return !is_held(stream, message) || now >= stream->hold.probe_at;
}

bool stream_would_probe(const struct stream *stream)
{
	return is_held(stream, stream->cursor);
}

/* Tells the receive core to expect the response. */
static void await_answer(struct stream *stream, struct message *message)
{
	struct mrc_answer *answer = mrc_tag_answer(stream->shared, message->msn);
	bool is_read = mrc_is_read(message_wire_opcode(message, false, false));
	uint32_t length = message->entry.work.length;

	answer->length = length;
	answer->progress = mrc_progress_of_end(packets_for(stream, length) - 1, 0, 0);
	mrc_store(&answer->ticket,
		  mrc_ticket(is_read ? MRC_AWAITS_READ : MRC_AWAITS_ATOMIC, message->msn));
	message->awaits_answer = true;
	stream->awaiting_answer++;
}

static void stop_awaiting(struct stream *stream, struct message *message,
			  enum mrc_answer_state state)
{
	mrc_store(&mrc_tag_answer(stream->shared, message->msn)->ticket,
		  mrc_ticket(state, message->msn));
	message->awaits_answer = false;
	stream->awaiting_answer--;
	set_slot(stream, message, false);
}

static uint16_t take_new_posn(struct stream *stream, struct message *message)
{
	if (stream->kind == STREAM_RESPONSES) {
		stream->terms->unsent_responses -= message->next_posn + 1 == message->packets;
	} else if (!message->next_posn) {
		mrc_store(&stream->shared->next_tx_msn, mrc_step(message->msn, 1));
		set_unmatched(stream, message, message_takes_receive(message));
		if (message_asks(message))
			await_answer(stream, message);
	}
	return (uint16_t)message->next_posn++;
}

struct stream_packet stream_take(struct stream *stream)
{
	struct message *message = stream->cursor;
	struct stream_packet packet = {
		.message = message,
		.was_refused = message->refused_count,
		.is_probe = is_held(stream, message),
	};

	packet.posn = packet.was_refused ? message->refused[--message->refused_count]
					 : take_new_posn(stream, message);
	stream->terms->unsent--;
	if (message->awaits_answer)
		set_slot(stream, message, true);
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

static void list_as_finished(struct message *message)
{
	if (!message->is_listed)
		TAILQ_INSERT_TAIL(&message->stream->finished, message, finished_link);
	message->is_listed = true;
}

static void on_progress(struct message *message)
{
	struct stream *stream = message->stream;

	set_unmatched(stream, message, false);
	if (stream->hold.message == message)
		stream->hold.message = NULL;
	if (stream->kind != STREAM_ORDERED && !message->is_void && message_is_finished(message) &&
	    !(message->entry.work.flags & MRC_WORK_COMPLETION_FENCE))
		list_as_finished(message);
}

void stream_on_delivered(struct message *message)
{
	message->delivered++;
	on_progress(message);
}

void stream_on_all_delivered(struct message *message)
{
	if (message->next_posn < message->packets)
		return;
	message->delivered = message->packets;
	on_progress(message);
}

struct message *stream_take_answers(struct stream *stream, enum mroce_status *status)
{
	uint32_t left = stream->awaiting_answer;

	for (struct message *message = TAILQ_FIRST(&stream->messages); message && left;
	     message = TAILQ_NEXT(message, link)) {
		if (!message->awaits_answer)
			continue;
		left--;

		struct mrc_answer *answer = mrc_tag_answer(stream->shared, message->msn);
		enum mrc_answer_state state = mrc_ticket_state(mrc_load(&answer->ticket));
		uint64_t progress = mrc_load(&answer->progress);
		bool is_whole = mrc_progress_is_whole(progress);

		if (state >= MRC_ANSWER_ABANDONED ||
		    (is_whole && !mrc_progress_adds_up(progress))) {
			*status = state == MRC_ANSWER_NO_BUFFER ? MROCE_STATUS_LOCAL_PROTECTION
								: MROCE_STATUS_BAD_RESPONSE;
			return message;
		}
		if (is_whole) {
			stop_awaiting(stream, message, MRC_AWAITS_NOTHING);
			message->is_answered = true;
			on_progress(message);
		}
	}
	return NULL;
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
	message->stream->terms->unsent += !message->is_void;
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
	uint64_t limit = stream->terms->settings->rnr_timeout;

	/*
	 * The slot can go to another tag, unless an atomic that has one may wait for this message.
	 */
	if (message->has_slot && stream->asked_atomics == message_is_atomic(message))
		set_slot(stream, message, false);
	/*
	 * §4.10.2: a packet that was delivered shows that the receive is there by now. A peer that
	 * goes on refusing has taken the message for complete, or has closed.
	 */
	if (message->delivered) {
		if (++message->late_refusals <= message->packets)
			return true;
		limit = MIN(limit ? limit : NEVER, settings_patience(stream->terms->settings));
	}
	if (is_held(stream, message) && message != hold->message)
		return true;
	if (message != hold->message)
		*hold = (struct hold){.message = message, .since = now};
	hold->probe_at = now + probe_interval(backoff_code, hold->probes);
	return !limit || now - hold->since < limit;
}

static bool lacks_receive(const struct message *message, uint16_t posted_csn)
{
	return message_takes_receive(message) && !message->delivered && !message->is_answered &&
	       !message->is_void && mrc_before(posted_csn, message->csn);
}

bool stream_release(struct stream *stream, uint16_t posted_csn, uint64_t now)
{
	struct message *message = stream->hold.message;

	if (!message || lacks_receive(message, posted_csn))
		return false;
	while (message && message->next_posn && !lacks_receive(message, posted_csn))
		message = TAILQ_NEXT(message, link);
	/* The first that has none asks with one packet, and not with all that follow it. */
	if (message && !lacks_receive(message, posted_csn))
		message = NULL;
	stream->hold = (struct hold){.message = message, .since = now};
	return true;
}

static void make_void(struct stream *stream, struct message *message)
{
	if (!message->is_void)
		stream->terms->unsent -=
			message->packets - message->next_posn + message->refused_count;
	message->is_void = true;
	set_unmatched(stream, message, false);
	if (stream->hold.message == message)
		stream->hold.message = NULL;
}

void stream_fail(struct stream *stream, uint64_t order, enum mroce_status status)
{
	struct message *message;

	if (order >= stream->failed_order)
		return;
	stream->failed_order = order;
	stream->failed_status = status;
	TAILQ_FOREACH(message, &stream->messages, link) {
		if (message->order < order)
			continue;
		make_void(stream, message);
		if (message->awaits_answer) {
			stop_awaiting(stream, message, MRC_ANSWER_ABANDONED);
			stream->has_abandoned = true;
		}
	}
}

void stream_fail_response(struct message *message, enum mroce_status status)
{
	if (message->is_void || message_is_finished(message))
		return;
	message->stream->terms->unsent_responses -= message->next_posn < message->packets;
	message->status = status;
	make_void(message->stream, message);
	list_as_finished(message);
}

struct message *stream_first_unfinished(const struct stream *stream)
{
	struct message *message;

	TAILQ_FOREACH(message, &stream->messages, link) {
		if (!message_is_finished(message))
			break;
	}
	return message;
}

static struct message *take_off(struct stream *stream, struct message *message)
{
	if (message->order == stream->failed_order)
		message->status = stream->failed_status;
	else if (message->order > stream->failed_order)
		message->status = message_is_finished(message) ? MROCE_STATUS_COMPLETE_FLUSHED
							       : MROCE_STATUS_FLUSHED;
	if (stream->cursor == message)
		stream->cursor = TAILQ_NEXT(message, link);
	if (message->is_listed)
		TAILQ_REMOVE(&stream->finished, message, finished_link);
	TAILQ_REMOVE(&stream->messages, message, link);
	make_void(stream, message);
	return message;
}

struct message *stream_complete(struct stream *stream)
{
	struct message *message = TAILQ_FIRST(&stream->messages);

	if (message && (message->is_void || message_is_finished(message)))
		return take_off(stream, message);
	/* Flushes come in order, after the error that caused them. */
	TAILQ_FOREACH(message, &stream->finished, finished_link) {
		if (message->order < stream->failed_order)
			return take_off(stream, message);
	}
	return NULL;
}
