/* What every acknowledgment tells a sender of this host: its active ports, and a rate (§6.3.1). */
#pragma once

#include "proto/arrival.h"
#include "proto/env.h"

/*
 * Senders are counted as they are acknowledged, once in each interval, so the rate follows them
 * with no help from the daemon. The census is one word: the interval's number, the count of the
 * interval before, and its own.
 */
#define MRC_CENSUS_COUNT_BITS 16
#define MRC_CENSUS_COUNT_MASK 0xffff
/* A count that loses so many races is left out, which only loosens the rate for a moment. */
#define MRC_CENSUS_TRIES 4

/* The census as it stands in `interval`. Another CPU can be one interval ahead. */
MRC_INLINE uint64_t mrc_census_in(uint64_t census, uint32_t interval)
{
	uint32_t age = interval - (uint32_t)(census >> 32);

	if (age == 0 || age == UINT32_MAX)
		return census;
	return (uint64_t)interval << 32 |
	       (age == 1 ? (census & MRC_CENSUS_COUNT_MASK) << MRC_CENSUS_COUNT_BITS : 0);
}

MRC_INLINE void mrc_census_add(uint64_t *census, uint32_t interval)
{
	for (uint32_t tries = 0; tries < MRC_CENSUS_TRIES; tries++) {
		uint64_t seen = mrc_peek(census);

		if (mrc_compare_swap(census, seen, mrc_census_in(seen, interval) + 1) == seen)
			break;
	}
}

/* The rate for one sender in Gb/s, or zero for none. One that `wants_more` is counted first. */
MRC_STEP int mrc_target_rate(mrc_env *env, struct mrc_qp *qp, int wants_more)
{
	const struct mrc_config *config = mrc_env_config(env);
	struct mrc_bell *bell = mrc_env_bell(env);

	if (MRC_MISSING(config) || MRC_MISSING(bell) || MRC_MISSING(qp))
		return 0;

	uint32_t link_mbps = mrc_peek(&config->link_mbps);

	if (!link_mbps)
		return 0;

	uint32_t interval = mrc_env_now(env) / mrc_max(config->sender_interval_ns, 1) + 1;

	if (wants_more && mrc_peek(&qp->counted_in) != interval &&
	    mrc_exchange(&qp->counted_in, interval) != interval)
		mrc_census_add(&bell->census, interval);

	uint32_t counts = (uint32_t)mrc_census_in(mrc_peek(&bell->census), interval);
	uint32_t senders = mrc_max(
		mrc_max(counts >> MRC_CENSUS_COUNT_BITS, counts & MRC_CENSUS_COUNT_MASK), 1);
	uint32_t share = (link_mbps - 1) / (1000 * senders) + 1 + config->rate_offset_gbps;

	return (int)mrc_min(share, config->max_rate_gbps);
}

/* For an acknowledgment that reports a flow. */
MRC_INLINE void mrc_add_hints(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp)
{
	const struct mrc_config *config = mrc_env_config(env);
	const struct mrc_data_fields *data = &arrival->packet.data;

	if (MRC_MISSING(config))
		return;
	arrival->answer.ack.active_ports = mrc_peek(&config->active_ports);
	/* The hint alone would miss a sender that never has more than a window waiting. */
	arrival->answer.ack.rate_gbps =
		(uint16_t)mrc_target_rate(env, qp, data->rate_gbps || data->posn);
}
