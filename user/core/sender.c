/* The sender's life, and what acknowledgments, NAKs and timeouts do to it. */
#include "core/sender.h"

#include <stdlib.h>

#include "base/error.h"
#include "proto/serial.h"

void sender_init(struct sender *sender, const struct settings *settings,
		 struct mrc_counters *counters, struct mrc_qp *shared)
{
	*sender = (struct sender){
		.settings = settings,
		.counters = counters,
		.shared = shared,
		.resume_at = NEVER,
	};
	TAILQ_INIT(&sender->streams);
}

void sender_free(struct sender *sender)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link)
		stream_free(stream);
	for (uint32_t i = 0; i < sender->flow_count; i++)
		flow_free(&sender->flows[i]);
	free(sender->flows);
}

void sender_add_stream(struct sender *sender, struct stream *stream)
{
	TAILQ_INSERT_TAIL(&sender->streams, stream, link);
}

static uint16_t next_source_port(struct sender *sender)
{
	return MRC_FIRST_ENTROPY_PORT | sender->entropy++;
}

int sender_connect(struct sender *sender, uint32_t peer_message_window, uint16_t entropy)
{
	uint32_t count = sender->shared->tx_flow_count;
	struct stream *stream;

	sender->flows = calloc(count, sizeof(*sender->flows));
	if (!sender->flows)
		return FAIL(ENOMEM, "the daemon is out of memory");
	sender->flow_count = count;
	sender->entropy = entropy;
	for (uint32_t i = 0; i < count; i++)
		flow_init(&sender->flows[i], &sender->shared->tx_flows[i],
			  next_source_port(sender));
	window_init(&sender->window, sender->settings, count);
	TAILQ_FOREACH(stream, &sender->streams, link) {
		stream->mtu = sender->shared->mtu;
		stream->peer_window = peer_message_window;
	}
	return 0;
}

void sender_start(struct sender *sender)
{
	sender->resume_at = 0;
}

/* Takes a stream's messages, from `order` on, out of every flow. */
static void give_up(struct sender *sender, const struct stream *stream, uint64_t order)
{
	for (uint32_t i = 0; i < sender->flow_count; i++) {
		struct flow *flow = &sender->flows[i];

		for (uint16_t fsn = flow->una; fsn != flow->nxt; fsn++) {
			const struct sent_packet *packet = flow_find(flow, fsn);

			if (packet && packet->message->stream == stream &&
			    packet->message->order >= order)
				flow_give_up(flow, fsn);
		}
	}
}

static void fail_from(struct sender *sender, struct stream *stream, uint64_t order,
		      enum mroce_status status)
{
	if (order >= stream->failed_order)
		return;
	stream_fail(stream, order, status);
	give_up(sender, stream, order);
}

void sender_fail_message(struct sender *sender, struct message *message, enum mroce_status status)
{
	fail_from(sender, message->stream, message->order, status);
}

void sender_abort(struct sender *sender, enum mroce_status status)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link)
		fail_from(sender, stream, stream_first_undelivered(stream), status);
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

	give_up(sender, stream, 0);
	TAILQ_FOREACH(message, &stream->messages, link) {
		if (mrc_before(cdmsn, message->msn) || message->next_posn < message->packets)
			break;
		message->delivered = message->packets;
	}
	stream_fail(stream, message ? message->order : stream->next_order,
		    nak && message ? status_for_nak(nak) : MROCE_STATUS_FLUSHED);
}

static void on_refused(struct sender *sender, const struct sent_packet *packet, uint32_t backoff,
		       uint64_t now)
{
	struct message *message = packet->message;

	if (message->order >= message->stream->failed_order)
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

	flow_harvest(flow, sender->settings, &news);
	if (flow->is_window_limited && news.delivered > news.ce_marks)
		window_grow(&sender->window, number, news.delivered - news.ce_marks);
	window_on_marks(&sender->window, number, news.ce_marks);
	for (uint32_t i = 0; i < news.refused_count; i++)
		on_refused(sender, &news.refused[i], news.rnr_backoff, now);
	if (mrc_before(flow->cur, flow->lost_before))
		sender->repair_flows |= mrc_bit(number);
}

