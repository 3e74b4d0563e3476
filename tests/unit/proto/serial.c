#include "proto/serial.h"

#include "../support/test.h"

static void mrc_step__is_undone_by_distance_from_every_start(void **state UNUSED)
{
	static const uint32_t steps[] = {0, 1, 256, 32767, 32768, 65535};

	assert_int_equal(mrc_step(65535, 1), 0);
	for (uint32_t start = 0; start < 65536; start++) {
		for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
			assert_int_equal(mrc_distance(start, mrc_step(start, steps[i])), steps[i]);
	}
}

static void mrc_before__holds_for_under_half_the_space(void **state UNUSED)
{
	for (uint32_t start = 0; start < 65536; start++) {
		assert_false(mrc_before(start, start));
		assert_true(mrc_before(start, (start + 1) % 65536));
		assert_false(mrc_before((start + 1) % 65536, start));
		assert_true(mrc_before(start, (start + 32767) % 65536));
		assert_false(mrc_before(start, (start + 32769) % 65536));
	}
}

/* Callers write `cdmsn + 1` and do not wrap it. */
static void mrc_before__ignores_bits_above_the_sixteenth(void **state UNUSED)
{
	assert_false(mrc_before(65536, 0));
	assert_true(mrc_before(65536, 1));
	assert_int_equal(mrc_distance(65536, 5), 5);
}

static void mrc_time_before__across_the_wrap(void **state UNUSED)
{
	assert_false(mrc_time_before(7, 7));
	assert_true(mrc_time_before(UINT32_MAX, 0));
	assert_false(mrc_time_before(0, UINT32_MAX));
	assert_true(mrc_time_before(0, 0x7fffffff));
	assert_false(mrc_time_before(0, 0x80000001));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(mrc_step__is_undone_by_distance_from_every_start),
		TEST(mrc_before__holds_for_under_half_the_space),
		TEST(mrc_before__ignores_bits_above_the_sixteenth),
		TEST(mrc_time_before__across_the_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
