/* Baseline congestion control (§6.1.2): its arithmetic, and what the sender feeds it. */
#include "../support/rig.h"

static struct mrc_counters counters;

static struct window make_window(void **state, uint32_t flows, uint32_t each)
{
	struct window window;

	counters = (struct mrc_counters){0};
	window_init(&window, &((struct rig *)*state)->settings, &counters, flows);
	for (uint32_t flow = 0; flow < flows; flow++)
		window_set_flow(&window, flow, each);
	assert_int_equal(window.total, flows * each);
	return window;
}

static void grow(struct window *window, uint32_t flow, uint32_t packets)
{
	window_grow(window, flow, packets, window->gains.increase, false);
}

static void window_grow__a_window_of_acknowledgments_adds_epsilon(void **state)
{
	struct window window = make_window(state, 4, 8);

	window.gains.increase = (uint64_t)3 * FRACTION_ONE;
	grow(&window, 2, 32);
	assert_int_equal(window.total, 35);
	assert_int_equal(window.flow[2], 11);
}

/* §6.1.1: "1, 2, 2 1/2, 3, 3 1/3, 3 2/3, 4, 4 1/4". */
static void window_grow__one_packet_at_a_time(void **state)
{
	struct window window = make_window(state, 1, 1);

	for (uint32_t whole = 1; whole < 20; whole++) {
		for (uint32_t acks = 0; acks < whole; acks++) {
			assert_int_equal(window.total, whole);
			grow(&window, 0, 1);
		}
	}
}

static void window_grow__at_most_one_per_packet(void **state)
{
	struct window window = make_window(state, 1, 2);

	window.gains.increase = (uint64_t)100 * FRACTION_ONE;
	grow(&window, 0, 2);
	assert_int_equal(window.total, 4);
}

static void window_grow__another_flow_claims_what_a_full_one_cannot(void **state)
{
	struct rig *rig = *state;
	struct window window = make_window(state, 2, 8);

	rig->settings.max_flow_window = 9;
	grow(&window, 0, 200);
	assert_int_equal(window.flow[0], 9);
	assert_int_equal(window.total, 17);
	grow(&window, 1, 1);
	assert_int_equal(window.flow[1], 9);
}

static void window_on_marks__beta_each_from_the_marked_flow(void **state)
{
	struct window window = make_window(state, 2, 8);

	/* 15 1/2, 15, 14 1/2, 14 */
	for (uint32_t marks = 1; marks <= 4; marks++) {
		window_on_marks(&window, 1, 1);
		assert_int_equal(window.total, 16 - (marks + 1) / 2);
	}
	assert_int_equal(window.flow[0], 8);
	assert_int_equal(window.flow[1], 6);
}

static void window_on_losses__lambda_each(void **state)
{
	struct window window = make_window(state, 2, 8);

	window_on_losses(&window, 0, 3, FRACTION_ONE);
	assert_int_equal(window.flow[0], 5);
	window.gains.loss_decrease = FRACTION_ONE / 8;
	window_on_losses(&window, 1, 16, FRACTION_ONE);
	assert_int_equal(window.flow[1], 6);
	assert_int_equal(window.total, 11);
}

static void window_on_losses__stops_at_the_least_window_and_keeps_no_debt(void **state)
{
	struct window window = make_window(state, 4, 8);

	((struct rig *)*state)->settings.min_window = 4;
	window_on_losses(&window, 0, 1000, FRACTION_ONE);
	assert_int_equal(window.total, 4);
	assert_int_equal(counters.window_at_min, 1);
	grow(&window, 1, 4);
	assert_int_equal(window.total, 5);
}

/* §7.4.1 */
static void window_on_marks__a_flow_that_reaches_zero_is_retired(void **state)
{
	struct window window = make_window(state, 3, 2);

	window_on_marks(&window, 1, 4);
	assert_int_equal(window.active, 0x5);
	assert_int_equal(counters.flows_retired, 1);
	/* What its last packets earn goes to another. */
	window.busy = mrc_bit(1);
	grow(&window, 1, 4);
	assert_int_equal(window.total, 4);
	grow(&window, 2, 1);
	assert_int_equal(window.flow[2], 3);
}

