/* §6.3 at the sender, the rate hints of §8.2.1, and the pacer. */
#include "../support/rig.h"

/* The rate at which one packet leaves in each round trip is 0.8192 Gb/s. */
#define PACKETS_PER_TRIP(gbps) ((uint32_t)((gbps) / 0.8192 + 0.5))

static struct mrc_counters counters;

static struct window make_window(void **state, uint32_t flows, uint32_t each, uint32_t limit)
{
	struct window window;

	counters = (struct mrc_counters){0};
	window_init(&window, &((struct rig *)*state)->settings, &counters, flows);
	for (uint32_t flow = 0; flow < flows; flow++)
		window_set_flow(&window, flow, each);
	window.limit = limit;
	return window;
}

static void rate_limit_update__is_gamma_times_rate_times_delay(void **state)
{
	struct window window = make_window(state, 1, 1, 0);

	rate_limit_update(&window, 400 * GIGABIT, 10 * MICROSECOND, 4096);
	assert_int_equal(window.limit, 122);
	window.gains.rate_headroom = 5 * MICROSECOND;
	window.gains.rate_gain = (uint64_t)2 * FRACTION_ONE;
	rate_limit_update(&window, 400 * GIGABIT, 10 * MICROSECOND, 4096);
	assert_int_equal(window.limit, 366);
	rate_limit_update(&window, UINT16_MAX * GIGABIT, UINT32_MAX, 1024);
	assert_int_equal(window.limit, MAX_WINDOW);
	rate_limit_update(&window, 0, 1, 1024);
	assert_int_equal(window.limit, MAX_WINDOW);
	((struct rig *)*state)->settings.min_window = 3;
	rate_limit_update(&window, GIGABIT, 1, 8192);
	assert_int_equal(window.limit, 3);
}

/* Figure 6.5 */
static void rate_limit_reduce__waits_then_halves_then_stops(void **state)
{
	struct window window = make_window(state, 1, 30, 10);

	assert_true(rate_limit_reduce(&window, 0, 10));
	assert_int_equal(window.total, 20);
	assert_true(rate_limit_reduce(&window, 0, 10));
	assert_int_equal(window.total, 15);
	assert_true(rate_limit_reduce(&window, 0, 100));
	assert_int_equal(window.total, 10);
	assert_false(rate_limit_reduce(&window, 0, 1));
	assert_int_equal(counters.rcn_reductions, 20);
}

/* The example of §6.3.3, and its last sentence but two. */
static void rate_limit_reduce__leaves_the_first_flows_their_floor(void **state)
{
	for (uint32_t limit = 2; limit <= 8; limit += 2) {
		struct window window = make_window(state, 8, 4, limit);

		for (uint32_t acks = 0; acks < 96; acks++)
			rate_limit_reduce(&window, acks % 8, 1);
		assert_int_equal(window.total, limit);
		for (uint32_t flow = 0; flow < 8; flow++)
			assert_int_equal(window.flow[flow], flow < limit / 2 ? 2 : 0);
		assert_int_equal(counters.rcn_flows_retired, 8 - limit / 2);
	}
}

/* That section's formula to the letter. */
static void rate_limit_reduce__can_protect_the_flows_that_fit_in_the_window(void **state)
{
	struct window window = make_window(state, 6, 2, 4);

	((struct rig *)*state)->settings.floor_by_limit = false;
	assert_false(rate_limit_reduce(&window, 5, 100));
	window_set_flow(&window, 0, 0);
	assert_false(rate_limit_reduce(&window, 4, 100));
	assert_true(rate_limit_reduce(&window, 5, 100));
	assert_int_equal(window.total, 8);
}

static void rate_limit_reduce__never_takes_flow_0_below_the_floor(void **state)
{
	struct window window = make_window(state, 1, 2, 1);

	assert_false(rate_limit_reduce(&window, 0, 100));
	assert_int_equal(window.total, 2);
}

static struct rig *start_long_write(struct rig *rig, uint64_t peer_rate)
{
	rig->settings.tx_flows = 4;
	rig_connect(rig);
	rig_set_ports(rig, &rig->responder, 1, peer_rate);
	rig_post(rig, MROCE_OP_WRITE, 60000 * RIG_MTU);
	return rig;
}

