/* Arithmetic on sequence numbers and timestamps that wrap (§2). */
#pragma once

#include "proto/compiler.h"

/* How many steps lead from `from` to `to`. */
MRC_INLINE uint32_t mrc_distance(uint32_t from, uint32_t to)
{
	return (to - from) & 0xffff;
}

MRC_INLINE uint16_t mrc_step(uint32_t number, uint32_t steps)
{
	return (uint16_t)(number + steps);
}

MRC_INLINE bool mrc_before(uint32_t a, uint32_t b)
{
	return (a - b) & 0x8000;
}

MRC_INLINE bool mrc_time_before(uint32_t a, uint32_t b)
{
	return (a - b) & 0x80000000u;
}
