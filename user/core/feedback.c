/* What acknowledgments, NAKs, RNR-Cancels and the peer's farewell do to the sender. */
#include "core/sender.h"
#include "proto/serial.h"

static uint8_t tag_of(const struct message *message)
{
	return (uint8_t)message->stream->shared->number;
}

/* §8.5.6: a status that is not known counts as a NAK. */
static enum mroce_status status_for_nak(uint8_t nak)
{
	if (nak == MRC_NAK_INVALID)
		return MROCE_STATUS_REMOTE_INVALID;
	return nak == MRC_NAK_ACCESS ? MROCE_STATUS_REMOTE_ACCESS : MROCE_STATUS_REMOTE_OPERATION;
}

void sender_on_peer_closed(struct sender *sender, struct stream *stream, uint16_t cdmsn,
			   uint8_t nak)
{
	struct message *message;

	sender_take_answers(sender, stream);
	TAILQ_FOREACH(message, &stream->messages, link) {
		if (mrc_before(cdmsn, message->msn) || message->next_posn < message->packets)
			break;
		message->delivered = message->packets;
	}
	if (nak && message && message->msn == mrc_step(cdmsn, 1))
		sender_fail_message(sender, message, status_for_nak(nak));
	sender_end_stream(sender, stream, MROCE_STATUS_FLUSHED);
}

static void on_refused(struct sender *sender, const struct sent_packet *packet, uint32_t backoff,
		       uint64_t now)
{
	struct message *message = packet->message;

	if (message->is_void || message->is_answered)
		return;
	if (!stream_requeue(message, packet->posn))
		sender_fail_message(sender, message, MROCE_STATUS_LOCAL_OPERATION);
	else if (!stream_hold(message, backoff, now))
		sender_fail_message(sender, message, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

static void harvest_flow(struct sender *sender, uint32_t number, uint64_t now)
{
	struct flow *flow = &sender->flows[number];
	struct flow_news news;

	flow_harvest(flow, sender->settings, sender->window.flow[number], &news);
	sender_note_if_idle(sender, number);
	if (news.delivered || news.refused_count) {
		sender->hold.since = NEVER;
		bulk_on_delivery(sender, flow);
	}
	steering_on_news(sender, number, &news, now);
	outage_on_news(sender, &news, now);
	congestion_on_news(sender, number, &news, now);
	sender->counters->tx_refused += news.refused_count;
	for (uint32_t i = 0; i < news.refused_count; i++)
		on_refused(sender, &news.refused[i], news.rnr_backoff, now);
	if (flow_has_repair(flow)) {
		sender->repair_flows |= mrc_bit(number);
		if (!flow->is_resuming)
			congestion_on_loss(sender, now);
	}
}

void sender_harvest(struct sender *sender, uint64_t now)
{
	if (!mrc_peek(&sender->shared->acked_flows))
		return;
	FOR_EACH_BIT(number, mrc_exchange(&sender->shared->acked_flows, 0)) {
		if (number < sender->window.flows)
			harvest_flow(sender, (uint32_t)number, now);
	}
	controller_run(sender, now);
}

/* The peer has only `count` flows: what is on the others goes again on those (§8.5.6). */
static void limit_flows(struct sender *sender, uint32_t count)
{
	for (uint32_t i = count; i < sender->window.flows; i++) {
		struct flow *flow = &sender->flows[i];

		while (flow->in_flight) {
			struct sent_packet packet = *flow_find(flow, flow->una);

			flow_give_up(flow, flow->una);
			if (!packet.message->is_void &&
			    !stream_requeue(packet.message, packet.posn))
				sender_fail_message(sender, packet.message,
						    MROCE_STATUS_LOCAL_OPERATION);
		}
		sender_note_if_idle(sender, i);
	}
	window_limit_flows(&sender->window, count);
	fast_start_exit(&sender->congestion.fast_start, &sender->window);
}

static struct stream *find_requests(const struct sender *sender, uint32_t tag)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link) {
		if (stream->kind != STREAM_RESPONSES && stream->shared->number == tag)
			break;
	}
	return stream;
}

/* The message that a NAK names, if that packet is in flight. */
static struct message *named_in_flight(const struct sender *sender, const struct mrc_packet *nak)
{
	if (nak->flow >= sender->flow_count)
		return NULL;

