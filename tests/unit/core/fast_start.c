/* §6.1.3 */
#include "../support/rig.h"

static struct rig *prepare(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start = true;
	rig->settings.fast_start_burst = 4;
	rig->settings.initial_window = 64;
	rig->settings.tx_flows = 8;
	return rig;
}

static bool is_starting(const struct rig *rig)
{
	return rig->sender->congestion.fast_start.is_on;
}

/* `figure` has the POSN for each FSN and flow; that of a cell which is empty there is zero. */
static void expect_figure(struct rig *rig, const uint8_t figure[6][8])
{
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 42 * RIG_MTU);
	assert_int_equal(rig->sender->window.total, 0);
	assert_int_equal(rig_service(rig), 42);
	assert_int_equal(rig->sender->window.total, 42);
	for (uint32_t i = 0; i < 42; i++) {
		const struct mrc_packet *packet = &rig->sent[i].packet;

		assert_int_equal(packet->data.posn, i);
		assert_in_range(packet->data.fsn, 0, 5);
		assert_int_equal(figure[packet->data.fsn][packet->flow], i);
		assert_true(packet->data.fsn || packet->data.flags & FLAG_A);
	}
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->fast_starts, 1);
}

static void fast_start__figure_6_2(void **state)
{
	static const uint8_t figure[6][8] = {
		{0, 4, 8, 12, 16, 20, 24, 28},	  {1, 5, 9, 13, 17, 21, 25, 29},
		{2, 6, 10, 14, 18, 22, 26, 30},	  {3, 7, 11, 15, 19, 23, 27, 31},
		{32, 33, 34, 35, 36, 37, 38, 39}, {40, 41},
	};

	expect_figure(prepare(state), figure);
}

static void fast_start__figure_6_3(void **state)
{
	static const uint8_t figure[6][8] = {
		{0, 1, 8, 9, 16, 17, 24, 25},	  {2, 3, 10, 11, 18, 19, 26, 27},
		{4, 5, 12, 13, 20, 21, 28, 29},	  {6, 7, 14, 15, 22, 23, 30, 31},
		{32, 33, 34, 35, 36, 37, 38, 39}, {40, 41},
	};
	struct rig *rig = prepare(state);

	rig->terms.ports = 2;
	expect_figure(rig, figure);
	for (uint32_t i = 1; i < 42; i++)
		assert_int_not_equal(PORT_OF(rig->sent[i].envelope.source),
				     PORT_OF(rig->sent[i - 1].envelope.source));
}

static void fast_start__any_number_of_flows_and_ports_fills_evenly(void **state)
{
	struct rig *rig = prepare(state);

	for (uint32_t flows = 1; flows <= 9; flows++) {
		for (uint32_t ports = 1; ports <= 5; ports++) {
			struct mrc_counters counters;
			struct fast_start start;
			struct window window;

			rig->settings.fast_start = false;
			window_init(&window, &rig->settings, &counters, flows);
			fast_start_enter(&start, &window, ports);
			for (uint32_t flow = 0; flow < flows; flow++)
				assert_int_equal(window.flow[flow], 4);
		}
	}
}

static void fast_start__counts_only_the_ports_that_are_ready(void **state)
{
	struct rig *rig = prepare(state);

	rig->terms.ports = 4;
	rig->settings.initial_window = 10;
	rig_set_ports(rig_connect(rig), &rig->requester, 0x5, 0);
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 20);
}

static void fast_start__ends_at_the_initial_window(void **state)
{
	struct rig *rig = prepare(state);

	rig->settings.initial_window = 10;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 10);
	assert_false(is_starting(rig));
	assert_int_equal(rig->sender->window.active, 0x7);
}

/* Each flow then waits for its own acknowledgment. */
static void fast_start__ends_at_an_acknowledgment_with_data_pending(void **state)
{
	struct rig *rig = prepare(state);

	rig_post(rig_connect(rig), MROCE_OP_WRITE, 12 * RIG_MTU);
	assert_int_equal(rig_service(rig), 12);
	assert_true(is_starting(rig));
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_deliver(rig, 2, 0), 1);
	assert_false(is_starting(rig));
	assert_int_equal(rig->sent[12].packet.flow, 2);
}

static void fast_start__ends_at_a_mark_with_no_data_pending(void **state)
{
	struct rig *rig = prepare(state);

	rig->link.data.mark = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 1);
	rig_finish(rig);
	assert_false(is_starting(rig));
	assert_int_equal(rig->sender->window.total, 1);
}

static void fast_start__ends_after_a_round_trip_with_no_feedback(void **state)
{
	struct rig *rig = prepare(state);

	rig->link.data.drop = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 6 * RIG_MTU);
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig_post(rig, MROCE_OP_WRITE, 2 * RIG_MTU);
	assert_int_equal(rig_service(rig), 2);
	rig_run_for(rig, 1);
	rig_post(rig, MROCE_OP_WRITE, 2 * RIG_MTU);
	assert_int_equal(rig_service(rig), 0);
	assert_false(is_starting(rig));
}

static void fast_start__outlasts_a_negotiation(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	for (uint32_t i = 0; i < 100; i++) {
		rig_post(rig, MROCE_OP_SEND, 1);
		rig_finish(rig);
	}
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 64);
	rig_finish(rig);
}

static void fast_start__again_only_after_the_idle_time_and_with_the_round_trip(void **state)
{
	struct rig *rig = prepare(state);

	rig->settings.fast_start_idle = 50 * MILLISECOND;
	rig->settings.initial_rtt = MILLISECOND;
	rig->link.data.mark = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 300 * RIG_MTU);
	rig_run_for(rig, 45 * MILLISECOND);
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 1);
	rig_run_for(rig, 55 * MILLISECOND);
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 64);
	assert_int_equal(rig->sender->rtt.smoothed_ns, RIG_ROUND_TRIP);
	assert_int_equal(rig->requester.counters->fast_starts, 2);
	rig_finish(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(fast_start__figure_6_2),
		RIG_TEST(fast_start__figure_6_3),
		RIG_TEST(fast_start__any_number_of_flows_and_ports_fills_evenly),
		RIG_TEST(fast_start__counts_only_the_ports_that_are_ready),
		RIG_TEST(fast_start__ends_at_the_initial_window),
		RIG_TEST(fast_start__ends_at_an_acknowledgment_with_data_pending),
		RIG_TEST(fast_start__ends_at_a_mark_with_no_data_pending),
		RIG_TEST(fast_start__ends_after_a_round_trip_with_no_feedback),
		RIG_TEST(fast_start__outlasts_a_negotiation),
		RIG_TEST(fast_start__again_only_after_the_idle_time_and_with_the_round_trip),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
