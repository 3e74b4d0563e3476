/* What every suite needs: cmocka, a check for leaks, and repeatable random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

/* A test that fails if it leaves anything on the heap. */
#define TEST(function) cmocka_unit_test_setup_teardown(function, heap_setup, heap_teardown)

int heap_setup(void **state);
int heap_teardown(void **state);

/* Makes one allocation fail: the next if `nth` is 1. Zero cancels that. */
void heap_fail_allocation(uint32_t nth);

/* Blocks allocated since the test began, and not freed. */
int64_t heap_blocks(void);

/* The call must have returned `-code`, and left a message with `words` in it. */
#define assert_fails(call, code, words)                                      \
	do {                                                                 \
		error_set("no message");                                     \
		assert_int_equal(call, -(code));                             \
		if (!strstr(error_message(), words))                         \
			fail_msg("'%s' lacks '%s'", error_message(), words); \
	} while (0)

/* SplitMix64: any state will do, and a seed gives the same numbers on every machine. */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15u;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
	value = (value ^ value >> 27) * 0x94d049bb133111ebu;
	return value ^ value >> 31;
}

static inline uint32_t random_between(uint64_t *state, uint64_t low, uint64_t high)
{
	return (uint32_t)(low + random_next(state) % (high - low + 1));
}

static inline bool random_chance(uint64_t *state, uint32_t percent)
{
	return percent && random_next(state) % 100 < percent;
}
