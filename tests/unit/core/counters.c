/* The counters of §9.1 that the tests of their events leave alone. */
#include "../support/rig.h"

static void acks_sent_with_ce__counts_acknowledgments_and_not_marks(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->acks_sent_with_ce, 0);
	rig->link.data.mark = ALWAYS;
	rig_post(rig, MROCE_OP_WRITE, 3 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->last_reply.packet.ack.ce_count, 3);
	assert_int_equal(rig->responder.counters->acks_sent, 2);
	assert_int_equal(rig->responder.counters->acks_sent_with_ce, 1);
}

static void retransmits__counts_both_causes(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 0, 1);
	link_lose(&rig->link, 0, 2);
	link_lose(&rig->link, 0, 7);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->retransmits_sack, 2);
	assert_int_equal(rig->requester.counters->retransmits_timeout, 1);
	assert_int_equal(rig->requester.counters->retransmits, 3);
	assert_int_equal(rig->responder.counters->rx_retransmit_needed, 3);
	assert_int_equal(rig->responder.counters->rx_retransmit_spurious, 0);
}

static void tx_refused__counts_each_rnr_bit_once(void **state)
{
	struct rig *rig = rig_connect(*state);

	RIG_POST(rig, MROCE_OP_SEND, 3 * RIG_MTU, .lacks_receive = true);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->requester.counters->tx_refused, 3);
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->tx_refused, 3);
}

static void naks__for_a_flow_are_counted_at_both_ends(void **state)
{
	struct rig *rig = *state;

	rig->settings.rx_flows = 1;
	rig_post_many(rig_connect_spread(rig), MROCE_OP_WRITE, 1, 2);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->naks_sent_flow, 1);
	assert_int_equal(rig->responder.counters->naks_sent, 1);
	assert_int_equal(rig->requester.counters->naks_received_flow, 1);
	assert_int_equal(rig->requester.counters->naks_received, 1);
}

static void rtt_count_sample__each_bound_is_in_the_lower_bucket(void **state UNUSED)
{
	static const uint32_t bounds_us[] = {10, 30, 100, 300, 1000, 3000, 10000, 30000, 100000};
	struct mrc_counters counters = {0};
	struct rtt_histogram own = {0};
	struct mrc_counters expected = {
		.rtt_to_10us = 1,
		.rtt_to_30us = 2,
		.rtt_to_100us = 2,
		.rtt_to_300us = 2,
		.rtt_to_1ms = 2,
		.rtt_to_3ms = 2,
		.rtt_to_10ms = 2,
		.rtt_to_30ms = 2,
		.rtt_to_100ms = 2,
		.rtt_longer = 2,
		.rtt_sum_us = 2 * 144440 + 4294967,
	};

	for (size_t i = 0; i < ARRAY_LENGTH(bounds_us); i++) {
		rtt_count_sample(&counters, &own, bounds_us[i] * 1000);
		rtt_count_sample(&counters, &own, bounds_us[i] * 1000 + 1);
	}
	rtt_count_sample(&counters, &own, UINT32_MAX);
	assert_memory_equal(&counters, &expected, sizeof(counters));
	assert_memory_equal(&own, &expected.rtt_to_10us, sizeof(own));
}

static void rtt_histogram__has_the_samples_of_a_qp(void **state)
{
	struct rig *rig = rig_connect(*state);

	for (uint32_t i = 0; i < 3; i++) {
		rig->link.delay = i ? 100 * MICROSECOND : RIG_DELAY;
		rig_post(rig, MROCE_OP_WRITE, 1);
		rig_finish(rig);
	}
	assert_int_equal(rig->requester.counters->rtt_to_10us, 1);
	assert_int_equal(rig->requester.counters->rtt_to_100us, 0);
	assert_int_equal(rig->requester.counters->rtt_to_300us, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(acks_sent_with_ce__counts_acknowledgments_and_not_marks),
		RIG_TEST(retransmits__counts_both_causes),
		RIG_TEST(tx_refused__counts_each_rnr_bit_once),
		RIG_TEST(naks__for_a_flow_are_counted_at_both_ends),
		RIG_TEST(rtt_count_sample__each_bound_is_in_the_lower_bucket),
		RIG_TEST(rtt_histogram__has_the_samples_of_a_qp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
