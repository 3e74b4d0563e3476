/* Building acknowledgments and NAKs (§4.2.3, table 8.5). */
#pragma once

#include "proto/arrival.h"
#include "proto/env.h"
#include "proto/serial.h"

MRC_INLINE void mrc_count_reply(mrc_env *env, const struct mrc_ack_fields *ack)
{
	struct mrc_counters *counters = mrc_env_counters(env);

	if (MRC_MISSING(counters))
		return;
	counters->acks_sent++;
	if (ack->ce_count)
		counters->acks_sent_with_ce++;
	if (ack->status == MRC_ACK_OUT_OF_ORDER)
		counters->sacks_sent++;
	else if (mrc_is_brnr(ack->status))
		counters->brnrs_sent++;
	else if (mrc_is_hrnr(ack->status))
		counters->hrnrs_sent++;
	else if (ack->status == MRC_NAK_FLOW)
		counters->naks_sent_flow++;
	else if (ack->status == MRC_NAK_INVALID)
		counters->naks_sent_invalid++;
	else if (ack->status == MRC_NAK_ACCESS)
		counters->naks_sent_access++;
	else if (ack->status == MRC_NAK_OPERATIONAL)
		counters->naks_sent_operational++;
	if (ack->status >= MRC_NAK_FLOW)
		counters->naks_sent++;
}

/* Addresses and encodes `arrival->answer.ack`, adding the backoff to an HRNR. */
MRC_STEP int mrc_seal_reply(mrc_env *env, struct mrc_arrival *arrival)
{
	const struct mrc_config *config = mrc_env_config(env);

	if (MRC_MISSING(arrival) || MRC_MISSING(config))
		return 0;

	struct mrc_packet *answer = &arrival->answer;

	answer->opcode = MRC_OP_ACK;
	answer->flow = arrival->packet.flow;
	answer->dest_qp = arrival->packet.source_qp;
	answer->source_qp = arrival->packet.dest_qp;
	if (answer->ack.status == MRC_ACK_HRNR)
		answer->ack.status |= config->hrnr_backoff;
	mrc_count_reply(env, &answer->ack);
	mrc_reverse_envelope(&arrival->reply_envelope, &arrival->envelope,
			     config->ack_traffic_class);

	uint32_t length = mrc_encode_ack(&arrival->reply.headers, answer);

	arrival->reply.words[length / 4] = mrc_env_reply_crc(&arrival->reply, length);
	arrival->reply_length = length + MRC_CRC_BYTES;
	return 0;
}

/* Answers a data packet with a status that names it. Returns MRC_REPLY. */
MRC_STEP int mrc_answer_nak(struct mrc_arrival *arrival, uint32_t status)
{
	if (MRC_MISSING(arrival))
		return MRC_FINISHED;

	const struct mrc_data_fields *data = &arrival->packet.data;

	arrival->answer.ack = (struct mrc_ack_fields){
		.status = (uint8_t)status,
		.tag = data->tag,
		.cumulative_fsn = data->fsn,
		.max_fsn = data->fsn,
		.cdmsn = data->msn,
		.echo = data->timestamp,
	};
	return MRC_REPLY;
}

/* Reports nothing past a frame that is on its way to the daemon, which would then look lost. */
MRC_INLINE void mrc_hide_overtakers(struct mrc_ack_fields *ack, const struct mrc_rx_flow *flow,
				    struct mrc_bits *handed_over)
{
	struct mrc_bits waiting;

	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
		waiting.word[i] = mrc_peek(&handed_over->word[i]);
	if (!mrc_bits_any(&waiting))
		return;
	mrc_bits_rotate(&waiting, mrc_step(flow->cumulative_fsn, 1));
	mrc_bits_remove(&waiting, &ack->delivered);
	mrc_bits_remove(&waiting, &ack->refused);

	uint32_t first = (uint32_t)mrc_bits_find(&waiting, 1);

	mrc_bits_keep_below(&ack->delivered, first);
	mrc_bits_keep_below(&ack->refused, first);
}

/* Answers with the state of a flow, whose lock the caller holds. Returns MRC_REPLY. */
MRC_STEP int mrc_answer_flow(struct mrc_arrival *arrival, struct mrc_rx_flow *flow,
			     struct mrc_tag *tag, struct mrc_qp *qp)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(flow) || MRC_MISSING(tag) || MRC_MISSING(qp))
		return MRC_FINISHED;

	struct mrc_ack_fields *ack = &arrival->answer.ack;

	*ack = (struct mrc_ack_fields){
		.status = MRC_ACK_IN_ORDER,
		.ce_count = flow->ce_count,
		.tag = (uint8_t)tag->number,
		.cumulative_fsn = flow->cumulative_fsn,
		.max_fsn = flow->cumulative_fsn,
		.cdmsn = (uint16_t)mrc_load(&tag->cdmsn),
		.echo = arrival->packet.data.timestamp,
	};
	flow->ce_count = 0;
	if (!flow->has_gap)
		return MRC_REPLY;

	ack->delivered = flow->delivered;
	ack->refused = flow->refused;
	mrc_hide_overtakers(ack, flow, mrc_handed_over(qp, arrival->packet.flow));

	uint32_t delivered = (uint32_t)mrc_bits_span(&ack->delivered);
	uint32_t refused = (uint32_t)mrc_bits_span(&ack->refused);

	ack->max_fsn = mrc_step(flow->cumulative_fsn, mrc_max(delivered, refused));
	if (refused)
		ack->status = (uint8_t)(MRC_ACK_BRNR | qp->rnr_backoff);
	else if (delivered)
		ack->status = MRC_ACK_OUT_OF_ORDER;
	return MRC_REPLY;
}
