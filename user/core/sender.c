/* The sender's life, and that of its messages. */
#include "core/sender.h"

#include <stdlib.h>

#include "base/error.h"

void sender_init(struct sender *sender, const struct settings *settings,
		 struct mrc_counters *counters, struct mrc_qp *shared)
{
	*sender = (struct sender){
		.settings = settings,
		.counters = counters,
		.shared = shared,
		.terms = {.settings = settings, .mtu = MRC_MIN_MTU},
		.hold = {.is_on = true, .until = NEVER, .since = NEVER},
		.answer_watch.check_at = NEVER,
	};
	TAILQ_INIT(&sender->streams);
	TAILQ_INIT(&sender->zombies);
}

static void free_zombies(struct sender *sender, bool even_bound)
{
	for (struct message *message = TAILQ_FIRST(&sender->zombies), *next; message;
	     message = next) {
		next = TAILQ_NEXT(message, link);
		if (even_bound || !message->bound) {
			TAILQ_REMOVE(&sender->zombies, message, link);
			message_free(message);
		}
	}
}

void sender_free(struct sender *sender)
{
	for (struct stream *stream = TAILQ_FIRST(&sender->streams), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, link);
		stream_free(stream);
	}
	free_zombies(sender, true);
	for (uint32_t i = 0; i < sender->flow_count; i++)
		flow_free(&sender->flows[i]);
	free(sender->flows);
	pairs_free(&sender->steering.pairs);
}

/* §7.5.3. The constant is 2^64 over the golden ratio. */
static uint32_t hash_for_ports(const struct mrc_qp *qp, uint32_t seed)
{
	uint64_t hash = ((uint64_t)qp->number << 32 | qp->peer_number) ^ seed;

	for (uint32_t round = 0; round < 2; round++)
		hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return (uint32_t)(hash >> 32);
}

static void limit_reads(struct sender *sender, struct peer_limits limits)
{
	sender->terms.max_asked = (uint32_t)MIN(limits.reads, sender->settings->max_reads);
}

int sender_connect(struct sender *sender, struct peer_limits limits,
		   const struct fabric_terms *fabric)
{
	struct pairs *pairs = &sender->steering.pairs;
	uint32_t count = sender->shared->tx_flow_count;

	*pairs = (struct pairs){.settings = sender->settings,
				.counters = sender->counters,
				.peer_echoes = fabric->answers_echoes};

	int error = pairs_init(pairs, fabric->pairs, fabric->pair_count, fabric->ports);

	if (error)
		return error;
	sender->flows = calloc(count, sizeof(*sender->flows));
	if (!sender->flows) {
		pairs_free(pairs);
		return FAIL(ENOMEM, "the daemon is out of memory");
	}
	sender->flow_count = sender->window.flows = count;
	for (uint32_t i = 0; i < count; i++)
		flow_init(&sender->flows[i], &sender->shared->tx_flows[i], &sender->rtt);
	steering_start(sender, fabric->entropy, hash_for_ports(sender->shared, fabric->port_seed));
	congestion_restart(sender);
	sender->terms.mtu = sender->shared->mtu;
	sender->terms.peer_window = MIN(limits.message_window, MRC_MESSAGE_WINDOW);
	limit_reads(sender, limits);
	sender_set_tag_count(sender, 1);
	return 0;
}

void sender_start(struct sender *sender)
{
	if (sender->hold.until == NEVER)
		sender->hold = (struct qp_hold){.since = NEVER};
}

void sender_reconfigure(struct sender *sender, struct peer_limits limits, uint64_t now)
{
	limit_reads(sender, limits);
	sender->answer_watch.check_at = NEVER;
	sender->answer_watch.silent_checks = 0;
	sender_watch_answers(sender, now);
}

void sender_set_tag_count(struct sender *sender, uint32_t count)
{
	struct stream_terms *terms = &sender->terms;

	terms->has_several_tags = count > 1;
	terms->max_asked_by_one = count > 1 ? howmany(terms->max_asked, 2) : terms->max_asked;
}

void sender_post(struct sender *sender, struct stream *stream, struct message *message,
		 uint64_t now)
{
	stream_post(stream, message, now);
	if (!stream->is_active)
		TAILQ_INSERT_TAIL(&sender->streams, stream, link);
	stream->is_active = true;
}

void sender_retire(struct sender *sender, struct message *message)
{
	struct stream *stream = message->stream;

	if (TAILQ_EMPTY(&stream->messages)) {
		TAILQ_REMOVE(&sender->streams, stream, link);
		stream->is_active = false;
	}
	if (!message->bound) {
		message_free(message);
		return;
	}
	/* Each new one clears those that are done with, so they are never more than the FSNs. */
	free_zombies(sender, false);
	TAILQ_INSERT_TAIL(&sender->zombies, message, link);
}

static void give_up_void(struct sender *sender)
{
	FOR_EACH_BIT(number, sender->window.busy) {
		flow_give_up_void(&sender->flows[number]);
		sender_note_if_idle(sender, (uint32_t)number);
	}
}

void sender_fail_message(struct sender *sender, struct message *message, enum mroce_status status)
{
	if (message->is_void)
		return;
	if (message->stream->kind == STREAM_RESPONSES)
		stream_fail_response(message, status);
	else
		stream_fail(message->stream, message->order, status);
	give_up_void(sender);
}

void sender_take_answers(struct sender *sender, struct stream *stream)
{
	enum mroce_status status;
	struct message *failed = stream_take_answers(stream, &status);

	if (failed)
		sender_fail_message(sender, failed, status);
}

void sender_end_stream(struct sender *sender, struct stream *stream, enum mroce_status status)
{
	sender_take_answers(sender, stream);

	struct message *message = stream_first_unfinished(stream);

	if (message)
		sender_fail_message(sender, message, status);
	else
		stream_fail(stream, stream->next_order, MROCE_STATUS_FLUSHED);
}

void sender_abort(struct sender *sender, enum mroce_status status, uint8_t tag)
{
	struct stream *stream;
	struct message *message;

	if (!sender->failure) {
		sender->failure = status;
		sender->failed_tag = tag;
	}
	for (uint32_t i = 0; i < sender->flow_count; i++) {
		struct flow *flow = &sender->flows[i];

		while (flow->in_flight)
			flow_give_up(flow, flow->una);
	}
	sender->window.busy = 0;
	TAILQ_FOREACH(stream, &sender->streams, link) {
		if (stream->kind != STREAM_RESPONSES) {
			sender_end_stream(sender, stream, status);
			continue;
		}
		TAILQ_FOREACH(message, &stream->messages, link)
			stream_fail_response(message, MROCE_STATUS_FLUSHED);
	}
	sender->hold = (struct qp_hold){.since = NEVER};
}
