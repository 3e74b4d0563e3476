/* RNR-Cancel (§4.10.1). The backoff is the longest there is, so only a cancel ends a hold soon. */
#include "../support/rig.h"

#define FIRST_CSN 65535

static struct rig *connect_without_receives(void **state)
{
	struct rig *rig = *state;

	rig->settings.rnr_backoff = rig->settings.hrnr_backoff = MRC_MAX_BACKOFF_CODE;
	rig->settings.rx_flows = 12;
	rig->terms.tags = HOST_TAGS;
	rig->terms.first_csn = FIRST_CSN;
	rig->terms.holds_receives = true;
	return rig_connect(rig);
}

static void post_sends(struct rig *rig, uint8_t tag, uint32_t count)
{
	while (count--)
		RIG_POST(rig, MROCE_OP_SEND, 100, .tag = tag);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
}

/* After the responder's turn: it has sent `count` in all, and this was the latest. */
static void expect_cancel(struct rig *rig, uint32_t count, uint8_t tag, uint16_t posted_csn)
{
	const struct mrc_packet *cancel = &rig->last_control.packet;

	rig_service(rig);
	assert_int_equal(rig->responder.counters->rnr_cancels_sent, count);
	assert_int_equal(cancel->opcode, 0xd0);
	assert_int_equal(cancel->dest_qp, RIG_REQUESTER_QP);
	assert_int_equal(cancel->source_qp, RIG_RESPONDER_QP);
	assert_int_equal(cancel->rnr_cancel.flows, 12);
	assert_int_equal(cancel->rnr_cancel.tag, tag);
	assert_int_equal(cancel->rnr_cancel.posted_csn, posted_csn);
	assert_int_equal(rig->last_control.frame_length, 62 + 12 + 8 + 4);
	assert_int_equal(rig->last_control.envelope.traffic_class >> 2, 46);
}

static void rnr_cancel__resumes_the_tag_at_once(void **state)
{
	struct rig *rig = connect_without_receives(state);

	post_sends(rig, 1, 3);
	rig_run_for(rig, 10 * MILLISECOND);
	assert_int_equal(rig->sent_count, 3);
	assert_int_equal(rig->responder.counters->rnr_cancels_sent, 0);
	jobs_post_receives(&rig->jobs, 3);
	expect_cancel(rig, 1, 1, 1);
	rig_run_for(rig, RIG_DELAY);
	assert_int_equal(rig->sent_count, 6);
	rig_run_for(rig, RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 3);
	assert_int_equal(rig->requester.counters->rnr_cancels_received, 1);
	assert_int_equal(rig->requester.counters->brnr_probes, 0);
}

static void rnr_cancel__lets_go_only_as_many_as_have_receives(void **state)
{
	struct rig *rig = connect_without_receives(state);

	post_sends(rig, 0, 5);
	jobs_post_receives(&rig->jobs, 2);
	expect_cancel(rig, 1, 0, 0);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	assert_requests(rig->jobs, OK, OK, NONE, NONE, NONE);
	assert_int_equal(rig->sent_count, 5 + 2 + 1); /* and one probe */
	jobs_post_receives(&rig->jobs, 3);
	expect_cancel(rig, 2, 0, 3);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 5);
}

static void rnr_cancel__is_sent_for_each_tag_that_was_refused(void **state)
{
	struct rig *rig = connect_without_receives(state);

	post_sends(rig, 1, 1);
	post_sends(rig, 2, 1);
	jobs_post_receive(&rig->jobs, 1);
	expect_cancel(rig, 1, 2, FIRST_CSN);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	assert_requests(rig->jobs, NONE, OK);
	assert_int_equal(rig->sent_count, 3);
	jobs_post_receive(&rig->jobs, 0);
	expect_cancel(rig, 2, 1, FIRST_CSN);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);

	/* Neither a tag that is fed again nor one that never starved sends another. */
	for (uint8_t tag = 0; tag < HOST_TAGS; tag++)
		jobs_post_receive(&rig->jobs, RIG_POST(rig, MROCE_OP_SEND, 1, .tag = tag));
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rnr_cancels_sent, 2);
	assert_false(rig->responder.client.receives[1].header.armed.value);
}

static void rnr_cancel__for_an_srq_names_only_the_next_csn(void **state)
{
	struct rig *rig = *state;

	rig->terms.uses_srq = true;
	post_sends(connect_without_receives(state), 1, 3);
	jobs_post_receives(&rig->jobs, 3);
	expect_cancel(rig, 1, 1, FIRST_CSN);
	assert_int_equal(rig->responder.shared_srq.taken, 0);
	rig_run_for(rig, 3 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 3);
}

