/*
 * The receive core's entry point: packet validation (§8.1.5). XDP and the daemon run this same
 * code, each with its own proto/env.h.
 */
#pragma once

#include "proto/hints.h"
#include "proto/ration.h"
#include "proto/rx_flow.h"
#include "proto/tx_flow.h"

/* The checks that need no QP; counts the one that fails. */
MRC_STEP int mrc_validate(mrc_env *env, struct mrc_arrival *arrival)
{
	if (MRC_MISSING(arrival))
		return false;

	struct mrc_packet *packet = &arrival->packet;
	uint32_t length = arrival->udp_length;

	if (length < MRC_MIN_DATAGRAM || length > MRC_MAX_DATAGRAM ||
	    !mrc_decode(packet, &arrival->headers, length))
		MRC_COUNT(env, drop_bad_length);
	else if (mrc_env_frame_crc(env, arrival->udp_offset, length) != MRC_CRC_RESIDUE)
		MRC_COUNT(env, drop_bad_crc);
	else if ((packet->opcode & MRC_TRANSPORT_MASK) != MRC_TRANSPORT)
		MRC_COUNT(env, drop_bad_transport);
	else if (packet->version)
		MRC_COUNT(env, drop_bad_version);
	else
		return true;
	return false;
}

/* In any state but free. */
MRC_INLINE struct mrc_qp *mrc_find_qp(mrc_env *env, uint64_t number)
{
	struct mrc_qp_index *index = mrc_env_qp_index(env);

	if (MRC_MISSING(index))
		return NULL;

	struct mrc_qp *qp =
		mrc_env_qp(env, mrc_load(&index->by_number[mrc_slot_of(index, number)]));

	return qp && mrc_load(&qp->state) != MRC_QP_FREE && qp->number == number ? qp : NULL;
}

/* §5.2.6. A QP that is not ready notes that it will owe an RNR-Cancel. */
MRC_INLINE bool mrc_qp_is_ready(struct mrc_qp *qp)
{
	if (mrc_load(&qp->state) == MRC_QP_READY)
		return true;
	/* A full barrier: the daemon makes the QP ready and then looks at this flag. */
	(void)mrc_exchange(&qp->owes_cancel, 1);
	return mrc_load(&qp->state) == MRC_QP_READY;
}

/* §5.5.2: only the base header is understood, so the NAK names what the receiver expects next. */
MRC_INLINE int mrc_answer_bad_opcode(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp)
{
	struct mrc_tag *tag = mrc_find_tag(env, qp, 0);
	uint64_t flow = arrival->packet.flow;

	if (!tag)
		return MRC_FINISHED;
	MRC_OPAQUE(flow);
	arrival->packet.data = (struct mrc_data_fields){
		.fsn = mrc_step(mrc_peek(&qp->rx_flows[flow % MRC_MAX_FLOWS].cumulative_fsn), 1),
		.msn = mrc_step(mrc_load(&tag->cdmsn), 1),
	};
	mrc_announce_news(env, qp, MRC_NEWS_BAD_OPCODE);
	return mrc_answer_nak(arrival, MRC_NAK_INVALID);
}

/* Takes a valid packet from the peer of a QP. Returns an enum mrc_verdict. */
MRC_INLINE int mrc_dispatch(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp)
{
	const struct mrc_packet *packet = &arrival->packet;
	uint32_t headers = packet->layout.headers;

	if (packet->flow >= (headers & MRC_HAS_SAETH ? qp->tx_flow_count : qp->rx_flow_count)) {
		MRC_COUNT(env, drop_bad_flow);
		if (!(headers & MRC_HAS_METH))
			return MRC_FINISHED;
		mrc_answer_nak(arrival, MRC_NAK_FLOW);
		arrival->answer.ack.rate_gbps = qp->rx_flow_count;
		return MRC_REPLY;
	}
	if (headers & MRC_HAS_METH)
		return mrc_receive_data(env, arrival, qp);
	if (headers & MRC_HAS_SAETH)
		return mrc_receive_ack(env, arrival, qp);
	return headers ? MRC_FOR_SENDER : mrc_answer_bad_opcode(env, arrival, qp);
}

/* Anyone can send such packets from any address. Those for a QP that exists are not rationed. */
MRC_STEP int mrc_may_answer_stray(mrc_env *env)
{
	const struct mrc_config *config = mrc_env_config(env);
	struct mrc_bell *bell = mrc_env_bell(env);

	if (MRC_MISSING(config) || MRC_MISSING(bell))
		return false;
	if (mrc_take_ration(&bell->hrnr_ration, mrc_env_now(env), config->stray_replies))
		return true;
	MRC_COUNT(env, hrnrs_suppressed);
	return false;
}

/* Takes a packet that has passed mrc_validate(). Returns an enum mrc_verdict. */
MRC_INLINE int mrc_receive_valid(mrc_env *env, struct mrc_arrival *arrival)
{
	const struct mrc_packet *packet = &arrival->packet;
	struct mrc_qp *qp = mrc_find_qp(env, packet->dest_qp);
	int verdict = MRC_FINISHED;

	arrival->is_delivered = arrival->ends_message = false;
	/* §8.7: it need not name a connection. */
	if (packet->opcode == MRC_OP_CONTROL)
		return MRC_FOR_DAEMON;
	if (!qp || !mrc_qp_is_ready(qp)) {
		MRC_COUNT(env, drop_unknown_qp);
		/* Only data is answered, so two hosts never answer each other for ever. */
		if (packet->layout.headers & MRC_HAS_METH && (qp || mrc_may_answer_stray(env)))
			verdict = mrc_answer_nak(arrival, MRC_ACK_HRNR);
	} else if (packet->source_qp != qp->peer_number) {
		MRC_COUNT(env, drop_bad_source_qp);
	} else {
		arrival->qp_index = qp->index;
		verdict = mrc_dispatch(env, arrival, qp);
		if (verdict == MRC_REPLY && mrc_reports_flow(arrival->answer.ack.status))
			mrc_add_hints(env, arrival, qp);
	}
	if (verdict == MRC_REPLY)
		mrc_seal_reply(env, arrival);
	return verdict;
}

/* Takes one UDP payload, which `arrival` describes. Returns an enum mrc_verdict. */
MRC_INLINE int mrc_receive(mrc_env *env, struct mrc_arrival *arrival)
{
	return mrc_validate(env, arrival) ? mrc_receive_valid(env, arrival) : MRC_FINISHED;
}