void sender_harvest(struct sender *sender, uint64_t now)
{
	if (!mrc_peek(&sender->shared->acked_flows))
		return;
	FOR_EACH_BIT(number, mrc_exchange(&sender->shared->acked_flows, 0)) {
		if (number < sender->window.flows)
			harvest_flow(sender, (uint32_t)number, now);
	}
}

/* The peer has only `count` flows: what is on the others goes again on those (§8.5.6). */
static void limit_flows(struct sender *sender, uint32_t count)
{
	for (uint32_t i = count; i < sender->window.flows; i++) {
		struct flow *flow = &sender->flows[i];

		for (uint16_t fsn = flow->una; fsn != flow->nxt; fsn++) {
			const struct sent_packet *packet = flow_find(flow, fsn);

			if (packet && stream_requeue(packet->message, packet->posn))
				flow_give_up(flow, fsn);
			else if (packet)
				sender_fail_message(sender, packet->message,
						    MROCE_STATUS_LOCAL_OPERATION);
		}
	}
	window_limit_flows(&sender->window, count);
}

/* The message that a NAK names, if that packet is in flight. */
static struct message *named_message(const struct sender *sender, const struct mrc_packet *nak)
{
	if (nak->flow >= sender->flow_count)
		return NULL;

	const struct sent_packet *packet =
		flow_find(&sender->flows[nak->flow], nak->ack.cumulative_fsn);

	if (!packet || packet->message->msn != nak->ack.cdmsn ||
	    packet->message->stream->shared->number != nak->ack.tag)
		return NULL;
	return packet->message;
}

void sender_on_nak(struct sender *sender, const struct mrc_packet *packet, uint64_t now)
{
	const struct mrc_ack_fields *nak = &packet->ack;

	sender_harvest(sender, now);

	struct message *message = named_message(sender, packet);

	if (!message || (nak->status == MRC_NAK_FLOW && !packet->flow)) {
		sender->counters->drop_ack_stale++;
	} else if (mrc_is_hrnr(nak->status)) {
		/* Nothing was taken, so the timers send it all again once the hold is over. */
		sender->counters->hrnrs_received++;
		sender->resume_at = now + mrc_backoff_ns(nak->status & MRC_ACK_BACKOFF_MASK);
	} else {
		sender->counters->naks_received++;
		if (nak->status == MRC_NAK_FLOW)
			limit_flows(sender, nak->rate_gbps ? MIN(nak->rate_gbps, packet->flow)
							   : packet->flow);
		else
			sender_fail_message(sender, message, status_for_nak(nak->status));
	}
}

uint64_t sender_deadline(const struct sender *sender, uint64_t now)
{
	uint64_t deadline = NEVER;
	const struct stream *stream;

	if (now < sender->resume_at)
		return sender->resume_at;
	for (uint32_t i = 0; i < sender->window.flows; i++)
		deadline = MIN(deadline, sender->flows[i].deadline);
	TAILQ_FOREACH(stream, &sender->streams, link)
		deadline = MIN(deadline, stream_deadline(stream, now));
	return deadline;
}

void sender_on_deadline(struct sender *sender, uint64_t now)
{
	sender_harvest(sender, now);
	if (now < sender->resume_at)
		return;
	for (uint32_t i = 0; i < sender->window.flows; i++) {
		struct flow *flow = &sender->flows[i];

		if (now < flow->deadline)
			continue;
		sender->counters->timeouts++;
		/* The wait that an HRNR asked for counts as silence too. */
		flow->deadline = MAX(flow->deadline, sender->resume_at);
		flow_on_timeout(flow, sender->settings, next_source_port(sender), now);
		sender->repair_flows |= mrc_bit(i);
		if (flow->silence >= sender->settings->retry_timeout)
			sender_abort(sender, MROCE_STATUS_RETRY_EXCEEDED);
	}
}
