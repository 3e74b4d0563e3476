/* The sender's choice of what to send next, on which flow (§7.2), and with which flags (§4.2.1). */
#include "core/sender.h"

/* Below this window every packet asks for an acknowledgment. */
#define SMALL_FLOW_WINDOW 4

static uint8_t wire_opcode(uint32_t opcode, bool is_last)
{
	switch (opcode) {
	case MROCE_OP_WRITE:
		return MRC_OP_WRITE;
	case MROCE_OP_WRITE_IMMEDIATE:
		return is_last ? MRC_OP_WRITE_IMMEDIATE_LAST : MRC_OP_WRITE_IMMEDIATE;
	case MROCE_OP_SEND_IMMEDIATE:
		return is_last ? MRC_OP_SEND_IMMEDIATE : MRC_OP_SEND;
	default:
		return is_last ? MRC_OP_SEND_LAST : MRC_OP_SEND;
	}
}

static void add_packet(struct sender *sender, struct burst *burst, uint16_t fsn, uint8_t flags,
		       uint64_t now)
{
	const struct flow *flow = &sender->flows[burst->flow];
	const struct sent_packet *sent = flow_find(flow, fsn);
	struct message *message = sent->message;
	struct outgoing *outgoing = &burst->packets[burst->count++];
	struct mrc_packet *packet = &outgoing->packet;
	uint32_t mtu = sender->shared->mtu;
	uint32_t length = MIN(mtu, message->work.length - sent->posn * mtu);

	if (length < mtu || sender->window.flow[burst->flow] < SMALL_FLOW_WINDOW)
		flags |= MRC_FLAG_ACK_REQUEST;
	outgoing->message = message;
	packet->opcode = wire_opcode(message->work.opcode, sent->posn + 1u == message->packets);
	packet->flow = (uint16_t)burst->flow;
	packet->dest_qp = sender->shared->peer_number;
	packet->source_qp = sender->shared->number;
	packet->payload_length = length;
	packet->data = (struct mrc_data_fields){
		.fsn = fsn,
		.una = flow->una,
		.posn = sent->posn,
		.csn = message->csn,
		.msn = message->msn,
		.tag = (uint8_t)message->stream->shared->number,
		.flags = flags,
		.pad = -length % 4,
		.timestamp = (uint32_t)now,
		.address = message->work.remote_address,
		.rkey = message->work.remote_key,
		.length = message->work.length,
		.immediate = message->work.immediate,
	};
	sender->packets_sent++;
	sender->counters->tx_data++;
	sender->counters->tx_bytes += length;
}

static void plan_repairs(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct flow *flow = &sender->flows[burst->flow];
	uint16_t fsn;
	uint8_t flags;

	while (burst->count < sender->settings->burst) {
		if (!flow_next_repair(flow, now, &fsn, &flags)) {
			sender->repair_flows &= ~mrc_bit(burst->flow);
			break;
		}
		add_packet(sender, burst, fsn, flags, now);
		if (flags & MRC_FLAG_TIMEOUT)
			sender->counters->retransmits_timeout++;
		else
			sender->counters->retransmits_sack++;
	}
	sender->retransmits += burst->count;
	window_on_losses(&sender->window, burst->flow, burst->count);
}

static struct stream *ready_stream(struct sender *sender, uint64_t now)
{
	struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link) {
		if (stream_can_send(stream, now))
			return stream;
	}
	return NULL;
}

/* Picks the next flow, in rotation, that has room. Returns the room. */
static uint32_t choose_flow(struct sender *sender, uint32_t *number)
{
	for (uint32_t i = 0; i < sender->window.flows; i++) {
		*number = sender->next_flow < sender->window.flows ? sender->next_flow : 0;
		sender->next_flow = *number + 1;

		uint32_t room = flow_room(&sender->flows[*number], sender->window.flow[*number]);

		if (room)
			return room;
	}
	return 0;
}

static void plan_new_data(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct stream *stream = ready_stream(sender, now);
	uint32_t room = stream ? choose_flow(sender, &burst->flow) : 0;

	if (!room)
		return;

	struct flow *flow = &sender->flows[burst->flow];

	if (!flow_reserve(flow)) {
		sender_abort(sender, MROCE_STATUS_LOCAL_OPERATION);
		return;
	}
	room = MIN(room, (uint32_t)sender->settings->burst);
	while (burst->count < room && stream_can_send(stream, now)) {
		struct stream_packet next = stream_take(stream);

		add_packet(sender, burst, flow_bind(flow, next.message, next.posn, now), 0, now);
		sender->counters->brnr_resent += next.was_refused;
		sender->counters->brnr_probes += next.is_probe;
	}
	flow->is_window_limited = flow->in_flight >= sender->window.flow[burst->flow];
	TAILQ_REMOVE(&sender->streams, stream, link);
	TAILQ_INSERT_TAIL(&sender->streams, stream, link);
}

/* §8.2.1: the rate that the window allows, in Gb/s, or zero at the end of the data. */
static uint32_t desired_rate(struct sender *sender, const struct flow *flow, uint64_t now)
{
	uint64_t rtt =
		flow->rtt.smoothed_ns ? flow->rtt.smoothed_ns : sender->settings->initial_rtt;
	uint64_t rate = (uint64_t)sender->window.total * sender->shared->mtu * 8 / rtt;

	return ready_stream(sender, now) ? (uint32_t)MAX(rate, 1) : 0;
}

bool sender_next_burst(struct sender *sender, uint64_t now, struct burst *burst)
{
	burst->count = 0;
	if (now < sender->resume_at)
		return false;
	while (sender->repair_flows && !burst->count) {
		burst->flow = (uint32_t)__builtin_ctzll(sender->repair_flows);
		plan_repairs(sender, now, burst);
	}
	if (!burst->count)
		plan_new_data(sender, now, burst);
	if (!burst->count)
		return false;

	struct flow *flow = &sender->flows[burst->flow];
	uint32_t rate = desired_rate(sender, flow, now);

	for (uint32_t i = 0; i < burst->count; i++)
		burst->packets[i].packet.data.rate_gbps = rate;
	burst->packets[burst->count - 1].packet.data.flags |= MRC_FLAG_ACK_REQUEST;
	burst->source_port = flow->source_port;
	flow_on_sent(flow, sender->settings, now);
	return true;
}
