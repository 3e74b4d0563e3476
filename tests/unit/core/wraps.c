/* Sequence numbers and timestamps at their limits. */
#include "../support/rig.h"

#define TIMESTAMP_WRAP ((uint64_t)1 << 32)

static void sender__fsn_msn_and_csn_go_all_the_way_round(void **state)
{
	struct rig *rig = *state;

	rig->terms.first_msn = 40000;
	rig->terms.first_csn = 20000;
	rig->link.data = (struct faults){.drop = 2, .duplicate = 2, .max_lateness = RIG_RTO};
	rig->link.acks = rig->link.data;
	rig_connect(rig);
	for (uint32_t round = 0; round < 35; round++) {
		rig_post_many(rig, MROCE_OP_SEND_IMMEDIATE, 24, 2000);
		rig_finish(rig);
	}
	assert_int_equal(rig->sender->flows[0].nxt, 70000 - 65536);
	assert_int_equal(rig->responder.shared_tags[0].cdmsn, 40000 + 70000 - 1 - 65536);
}

static void sender__holes_and_refusals_across_the_wrap(void **state)
{
	struct rig *rig = *state;

	rig->terms.first_fsn = rig->terms.first_msn = rig->terms.first_csn = 65532;
	rig->terms.holds_receives = true;
	rig->link.controls.drop = ALWAYS;
	rig_post_many(rig_connect(rig), MROCE_OP_SEND, 100, 8);
	jobs_post_receives(&rig->jobs, 6);
	rig_service(rig);
	assert_int_equal(rig_sent(rig, 4)->msn, 0);
	assert_int_equal(rig_sent(rig, 4)->csn, 0);
	link_lose(&rig->link, 0, 65535);
	link_lose(&rig->link, 0, 0);
	rig_run_for(rig, 4 * RIG_DELAY);
	assert_int_equal(rig->jobs.sent, 6);
	jobs_post_receives(&rig->jobs, 2);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->retransmits_sack, 2);
	assert_int_equal(rig->requester.counters->brnr_resent, 2);
	assert_int_equal(rig->sent_count, 12);
}

static void sender__a_round_trip_across_the_timestamps_wrap(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig->now = TIMESTAMP_WRAP - RIG_DELAY;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 1);
	assert_int_equal(rig->sender->flows[0].rtt.smoothed_ns, 2 * RIG_DELAY);
}

static void sender__a_timeout_across_the_timestamps_wrap(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig->now = TIMESTAMP_WRAP - RIG_RTO / 2;
	rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
	rig_service(rig);
	link_lose_all(&rig->link);
	assert_int_equal(rig_run_to_next_packet(rig)->time, TIMESTAMP_WRAP + RIG_RTO / 2);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 16);
	assert_int_equal(rig->requester.counters->timeouts, 1);
}

/* The last echo is then so old that it seems to lie in the future. */
static void sender__a_loss_after_half_the_timestamps_range_of_idleness(void **state)
{
	struct rig *rig = rig_connect(*state);

	for (uint16_t round = 0; round < 4; round++) {
		rig_post(rig, MROCE_OP_WRITE, 8 * RIG_MTU);
		rig_service(rig);
		link_lose(&rig->link, 0, (uint16_t)(8 * round));
		rig_finish(rig);
		rig_run_for(rig, 3 * SECOND);
	}
	assert_int_equal(rig->sent_count, 4 * 9);
	assert_int_equal(rig->requester.counters->timeouts, 0);
}

static void send_the_longest_message(struct rig *rig, enum mroce_opcode opcode)
{
	rig->link.data.drop = rig->link.acks.drop = 1;
	rig_post(rig_connect(rig), opcode, 65536 * RIG_MTU);
	rig_post(rig, opcode, 1);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_data, 65536 + 1);
}

static void sender__a_write_of_65536_packets_on_one_flow(void **state)
{
	send_the_longest_message(*state, MROCE_OP_WRITE_IMMEDIATE);
}

static void sender__a_send_of_65536_packets_on_many_flows(void **state)
{
	((struct rig *)*state)->settings.tx_flows = MRC_MAX_FLOWS;
	send_the_longest_message(*state, MROCE_OP_SEND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(sender__fsn_msn_and_csn_go_all_the_way_round),
		RIG_TEST(sender__holes_and_refusals_across_the_wrap),
		RIG_TEST(sender__a_round_trip_across_the_timestamps_wrap),
		RIG_TEST(sender__a_timeout_across_the_timestamps_wrap),
		RIG_TEST(sender__a_loss_after_half_the_timestamps_range_of_idleness),
		RIG_TEST(sender__a_write_of_65536_packets_on_one_flow),
		RIG_TEST(sender__a_send_of_65536_packets_on_many_flows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
