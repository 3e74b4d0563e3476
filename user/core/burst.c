/* The sender's choice of what to send next, on which flow (§7.2), and with which flags (§4.2.1). */
#include "core/sender.h"
#include "proto/serial.h"

/*
 * Below this window every packet asks for an acknowledgment. That goes for a flow's first burst in
 * fast start too, since its window opens only afterwards.
 */
#define SMALL_FLOW_WINDOW 4

/* How far behind the MSNs in use is that of a packet which is meant to be refused. */
#define STALE_MSN_DISTANCE 0x2000

static void describe_message(const struct sender *sender, const struct sent_packet *sent,
			     struct mrc_packet *packet)
{
	const struct message *message = sent->message;
	uint32_t mtu = sender->shared->mtu;

	packet->opcode = message_wire_opcode(message, sent->posn + 1u == message->packets,
					     sender->settings->send_last);
	packet->payload_length = MIN(mtu, message_payload_length(message) - sent->posn * mtu);
	packet->data = (struct mrc_data_fields){
		.posn = sent->posn,
		.csn = message->csn,
		.msn = message->msn,
		.pad = -packet->payload_length % 4,
		.address = message->entry.remote_address,
		.rkey = message->entry.remote_key,
		.length = message->entry.work.length,
		.immediate = message->entry.immediate,
		.operand = message->entry.operand,
		.compare = message->entry.compare,
	};
}

void sender_blank(const struct message *message, struct mrc_packet *packet)
{
	const struct mrc_tag *tag = message->stream->shared;
	uint32_t next_msn = mrc_peek(&tag->next_tx_msn);

	packet->opcode = MRC_OP_SEND;
	packet->payload_length = packet->data.pad = packet->data.posn = packet->data.csn = 0;
	packet->data.msn = mrc_step(next_msn == MRC_UNKNOWN_MSN ? tag->first_tx_msn : next_msn,
				    0u - STALE_MSN_DISTANCE);
}

static void describe(const struct sender *sender, const struct flow *flow, uint16_t fsn,
		     uint8_t flags, uint64_t now, struct outgoing *outgoing)
{
	const struct sent_packet *sent = flow_find(flow, fsn);
	struct mrc_packet *packet = &outgoing->packet;

	outgoing->message = sent->message;
	describe_message(sender, sent, packet);
	/* A request that was answered was delivered too, so it can go again as it was. */
	if (sent->message->is_void && !sent->message->is_answered)
		sender_blank(sent->message, packet);
	packet->flow = (uint16_t)(flow - sender->flows);
	packet->dest_qp = sender->shared->peer_number;
	packet->source_qp = sender->shared->number;
	packet->data.fsn = fsn;
	packet->data.una = flow->una;
	packet->data.tag = (uint8_t)sent->message->stream->shared->number;
	packet->data.flags = flags;
	packet->data.timestamp = (uint32_t)now;
}

/* Behind a long queue of work, nobody waits for one small message, and acknowledgments cost most.
 */
static bool has_backlog(const struct sender *sender)
{
	return sender->settings->ack_backlog &&
	       sender->terms.unsent >= sender->settings->ack_backlog;
}

static void add_packet(struct sender *sender, struct burst *burst, uint16_t fsn, uint8_t flags,
		       uint64_t now)
{
	struct outgoing *outgoing = &burst->packets[burst->count++];
	struct mrc_packet *packet = &outgoing->packet;
	struct flow *flow = &sender->flows[burst->flow];

	describe(sender, flow, fsn, flags, now, outgoing);
	if ((packet->payload_length < sender->shared->mtu && !has_backlog(sender)) ||
	    sender->window.flow[burst->flow] < SMALL_FLOW_WINDOW)
		packet->data.flags |= MRC_FLAG_ACK_REQUEST;
	if (flags & MRC_FLAG_RETRANSMIT) {
		flow->totals.retransmits++;
		sender->retransmits++;
		sender->counters->retransmits++;
	}
	flow->totals.packets++;
	flow->totals.bytes += packet->payload_length;
	sender->packets_sent++;
	sender->counters->tx_data++;
	sender->counters->tx_bytes += packet->payload_length;
}

