/* Fences, unordered completion (§3.3), and Sends whose last packet is not marked (§8.8.3). */
#include "../support/rig.h"

static struct rig *connect_with(void **state, uint32_t queue_flags)
{
	struct rig *rig = *state;

	rig->terms.queue_flags = queue_flags;
	rig->terms.tags = 2;
	return rig_connect_spread(rig);
}

static void fence__holds_its_request_and_later_ones_of_its_tag(void **state)
{
	struct rig *rig = connect_with(state, 0);

	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_FENCE);
	rig_post(rig, MROCE_OP_READ, 1);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_FENCE);
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_service(rig), 2);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1, .flags = MRC_WORK_FENCE);
	assert_int_equal(rig_service(rig), 1);
	assert_int_equal(rig_deliver(rig, 0, 0), 0);
	/* The Read is acknowledged, but not complete. */
	assert_int_equal(rig_deliver(rig, 1, 0), 0);
	assert_int_equal(rig_deliver_response(rig, 0, 0), 2);
	rig_finish(rig);
}

static void fence__in_an_unordered_queue_waits_for_the_oldest_too(void **state)
{
	struct rig *rig = connect_with(state, MROCE_QUEUE_UNORDERED_SENDS);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_FENCE);
	assert_int_equal(rig_service(rig), 2);
	assert_int_equal(rig_deliver(rig, 1, 0), 0);
	assert_requests(rig->jobs, NONE, OK, NONE);
	assert_int_equal(rig_deliver(rig, 0, 0), 1);
	rig_finish(rig);
}

static void fence__behind_a_failure_is_flushed_unsent(void **state)
{
	struct rig *rig = connect_with(state, 0);

	RIG_POST(rig, MROCE_OP_READ, 1, .remote_key = HOST_BAD_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_FENCE);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS, FLUSHED);
	assert_int_equal(rig->sent_count, 1);
}

static void ordered__a_read_holds_later_completions_of_its_tag_only(void **state)
{
	struct rig *rig = connect_with(state, 0);

	rig_post(rig, MROCE_OP_READ, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	rig_service(rig);
	for (uint16_t flow = 0; flow < 3; flow++)
		rig_deliver(rig, flow, 0);
	assert_requests(rig->jobs, NONE, NONE, OK);
	rig_deliver_response(rig, 0, 0);
	assert_requests(rig->jobs, OK, OK, OK);
}

static void unordered_sends__complete_as_they_finish_unless_fenced(void **state)
{
	struct rig *rig = connect_with(state, MROCE_QUEUE_UNORDERED_SENDS);

	rig_post(rig, MROCE_OP_SEND, 1);
	RIG_POST(rig, MROCE_OP_SEND, 1, .flags = MRC_WORK_COMPLETION_FENCE);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_post(rig, MROCE_OP_READ, 1);
	rig_service(rig);
	for (uint16_t flow = 1; flow < 4; flow++)
		rig_deliver(rig, flow, 0);
	assert_requests(rig->jobs, NONE, NONE, OK, NONE);
	rig_deliver_response(rig, 0, 0);
	assert_requests(rig->jobs, NONE, NONE, OK, OK);
	assert_receives(rig->jobs, NONE, NONE, NONE, NONE);
	/* A slot of the ring is free only when all before it are. */
	assert_int_equal(rig->requester.client.sends[0].header.device_index.value, 0);
	rig_deliver(rig, 0, 0);
	assert_int_equal(rig->requester.client.sends[0].header.device_index.value, 4);
	rig_finish(rig);
}

static void unordered_receives__complete_as_they_fill_unless_fenced(void **state)
{
	struct rig *rig = connect_with(state, MROCE_QUEUE_UNORDERED_RECEIVES);

	rig_post(rig, MROCE_OP_SEND, 1);
	RIG_POST(rig, MROCE_OP_SEND, 1, .receive_flags = MRC_WORK_COMPLETION_FENCE);
	rig_post(rig, MROCE_OP_WRITE_IMMEDIATE, 2 * RIG_MTU);
	rig_service(rig);
	rig_deliver(rig, 1, 0);
	rig_deliver(rig, 3, 0);
	assert_receives(rig->jobs, NONE, NONE, NONE);
	rig_deliver(rig, 2, 0);
	assert_receives(rig->jobs, NONE, NONE, OK);
	assert_requests(rig->jobs, NONE, NONE, NONE);
	assert_int_equal(rig->last_reply.packet.ack.cdmsn, UINT16_MAX);
	rig_deliver(rig, 0, 0);
	assert_int_equal(rig->last_reply.packet.ack.cdmsn, 2);
	assert_int_equal(rig->responder.client.receives[0].header.device_index.value, 3);
	rig_finish(rig);
}

static void unordered__is_chosen_for_each_tag(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	host_add_tag(&rig->requester, 1, MROCE_QUEUE_UNORDERED_SENDS, false);
	host_add_tag(&rig->responder, 1, MROCE_QUEUE_UNORDERED_RECEIVES, false);
	for (uint32_t i = 0; i < 4; i++) {
		RIG_POST(rig, MROCE_OP_SEND, 1, .tag = (uint8_t)(i / 2));
		rig_service(rig);
	}
	rig_deliver(rig, 1, 0);
	rig_deliver(rig, 3, 0);
	assert_requests(rig->jobs, NONE, NONE, NONE, OK);
	assert_receives(rig->jobs, NONE, NONE, NONE, OK);
	rig_finish(rig);
}

static void unordered__what_completed_before_a_failure_is_not_flushed(void **state)
{
	struct rig *rig =
		connect_with(state, MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_UNORDERED_RECEIVES);

	RIG_POST(rig, MROCE_OP_SEND, 100, .receive_length = 50);
	rig_post_many(rig, MROCE_OP_SEND, 1, 2);
	rig_service(rig);
	rig_deliver(rig, 1, 0);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID, OK, FLUSHED);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_LENGTH, OK, FLUSHED);
}

