#include "watch.h"

#include <string.h>

#include "model.h"
#include "proto/serial.h"
#include "scratch.h"

/* An MSN this far behind belongs to no request: its packet only carries a UNA. */
#define STALE_DISTANCE 0x1000

enum packet_state {
	PACKET_UNSENT,
	PACKET_SENT,
	PACKET_ACKED,
	PACKET_REFUSED,
};

struct watched_packet {
	struct operation *operation; /* or NULL */
	uint16_t posn;
	uint8_t state; /* enum packet_state */
	bool is_response;
};

struct watched_flow {
	uint16_t una; /* the highest that was sent */
	uint16_t cumulative_fsn;
	struct watched_packet packets[MRC_WINDOW]; /* from `una` on, by FSN modulo the window */
};

static struct operation *find_operation(struct lane *lane, uint16_t msn)
{
	int32_t ahead = (int16_t)mrc_distance(lane->sequence.send_msn + lane->sent, msn);
	uint32_t order = lane->sent + (uint32_t)ahead;

	if (ahead < -STALE_DISTANCE)
		return NULL;
	CHECK(order < lane->sends.index, "qp %u tag %u has no request with MSN %u",
	      lane->side->number, lane->setup.number, msn);
	return &lane->operations[order];
}

static bool may_have_answer(const struct operation *operation)
{
	return operation->is_complete || model_may_fail(operation) ||
	       (operation->is_responded &&
		(operation_is_atomic(operation) ||
		 buffer_holds(operation->local, operation->data, 0, operation->length)));
}

static void uncount_ask(struct operation *operation)
{
	struct side *side = operation->lane->side;

	if (!operation->is_asked)
		return;
	operation->is_asked = false;
	TAILQ_REMOVE(&side->asked, operation, asked_link);
	side->asked_count--;
}

/* A request is outstanding from when it gets an FSN until it is refused or answered. */
static void count_ask(struct operation *operation)
{
	struct side *side = operation->lane->side;
	uint32_t limit = (uint32_t)MIN(side->settings.max_reads, side->terms.limits.reads);

	uncount_ask(operation);
	for (struct operation *old = TAILQ_FIRST(&side->asked), *next;
	     old && side->asked_count + 1 >= limit; old = next) {
		next = TAILQ_NEXT(old, asked_link);
		if (may_have_answer(old))
			uncount_ask(old);
	}
	operation->is_asked = true;
	TAILQ_INSERT_TAIL(&side->asked, operation, asked_link);
	EXPECT(operation, ++side->asked_count <= limit, "is one Read or atomic too many");
	totals->reads_at_limit += side->asked_count == limit;
}

static void check_request(struct operation *operation, const struct mrc_packet *packet,
			  const uint8_t *payload)
{
	struct lane *lane = operation->lane;
	uint32_t mtu = lane->side->connection->mtu;
	uint32_t offset = packet->data.posn * mtu;

	EXPECT(operation, lane->side->is_started, "left before its QP was started");
	EXPECT(operation, lane->complete >= operation->fence, "left ahead of its fence");
	EXPECT(operation, lane->complete >= operation->follows,
	       "left ahead of a change that it follows");
	EXPECT(operation,
	       operation->order < lane->complete + lane->side->terms.limits.message_window,
	       "left while the peer could not track it");
	if (!operation_asks(operation))
		EXPECT(operation,
		       packet->data.posn < operation_packets(operation) &&
			       packet->payload_length == MIN(mtu, operation->length - offset) &&
			       !memcmp(payload, operation->data + offset, packet->payload_length),
		       "left with wrong bytes");
	totals->early_repeats +=
		!operation->is_sent && operation->twin && !operation->twin->is_complete;
	operation->is_sent = true;
	lane->sent = MAX(lane->sent, operation->order + 1);
}

static bool may_give_up(const struct watched_packet *packet)
{
	const struct operation *operation = packet->operation;

	if (packet->is_response)
		return model_is_doomed(operation->lane);
	return model_may_fail(operation) || operation->lane->took_farewell ||
	       (operation_asks(operation) && operation->is_responded);
}

