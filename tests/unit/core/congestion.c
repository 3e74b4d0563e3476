/* How fast the window grows, by what the path shows; and whose turn it is. */
#include "../support/rig.h"

static struct rig *prepare(void **state)
{
	struct rig *rig = *state;

	rig->settings.quiet_increase = 8;
	rig->settings.quiet_delay = 4 * MICROSECOND;
	rig->settings.burst = MAX_BURST;
	return rig;
}

static uint32_t growth_in(struct rig *rig, uint32_t trips)
{
	uint32_t before = rig->sender->window.total;

	rig_run_for(rig, rig->link.delay * 2 * trips);
	return rig->sender->window.total - before;
}

static void congestion__a_path_with_no_queue_grows_by_the_quiet_increase(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	rig_post(rig, MROCE_OP_WRITE, 9000 * RIG_MTU);
	assert_int_equal(growth_in(rig, 2), 16);
	rig->link.delay += 2 * MICROSECOND;
	growth_in(rig, 2);
	assert_in_range(growth_in(rig, 10), 9, 11);
}

static void congestion__a_mark_ends_that_for_32_round_trips(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	rig->link.data.mark = ALWAYS;
	rig_post(rig, MROCE_OP_WRITE, 9000 * RIG_MTU);
	rig_service(rig);
	rig->link.data.mark = 0;
	growth_in(rig, 1);
	assert_in_range(growth_in(rig, 31), 29, 31);
	assert_in_range(growth_in(rig, 2), 14, 16);
}

static void congestion__after_a_loss_it_grows_by_an_eighth_at_most(void **state)
{
	struct rig *rig = rig_connect(prepare(state));

	rig_post(rig, MROCE_OP_WRITE, 9000 * RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 0, 3);
	growth_in(rig, 3);

	uint32_t window = rig->sender->window.total;

	assert_in_range(growth_in(rig, 1), window / 8 - 1, window / 8 + 1);
}

static void congestion__a_slow_flow_skips_its_increase_if_so_set(void **state)
{
	struct rig *rig = *state;

	rig->settings.skip_slow_flows = true;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 9000 * RIG_MTU);
	growth_in(rig, 1);
	rig->link.delay *= 2;
	growth_in(rig, 1);
	assert_int_equal(growth_in(rig, 5), 0);
	rig->requester.endpoint.settings.skip_slow_flows = false;
	assert_in_range(growth_in(rig, 5), 5, 6);
}

static struct rig *lose_two_behind_a_queue(struct rig *rig, uint64_t queueing)
{
	rig->settings.overflow_decrease = FRACTION_ONE / 4;
	rig->settings.qp_rtt_gain = FRACTION_ONE;
	rig->settings.tx_flows = 4;
	rig->settings.max_flow_window = 16;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, RIG_MTU);
	rig_finish(rig);
	rig->link.delay += queueing / 2;
	rig_post(rig, MROCE_OP_WRITE, 1000 * RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 2, 3);
	link_lose(&rig->link, 3, 3);
	rig_run_for(rig, 2 * rig->link.delay);
	return rig;
}

static void congestion_on_loss__behind_a_queue_cuts_once_and_lets_it_drain(void **state)
{
	struct rig *rig = lose_two_behind_a_queue(prepare(state), 150 * MICROSECOND);

	assert_int_equal(rig->requester.counters->window_overflows, 1);
	assert_in_range(rig->sender->window.total, 48, 49);
	assert_int_equal(rig->sender->retransmits, 0);
	rig_run_for(rig, 10 * MICROSECOND);
	assert_int_equal(rig->sender->retransmits, 2);
	rig_finish(rig);
}

static void congestion_on_loss__cuts_no_more_than_is_queued(void **state)
{
	/* 2 of 16 microseconds are more than quiet_delay. */
	assert_in_range(
		lose_two_behind_a_queue(prepare(state), 6 * MICROSECOND)->sender->window.total, 56,
		57);
}

static void congestion_on_loss__with_no_queue_is_repaired_at_once(void **state)
{
	struct rig *rig = lose_two_behind_a_queue(prepare(state), 0);

	assert_int_equal(rig->requester.counters->window_overflows, 0);
	assert_int_equal(rig->sender->retransmits, 2);
}

static uint32_t cost_of_four_losses(struct rig *rig, uint64_t queueing)
{
	rig->settings.quiet_decrease = FRACTION_ONE / 2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, RIG_MTU);
	rig_finish(rig);
	rig->link.delay += queueing / 2;
	rig_post(rig, MROCE_OP_WRITE, 10 * RIG_MTU);
	rig_service(rig);

	uint32_t before = rig->sender->window.total;

	for (uint16_t fsn = 2; fsn < 6; fsn++)
		link_lose(&rig->link, 0, fsn);
	rig_finish(rig);
	return before - rig->sender->window.total;
}

static void congestion_on_repairs__with_no_queue_a_loss_costs_the_quiet_part(void **state)
{
	assert_int_equal(cost_of_four_losses(prepare(state), 0), 2);
}

static void congestion_on_repairs__behind_a_queue_it_costs_all(void **state)
{
	assert_int_equal(cost_of_four_losses(prepare(state), 6 * MICROSECOND), 4);
}

