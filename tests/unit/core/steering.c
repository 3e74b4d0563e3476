/* Flows on a fabric with several paths between two ports (§4.8, §7.1). */
#include "../support/rig.h"

static struct rig *prepare(void **state, uint32_t flows)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = flows;
	rig->settings.fast_start_burst = rig->settings.max_flow_window = 2;
	rig->settings.rto_burst = 2;
	rig->settings.borrow_paths = true;
	return rig;
}

/* The first packet in the log that was sent again by timeout. */
static const struct sighting *first_repair(const struct rig *rig)
{
	uint32_t i = 0;

	while (!(rig_sent(rig, i)->flags & FLAG_T))
		i++;
	return &rig->sent[i];
}

/* With three of four paths dead, ports from the counter would take several timeouts. */
static void steering_on_timeout__repairs_by_a_path_that_is_known_to_work(void **state)
{
	struct rig *rig = rig_connect(prepare(state, 32));

	rig->link.dead_paths = 0xb;
	rig_post(rig, MROCE_OP_WRITE, 64 * RIG_MTU);
	rig_run_for(rig, RIG_RTO + 2 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 1);
	assert_int_equal(rig->requester.counters->timeouts, 24);
	assert_int_equal(rig->requester.counters->paths_borrowed, 24);
}

static void steering_on_timeout__takes_the_counters_port_if_so_set(void **state)
{
	struct rig *rig = prepare(state, 4);

	rig->settings.borrow_paths = false;
	rig->link.dead_paths = 0x2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(first_repair(rig)->envelope.source_port, MRC_FIRST_ENTROPY_PORT + 4);
}

static void steering_on_timeout__trusts_an_earlier_answer_only_once(void **state)
{
	struct rig *rig = rig_connect(prepare(state, 2));

	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	rig->link.dead_paths = 0x3;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 4);
	assert_int_equal(rig->sent[2].envelope.source_port, MRC_FIRST_ENTROPY_PORT);
	assert_int_equal(rig->sent[3].envelope.source_port, MRC_FIRST_ENTROPY_PORT + 2);
}

static void steering_admits__a_borrowed_port_is_for_the_repair_only(void **state)
{
	struct rig *rig = prepare(state, 2);

	rig->settings.loss_decrease = 0;
	rig->link.dead_paths = 0x2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 4 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(first_repair(rig)->envelope.source_port, MRC_FIRST_ENTROPY_PORT);
	rig_post(rig, MROCE_OP_WRITE, 4 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->sent[rig->sent_count - 1].packet.flow, 1);
	assert_int_equal(rig->sent[rig->sent_count - 1].envelope.source_port,
			 MRC_FIRST_ENTROPY_PORT + 2);
}

static void steering_admits__a_trickle_does_not_put_off_a_dead_flows_timeout(void **state)
{
	struct rig *rig = prepare(state, 2);

	rig->settings.fast_start_burst = rig->settings.max_flow_window = 100;
	rig->link.dead_paths = 0x1;
	rig_connect(rig);
	for (uint32_t i = 0; i < 11; i++) {
		rig_post(rig, MROCE_OP_WRITE, 1);
		rig_run_for(rig, RIG_RTO / 10);
	}
	jobs_expect_success(&rig->jobs, 11);
}

static uint64_t changes_in_ten_intervals(void **state, uint32_t flows, uint32_t marks)
{
	struct rig *rig = prepare(state, flows);

	rig->settings.repath_interval = 100 * MICROSECOND;
	rig->settings.ce_decrease = 0;
	rig->settings.quiet_delay = MICROSECOND;
	rig->link.data.mark = marks;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 3000 * RIG_MTU);
	rig_run_for(rig, 1050 * MICROSECOND);

	uint64_t changes = rig->requester.counters->entropy_changes;

	rig_finish(rig);
	assert_int_equal(rig->sender->retransmits, 0);
	return changes;
}

static void steering_refresh__a_congested_qp_tries_one_new_path_in_each_interval(void **state)
{
	assert_int_equal(changes_in_ten_intervals(state, 4, ALWAYS), 10);
}

static void steering_refresh__an_uncongested_one_stays(void **state)
{
	assert_int_equal(changes_in_ten_intervals(state, 4, 0), 0);
}

static void steering_refresh__and_so_does_one_with_a_single_flow(void **state)
{
	assert_int_equal(changes_in_ten_intervals(state, 1, ALWAYS), 0);
}

static void steering_refresh__leaves_a_wide_flow_on_its_path(void **state)
{
	struct rig *rig = prepare(state, 4);

	rig->settings.repath_interval = 100 * MICROSECOND;
	rig->settings.ce_decrease = 0;
	rig->link.data.mark = ALWAYS;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 3000 * RIG_MTU);
	rig_service(rig);
	rig->settings.max_flow_window = 5;
	window_set_flow(&rig->sender->window, 1, 5);
	rig_run_for(rig, 1050 * MICROSECOND);
	assert_int_equal(rig->requester.counters->entropy_changes, 10);
	assert_int_equal(rig->sender->flows[1].course.source_port, MRC_FIRST_ENTROPY_PORT + 1);
	rig_finish(rig);
}

/* Flow 1's path dies behind a queue, before or after it has carried anything. */
static uint64_t cuts_for_a_dead_path(struct rig *rig, uint32_t packets_before)
{
	rig->settings.overflow_decrease = FRACTION_ONE / 4;
	rig->settings.quiet_delay = MICROSECOND;
	rig->settings.qp_rtt_gain = FRACTION_ONE;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, packets_before * RIG_MTU);
	rig_finish(rig);
	rig->link.delay *= 2;
	rig->link.dead_paths = 0x2;
	rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->timeouts, 1);
	return rig->requester.counters->window_overflows;
}

static void timeout__on_an_untried_path_is_no_overflow(void **state)
{
	assert_int_equal(cuts_for_a_dead_path(prepare(state, 4), 1), 0);
}

static void timeout__on_a_path_that_has_worked_is_one(void **state)
{
	assert_int_equal(cuts_for_a_dead_path(prepare(state, 4), 8), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(steering_on_timeout__repairs_by_a_path_that_is_known_to_work),
		RIG_TEST(steering_on_timeout__takes_the_counters_port_if_so_set),
		RIG_TEST(steering_on_timeout__trusts_an_earlier_answer_only_once),
		RIG_TEST(steering_admits__a_borrowed_port_is_for_the_repair_only),
		RIG_TEST(steering_admits__a_trickle_does_not_put_off_a_dead_flows_timeout),
		RIG_TEST(steering_refresh__a_congested_qp_tries_one_new_path_in_each_interval),
		RIG_TEST(steering_refresh__an_uncongested_one_stays),
		RIG_TEST(steering_refresh__and_so_does_one_with_a_single_flow),
		RIG_TEST(steering_refresh__leaves_a_wide_flow_on_its_path),
		RIG_TEST(timeout__on_an_untried_path_is_no_overflow),
		RIG_TEST(timeout__on_a_path_that_has_worked_is_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