static void window_on_losses__the_last_flow_stays_active(void **state)
{
	struct window window = make_window(state, 4, 1);

	for (uint32_t flow = 0; flow < 4; flow++)
		window_on_losses(&window, flow, 1, FRACTION_ONE);
	assert_int_equal(window.active, mrc_bit(3));
	assert_int_equal(window.total, 1);
}

static void window_grow__a_slow_flow_leaves_the_increase_to_another(void **state)
{
	struct window window = make_window(state, 2, 8);

	window_grow(&window, 0, 16, FRACTION_ONE, true);
	assert_int_equal(window.total, 16);
	grow(&window, 1, 1);
	assert_int_equal(window.flow[0], 8);
	assert_int_equal(window.flow[1], 9);
}

static void window_grow__stops_at_the_limit(void **state)
{
	struct window window = make_window(state, 2, 8);

	window.limit = 18;
	grow(&window, 0, 256);
	grow(&window, 1, 256);
	assert_int_equal(window.total, 18);
	assert_int_equal(counters.window_at_max, 1);
}

/* §7.4.2: "12 x (3 + 1) < 50". */
static void window_grow__adds_the_lowest_spare_flow_and_bootstraps_it(void **state)
{
	struct settings *settings = &((struct rig *)*state)->settings;
	struct window window = make_window(state, 8, 0);

	window.average = 12;
	settings->fast_start_burst = 4;
	for (uint32_t flow = 0; flow < 6; flow += 2)
		window_set_flow(&window, flow, 16);
	window.busy = mrc_bit(1);
	grow(&window, 0, 48);
	assert_int_equal(window.flow[0], 17);
	for (uint32_t packets = 1; packets <= 4; packets++) {
		grow(&window, 2, window.total);
		assert_int_equal(window.flow[3], packets);
	}
	assert_int_equal(window.activated, mrc_bit(3));
	grow(&window, 2, window.total);
	assert_int_equal(window.flow[2], 17);
	assert_int_equal(window.active, 0x1d);
}

static void window_on_marks__end_a_flows_bootstrapping(void **state)
{
	struct settings *settings = &((struct rig *)*state)->settings;
	struct window window = make_window(state, 2, 0);

	settings->fast_start_burst = 4;
	window_set_flow(&window, 0, 10);
	grow(&window, 0, 20);
	assert_int_equal(window.flow[1], 2);
	window_on_marks(&window, 1, 1);
	grow(&window, 0, 11);
	assert_int_equal(window.flow[1], 1);
	assert_int_equal(window.flow[0], 11);
}

static void window_grow__adds_a_flow_when_the_others_are_full(void **state)
{
	struct settings *settings = &((struct rig *)*state)->settings;
	struct window window = make_window(state, 3, 0);

	settings->max_flow_window = 1;
	window_set_flow(&window, 0, 1);
	for (uint32_t trips = 0; trips < 5; trips++)
		grow(&window, 0, window.total);
	assert_int_equal(window.active, 0x7);
	assert_int_equal(window.total, 3);
}

static void window_set_total__evens_the_flows_within_the_bounds(void **state)
{
	struct window window = make_window(state, 4, 8);

	window_set_flow(&window, 1, 20);
	window_set_total(&window, 32);
	assert_int_equal(window.flow[1], 8);
	window.limit = 40;
	window_set_total(&window, 1000);
	for (uint32_t flow = 0; flow < 4; flow++)
		assert_int_equal(window.flow[flow], 10);
	window_set_total(&window, 0);
	assert_int_equal(window.total, 1);
	assert_int_equal(window.active, 1);
}