static void congestion_on_repairs__a_wait_in_the_host_is_no_queue(void **state)
{
	struct rig *rig = prepare(state);

	rig->requester.device.own_delay = 3 * MICROSECOND;
	assert_int_equal(cost_of_four_losses(rig, 6 * MICROSECOND), 2);
}

static void congestion__a_steady_delay_does_not_make_every_flow_slow(void **state)
{
	struct rig *rig = *state;

	rig->settings.skip_slow_flows = true;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 9000 * RIG_MTU);
	growth_in(rig, 1);
	rig->link.delay *= 2;
	growth_in(rig, 40);
	assert_in_range(growth_in(rig, 5), 5, 6);
}

/* §7.2 */
static void congestion__a_flow_above_its_window_holds_the_others(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 2;
	rig->settings.burst = 1;
	rig->settings.max_flow_window = 3;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 100 * RIG_MTU);
	assert_int_equal(rig_service(rig), 6);
	window_set_flow(&rig->sender->window, 1, 1);
	assert_int_equal(rig_deliver(rig, 0, 0), 0);
	assert_int_equal(rig_deliver(rig, 0, 1), 0);
	assert_int_equal(rig_deliver(rig, 0, 2), 1);
}

/* Eight flows lose two packets each. Only the last keeps a window, of one packet. */
static uint32_t count_timeouts_together(struct rig *rig)
{
	rig->settings.tx_flows = 8;
	rig->settings.fast_start_burst = 2;
	rig->link.data.drop = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 16 * RIG_MTU);
	rig_run_for(rig, 2 * RIG_RTO + RIG_RTO / 2);
	assert_int_equal(rig->sender->window.total, 1);

	uint32_t first = rig->sent_count;
	uint32_t together = 0;

	rig_run_for(rig, RIG_RTO);
	assert_int_equal(rig->sent_count - first, 8);
	for (uint32_t i = first + 1; i < rig->sent_count; i++)
		together += rig->sent[i].time - rig->sent[i - 1].time < RIG_ROUND_TRIP;
	rig->link.data.drop = 0;
	rig_finish(rig);
	return together;
}

static void outage_delay_timeout__retired_flows_take_turns(void **state)
{
	assert_in_range(count_timeouts_together(*state), 0, 3);
}

static void outage_delay_timeout__can_be_turned_off(void **state)
{
	struct rig *rig = *state;

	rig->settings.stagger_timeouts = false;
	assert_int_equal(count_timeouts_together(rig), 7);
}

static void outage_on_news__an_answer_lets_the_waiting_flows_go(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 32;
	rig->settings.fast_start_burst = 1;
	rig->settings.linear_timeouts = 100;
	rig->settings.initial_rtt = RIG_RTO;
	rig->link.delay = RIG_RTO / 2;
	rig->link.data.drop = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 32 * RIG_MTU);
	rig_run_for(rig, 10 * RIG_RTO);
	rig->link.data.drop = 0;
	/* By turns alone, each of the 32 would take a round trip. */
	rig_run_for(rig, 8 * RIG_RTO);
	jobs_expect_success(&rig->jobs, 1);
}

static uint32_t window_after_timeouts(struct rig *rig)
{
	rig->settings.tx_flows = 4;
	rig->settings.rto_burst = 16;
	rig->settings.max_flow_window = 16;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 64 * RIG_MTU);
	rig_run_for(rig, RIG_RTO + RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.total, 1);
	rig->link.data.drop = 0;
	while (!rig->requester.counters->acks_received)
		rig_run_for(rig, MICROSECOND);
	return rig->sender->window.total;
}

static void outage_on_news__late_answers_restore_the_windows(void **state)
{
	struct rig *rig = *state;

	rig->link.delay = RIG_RTO;
	assert_int_equal(window_after_timeouts(rig), 64);
	assert_int_equal(rig->requester.counters->timeouts_undone, 1);
}

static void outage_on_news__restoring_can_be_turned_off(void **state)
{
	struct rig *rig = *state;

	rig->settings.undo_timeouts = false;
	rig->link.delay = RIG_RTO;
	assert_in_range(window_after_timeouts(rig), 1, 32);
	assert_int_equal(rig->requester.counters->timeouts_undone, 0);
}

static void outage_on_news__answers_to_repairs_do_not(void **state)
{
	struct rig *rig = *state;

	rig->link.data.drop = ALWAYS;
	assert_in_range(window_after_timeouts(rig), 1, 17);
	assert_int_equal(rig->requester.counters->timeouts_undone, 0);
}

static void congestion__a_peer_that_is_not_ready_costs_no_window(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_responder = true;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 16 * RIG_MTU);
	rig_run_for(rig, 50 * MILLISECOND);
	assert_int_equal(rig_connect_host(rig, &rig->responder), 0);
	rig_finish(rig);
	assert_true(rig->sender->retransmits > 100);
	assert_true(rig->sender->window.total >= 16);
}

