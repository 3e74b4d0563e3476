/* What time does to the sender: retransmission timers, holds, and the limits of §5.4. */
#include "core/receiver.h"
#include "core/sender.h"

/* So many times within the QP's patience. */
#define ANSWER_CHECKS 4

/* §5.4: when the stream's oldest request has taken too long, or NEVER. */
static uint64_t work_deadline(const struct sender *sender, const struct stream *stream)
{
	const struct message *oldest = TAILQ_FIRST(&stream->messages);

	if (!sender->settings->work_timeout || stream->kind == STREAM_RESPONSES || !oldest ||
	    oldest->is_void || message_is_finished(oldest))
		return NEVER;
	return oldest->posted_at + sender->settings->work_timeout;
}

static uint64_t tail_deadline(const struct sender *sender, uint32_t number)
{
	if (!sender->is_drained || sender->hold.is_on || sender->tail_flows & mrc_bit(number))
		return NEVER;
	return flow_tail_deadline(&sender->flows[number], sender->settings);
}

uint64_t sender_deadline(const struct sender *sender, uint64_t now)
{
	uint64_t deadline = sender->answer_watch.check_at;
	const struct stream *stream;

	if (sender->hold.is_on)
		deadline = MIN(deadline, sender->hold.until);
	FOR_EACH_BIT(number, sender->window.busy) {
		uint64_t tail = tail_deadline(sender, (uint32_t)number);

		deadline = MIN(deadline, MIN(sender->flows[number].deadline, tail));
	}
	/* An idle QP does not probe, and finds out when it next sends. */
	if (sender->window.busy)
		deadline = MIN(deadline, pairs_probe_deadline(&sender->steering.pairs));
	if (sender->repair_flows && sender->congestion.repairs_at > now)
		deadline = MIN(deadline, sender->congestion.repairs_at);
	if (sender->terms.unsent && sender->congestion.pacer.free_at > now)
		deadline = MIN(deadline, sender->congestion.pacer.free_at);
	TAILQ_FOREACH(stream, &sender->streams, link) {
		uint64_t probe = stream_deadline(stream, now);
		uint64_t work = work_deadline(sender, stream);

		deadline = MIN(deadline, MIN(probe, work));
	}
	return deadline;
}

void sender_end_hold(struct sender *sender, uint64_t now)
{
	sender->hold.is_on = false;
	for (uint32_t i = 0; i < sender->window.flows; i++) {
		if (sender->flows[i].in_flight) {
			flow_restart(&sender->flows[i], sender->settings, now);
			sender->flows[i].is_resuming = true;
			sender->repair_flows |= mrc_bit(i);
		}
	}
}

static void on_flow_timeout(struct sender *sender, uint32_t number, uint64_t now)
{
	const struct settings *settings = sender->settings;
	struct flow *flow = &sender->flows[number];
	uint64_t sent_at = flow->last_sent;

	if (sender->hold.is_on && !flow_carries_response(flow)) {
		flow->deadline = NEVER;
		return;
	}

	uint64_t turn = outage_delay_timeout(sender, number, now);

	if (turn) {
		flow->deadline = turn;
		return;
	}
	sender->counters->timeouts++;
	flow->totals.timeouts++;
	outage_on_timeout(sender, sent_at, now);
	bulk_on_timeout(sender, flow, now);
	flow_on_timeout(flow, settings, now);
	sender->repair_flows |= mrc_bit(number);
	/* A new path that swallows all, while others deliver, is dead rather than full. */
	if (flow->course.answered_at || flow->timeouts > 1 ||
	    sender->steering.answered_at < sent_at)
		congestion_on_loss(sender, now);
	steering_on_timeout(sender, number, sent_at, now);
	if (flow->silence >= settings_patience(settings))
		sender_abort(sender, MROCE_STATUS_RETRY_EXCEEDED,
			     (uint8_t)flow_find(flow, flow->una)->message->stream->shared->number);
}

/* A stream whose oldest request lacks nothing but its response, or NULL. */
static const struct stream *find_unanswered(const struct sender *sender)
{
	const struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link) {
		const struct message *oldest = TAILQ_FIRST(&stream->messages);

		if (oldest && oldest->awaits_answer && oldest->delivered)
			break;
	}
	return stream;
}

static void check_answers(struct sender *sender, uint64_t now)
{
	struct answer_watch *watch = &sender->answer_watch;
	const struct stream *stream = find_unanswered(sender);
	uint64_t packets = receiver_packets_taken(sender->shared);

	watch->silent_checks = stream && packets == watch->packets ? watch->silent_checks + 1 : 0;
	watch->packets = packets;
	watch->check_at = NEVER;
	if (stream && watch->silent_checks > ANSWER_CHECKS)
		sender_abort(sender, MROCE_STATUS_RETRY_EXCEEDED, (uint8_t)stream->shared->number);
	sender_watch_answers(sender, now);
}

void sender_watch_answers(struct sender *sender, uint64_t now)
{
	if (sender->terms.asked && sender->answer_watch.check_at == NEVER)
		sender->answer_watch.check_at =
			now + settings_patience(sender->settings) / ANSWER_CHECKS;
}

void sender_on_deadline(struct sender *sender, uint64_t now)
{
	struct stream *stream;

	sender_harvest(sender, now);
	if (sender->hold.is_on && now >= sender->hold.until)
		sender_end_hold(sender, now);
	FOR_EACH_BIT(bit, sender->window.busy) {
		uint32_t number = (uint32_t)bit;

		if (now >= sender->flows[number].deadline)
			on_flow_timeout(sender, number, now);
		else if (now >= tail_deadline(sender, number))
			sender->tail_flows |= mrc_bit(number);
	}
	TAILQ_FOREACH(stream, &sender->streams, link) {
		if (now < work_deadline(sender, stream))
			continue;
		sender_take_answers(sender, stream);
		if (now >= work_deadline(sender, stream))
			sender_fail_message(sender, TAILQ_FIRST(&stream->messages),
					    MROCE_STATUS_TIMEOUT);
	}
	if (now >= sender->answer_watch.check_at)
		check_answers(sender, now);
}