	const struct sent_packet *packet =
		flow_find(&sender->flows[nak->flow], nak->ack.cumulative_fsn);

	if (!packet || tag_of(packet->message) != nak->ack.tag)
		return NULL;
	/* A blank has another MSN. */
	if (packet->message->msn != nak->ack.cdmsn && !packet->message->is_void)
		return NULL;
	return packet->message;
}

/* A Read or atomic is outstanding until its response comes, and can fail after its ACK. */
static struct message *named_unanswered(const struct sender *sender, const struct mrc_packet *nak)
{
	struct stream *stream = find_requests(sender, nak->ack.tag);
	struct message *message;

	if (!stream || mrc_is_hrnr(nak->ack.status) || nak->ack.status == MRC_NAK_FLOW)
		return NULL;
	TAILQ_FOREACH(message, &stream->messages, link) {
		if (!message->next_posn)
			return NULL;
		if (message->awaits_answer && message->msn == nak->ack.cdmsn &&
		    message->request.flow == nak->flow &&
		    message->request.fsn == nak->ack.cumulative_fsn)
			break;
	}
	return message;
}

static void on_hrnr(struct sender *sender, const struct flow *flow,
		    const struct mrc_ack_fields *nak, uint64_t now)
{
	struct qp_hold *hold = &sender->hold;
	uint64_t limit = sender->settings->hrnr_timeout;

	sender->counters->hrnrs_received++;
	hold->since = MIN(hold->since, now);
	/* Every hold ends in a restart of all flows, so late answers to one must not start more. */
	if (!flow->is_probing || !mrc_time_before(nak->echo, flow->probed_at)) {
		hold->is_on = true;
		hold->until = now + mrc_backoff_ns(nak->status & MRC_ACK_BACKOFF_MASK);
	}
	for (uint32_t i = 0; i < sender->window.flows; i++)
		sender->flows[i].silence = 0;
	if (limit && now - hold->since >= limit)
		sender_abort(sender, MROCE_STATUS_RNR_RETRY_EXCEEDED, nak->tag);
}

static void count_nak(struct mrc_counters *counters, uint8_t status)
{
	counters->naks_received++;
	if (status == MRC_NAK_FLOW)
		counters->naks_received_flow++;
	else if (status == MRC_NAK_INVALID)
		counters->naks_received_invalid++;
	else if (status == MRC_NAK_ACCESS)
		counters->naks_received_access++;
	else
		counters->naks_received_operational++;
}

void sender_on_nak(struct sender *sender, const struct mrc_packet *packet, uint64_t now)
{
	const struct mrc_ack_fields *nak = &packet->ack;
	struct stream *requests = find_requests(sender, nak->tag);

	sender_harvest(sender, now);
	/* The NAK may be the peer's echo of a response that this end rejected. */
	if (requests)
		sender_take_answers(sender, requests);

	struct message *message = named_in_flight(sender, packet);

	if (!message)
		message = named_unanswered(sender, packet);
	if (!message || (nak->status == MRC_NAK_FLOW && !packet->flow)) {
		sender->counters->drop_ack_stale++;
	} else if (mrc_is_hrnr(nak->status)) {
		on_hrnr(sender, &sender->flows[packet->flow], nak, now);
	} else {
		count_nak(sender->counters, nak->status);
		if (nak->status == MRC_NAK_FLOW)
			limit_flows(sender, nak->rate_gbps ? MIN(nak->rate_gbps, packet->flow)
							   : packet->flow);
		else
			sender_fail_message(sender, message, status_for_nak(nak->status));
	}
}

void sender_on_cancel(struct sender *sender, const struct mrc_packet *packet, uint64_t now)
{
	const struct mrc_rnr_cancel_fields *cancel = &packet->rnr_cancel;

	sender_harvest(sender, now);

	struct stream *stream = find_requests(sender, cancel->tag);
	bool was_held = stream && stream_release(stream, cancel->posted_csn, now);

	if (!cancel->tag && sender->hold.is_on && sender->hold.until != NEVER) {
		sender_end_hold(sender, now);
		was_held = true;
	}
	if (was_held)
		sender->counters->rnr_cancels_received++;
	else
		sender->counters->drop_unexpected++;
}