static int32_t flows_for_window(struct rig *rig, uint32_t window, uint32_t rivals)
{
	rig->settings.tx_flows = 64;
	rig->settings.fast_start_burst = 4;
	rig->settings.initial_window = 16;
	rig->settings.flow_batch_time = 100 * MICROSECOND;
	rig->requester.device.ready_count += rivals;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 60000 * RIG_MTU);
	while (rig->sender->window.total < window)
		growth_in(rig, 1);
	return __builtin_popcountll(rig->sender->window.active);
}

static void congestion__a_fast_qp_widens_its_flows_once_it_has_a_dozen(void **state)
{
	assert_in_range(flows_for_window(prepare(state), 300, 0), 11, 14);
}

static void congestion__among_many_busy_qps_it_does_so_at_once(void **state)
{
	assert_in_range(flows_for_window(prepare(state), 100, 20), 4, 6);
}

/* §7.4 */
static void congestion__a_retired_flow_returns_with_a_new_port_and_its_next_fsn(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 2;
	rig->settings.fast_start_burst = 2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 4 * RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 1, 0);
	link_lose(&rig->link, 1, 1);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.active, 1);

	uint32_t first = rig->sent_count;
	uint16_t port = rig->sender->flows[1].course.source_port;

	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	rig_finish(rig);
	while (first < rig->sent_count && !rig->sent[first].packet.flow)
		first++;
	assert_int_equal(rig_sent(rig, first)->fsn, 2);
	assert_int_equal(rig->sent[first].envelope.source_port, port + 1);
}

static void min_rtt__follows_a_longer_route_within_ten_seconds(void **state UNUSED)
{
	struct min_rtt min = {0};

	assert_int_equal(min_rtt_of(&min), 0);
	min_rtt_add_sample(&min, 30, SECOND);
	min_rtt_add_sample(&min, 10, 2 * SECOND);
	for (uint64_t time = 3; time <= 10; time++) {
		min_rtt_add_sample(&min, 500, time * SECOND);
		assert_int_equal(min_rtt_of(&min), 10);
	}
	min_rtt_add_sample(&min, 600, 11 * SECOND);
	assert_int_equal(min_rtt_of(&min), 500);
}

/* §7.2. The other QP only stands in the queue, so that its turn can be seen to come. */
static void device_transmit__a_turn_is_a_burst_of_packets_on_however_many_flows(void **state)
{
	static struct endpoint other;
	struct rig *rig = *state;
	struct device *device = &rig->requester.device;

	rig->settings.tx_flows = 32;
	rig->settings.fast_start_burst = 2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 100 * RIG_MTU);
	TAILQ_INSERT_TAIL(&device->ready, &other, ready_link);
	for (uint32_t bursts = 0; bursts < 8; bursts++) {
		assert_ptr_equal(TAILQ_FIRST(&device->ready), &rig->requester.endpoint);
		assert_int_equal(device_transmit(device), 2);
	}
	assert_ptr_equal(TAILQ_FIRST(&device->ready), &other);
	TAILQ_REMOVE(&device->ready, &other, ready_link);
	rig_finish(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(congestion__a_path_with_no_queue_grows_by_the_quiet_increase),
		RIG_TEST(congestion__a_mark_ends_that_for_32_round_trips),
		RIG_TEST(congestion__after_a_loss_it_grows_by_an_eighth_at_most),
		RIG_TEST(congestion__a_slow_flow_skips_its_increase_if_so_set),
		RIG_TEST(congestion_on_loss__behind_a_queue_cuts_once_and_lets_it_drain),
		RIG_TEST(congestion_on_loss__cuts_no_more_than_is_queued),
		RIG_TEST(congestion_on_loss__with_no_queue_is_repaired_at_once),
		RIG_TEST(congestion_on_repairs__with_no_queue_a_loss_costs_the_quiet_part),
		RIG_TEST(congestion_on_repairs__behind_a_queue_it_costs_all),
		RIG_TEST(congestion__among_many_busy_qps_it_does_so_at_once),
		RIG_TEST(congestion_on_repairs__a_wait_in_the_host_is_no_queue),
		RIG_TEST(congestion__a_steady_delay_does_not_make_every_flow_slow),
		RIG_TEST(congestion__a_flow_above_its_window_holds_the_others),
		RIG_TEST(outage_delay_timeout__retired_flows_take_turns),
		RIG_TEST(outage_delay_timeout__can_be_turned_off),
		RIG_TEST(outage_on_news__an_answer_lets_the_waiting_flows_go),
		RIG_TEST(outage_on_news__late_answers_restore_the_windows),
		RIG_TEST(outage_on_news__restoring_can_be_turned_off),
		RIG_TEST(outage_on_news__answers_to_repairs_do_not),
		RIG_TEST(congestion__a_peer_that_is_not_ready_costs_no_window),
		RIG_TEST(congestion__a_fast_qp_widens_its_flows_once_it_has_a_dozen),
		RIG_TEST(congestion__a_retired_flow_returns_with_a_new_port_and_its_next_fsn),
		RIG_TEST(min_rtt__follows_a_longer_route_within_ten_seconds),
		RIG_TEST(device_transmit__a_turn_is_a_burst_of_packets_on_however_many_flows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
