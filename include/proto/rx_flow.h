/* A receive flow: each FSN is taken once, and acknowledged when §4.2.2 says so. */
#pragma once

#include "proto/message.h"
#include "proto/reply.h"
#include "proto/response.h"

#define MRC_FSN_QUARTER_MASK 0xc000
/* The first may come just before the frame reaches its socket; the next two cannot. */
#define MRC_PURGES_PER_HANDOVER 3

MRC_INLINE void mrc_rx_flow_slide(struct mrc_rx_flow *flow, uint32_t count)
{
	flow->cumulative_fsn = mrc_step(flow->cumulative_fsn, count);
	mrc_bits_shift(&flow->delivered, count);
	mrc_bits_shift(&flow->refused, count);
}

/*
 * Records a new FSN. The cumulative FSN moves over what is delivered, and over what the packet's
 * UNA gives up; a refusal holds it until then (§4.9, §4.10).
 */
MRC_STEP int mrc_rx_flow_record(struct mrc_rx_flow *flow, uint32_t fsn, uint32_t una,
				uint32_t outcome)
{
	if (MRC_MISSING(flow))
		return 0;

	uint32_t ahead = mrc_distance(flow->cumulative_fsn + 1u, fsn);
	uint32_t given_up = mrc_distance(flow->cumulative_fsn + 1u, una);

	if (!ahead && !flow->has_gap && outcome == MRC_DELIVERED) {
		flow->cumulative_fsn = (uint16_t)fsn;
		return 0;
	}
	mrc_bits_set(outcome == MRC_DELIVERED ? &flow->delivered : &flow->refused, ahead);
	/* A UNA that lags is ordinary; one past its own packet is nonsense. */
	if (given_up && given_up <= ahead)
		mrc_rx_flow_slide(flow, given_up);
	if (flow->delivered.word[0] & 1)
		mrc_rx_flow_slide(flow, (uint32_t)mrc_bits_find(&flow->delivered, 0));
	flow->has_gap = mrc_bits_any(&flow->delivered) || mrc_bits_any(&flow->refused);
	return 0;
}

/* Whether the packet's FSN is in the window and has not been seen; counts it if not. */
MRC_STEP int mrc_rx_flow_admits(mrc_env *env, const struct mrc_arrival *arrival,
				const struct mrc_rx_flow *flow)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(flow))
		return false;

	const struct mrc_data_fields *data = &arrival->packet.data;
	uint32_t expected = mrc_step(flow->cumulative_fsn, 1);
	uint32_t ahead = mrc_distance(expected, data->fsn);

	if (ahead < MRC_WINDOW) {
		if (!flow->has_gap || !(mrc_bits_test(&flow->delivered, ahead) ||
					mrc_bits_test(&flow->refused, ahead)))
			return true;
	} else if (!mrc_before(data->fsn, expected)) {
		MRC_COUNT(env, rx_out_of_window);
		return false;
	}
	MRC_COUNT(env, rx_duplicate);
	if (data->flags & MRC_FLAG_RETRANSMIT)
		MRC_COUNT(env, rx_retransmit_spurious);
	return false;
}

MRC_INLINE void mrc_count_taken(mrc_env *env, const struct mrc_packet *packet,
				struct mrc_rx_flow *flow, int outcome)
{
	struct mrc_counters *counters = mrc_env_counters(env);

	if (MRC_MISSING(counters))
		return;
	if (outcome == MRC_REFUSED) {
		counters->rx_refused++;
		return;
	}
	flow->packets++;
	flow->bytes += packet->payload_length;
	counters->rx_data++;
	counters->rx_bytes += packet->payload_length;
	if (mrc_before(flow->cumulative_fsn, packet->data.fsn))
		counters->rx_out_of_order++;
	if (packet->data.flags & MRC_FLAG_RETRANSMIT)
		counters->rx_retransmit_needed++;
}

/* Takes a packet whose FSN is new. Returns an enum mrc_outcome or the status of a NAK. */
MRC_STEP int mrc_take_packet(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp,
			     struct mrc_tag *tag)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_IGNORED;
	if (mrc_is_response(arrival->packet.opcode))
		return tag ? mrc_take_response(env, arrival, qp, tag) : MRC_IGNORED;
	if (tag)
		return mrc_take_message(env, arrival, qp, tag);
	/* §5.2.2: a tag that is not there yet is a missing receive. */
	mrc_fetch_or(mrc_bits_word(&qp->lacked_tags, arrival->packet.data.tag),
		     mrc_bit(arrival->packet.data.tag));
	return MRC_REFUSED;
}

/*
 * Whether a message has ended in a packet that need not ask for an acknowledgment (§4.2.1). A short
 * one that does not ask has a sender that wants to save it.
 */