static void sender__follows_the_advertised_rate_down_and_up(void **state)
{
	struct rig *rig = start_long_write(*state, 10 * GIGABIT);

	rig_run_for(rig, 10 * RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.rate_gbps, 10);
	assert_int_equal(rig->sender->window.total, PACKETS_PER_TRIP(10));

	uint32_t before = rig->sent_count;

	rig_run_for(rig, 100 * RIG_ROUND_TRIP);
	assert_int_equal(rig->sent_count - before, 100 * PACKETS_PER_TRIP(10));
	assert_true(rig->requester.counters->window_at_max);
	rig_set_ports(rig, &rig->responder, 1, 25 * GIGABIT);
	rig_run_for(rig, 100 * RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.total, PACKETS_PER_TRIP(25));
}

static void sender__moves_window_to_a_faster_flow_at_the_limit(void **state)
{
	struct rig *rig = *state;

	rig->settings.skip_slow_flows = rig->settings.rate_from_min_rtt = true;
	rig->settings.fast_start_burst = 6;
	rig->link.slow_paths = 0x1;
	start_long_write(rig, 20 * GIGABIT);
	rig_run_for(rig, 50 * RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.total, PACKETS_PER_TRIP(20));
	assert_int_equal(rig->sender->window.flow[0], 1);
}

static void sender__takes_its_own_capacity_if_that_is_lower(void **state)
{
	struct rig *rig = start_long_write(*state, 100 * GIGABIT);

	rig_set_ports(rig, &rig->requester, 1, 10 * GIGABIT);
	rig_run_for(rig, 20 * RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.total, PACKETS_PER_TRIP(10));
}

static void sender__has_no_limit_from_a_peer_that_names_no_rate(void **state)
{
	struct rig *rig = start_long_write(*state, 0);

	rig_set_ports(rig, &rig->requester, 1, GIGABIT);
	rig_run_for(rig, 20 * RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.rate_gbps, 0);
	assert_true(rig->sender->window.total > 64);
}

/* §6.3.4: 64 packets above a limit of 49, all marked, cost half a packet each and no more. */
static void sender__ignores_marks_on_the_way_down(void **state)
{
	struct rig *rig = *state;

	rig->link.data.mark = ALWAYS;
	start_long_write(rig, 40 * GIGABIT);
	rig_service(rig);
	for (uint16_t fsn = 0; fsn < 16; fsn++)
		rig_deliver(rig, 0, fsn);
	assert_int_equal(rig->sender->window.total, 56);
}

/* §6.3.3: a fast flow must not lower the limit, and then be cut for being above it. */
static void sender__moves_the_limit_only_after_the_reduction(void **state)
{
	struct rig *rig = *state;

	rig->settings.qp_rtt_gain = FRACTION_ONE;
	rig->settings.fast_start_burst = rig->settings.max_flow_window = 8;
	rig_connect(rig);
	rig_set_ports(rig, &rig->responder, 1, 10 * GIGABIT);
	rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_finish(rig);
	rig->link.delay = 1;
	rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.limit, 1);
	assert_int_equal(rig->sender->window.total, 8);
}

static void sender__desires_its_windows_rate_until_the_last_window(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_flow_window = 16;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 72 * RIG_MTU);
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig_set_ports(rig, &rig->requester, 1, 5 * GIGABIT);
	rig_finish(rig);
	for (uint32_t i = 0; i < 72; i++)
		assert_int_equal(rig_sent(rig, i)->rate_gbps, i < 32 ? 13 : i < 48 ? 5 : 0);
}

static void pacer__holds_a_qp_to_its_rate(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_rate = 100 * MEGABIT;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 2000 * RIG_MTU);
	rig_run_for(rig, 100 * MILLISECOND);
	/* 1220.7, and what the first moment allows. */
	assert_in_range(rig->sent_count, 1220, 1227);
	rig_finish(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(rate_limit_update__is_gamma_times_rate_times_delay),
		RIG_TEST(rate_limit_reduce__waits_then_halves_then_stops),
		RIG_TEST(rate_limit_reduce__leaves_the_first_flows_their_floor),
		RIG_TEST(rate_limit_reduce__can_protect_the_flows_that_fit_in_the_window),
		RIG_TEST(rate_limit_reduce__never_takes_flow_0_below_the_floor),
		RIG_TEST(sender__follows_the_advertised_rate_down_and_up),
		RIG_TEST(sender__moves_window_to_a_faster_flow_at_the_limit),
		RIG_TEST(sender__takes_its_own_capacity_if_that_is_lower),
		RIG_TEST(sender__has_no_limit_from_a_peer_that_names_no_rate),
		RIG_TEST(sender__ignores_marks_on_the_way_down),
		RIG_TEST(sender__moves_the_limit_only_after_the_reduction),
		RIG_TEST(sender__desires_its_windows_rate_until_the_last_window),
		RIG_TEST(pacer__holds_a_qp_to_its_rate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
