/*
 * The contents of verified messages: different for every message, and at every offset in one.
 * A key is a place in one endless stream of bytes, so key + n gives those of key from the nth on.
 */
#pragma once

#include "base/util.h"

uint64_t pattern_key(uint64_t seed, uint64_t qp, uint64_t message);
void pattern_fill(uint8_t *bytes, size_t length, uint64_t key);

/* Makes every byte wrong, so that any which is not written afterwards shows. */
void pattern_spoil(uint8_t *bytes, size_t length, uint64_t key);

/* The offset of the first byte that is wrong, or `length`. */
size_t pattern_compare(const uint8_t *bytes, size_t length, uint64_t key);

/*
 * A QP's atomics execute in order on a word of its own, which starts at zero. They go in fours: a
 * FetchAdd, a CmpSwap that matches, a FetchAdd, and a CmpSwap that does not. None can put a wrong
 * word right, so one that is lost or added twice shows in every later result.
 */
struct pattern_atomic {
	bool is_swap;
	uint64_t operand;
	uint64_t compare;
};

struct pattern_atomic pattern_atomic(uint64_t seed, uint64_t qp, uint64_t message);

/* The word after `count` atomics, which is also what the next one returns. */
uint64_t pattern_word(uint64_t seed, uint64_t qp, uint64_t count);