MRC_INLINE bool mrc_ends_unasked(const struct mrc_arrival *arrival, const struct mrc_qp *qp)
{
	const struct mrc_packet *packet = &arrival->packet;

	return arrival->ends_message &&
	       (packet->payload_length == qp->mtu ||
		(!MRC_IN_KERNEL && (mrc_is_read(packet->opcode) || mrc_is_atomic(packet->opcode))));
}

/* Returns an enum mrc_verdict. */
MRC_INLINE int mrc_receive_locked(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp,
				  struct mrc_rx_flow *flow)
{
	const struct mrc_data_fields *data = &arrival->packet.data;
	struct mrc_tag *tag = mrc_find_tag(env, qp, data->tag);
	bool must_answer = true;

	if (mrc_rx_flow_admits(env, arrival, flow)) {
		int outcome = mrc_take_packet(env, arrival, qp, tag);

		if (outcome == MRC_IGNORED) {
			MRC_COUNT(env, drop_unexpected);
			return MRC_FINISHED;
		}
		if (outcome > MRC_CONTENDED)
			return mrc_answer_nak(arrival, (uint32_t)outcome);
		if (outcome >= MRC_DEFERRED)
			return outcome == MRC_DEFERRED ? MRC_FOR_DAEMON : MRC_BUSY;
		arrival->is_delivered = outcome == MRC_DELIVERED;
		must_answer = flow->has_gap || data->flags & MRC_FLAG_ACK_REQUEST ||
			      mrc_ends_unasked(arrival, qp);
		mrc_rx_flow_record(flow, data->fsn, data->una, (uint32_t)outcome);
		mrc_count_taken(env, &arrival->packet, flow, outcome);
	}
	if ((arrival->envelope.traffic_class & MRC_ECN_MASK) == MRC_ECN_CE) {
		MRC_COUNT(env, rx_ce_marked);
		flow->ce_count++;
		flow->marks++;
	}
	if (!must_answer && !flow->has_gap && flow->ce_count < MRC_MAX_CE_COUNT)
		return MRC_FINISHED;
	if (!tag)
		tag = mrc_find_tag(env, qp, 0);
	return tag ? mrc_answer_flow(arrival, flow, tag, qp) : MRC_FINISHED;
}

/* Rule 7 of proto/state.h, for a flow whose cumulative FSN has just been `before`. */
MRC_INLINE void mrc_purge_if_due(mrc_env *env, struct mrc_rx_flow *flow, uint32_t before)
{
	if (!flow->purges_due || !((before ^ flow->cumulative_fsn) & MRC_FSN_QUARTER_MASK))
		return;

	struct mrc_bell *bell = mrc_env_bell(env);

	flow->purges_due--;
	if (MRC_MISSING(bell))
		return;
	flow->purge_tickets[1] = flow->purge_tickets[0];
	flow->purge_tickets[0] = mrc_fetch_add(&bell->purges, 1) + 1;
	/* Left until the next frame wakes the daemon, the purge could take that frame too. */
	if (mrc_must_wake(&bell->sleeping))
		mrc_env_wake_daemon(env);
}

/* Takes a data packet on one of the QP's flows. Returns an enum mrc_verdict. */
MRC_STEP int mrc_receive_data(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_FINISHED;

	uint64_t number = arrival->packet.flow;

	MRC_OPAQUE(number);

	struct mrc_rx_flow *flow = &qp->rx_flows[number % MRC_MAX_FLOWS];
	uint64_t *marks = mrc_bits_word(mrc_handed_over(qp, number), arrival->packet.data.fsn);
	uint64_t mark = mrc_bit(arrival->packet.data.fsn);

	if (!mrc_try_lock(&flow->lock)) {
		mrc_fetch_or(marks, mark);
		return MRC_BUSY;
	}
	/* Any copy of a marked packet ends the mark, since the first may never reach the daemon. */
	if (mrc_peek(marks) & mark) {
		mrc_fetch_and(marks, ~mark);
		flow->purges_due = MRC_PURGES_PER_HANDOVER;
	}

	uint32_t before = flow->cumulative_fsn;
	int verdict = MRC_FINISHED;

	/* Asked under the lock, since the daemon can be stopped between any two instructions. */
	if (mrc_env_is_purged(env, flow->purge_tickets[1]))
		MRC_COUNT(env, drop_purged);
	else
		verdict = mrc_receive_locked(env, arrival, qp, flow);
	if (verdict == MRC_FOR_DAEMON || verdict == MRC_BUSY)
		mrc_fetch_or(marks, mark);
	mrc_purge_if_due(env, flow, before);
	mrc_unlock(&flow->lock);
	return verdict;
}