static void rnr_cancel__for_an_srq_goes_to_no_more_tags_than_it_has_receives(void **state)
{
	struct rig *rig = *state;

	rig->terms.uses_srq = true;
	connect_without_receives(state);
	for (uint8_t tag = 0; tag < HOST_TAGS; tag++)
		post_sends(rig, tag, 1);
	for (uint8_t tag = 0; tag < HOST_TAGS; tag++) {
		jobs_post_receives(&rig->jobs, 1);
		expect_cancel(rig, tag + 1u, tag, FIRST_CSN);
		rig_run_for(rig, 2 * RIG_ROUND_TRIP);
		assert_int_equal(rig->jobs.sent, tag + 1);
	}
	jobs_expect_success(&rig->jobs, HOST_TAGS);
	assert_int_equal(rig->sent_count, 2 * HOST_TAGS);
}

/* §5.3.4 */
static void srq__a_failed_tag_flushes_what_it_drew_and_leaves_the_rest(void **state)
{
	struct rig *rig = *state;

	rig->terms.uses_srq = true;
	rig->terms.tags = 2;
	RIG_POST(rig_connect_spread(rig), MROCE_OP_SEND, 100, .tag = 1, .receive_length = 50);
	RIG_POST(rig, MROCE_OP_SEND, 2 * RIG_MTU, .tag = 1);
	rig_service(rig);
	rig_post(rig, MROCE_OP_SEND, 100);
	rig_deliver(rig, 1, 0);
	rig_deliver(rig, 0, 0);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_LENGTH, FLUSHED, NONE);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID, FLUSHED, OK);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_LENGTH, FLUSHED, OK);
}

static void rnr_cancel__after_an_hrnr_is_one_for_tag_0_and_resumes_every_tag(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_responder = true;
	post_sends(connect_without_receives(state), 0, 2);
	post_sends(rig, 2, 1);
	assert_int_equal(rig->sent_count, 2);
	jobs_post_receives(&rig->jobs, 3);
	assert_int_equal(rig_connect_host(rig, &rig->responder), 0);
	endpoint_start(&rig->responder.endpoint);
	expect_cancel(rig, 1, 0, 0);
	rig_run_for(rig, 3 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 3);
	assert_int_equal(rig->responder.counters->rnr_cancels_sent, 1);
}

static void rnr_cancel__is_dropped_unless_it_ends_a_hold(void **state)
{
	/* The last has no receive for the message that is held. */
	static const struct mrc_rnr_cancel_fields cancels[] = {
		{.tag = 0, .posted_csn = 5},
		{.tag = 2, .posted_csn = 5},
		{.tag = 200, .posted_csn = 5},
		{.tag = 1, .posted_csn = FIRST_CSN - 1},
	};
	struct rig *rig = connect_without_receives(state);
	struct held cancel = {
		.packet = endpoint_packet(&rig->responder.endpoint, MRC_OP_RNR_CANCEL, 0)};

	post_sends(rig, 1, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_service(rig);
	for (size_t i = 0; i < ARRAY_LENGTH(cancels); i++) {
		cancel.packet.rnr_cancel = cancels[i];
		assert_int_equal(rig_inject(rig, &cancel), 0);
	}
	assert_int_equal(rig->requester.counters->drop_unexpected, ARRAY_LENGTH(cancels));
	assert_int_equal(rig->requester.counters->rnr_cancels_received, 0);
	assert_int_equal(rig->requester.counters->acks_sent, 0);
	cancel.packet.rnr_cancel.posted_csn = FIRST_CSN;
	assert_int_equal(rig_inject(rig, &cancel), 1);
}

/* §5.2.2 */
static void rnr_cancel__for_a_tag_that_did_not_exist_and_then_for_its_receive(void **state)
{
	struct rig *rig = *state;

	rig->settings.rnr_backoff = MRC_MAX_BACKOFF_CODE;
	host_add_tag(&rig_connect(rig)->requester, 1, 0, false);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1, .lacks_receive = true);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	host_add_tag(&rig->responder, 1, 0, false);
	rig_run_for(rig, 3 * RIG_ROUND_TRIP);
	assert_requests(rig->jobs, OK, NONE);
	jobs_post_receives(&rig->jobs, 1);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(rnr_cancel__resumes_the_tag_at_once),
		RIG_TEST(rnr_cancel__lets_go_only_as_many_as_have_receives),
		RIG_TEST(rnr_cancel__is_sent_for_each_tag_that_was_refused),
		RIG_TEST(rnr_cancel__for_an_srq_names_only_the_next_csn),
		RIG_TEST(rnr_cancel__for_an_srq_goes_to_no_more_tags_than_it_has_receives),
		RIG_TEST(srq__a_failed_tag_flushes_what_it_drew_and_leaves_the_rest),
		RIG_TEST(rnr_cancel__after_an_hrnr_is_one_for_tag_0_and_resumes_every_tag),
		RIG_TEST(rnr_cancel__is_dropped_unless_it_ends_a_hold),
		RIG_TEST(rnr_cancel__for_a_tag_that_did_not_exist_and_then_for_its_receive),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
