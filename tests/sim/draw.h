/* The one source of chance. All that happens in a run follows from its seed. */
#pragma once

#include "base/util.h"

#define DRAW_FROM(...)                                                                         \
	((const uint64_t[]){__VA_ARGS__})[draw_below(sizeof((const uint64_t[]){__VA_ARGS__}) / \
						     sizeof(uint64_t))]

void draw_seed(uint64_t seed);
uint64_t draw_bits(void);

/* A hash, which draws nothing. */
uint64_t draw_scramble(uint64_t value);

static inline uint32_t draw_below(uint64_t limit)
{
	return (uint32_t)((draw_bits() >> 32) * limit >> 32);
}

/* Both ends are included. */
static inline uint32_t draw_between(uint64_t low, uint64_t high)
{
	return (uint32_t)low + draw_below(high - low + 1);
}

static inline bool draw_percent(uint32_t percent)
{
	return percent && draw_below(100) < percent;
}

/* From 1 to `high`, with each order of magnitude as likely as any other. */
uint32_t draw_scaled(uint64_t high);