static void window__total_is_always_the_sum_of_the_flows(void **state)
{
	struct window window = make_window(state, MRC_MAX_FLOWS, 8);
	uint64_t random = 1;

	window.gains.increase = (uint64_t)50 * FRACTION_ONE;
	for (uint32_t step = 1; step < 50000; step++) {
		uint32_t flow = random_between(&random, 0, window.flows - 1);
		uint32_t sum = 0;

		if (random_chance(&random, 70))
			grow(&window, flow, random_between(&random, 1, MRC_WINDOW));
		else if (random_chance(&random, 50))
			window_on_marks(&window, flow, random_between(&random, 0, 60));
		else
			window_on_losses(&window, flow, random_between(&random, 0, 60),
					 FRACTION_ONE);
		if (step % 800 == 0)
			window_limit_flows(&window, window.flows - 1);
		for (uint32_t i = 0; i < window.flows; i++) {
			assert_in_range(window.flow[i], 0, 128);
			assert_int_equal(window.active >> i & 1, window.flow[i] != 0);
			sum += window.flow[i];
		}
		assert_int_equal(window.total, sum);
		assert_true(sum >= 1);
	}
}

static void sender_harvest__a_limited_window_grows_by_one_each_round_trip(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 1000 * RIG_MTU);
	for (uint32_t trips = 1; trips <= 10; trips++) {
		rig_run_for(rig, 2 * RIG_DELAY);
		assert_int_equal(rig->sender->window.total, 16 + trips);
	}
}

static void sender_harvest__a_window_that_is_not_filled_does_not_grow(void **state)
{
	struct rig *rig = rig_connect(*state);

	for (uint32_t i = 0; i < 50; i++) {
		rig_post(rig, MROCE_OP_WRITE, 15 * RIG_MTU);
		rig_finish(rig);
	}
	assert_int_equal(rig->sender->window.total, 16);
}

/* More marks than one acknowledgment can count. */
static void sender_harvest__a_window_of_marks_halves_it(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = 64;
	rig->settings.burst = 32;
	rig->link.data.mark = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 64 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.total, 32);
}

static void sender_harvest__losses_shrink_the_flow_that_had_them(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 2;
	rig->settings.burst = 8;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 16 * RIG_MTU);
	rig_service(rig);
	for (uint16_t fsn = 2; fsn < 5; fsn++)
		link_lose(&rig->link, 1, fsn);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.flow[0], 16);
	assert_int_equal(rig->sender->window.flow[1], 13);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(window_grow__a_window_of_acknowledgments_adds_epsilon),
		RIG_TEST(window_grow__one_packet_at_a_time),
		RIG_TEST(window_grow__at_most_one_per_packet),
		RIG_TEST(window_grow__another_flow_claims_what_a_full_one_cannot),
		RIG_TEST(window_on_marks__beta_each_from_the_marked_flow),
		RIG_TEST(window_on_losses__lambda_each),
		RIG_TEST(window_on_losses__stops_at_the_least_window_and_keeps_no_debt),
		RIG_TEST(window_on_marks__a_flow_that_reaches_zero_is_retired),
		RIG_TEST(window_on_losses__the_last_flow_stays_active),
		RIG_TEST(window_grow__a_slow_flow_leaves_the_increase_to_another),
		RIG_TEST(window_grow__stops_at_the_limit),
		RIG_TEST(window_grow__adds_the_lowest_spare_flow_and_bootstraps_it),
		RIG_TEST(window_on_marks__end_a_flows_bootstrapping),
		RIG_TEST(window_grow__adds_a_flow_when_the_others_are_full),
		RIG_TEST(window_set_total__evens_the_flows_within_the_bounds),
		RIG_TEST(window__total_is_always_the_sum_of_the_flows),
		RIG_TEST(sender_harvest__a_limited_window_grows_by_one_each_round_trip),
		RIG_TEST(sender_harvest__a_window_that_is_not_filled_does_not_grow),
		RIG_TEST(sender_harvest__a_window_of_marks_halves_it),
		RIG_TEST(sender_harvest__losses_shrink_the_flow_that_had_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
