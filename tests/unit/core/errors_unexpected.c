/* The last rows of §5.4, and a full completion queue at either end (§5.3.5). */
#include "../support/rig.h"

#define CQ_DEPTH 2

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	return rig_connect(rig);
}

static void response_mismatch__of_kind_or_tag_is_dropped_unacknowledged(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig_post(rig, MROCE_OP_READ, 8);
	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	rig_run_for(rig, RIG_DELAY);
	for (uint16_t fsn = 0; fsn < 2; fsn++) {
		struct held response = rig_hold(rig, FRAME_RESPONSE, 0, fsn);

		for (response.packet.data.tag = 1; response.packet.data.tag <= 2;
		     response.packet.data.tag++)
			rig_inject(rig, &response);
		response.packet.data.tag = 0;
		response.packet.data.msn ^= 1;
		rig_inject(rig, &response);
		assert_true(jobs_is_untouched(&rig->jobs, 0) && jobs_is_untouched(&rig->jobs, 1));
	}
	assert_int_equal(rig->requester.counters->drop_unexpected, 6);
	assert_int_equal(rig->requester.counters->acks_sent, 0);
	rig_finish(rig);
	assert_events(rig->requester, 0, 0, 0);
}

static void response_mismatch__of_length_fails_the_tag_at_both_ends(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_READ, 100, .tag = 1);
	rig_run_to_next_response(rig);

	struct held response = rig_hold(rig, FRAME_RESPONSE, 0, 0);

	response.packet.payload_length += 4;
	rig_inject(rig, &response);
	assert_int_equal(rig->last_response_reply.packet.ack.status, MRC_NAK_INVALID);
	rig_post(rig, MROCE_OP_READ, 100);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_BAD_RESPONSE, OK);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_events(rig->requester, 0, 0, 1);
	assert_events(rig->responder, 0, 0, 1);
}

static void ghost_acknowledgment__is_dropped_and_counted(void **state)
{
	struct rig *rig = connect_two_tags(state);
	const struct mrc_counters *counters = rig->requester.counters;
	const struct {
		uint16_t flow, cumulative_fsn, max_fsn, cdmsn;
		const uint64_t *counter;
	} ghosts[] = {
		{0, 0, 0, 0, &counters->drop_ack_stale},
		{0, 1, 3, 1, &counters->drop_ack_unsent_fsn},
		{0, 2, 2, 3, &counters->drop_ack_unsent_msn},
		{0, 2, 1, 2, &counters->drop_ack_bad_max},
		{1, 2, 2, 2, &counters->drop_bad_flow},
	};

	rig_post_many(rig, MROCE_OP_WRITE, 1, 3);
	/* It has an MSN, but has not been sent. */
	RIG_POST(rig, MROCE_OP_WRITE, 1, .flags = MRC_WORK_FENCE);
	rig_service(rig);
	rig_deliver(rig, 0, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(ghosts); i++) {
		struct mrc_ack_fields ack = rig_nak_for(rig, 2, MRC_ACK_IN_ORDER);

		ack.cumulative_fsn = ghosts[i].cumulative_fsn;
		ack.max_fsn = ghosts[i].max_fsn;
		ack.cdmsn = ghosts[i].cdmsn;
		assert_int_equal(rig_forge(rig, ghosts[i].flow, &ack), 0);
		assert_int_equal(*ghosts[i].counter, 1);
	}
	assert_requests(rig->jobs, OK, NONE, NONE, NONE);
	assert_int_equal(counters->acks_received, 1);
	assert_int_equal(counters->acks_sent, 0);
	rig_finish(rig);
}

/* Four Sends on tag 1 complete into one end's queue, which has room for two and is not polled. */
static struct rig *overflow(void **state, enum host_role role, bool fails_tag)
{
	struct rig *rig = *state;
	struct host *host = role == HOST_ASKS ? &rig->requester : &rig->responder;
	struct mrc_ring_header *header = &host->client.completions[role].header;

	rig->settings.overflow_fails_tag = fails_tag;
	connect_two_tags(state);
	host->cqs[role].ring.depth = CQ_DEPTH;
	host->is_inattentive = true;
	for (uint32_t i = 0; i < CQ_DEPTH; i++)
		RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_settle(rig);
	assert_false(header->failed.value);
	for (uint32_t i = 0; i < 2; i++)
		RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_settle(rig);
	assert_true(header->failed.value);
	assert_int_equal(host->bell.cqs.words[0], mrc_bit(role));
	assert_int_equal(host->counters->cq_overflows, 2);
	assert_events(*host, 0, 0, 1u + fails_tag);
	assert_int_equal(host->counters->tag_errors, fails_tag);
	host->is_inattentive = false;
	jobs_poll(&rig->jobs);

	/* The other end's completions show which tags go on. */
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_settle(rig);
	assert_int_equal(host->troubles[1], 1u + fails_tag);
	assert_int_equal(host->troubles[0], 1u + fails_tag);
	return rig;
}

static void send_cq_overflow__loses_the_completion_and_the_tag_goes_on(void **state)
{
	struct rig *rig = overflow(state, HOST_ASKS, false);

	assert_requests(rig->jobs, OK, OK, NONE, NONE, NONE, NONE);
	assert_receives(rig->jobs, OK, OK, OK, OK, OK, OK);
}

static void send_cq_overflow__can_fail_the_tag(void **state)
{
	struct rig *rig = overflow(state, HOST_ASKS, true);

	assert_requests(rig->jobs, OK, OK, NONE, NONE, NONE, NONE);
	assert_receives(rig->jobs, OK, OK, OK, OK, NONE, OK);
}

static void receive_cq_overflow__is_still_acknowledged(void **state)
{
	struct rig *rig = overflow(state, HOST_SERVES, false);

	assert_requests(rig->jobs, OK, OK, OK, OK, OK, OK);
	assert_receives(rig->jobs, OK, OK, NONE, NONE, NONE, NONE);
}

static void receive_cq_overflow__can_fail_the_tag(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	rig->settings.overflow_fails_tag = true;
	rig_connect(rig)->responder.cqs[HOST_SERVES].ring.depth = CQ_DEPTH;
	rig->responder.is_inattentive = true;
	for (uint32_t i = 0; i < CQ_DEPTH + 2; i++)
		RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, OK, OK, MROCE_STATUS_REMOTE_OPERATION, OK);
	/* Once for the overflow, and once for the failure. */
	assert_events(rig->responder, 0, 0, 2);
	assert_int_equal(rig->responder.counters->tag_errors, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(response_mismatch__of_kind_or_tag_is_dropped_unacknowledged),
		RIG_TEST(response_mismatch__of_length_fails_the_tag_at_both_ends),
		RIG_TEST(ghost_acknowledgment__is_dropped_and_counted),
		RIG_TEST(send_cq_overflow__loses_the_completion_and_the_tag_goes_on),
		RIG_TEST(send_cq_overflow__can_fail_the_tag),
		RIG_TEST(receive_cq_overflow__is_still_acknowledged),
		RIG_TEST(receive_cq_overflow__can_fail_the_tag),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