static void unsignalled__completes_only_if_it_does_not_succeed(void **state)
{
	struct rig *rig = connect_with(state, 0);

	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_UNSIGNALLED);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_UNSIGNALLED, .remote_key = HOST_BAD_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_UNSIGNALLED);
	rig_settle(rig);
	assert_true(jobs_has_landed(&rig->jobs, 0));
	assert_requests(rig->jobs, NONE, MROCE_STATUS_REMOTE_ACCESS, FLUSHED);
}

static struct rig *connect_without_send_last(void **state)
{
	struct rig *rig = *state;

	rig->settings.send_last = rig->terms.exact_sends = false;
	return connect_with(state, 0);
}

static void no_send_last__a_short_packet_or_a_full_receive_ends_the_send(void **state)
{
	struct rig *rig = connect_without_send_last(state);

	RIG_POST(rig, MROCE_OP_SEND, RIG_MTU + 1, .receive_length = 3 * RIG_MTU);
	RIG_POST(rig, MROCE_OP_SEND, 2 * RIG_MTU, .receive_length = 2 * RIG_MTU);
	RIG_POST(rig, MROCE_OP_SEND, 0, .receive_length = 8);
	assert_int_equal(rig_service(rig), 5);
	for (uint16_t flow = 5; flow--;) {
		assert_int_equal(rig->sent[flow].packet.opcode, 0xc0);
		assert_int_equal(rig->jobs.received, 0);
		rig_deliver(rig, flow, 0);
	}
	jobs_expect_success(&rig->jobs, 3);
}

static void no_send_last__an_immediate_still_marks_the_end(void **state)
{
	struct rig *rig = connect_without_send_last(state);

	RIG_POST(rig, MROCE_OP_SEND_IMMEDIATE, 2 * RIG_MTU, .receive_length = 3 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->sent[1].packet.opcode, 0xc1);
}

/* Nothing on the wire says that it has ended. */
static void no_send_last__full_packets_in_a_longer_receive_leave_it_open(void **state)
{
	struct rig *rig = connect_without_send_last(state);

	RIG_POST(rig, MROCE_OP_SEND, 2 * RIG_MTU, .receive_length = 3 * RIG_MTU);
	rig_settle(rig);
	assert_requests(rig->jobs, OK);
	assert_receives(rig->jobs, NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(fence__holds_its_request_and_later_ones_of_its_tag),
		RIG_TEST(fence__in_an_unordered_queue_waits_for_the_oldest_too),
		RIG_TEST(fence__behind_a_failure_is_flushed_unsent),
		RIG_TEST(ordered__a_read_holds_later_completions_of_its_tag_only),
		RIG_TEST(unordered_sends__complete_as_they_finish_unless_fenced),
		RIG_TEST(unordered_receives__complete_as_they_fill_unless_fenced),
		RIG_TEST(unordered__is_chosen_for_each_tag),
		RIG_TEST(unordered__what_completed_before_a_failure_is_not_flushed),
		RIG_TEST(unsignalled__completes_only_if_it_does_not_succeed),
		RIG_TEST(no_send_last__a_short_packet_or_a_full_receive_ends_the_send),
		RIG_TEST(no_send_last__an_immediate_still_marks_the_end),
		RIG_TEST(no_send_last__full_packets_in_a_longer_receive_leave_it_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
