/* Cases that break implementations: packets that come twice, early, or not as they should be. */
#include "../support/rig.h"

/* The sender does not use it, so packets forged on it leave the sender's FSNs alone. */
#define SPARE_FLOW 9

static struct held send_and_hold(struct rig *rig, struct job job)
{
	rig_post_job(rig, job);
	assert_int_equal(rig_service(rig), 1);
	return rig_hold(rig, FRAME_DATA, 0, rig_sent(rig, rig->sent_count - 1)->fsn);
}

static void case__a_refused_fsn_stays_refused_once_a_receive_is_there(void **state)
{
	struct rig *rig = rig_connect(*state);
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;
	struct held send =
		send_and_hold(rig, (struct job){MROCE_OP_SEND, 100, .lacks_receive = true});

	rig_inject(rig, &send);
	jobs_post_receives(&rig->jobs, 1);
	rig_inject(rig, &send);
	assert_int_equal(rig->responder.counters->brnrs_sent, 2);
	assert_int_equal(ack->cumulative_fsn, UINT16_MAX);
	assert_int_equal(ack->refused.word[0], 1);
	assert_int_equal(ack->delivered.word[0], 0);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_receives(rig->jobs, NONE);
	rig_finish(rig);
	assert_int_equal(rig_sent(rig, 1)->fsn, 1);
	assert_int_equal(rig->responder.counters->rx_data, 1);
}

/* The first is behind the cumulative FSN, and the last is ahead of a gap. */
static void case__a_repeated_write_is_acknowledged_and_spares_the_reused_buffer(void **state)
{
	struct rig *rig = *state;
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;
	struct held writes[3];

	rig->terms.queue_flags = MROCE_QUEUE_UNORDERED_SENDS;
	rig_connect(rig);
	for (uint32_t id = 0; id < 3; id++)
		writes[id] = send_and_hold(rig, (struct job){MROCE_OP_WRITE, .length = 100});
	for (uint32_t id = 0; id < 3; id += 2) {
		rig_inject(rig, &writes[id]);
		assert_int_equal(rig->jobs.statuses[id], OK);
		rig_inject(rig, &writes[id]);
		assert_int_equal(rig->responder.counters->acks_sent, id + 2);
		assert_int_equal(ack->cumulative_fsn, 0);
		assert_int_equal(ack->max_fsn, id);
		assert_true(jobs_is_untouched(&rig->jobs, id));
	}
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_duplicate, 2);
}

static void case__an_old_msn_under_a_new_fsn_is_refused_and_not_executed(void **state)
{
	static const enum mroce_opcode opcodes[] = {MROCE_OP_WRITE, MROCE_OP_SEND, MROCE_OP_READ,
						    MROCE_OP_FETCH_ADD};
	struct rig *rig = rig_connect(*state);
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;
	struct held requests[ARRAY_LENGTH(opcodes)];

	for (uint32_t id = 0; id < ARRAY_LENGTH(opcodes); id++) {
		requests[id] = send_and_hold(rig, (struct job){opcodes[id], .length = 8});
		rig_inject(rig, &requests[id]);
		rig_settle(rig);
	}
	/* Its receive is there for the old Send to take. */
	rig_post(rig, MROCE_OP_SEND, 8);
	requests[1].packet.data.csn++;
	for (uint32_t id = 0; id < ARRAY_LENGTH(opcodes); id++) {
		requests[id].packet.flow = SPARE_FLOW;
		requests[id].packet.data.una = 0;
		rig_inject(rig, &requests[id]);
		assert_int_equal(ack->status, 0x44);
		assert_int_equal(ack->cdmsn, 3);
		assert_int_equal(ack->cumulative_fsn, UINT16_MAX);
		assert_int_equal(ack->refused.word[0], (2u << id) - 1);
		assert_int_equal(ack->delivered.word[0], 0);
	}
	assert_true(jobs_is_untouched(&rig->jobs, 4));
	assert_int_equal(jobs_executions(&rig->jobs, 3), 1);
	rig_finish(rig);
	assert_int_equal(rig->response_count, 2);
}

static void case__a_sends_last_packet_comes_first(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	for (uint32_t id = 0; id < 2; id++)
		RIG_POST(rig, MROCE_OP_SEND, 2 * RIG_MTU + 10, .receive_length = 4 * RIG_MTU);
	assert_int_equal(rig_service(rig), 6);
	rig_deliver(rig, 2, 0);
	rig_deliver(rig, 0, 0);
	assert_receives(rig->jobs, NONE, NONE);
	rig_deliver(rig, 1, 0);
	assert_receives(rig->jobs, OK, NONE);

	/* The second receive had room for this packet until the last one came. */
	struct held beyond = rig_hold(rig, FRAME_DATA, 3, 0);

	beyond.packet.data.posn = 3;
	rig_deliver(rig, 5, 0);
	rig_inject(rig, &beyond);
	assert_int_equal(rig->last_reply.packet.ack.status, MRC_NAK_INVALID);
	assert_int_equal(jobs_destination(&rig->jobs, 1)[3 * RIG_MTU], 0);
}