static void plan_repairs(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct flow *flow = &sender->flows[burst->flow];
	uint32_t timed_out = 0;
	uint16_t fsn;
	uint8_t flags;

	while (burst->count < sender->settings->burst) {
		if (!flow_next_repair(flow, now, sender->hold.is_on, &fsn, &flags)) {
			sender->repair_flows &= ~mrc_bit(burst->flow);
			break;
		}
		add_packet(sender, burst, fsn, flags, now);
		timed_out += !!(flags & MRC_FLAG_TIMEOUT);
	}
	sender->counters->retransmits_timeout += timed_out;
	sender->counters->retransmits_sack += burst->count - timed_out;
	congestion_on_repairs(sender, burst->flow, burst->count, timed_out, now);
}

static void plan_tail(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct flow *flow = &sender->flows[burst->flow];

	sender->tail_flows &= ~mrc_bit(burst->flow);
	if (sender->hold.is_on || now < flow_tail_deadline(flow, sender->settings))
		return;
	add_packet(sender, burst, flow_take_tail(flow, now), MRC_FLAG_RETRANSMIT, now);
	sender->counters->retransmits_tail++;
}

/* However many tags wait for a receive, their probes get only every other turn. */
static struct stream *ready_stream(struct sender *sender, uint64_t now)
{
	struct stream *first = NULL;
	struct stream *stream;

	TAILQ_FOREACH(stream, &sender->streams, link) {
		if ((sender->hold.is_on && stream->kind != STREAM_RESPONSES) ||
		    !stream_can_send(stream, now))
			continue;
		if (!first)
			first = stream;
		if (!sender->has_just_probed || !stream_would_probe(stream))
			break;
	}
	sender->is_drained = !first;
	return stream ? stream : first;
}

/* AWND.QP (§6.1.1), or zero. A flow that has more in flight than its window holds the others. */
static uint32_t qp_room(const struct sender *sender)
{
	uint32_t in_flight = 0;

	FOR_EACH_BIT(number, sender->window.busy)
		in_flight += sender->flows[number].in_flight;
	return sender->window.total - MIN(in_flight, sender->window.total);
}

/* Picks the next flow, in rotation, that has room. Returns the room. */
static uint32_t choose_flow(struct sender *sender, uint64_t now, uint32_t *number)
{
	uint32_t most = qp_room(sender);

	for (uint64_t left = most ? sender->window.active : 0; left; left &= ~mrc_bit(*number)) {
		*number = flow_in_turn(left, sender->next_flow);

		uint32_t room = flow_room(&sender->flows[*number], sender->window.flow[*number]);

		if (room && steering_admits(sender, *number, now)) {
			sender->next_flow = *number + 1;
			return MIN(room, most);
		}
	}
	return 0;
}

/* The same in fast start, for room that no window has yet. */
static uint32_t open_flow(struct sender *sender, uint64_t now, uint32_t *number)
{
	struct fast_start *start = &sender->congestion.fast_start;
	struct window *window = &sender->window;
	uint32_t room = fast_start_offer(start, window, now, congestion_rtt(sender), number);

	if (room)
		room = flow_room(&sender->flows[*number], window->flow[*number] + room);
	if (room && steering_admits(sender, *number, now))
		return room;
	fast_start_exit(start, window);
	return 0;
}

static void fill_burst(struct sender *sender, struct stream *stream, uint32_t room, uint64_t now,
		       struct burst *burst)
{
	struct flow *flow = &sender->flows[burst->flow];

	while (burst->count < room && stream_can_send(stream, now)) {
		struct stream_packet next = stream_take(stream);
		uint16_t fsn = flow_bind(flow, next.message, next.posn, now);

		if (next.message->awaits_answer)
			next.message->request =
				(struct request_name){(uint32_t)now, (uint16_t)burst->flow, fsn};
		add_packet(sender, burst, fsn, 0, now);
		sender->counters->brnr_resent += next.was_refused;
		sender->counters->brnr_probes += next.is_probe;
		sender->has_just_probed = next.is_probe;
	}
	sender->window.busy |= mrc_bit(burst->flow);
}

