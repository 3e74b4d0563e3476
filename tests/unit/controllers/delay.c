#include "../support/script.h"
#include "../support/test.h"

#define BASE MILLISECOND

static const struct mroce_controller_tally clean = {.delivered = 10};
static const struct mroce_controller_tally loss = {.delivered = 10, .retransmitted = 3};

/* With round numbers: a base and a target of 1 ms, and a decrease that removes the whole excess. */
static void start(struct script *script, uint32_t window)
{
	script_start(script, "cloud", window);
	script_set(script, "target", "1ms");
	script_set(script, "small_window_target", "0");
	script_set(script, "gain", "1");
	script_set(script, "increase", "0.25");
	script_set(script, "drain_interval", "250ms");
	assert_int_equal(script_trip(script, BASE, clean), window);
}

static void delay__grows_under_the_target_and_cuts_the_excess(void **state UNUSED)
{
	struct script script;

	start(&script, 100);
	assert_int_equal(script_trip(&script, 1900 * MICROSECOND, clean), 100);
	assert_true(script.controls.increase == 2.5);
	assert_int_equal(script_trip(&script, 2500 * MICROSECOND, clean), 80);
	assert_true(script.controls.increase == 0);
	assert_int_equal(script_trip(&script, 50 * MILLISECOND, clean), 40);
	assert_int_equal(script_counter(&script, "decreases"), 2);
	assert_int_equal(script_counter(&script, "packets_taken"), 60);
	script_end(&script);
}

static void delay__cuts_at_most_once_in_a_round_trip(void **state UNUSED)
{
	struct script script;

	start(&script, 100);
	assert_int_equal(script_trip(&script, 10 * MILLISECOND, clean), 50);
	script.signals.now_ns -= MILLISECOND;
	assert_int_equal(script_trip(&script, 10 * MILLISECOND, clean), 50);
	assert_int_equal(script_trip(&script, 10 * MILLISECOND, clean), 25);
	script_end(&script);
}

static void delay__small_cuts_add_up_and_leave_one_packet(void **state UNUSED)
{
	struct script script;

	start(&script, 3);
	assert_int_equal(script_trip(&script, 2500 * MICROSECOND, clean), 3);
	assert_int_equal(script_trip(&script, 2500 * MICROSECOND, clean), 2);
	for (int i = 0; i < 10; i++)
		script_trip(&script, 10 * MILLISECOND, clean);
	assert_int_equal(script.signals.window, 1);
	script_end(&script);
}

static void delay__a_small_window_has_a_larger_target(void **state UNUSED)
{
	struct script script;

	start(&script, 4);
	script_set(&script, "small_window_target", "2ms");
	assert_int_equal(script_trip(&script, 2900 * MICROSECOND, clean), 4);
	assert_true(script.controls.increase > 0);
	script.signals.window = 100;
	assert_in_range(script_trip(&script, 2900 * MICROSECOND, clean), 75, 76);
	script_end(&script);
}

static void delay__the_slowest_flows_pay(void **state UNUSED)
{
	static const uint32_t left[] = {10, 0, 10, 5};
	struct script script;

	start(&script, 40);
	script.flows[0].srtt_ns = BASE;
	script.flows[1].srtt_ns = 5 * BASE;
	script.flows[3].srtt_ns = 4 * BASE;
	assert_int_equal(script_trip(&script, 3200 * MICROSECOND, clean), 25);
	assert_memory_equal(script.controls.flow_windows, left, sizeof(left));
	script_end(&script);
}

static void delay__a_loss_counts_in_full_only_with_a_queue(void **state UNUSED)
{
	struct script script;

	start(&script, 100);
	assert_int_equal(script_trip(&script, 1400 * MICROSECOND, loss), 100);
	assert_true(script.controls.loss_decrease == 0.125 && script.controls.increase == 2.5);
	script_trip(&script, 1600 * MICROSECOND, loss);
	assert_true(script.controls.loss_decrease == 1 && script.controls.increase == 0);
	script_end(&script);
}

static void delay__does_nothing_without_a_sample(void **state UNUSED)
{
	struct script script;

	script_start(&script, "cloud", 8);
	assert_int_equal(script_trip(&script, 0, loss), 8);
	assert_true(script.controls.increase == 1 && script.controls.loss_decrease == 1);
	script_end(&script);
}

static void delay__drains_a_standing_queue_and_comes_back(void **state UNUSED)
{
	const uint64_t rtt = 1600 * MICROSECOND;
	struct script script;

	start(&script, 64);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(script_trip(&script, BASE + MICROSECOND, clean), 64);
	for (uint64_t trips = 250 * MILLISECOND / rtt; trips; trips--)
		assert_int_equal(script_trip(&script, rtt, clean), 64);
	assert_int_equal(script_trip(&script, rtt, clean), 30);
	assert_int_equal(script_trip(&script, rtt, clean), 30);
	assert_int_equal(script_trip(&script, BASE, clean), 64);
	assert_int_equal(script_counter(&script, "drains"), 1);
	script_end(&script);
}

static void delay__the_base_does_not_creep_up_with_the_queue(void **state UNUSED)
{
	struct script script;

	start(&script, 10);
	for (int i = 0; i < 1000; i++) {
		script_trip(&script, 3100 * MICROSECOND, clean);
		assert_true(script.controls.increase == 0);
	}
	assert_true(script_counter(&script, "drains") > 5);
	script_end(&script);
}

/* With the shipped parameters, each starts behind the queue that the earlier ones keep. */
static void delay__senders_that_join_late_get_equal_shares(void **state UNUSED)
{
	enum {
		SENDERS = 4,
		TRIPS_APART = 300,
		TRIPS = 6000
	};
	const uint64_t packet_time = 170 * MICROSECOND;
	struct script scripts[SENDERS];
	uint64_t sent[SENDERS] = {0};
	uint64_t all = 0;

	for (uint32_t i = 0; i < SENDERS; i++)
		script_start(&scripts[i], "cloud", 1);
	for (uint32_t trip = 0; trip < TRIPS; trip++) {
		uint32_t active = MIN(trip / TRIPS_APART + 1, SENDERS);
		uint32_t queue = 0;

		for (uint32_t i = 0; i < active; i++)
			queue += scripts[i].signals.window;
		assert_in_range(queue, 1, 30);
		for (uint32_t i = 0; i < active; i++) {
			uint32_t counted = trip >= TRIPS / 2 ? scripts[i].signals.window : 0;

			sent[i] += counted;
			all += counted;
			script_trip(&scripts[i], queue * packet_time, clean);
			script_grow(&scripts[i]);
		}
	}
	for (uint32_t i = 0; i < SENDERS; i++) {
		assert_in_range(sent[i] * 100 * SENDERS / all, 80, 120);
		script_end(&scripts[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(delay__grows_under_the_target_and_cuts_the_excess),
		TEST(delay__cuts_at_most_once_in_a_round_trip),
		TEST(delay__small_cuts_add_up_and_leave_one_packet),
		TEST(delay__a_small_window_has_a_larger_target),
		TEST(delay__the_slowest_flows_pay),
		TEST(delay__a_loss_counts_in_full_only_with_a_queue),
		TEST(delay__does_nothing_without_a_sample),
		TEST(delay__drains_a_standing_queue_and_comes_back),
		TEST(delay__the_base_does_not_creep_up_with_the_queue),
		TEST(delay__senders_that_join_late_get_equal_shares),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
