#include "../support/script.h"
#include "../support/test.h"

static const struct mroce_controller_tally clean = {.delivered = 10};
static const struct mroce_controller_tally loss = {.delivered = 10, .retransmitted = 3};
static const struct mroce_controller_tally mark = {.delivered = 10, .marked = 1};

static uint32_t grow_for(struct script *script, uint64_t time, uint64_t rtt)
{
	for (uint64_t trips = time / rtt; trips; trips--) {
		script_trip(script, rtt, clean);
		script_grow(script);
	}
	return script->signals.window;
}

static void cubic__leaves_growth_to_the_baseline_until_congestion(void **state UNUSED)
{
	struct script script;

	script_start(&script, "share", 40);
	assert_int_equal(script_trip(&script, MILLISECOND, clean), 40);
	assert_true(script.controls.increase == 1 && script.controls.quiet_increase == 16);
	assert_true(script.controls.loss_decrease == 0 && script.controls.ce_decrease == 0);
	script_trip(&script, MILLISECOND, loss);
	assert_true(script.controls.increase == 0 && script.controls.quiet_increase == 0);
	script_end(&script);
}

static void cubic__cuts_once_for_one_window_s_losses_or_marks(void **state UNUSED)
{
	struct script script;

	script_start(&script, "share", 101);
	assert_int_equal(script_trip(&script, MILLISECOND, loss), 70);
	assert_int_equal(script_trip(&script, MILLISECOND, loss), 70);
	script_set(&script, "decrease", "0.5");
	assert_int_equal(script_trip(&script, MILLISECOND, mark), 35);
	assert_int_equal(script_counter(&script, "decreases"), 2);
	assert_int_equal(script_counter(&script, "packets_taken"), 66);
	for (int i = 0; i < 20; i++)
		script_trip(&script, MILLISECOND, loss);
	assert_int_equal(script.signals.window, 1);
	script_end(&script);
}

static void cubic__grows_steadily_on_a_short_path(void **state UNUSED)
{
	struct script script;

	script_start(&script, "share", 21);
	assert_int_equal(script_trip(&script, MILLISECOND, loss), 14);
	assert_int_equal(grow_for(&script, 20 * MILLISECOND, MILLISECOND), 24);
	script_end(&script);
}

/* From 7,000 the curve is level at 10,000 after the cube root of 3,000 / 0.4, or 19.6 s. */
static void cubic__follows_the_curve_on_a_long_path(void **state UNUSED)
{
	const uint64_t rtt = 200 * MILLISECOND;
	struct script script;

	script_start(&script, "share", 10000);
	script_trip(&script, rtt, loss);
	assert_in_range(grow_for(&script, 9600 * MILLISECOND, rtt), 9600, 9650);
	assert_in_range(grow_for(&script, 10 * SECOND, rtt), 10000, 10015);
	assert_in_range(grow_for(&script, 10 * SECOND, rtt), 10400, 10450);
	script_end(&script);
}

static void cubic__aims_lower_after_falling_short_of_its_peak(void **state UNUSED)
{
	const uint64_t rtt = 200 * MILLISECOND;
	struct script script;

	script_start(&script, "share", 10000);
	script_trip(&script, rtt, loss);
	script_trip(&script, rtt, clean);
	script.signals.window = 8000;
	script_trip(&script, rtt, loss);
	assert_in_range(grow_for(&script, 14400 * MILLISECOND, rtt), 6795, 6815);
	script_end(&script);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(cubic__leaves_growth_to_the_baseline_until_congestion),
		TEST(cubic__cuts_once_for_one_window_s_losses_or_marks),
		TEST(cubic__grows_steadily_on_a_short_path),
		TEST(cubic__follows_the_curve_on_a_long_path),
		TEST(cubic__aims_lower_after_falling_short_of_its_peak),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