static void plan_new_data(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct congestion *congestion = &sender->congestion;
	struct window *window = &sender->window;
	struct stream *stream = ready_stream(sender, now);
	uint32_t most =
		pacer_room(&congestion->pacer, window->gains.max_rate, sender->shared->mtu, now);

	if (!stream || !most)
		return;
	congestion_before_data(sender, now);

	uint32_t room = choose_flow(sender, now, &burst->flow);
	bool is_opening = !room && congestion->fast_start.is_on;

	if (is_opening)
		room = open_flow(sender, now, &burst->flow);
	if (!room)
		return;

	struct flow *flow = &sender->flows[burst->flow];

	if (!flow_reserve(flow)) {
		sender_abort(sender, MROCE_STATUS_LOCAL_OPERATION, (uint8_t)stream->shared->number);
		return;
	}
	most = MIN(most, (uint32_t)sender->settings->burst);
	fill_burst(sender, stream, MIN(room, most), now, burst);
	if (is_opening)
		fast_start_take(&congestion->fast_start, window, burst->flow, burst->count);
	sender_watch_answers(sender, now);
	flow->is_window_limited = flow->in_flight >= window->flow[burst->flow];
	TAILQ_REMOVE(&sender->streams, stream, link);
	TAILQ_INSERT_TAIL(&sender->streams, stream, link);
}

static void take_course(struct sender *sender, uint64_t now, struct burst *burst)
{
	const struct course *course = &sender->flows[burst->flow].course;

	steering_confirm(sender, burst->flow, now);
	burst->pair = course->pair;
	burst->source_port = course->source_port;
}

static void seal(struct sender *sender, uint64_t now, struct burst *burst)
{
	uint32_t rate = ready_stream(sender, now) ? congestion_desired_rate(sender) : 0;
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < burst->count; i++) {
		burst->packets[i].packet.data.rate_gbps = rate;
		bytes += burst->packets[i].packet.payload_length;
	}
	burst->packets[burst->count - 1].packet.data.flags |= MRC_FLAG_ACK_REQUEST;
	bulk_judge(sender, burst, now);
	take_course(sender, now, burst);
	sender->steering.pairs.pair[burst->pair].packets_sent += burst->count;
	pacer_on_sent(&sender->congestion.pacer, sender->window.gains.max_rate, bytes, now);
	flow_on_sent(&sender->flows[burst->flow], sender->settings, now);
}

bool sender_next_burst(struct sender *sender, uint64_t now, struct burst *burst)
{
	burst->count = 0;
	if (!sender->flows)
		return false;
	steering_refresh(sender, now);
	if (sender->repair_flows && now < sender->congestion.repairs_at)
		return false;
	while (sender->repair_flows && !burst->count) {
		burst->flow = lowest_flow(sender->repair_flows);
		plan_repairs(sender, now, burst);
	}
	if (!burst->count)
		plan_new_data(sender, now, burst);
	while (sender->tail_flows && !burst->count) {
		burst->flow = lowest_flow(sender->tail_flows);
		plan_tail(sender, now, burst);
	}
	if (burst->count)
		seal(sender, now, burst);
	return burst->count;
}

void sender_renew_burst(struct sender *sender, uint64_t now, struct burst *burst)
{
	struct flow *flow = &sender->flows[burst->flow];

	for (uint32_t i = 0; i < burst->count; i++) {
		struct outgoing *outgoing = &burst->packets[i];
		struct mrc_data_fields before = outgoing->packet.data;

		if (!flow_find(flow, before.fsn)) {
			outgoing->message = NULL;
			continue;
		}
		flow_restamp(flow, before.fsn, now);
		describe(sender, flow, before.fsn, before.flags, now, outgoing);
		outgoing->packet.data.rate_gbps = before.rate_gbps;
	}
	pairs_refresh(&sender->steering.pairs, now);
	take_course(sender, now, burst);
	if (flow->in_flight)
		flow_on_sent(flow, sender->settings, now);
}
