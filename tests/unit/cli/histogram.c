#include "cli/perf/histogram.h"

#include "../support/test.h"

static void expect_near(double value, double expected)
{
	if (value < expected * 0.995 || value > expected * 1.005)
		fail_msg("%f is not within half a percent of %f", value, expected);
}

static void histogram_percentile__no_samples(void **state UNUSED)
{
	struct histogram histogram = {0};

	expect_near(histogram_percentile(&histogram, 50), 0);
}

static void histogram_percentile__small_values_are_exact(void **state UNUSED)
{
	struct histogram histogram = {0};

	for (uint64_t value = 100; value; value--)
		histogram_add(&histogram, value);
	for (uint32_t percent = 0; percent <= 100; percent++)
		assert_true(histogram_percentile(&histogram, percent) == MAX(percent, 1));
}

static void histogram_percentile__one_outlier_shows_only_at_the_top(void **state UNUSED)
{
	struct histogram histogram = {0};

	for (uint32_t i = 0; i < 999; i++)
		histogram_add(&histogram, 12345);
	histogram_add(&histogram, SECOND);
	expect_near(histogram_percentile(&histogram, 99.9), 12345);
	expect_near(histogram_percentile(&histogram, 99.95), 1e9);
}

static void histogram_add__any_magnitude_is_kept_to_half_a_percent(void **state UNUSED)
{
	uint64_t random = 1;

	for (uint32_t shift = 0; shift < 64; shift++) {
		uint64_t values[] = {(uint64_t)1 << shift, UINT64_MAX >> shift,
				     random_next(&random) >> shift};

		for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
			struct histogram histogram = {0};

			histogram_add(&histogram, values[i]);
			expect_near(histogram_percentile(&histogram, 50), (double)values[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(histogram_percentile__no_samples),
		TEST(histogram_percentile__small_values_are_exact),
		TEST(histogram_percentile__one_outlier_shows_only_at_the_top),
		TEST(histogram_add__any_magnitude_is_kept_to_half_a_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
