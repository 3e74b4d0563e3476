/* A transmit flow's acknowledgments: which to accept, and what they settle, lose and measure. */
#pragma once

#include "proto/arrival.h"
#include "proto/env.h"
#include "proto/serial.h"

/* The weights of a new sample, as shifts (§4.5.1). */
#define MRC_SRTT_SHIFT 3
#define MRC_MDEV_SHIFT 2

/* The six grounds of §4.2.3 for discarding an acknowledgment; counts the one that applies. */
MRC_STEP int mrc_ack_is_acceptable(mrc_env *env, const struct mrc_arrival *arrival,
				   const struct mrc_qp *qp, struct mrc_tx_flow *flow,
				   uint32_t rtt_ns)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp) || MRC_MISSING(flow))
		return false;

	const struct mrc_ack_fields *ack = &arrival->packet.ack;
	struct mrc_tag *tag = mrc_find_tag(env, qp, ack->tag);
	uint32_t snd_nxt = mrc_load(&flow->snd_nxt);
	uint32_t next_msn = tag ? mrc_load(&tag->next_tx_msn) : MRC_UNKNOWN_MSN;

	if (mrc_before(ack->max_fsn, flow->acked.snd_una))
		MRC_COUNT(env, drop_ack_stale);
	else if (!mrc_before(ack->cumulative_fsn, snd_nxt) || !mrc_before(ack->max_fsn, snd_nxt))
		MRC_COUNT(env, drop_ack_unsent_fsn);
	else if (next_msn != MRC_UNKNOWN_MSN && !mrc_before(ack->cdmsn, next_msn))
		MRC_COUNT(env, drop_ack_unsent_msn);
	else if (mrc_before(ack->max_fsn, ack->cumulative_fsn))
		MRC_COUNT(env, drop_ack_bad_max);
	else if (rtt_ns > mrc_peek(&flow->max_ack_age_ns))
		MRC_COUNT(env, drop_ack_too_old);
	else
		return true;
	return false;
}

MRC_INLINE uint32_t mrc_smooth(uint32_t average, uint32_t sample, uint32_t shift)
{
	return average - (average >> shift) + (sample >> shift);
}

MRC_INLINE void mrc_sample_rtt(struct mrc_acked *acked, uint32_t rtt_ns)
{
	acked->rtt_ns = rtt_ns;
	if (!acked->srtt_ns) {
		acked->srtt_ns = mrc_max(rtt_ns, 1);
		acked->mdev_ns = rtt_ns / 2;
		return;
	}

	uint32_t error = mrc_max(rtt_ns, acked->srtt_ns) - mrc_min(rtt_ns, acked->srtt_ns);

	acked->mdev_ns = mrc_smooth(acked->mdev_ns, error, MRC_MDEV_SHIFT);
	acked->srtt_ns = mrc_smooth(acked->srtt_ns, rtt_ns, MRC_SRTT_SHIFT);
}

MRC_INLINE void mrc_advance_una(struct mrc_acked *acked, uint32_t count)
{
	acked->snd_una = mrc_step(acked->snd_una, count);
	if (mrc_bits_any(&acked->settled))
		mrc_bits_shift(&acked->settled, count);
}

/* Merges the vectors of an acknowledgment whose cumulative FSN has been applied. */
MRC_STEP int mrc_merge_vectors(struct mrc_acked *acked, const struct mrc_ack_fields *ack)
{
	if (MRC_MISSING(acked) || MRC_MISSING(ack))
		return 0;

	uint32_t known = mrc_distance(ack->cumulative_fsn + 1u, acked->snd_una);
	uint32_t reported = mrc_distance(acked->snd_una, ack->max_fsn + 1u);
	struct mrc_bits news = ack->refused;

	if (mrc_bits_any(&news)) {
		mrc_bits_shift(&news, known);
		mrc_bits_keep_below(&news, reported);
		mrc_bits_remove(&news, &acked->settled);
		mrc_bits_add(&acked->settled, &news);
		mrc_bits_rotate(&news, 0u - acked->snd_una);
		for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
			mrc_fetch_or(&acked->refused.word[i], news.word[i]);
		acked->rnr_backoff = ack->status & MRC_ACK_BACKOFF_MASK;
	}
	news = ack->delivered;
	mrc_bits_shift(&news, known);
	mrc_bits_keep_below(&news, reported);
	mrc_bits_add(&acked->settled, &news);
	return 0;
}

