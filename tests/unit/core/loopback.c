/* A QP whose peer has the same address. */
#include "../support/rig.h"

static struct rig *connect_to_itself(void **state)
{
	struct rig *rig = *state;

	rig->terms.is_looped = true;
	rig->settings.tx_flows = 4;
	rig->settings.rnr_backoff = MRC_MAX_BACKOFF_CODE;
	return rig_connect(rig);
}

static void loopback__carries_every_operation_and_no_frame_leaves(void **state)
{
	struct rig *rig = connect_to_itself(state);

	for (enum mroce_opcode opcode = 0; opcode <= MROCE_OP_COMPARE_SWAP; opcode++)
		RIG_POST(rig, opcode, opcode >= MROCE_OP_FETCH_ADD ? 8 : 100 * RIG_MTU + 1,
			 .local_key = opcode % 2 ? HOST_ORDINARY_KEY : HOST_KEY,
			 .remote_key = opcode == MROCE_OP_SEND_INVALIDATE ? HOST_SPARE_KEY : 0);
	assert_int_equal(rig_service(rig), 0);
	jobs_expect_success(&rig->jobs, rig->jobs.posted);
	assert_int_equal(link_next_due(&rig->link), NEVER);
	assert_int_equal(rig->requester.counters->retransmits, 0);
}

static void loopback__carries_refusals_and_their_cancel(void **state)
{
	struct rig *rig = connect_to_itself(state);

	RIG_POST(rig, MROCE_OP_SEND, 100, .lacks_receive = true);
	rig_service(rig);
	assert_int_equal(rig->requester.counters->brnrs_received, 1);
	jobs_post_receives(&rig->jobs, 1);
	rig_service(rig);
	jobs_expect_success(&rig->jobs, 1);
}

static void device_take_looped__leaves_the_answers_for_the_next_round(void **state)
{
	struct rig *rig = connect_to_itself(state);
	struct device *device = &rig->requester.device;

	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_false(device_take_looped(device));
	assert_int_equal(device_transmit(device), 1);
	assert_int_equal(device_deadline(device), rig->now);
	assert_true(device_take_looped(device));
	assert_int_equal(device->counters.rx_data, 1);
	/* Its acknowledgment is still queued, for device_free() to free. */
	assert_int_equal(device->counters.acks_received, 0);
	assert_int_equal(device_deadline(device), rig->now);
}

static void loopback_add__a_frame_with_no_memory_is_lost_and_sent_again(void **state)
{
	struct rig *rig = connect_to_itself(state);

	rig_post(rig, MROCE_OP_WRITE, 1);
	heap_fail_allocation(2); /* the first is the flow's tracker */
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->tx_queue_stuck, 1);
	assert_int_equal(rig->requester.counters->retransmits_timeout, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(loopback__carries_every_operation_and_no_frame_leaves),
		RIG_TEST(loopback__carries_refusals_and_their_cancel),
		RIG_TEST(device_take_looped__leaves_the_answers_for_the_next_round),
		RIG_TEST(loopback_add__a_frame_with_no_memory_is_lost_and_sent_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