static void advance_una(struct watched_flow *flow, uint16_t una, uint16_t first_fsn)
{
	for (; mrc_before(flow->una, una); flow->una++) {
		struct watched_packet *packet = &flow->packets[flow->una % MRC_WINDOW];

		if (packet->state == PACKET_SENT && packet->operation) {
			EXPECT(packet->operation, may_give_up(packet),
			       "had a packet given up for no reason");
			totals->given_up++;
		}
		*packet = (struct watched_packet){0};
		totals->fsn_wraps += flow->una == UINT16_MAX;
		totals->fsn_laps += mrc_step(flow->una, 1) == first_fsn;
	}
}

static void record(struct side *side, const struct mrc_packet *packet, struct operation *operation)
{
	const struct mrc_data_fields *data = &packet->data;
	struct watched_flow *flow = side->flows[packet->flow];

	if (!flow) {
		flow = side->flows[packet->flow] = scratch_alloc(sizeof(*flow));
		flow->una = side->first_fsn;
		flow->cumulative_fsn = mrc_step(side->first_fsn, UINT16_MAX);
	}
	advance_una(flow, data->una, side->first_fsn);

	uint32_t ahead = mrc_distance(flow->cumulative_fsn + 1u, data->fsn);
	struct watched_packet *slot = &flow->packets[data->fsn % MRC_WINDOW];

	CHECK(mrc_distance(flow->una, data->fsn) < MRC_WINDOW &&
		      (ahead < MRC_WINDOW || !mrc_before(flow->cumulative_fsn, data->fsn)),
	      "qp %u sent FSN %u of flow %u outside the window", side->number, data->fsn,
	      packet->flow);
	totals->full_windows += ahead == MRC_WINDOW - 1;
	if (slot->state != PACKET_UNSENT) {
		EXPECT(operation,
		       !operation || (slot->operation == operation && slot->posn == data->posn),
		       "took an FSN that another packet has");
		return;
	}
	*slot = (struct watched_packet){operation, data->posn, PACKET_SENT,
					mrc_is_response(packet->opcode)};
	if (operation && operation_asks(operation) && !slot->is_response)
		count_ask(operation);
}

static void watch_data(struct side *side, const struct mrc_packet *packet, const uint8_t *payload)
{
	struct lane *lane = side->lanes_by_tag[packet->data.tag];
	bool is_response = mrc_is_response(packet->opcode);

	CHECK(lane && packet->flow < side->terms.tx_flows,
	      "qp %u sent on a tag or flow that it does not have", side->number);

	struct operation *operation =
		find_operation(is_response ? lane->peer : lane, packet->data.msn);

	if (operation && is_response) {
		EXPECT(operation, operation_asks(operation) && operation->is_sent,
		       "got a response that it did not ask for");
		operation->is_responded |= packet->data.posn + 1u == operation_packets(operation);
	} else if (operation) {
		check_request(operation, packet, payload);
	}
	if (packet->flow < side->peer->terms.rx_flows)
		record(side, packet, operation);
}

static bool is_in_memory(const struct watched_packet *packet)
{
	const struct operation *operation = packet->operation;
	uint32_t mtu = operation->lane->side->connection->mtu;
	uint32_t offset = packet->posn * mtu;
	uint32_t length = MIN(mtu, operation->length - offset);

	if (packet->is_response && operation_is_atomic(operation))
		return operation->is_complete ||
		       !buffer_holds_at_most(operation->local, operation->data, 0);
	if (packet->is_response)
		return operation->is_complete ||
		       buffer_holds(operation->local, operation->data, offset, length);
	if (operation_is_write(operation))
		return operation->has_landed ||
		       buffer_holds(operation->remote, operation->data, offset, length);
	if (operation_asks(operation) || operation->is_received)
		return true;

	const struct receive *receive = model_find_receive(operation);

	return receive && buffer_holds(receive->buffer, operation->data, offset, length);
}