/* §4.6: a hole below the highest settled FSN is a loss. Returns the number of new ones. */
MRC_STEP int mrc_find_losses(struct mrc_acked *acked)
{
	if (MRC_MISSING(acked))
		return 0;
	if (mrc_before(acked->lost_before, acked->snd_una))
		acked->lost_before = acked->snd_una;
	if (!mrc_bits_any(&acked->settled))
		return 0;

	struct mrc_bits unjudged = acked->settled;

	mrc_bits_shift(&unjudged, mrc_distance(acked->snd_una, acked->lost_before));

	int span = mrc_bits_span(&unjudged);

	acked->lost_before = mrc_step(acked->lost_before, (uint32_t)span);
	return span - mrc_bits_count(&unjudged);
}

MRC_STEP int mrc_apply_ack(mrc_env *env, struct mrc_acked *acked, const struct mrc_ack_fields *ack,
			   uint32_t rtt_ns)
{
	if (MRC_MISSING(acked) || MRC_MISSING(ack))
		return 0;
	mrc_sample_rtt(acked, rtt_ns);
	acked->echo = ack->echo;
	acked->active_ports = ack->active_ports;
	acked->rate_gbps = ack->rate_gbps;
	acked->acks++;
	acked->ce_marks += ack->ce_count;
	if (mrc_before(acked->cumulative_fsn, ack->cumulative_fsn))
		acked->cumulative_fsn = ack->cumulative_fsn;
	if (!mrc_before(ack->cumulative_fsn, acked->snd_una))
		mrc_advance_una(acked, mrc_distance(acked->snd_una, ack->cumulative_fsn + 1u));
	if (ack->status != MRC_ACK_IN_ORDER)
		mrc_merge_vectors(acked, ack);
	if (acked->settled.word[0] & 1)
		mrc_advance_una(acked, (uint32_t)mrc_bits_find(&acked->settled, 0));

	uint32_t losses = (uint32_t)mrc_find_losses(acked);

	acked->losses += losses;
	MRC_COUNT_BY(env, losses_found, losses);
	MRC_COUNT(env, acks_received);
	if (mrc_is_brnr(ack->status))
		MRC_COUNT(env, brnrs_received);
	return 0;
}

/* Takes an acknowledgment for one of the QP's flows. Returns an enum mrc_verdict. */
MRC_STEP int mrc_receive_ack(mrc_env *env, const struct mrc_arrival *arrival, struct mrc_qp *qp)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_FINISHED;

	const struct mrc_ack_fields *ack = &arrival->packet.ack;
	uint64_t number = arrival->packet.flow;

	MRC_OPAQUE(number);

	struct mrc_tx_flow *flow = &qp->tx_flows[number % MRC_MAX_FLOWS];
	uint32_t rtt_ns = mrc_env_now(env) - ack->echo;

	if (!mrc_reports_flow(ack->status))
		return MRC_FOR_SENDER;
	if (!mrc_try_lock(&flow->lock))
		return MRC_BUSY;

	bool is_acceptable = mrc_ack_is_acceptable(env, arrival, qp, flow, rtt_ns);

	if (is_acceptable)
		mrc_apply_ack(env, &flow->acked, ack, rtt_ns);
	mrc_unlock(&flow->lock);
	if (is_acceptable && !mrc_fetch_or(&qp->acked_flows, mrc_bit(arrival->packet.flow)))
		mrc_announce_qp(env, qp->index);
	return MRC_FINISHED;
}