static void inject_with_padding_hidden(struct rig *rig, struct held held)
{
	assert_in_range(held.packet.data.pad, 1, 3);
	held.packet.payload_length += held.packet.data.pad;
	held.packet.data.pad = 0;
	rig_inject(rig, &held);
	jobs_expect_success(&rig->jobs, rig->jobs.posted);
}

static void case__up_to_three_bytes_of_undisclosed_padding_are_dropped(void **state)
{
	struct rig *rig = *state;

	rig->terms.exact_sends = false;
	rig_connect(rig);
	for (uint16_t round = 0; round < 3; round++) {
		struct job job = {MROCE_OP_WRITE, 97u + round, .receive_length = 97u + round};

		inject_with_padding_hidden(rig, send_and_hold(rig, job));
		job.opcode = MROCE_OP_SEND;
		inject_with_padding_hidden(rig, send_and_hold(rig, job));
		rig_post(rig, MROCE_OP_READ, job.length);
		rig_run_to_next_response(rig);
		inject_with_padding_hidden(rig, rig_hold(rig, FRAME_RESPONSE, 0, round));
	}
}

static void case__more_padding_than_payload_is_dropped_and_counted(void **state)
{
	struct rig *rig = rig_connect(*state);
	struct held send = send_and_hold(rig, (struct job){MROCE_OP_SEND, .length = 4});
	struct mrc_headers headers;
	struct datagram datagram = datagram_of_data(&headers, &send.packet, send.payload);

	headers.meth.flags_pad |= 5;
	rig_inject_datagram(rig, &rig->responder, &datagram);
	assert_int_equal(rig->responder.counters->drop_bad_length, 1);
	assert_int_equal(rig->responder.counters->acks_sent, 0);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	rig_finish(rig);
}

static void case__a_response_to_a_send_a_write_or_nothing_is_dropped(void **state)
{
	static const uint16_t msns[] = {0, 1, 3, 2 + MRC_MESSAGE_WINDOW, UINT16_MAX};
	struct rig *rig = rig_connect_spread(*state);

	rig_post(rig, MROCE_OP_SEND, 100);
	rig_post(rig, MROCE_OP_WRITE, 100);
	rig_post(rig, MROCE_OP_READ, 100);
	rig_service(rig);
	rig_deliver(rig, 2, 0);

	struct held response = rig_hold(rig, FRAME_RESPONSE, 0, 0);
	uint8_t before[512];

	memcpy(before, rig->requester.client.memory[HOST_ASKS], sizeof(before));
	for (size_t i = 0; i < ARRAY_LENGTH(msns); i++) {
		response.packet.data.msn = msns[i];
		rig_inject(rig, &response);
	}
	assert_int_equal(rig->requester.counters->drop_unexpected, ARRAY_LENGTH(msns));
	assert_int_equal(rig->requester.counters->acks_sent, 0);
	assert_memory_equal(rig->requester.client.memory[HOST_ASKS], before, sizeof(before));
	assert_requests(rig->jobs, NONE, NONE, NONE);
	rig_finish(rig);
}

static void case__a_response_before_its_requests_acknowledgment_ends_the_read(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig->link.acks.drop = ALWAYS;
	rig_post(rig, MROCE_OP_READ, 100);
	rig_run_to_next_response(rig);
	rig->link.acks.drop = 0;

	struct held response = rig_hold(rig, FRAME_RESPONSE, 0, 0);

	rig_inject(rig, &response);
	assert_requests(rig->jobs, OK);
	rig_inject(rig, &response);
	response.packet.flow = SPARE_FLOW;
	rig_inject(rig, &response);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	/* The request's FSN is still owed to the flow, and draws no second response. */
	rig_finish(rig);
	assert_int_equal(rig_times_sent(rig, 0, 0), 2);
	assert_int_equal(rig->response_count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(case__a_refused_fsn_stays_refused_once_a_receive_is_there),
		RIG_TEST(case__a_repeated_write_is_acknowledged_and_spares_the_reused_buffer),
		RIG_TEST(case__an_old_msn_under_a_new_fsn_is_refused_and_not_executed),
		RIG_TEST(case__a_sends_last_packet_comes_first),
		RIG_TEST(case__up_to_three_bytes_of_undisclosed_padding_are_dropped),
		RIG_TEST(case__more_padding_than_payload_is_dropped_and_counted),
		RIG_TEST(case__a_response_to_a_send_a_write_or_nothing_is_dropped),
		RIG_TEST(case__a_response_before_its_requests_acknowledgment_ends_the_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
