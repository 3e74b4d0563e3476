/*
 * A limit on replies to strangers, which all CPUs and the daemon share. A ration is one word: the
 * start of the current period, with the count of what was taken in its low bits.
 */
#pragma once

#include "proto/compiler.h"

#define MRC_RATION_PERIOD_NS (1u << 27)

/* What a period allows at this rate. */
MRC_INLINE uint32_t mrc_ration_of(uint64_t per_second)
{
	return (uint32_t)((per_second * MRC_RATION_PERIOD_NS + 999999999) / 1000000000);
}

/* An `allowance` of zero is no limit. A flood only reads the word, so CPUs do not fight over it. */
MRC_INLINE bool mrc_take_ration(uint64_t *ration, uint32_t now, uint32_t allowance)
{
	if (!allowance)
		return true;

	uint64_t seen = mrc_peek(ration);
	uint32_t start = now - now % MRC_RATION_PERIOD_NS;
	uint32_t taken = (uint32_t)seen % MRC_RATION_PERIOD_NS;
	uint32_t ahead = (uint32_t)seen - taken - start;

	/* The daemon's idea of the time can be a little behind XDP's. */
	if (ahead > MRC_RATION_PERIOD_NS)
		(void)mrc_compare_swap(ration, seen, (uint64_t)start);
	else if (taken >= allowance)
		return false;
	return mrc_fetch_add(ration, 1) % MRC_RATION_PERIOD_NS < allowance;
}