static void on_acked(struct side *sender, struct watched_flow *flow, uint16_t fsn)
{
	struct watched_packet *packet = &flow->packets[fsn % MRC_WINDOW];
	struct operation *operation = packet->operation;

	if (mrc_before(fsn, flow->una) || packet->state == PACKET_ACKED)
		return;
	CHECK(packet->state == PACKET_SENT && operation,
	      "FSN %u of qp %u was acknowledged, though refused or never sent", fsn,
	      sender->number);
	packet->state = PACKET_ACKED;
	EXPECT(operation, is_in_memory(packet), "was acknowledged before it was in memory");

	uint32_t *acked = packet->is_response ? &operation->acked_responses : &operation->acked;
	bool is_single = operation_asks(operation) && !packet->is_response;

	EXPECT(operation, ++*acked <= (is_single ? 1 : operation_packets(operation)),
	       "had a packet delivered under two FSNs");
	sender->connection->world->progress_at = events_now();
	totals->acks_checked++;
}

static void on_refused(const struct side *sender, struct watched_flow *flow, uint16_t fsn)
{
	struct watched_packet *packet = &flow->packets[fsn % MRC_WINDOW];

	if (mrc_before(fsn, flow->una))
		return;
	CHECK(packet->state == PACKET_SENT || packet->state == PACKET_REFUSED,
	      "FSN %u of qp %u was refused, though acknowledged or never sent", fsn,
	      sender->number);
	if (packet->state == PACKET_SENT && packet->operation && !packet->is_response)
		uncount_ask(packet->operation);
	packet->state = PACKET_REFUSED;
}

static void watch_report(struct side *sender, const struct mrc_packet *packet)
{
	const struct mrc_ack_fields *ack = &packet->ack;
	struct watched_flow *flow = sender->flows[packet->flow % MRC_MAX_FLOWS];

	CHECK(flow && !mrc_before(ack->cumulative_fsn, flow->cumulative_fsn),
	      "an acknowledgment for qp %u goes back, or names an unused flow", sender->number);
	while (flow->cumulative_fsn != ack->cumulative_fsn)
		on_acked(sender, flow, ++flow->cumulative_fsn);
	for (uint32_t word = 0; word < MRC_WINDOW_WORDS; word++) {
		uint32_t first = ack->cumulative_fsn + 1u + 64 * word;

		FOR_EACH_BIT(bit, ack->delivered.word[word])
			on_acked(sender, flow, mrc_step(first, (uint32_t)bit));
		FOR_EACH_BIT(bit, ack->refused.word[word])
			on_refused(sender, flow, mrc_step(first, (uint32_t)bit));
	}
}

static void watch_hrnr(const struct side *side)
{
	const struct side *peer = side->peer;

	if (!side->is_connected || side->is_destroyed)
		return;
	CHECK(MIN(peer->settings.max_reads, peer->terms.limits.reads) >
			      side->settings.max_served_reads ||
		      side->connection->has_faults || side->connection->is_impatient ||
		      side->connection->is_cut,
	      "qp %u held a peer that keeps to its limit of Reads", side->number);
	totals->reads_held++;
}

void watch_frame(struct world *world, const struct frame *frame)
{
	struct mrc_packet packet;
	const uint8_t *payload = frame_decode(frame, &packet);
	struct side *side = payload ? world_find_side(world, packet.source_qp) : NULL;

	CHECK(side && side->peer->number == packet.dest_qp, "a frame belongs to no connection");
	if (packet.layout.headers & MRC_HAS_METH)
		watch_data(side, &packet, payload);
	else if (packet.opcode == MRC_OP_ACK && mrc_reports_flow(packet.ack.status))
		watch_report(side->peer, &packet);
	else if (packet.opcode == MRC_OP_ACK && mrc_is_hrnr(packet.ack.status))
		watch_hrnr(side);
}
