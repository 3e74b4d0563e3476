/* A seeded generator (SplitMix64), so that every run sees the same bytes. */
#pragma once

#include <string.h>

#include "base/util.h"

static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
	return (uint32_t)(random_next(state) % limit);
}

static inline void random_fill(uint64_t *state, uint8_t *bytes, size_t length)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = random_next(state);

		memcpy(bytes + at, &word, MIN(sizeof(word), length - at));
	}
}
