/* Reads and atomics: their limits, their responses, and the last rows of §5.5. */
#include "../support/rig.h"

#define PATIENCE (20 * MILLISECOND)

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	rig->settings.max_rto = RIG_RTO;
	rig_connect(rig)->responder.endpoint.settings.retry_timeout = PATIENCE;
	return rig;
}

static void expect_limit_of_two(struct rig *rig)
{
	rig_post(rig_connect(rig), MROCE_OP_READ, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	rig_post_many(rig, MROCE_OP_READ, 1, 2);
	assert_int_equal(rig_service(rig), 3);
	for (uint16_t fsn = 0; fsn < 3; fsn++)
		assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	assert_int_equal(rig_deliver_response(rig, 0, 0), 1);
	assert_int_equal(rig_deliver_response(rig, 0, 1), 1);
	rig_finish(rig);
}

static void read_limit__is_max_reads(void **state)
{
	((struct rig *)*state)->settings.max_reads = 2;
	expect_limit_of_two(*state);
}

static void read_limit__is_the_peers_if_that_is_lower(void **state)
{
	((struct rig *)*state)->terms.limits.reads = 2;
	expect_limit_of_two(*state);
}

static void read_limit__a_starved_tag_leaves_some_to_the_others(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_reads = 4;
	connect_two_tags(state);
	for (uint32_t i = 0; i < 4; i++)
		RIG_POST(rig, MROCE_OP_READ_IMMEDIATE, 1, .tag = 1, .lacks_receive = true);
	assert_int_equal(rig_service(rig), 2);
	rig_post(rig, MROCE_OP_READ, 1);
	rig_run_for(rig, RIG_RTO);
	assert_requests(rig->jobs, NONE, NONE, NONE, NONE, OK);
	jobs_post_receives(&rig->jobs, 4);
	rig_finish(rig);
}

static void resources_exceeded__draws_an_hrnr_and_later_its_cancel(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_served_reads = 2;
	rig->settings.hrnr_backoff = MRC_MAX_BACKOFF_CODE;
	rig_post_many(connect_two_tags(state), MROCE_OP_READ, 20 * RIG_MTU, 2);
	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	rig_run_for(rig, RIG_DELAY);
	assert_int_equal(rig->last_reply.packet.ack.status, 0x2f);
	assert_int_equal(rig->last_reply.packet.ack.cdmsn, 2);
	assert_int_equal(jobs_executions(&rig->jobs, 2), 0);
	assert_int_equal(rig->responder.counters->rnr_cancels_sent, 0);
	rig_run_for(rig, 10 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 3);
	assert_int_equal(rig->requester.counters->rnr_cancels_received, 1);
	assert_events(rig->responder, 0, 0, 0);
}

static void resources_exceeded__waiting_atomics_let_in_the_request_they_wait_for(void **state)
{
	struct rig *rig = *state;

	rig->settings.max_served_reads = 2;
	rig_post_many(rig_connect_spread(rig), MROCE_OP_FETCH_ADD, 8, 4);
	rig_service(rig);
	for (uint16_t flow = 1; flow < 4; flow++)
		rig_deliver(rig, flow, 0);
	assert_int_equal(rig->responder.counters->rx_data, 2);
	assert_int_equal(rig->responder.counters->atomics_executed, 0);
	rig_deliver(rig, 0, 0);
	assert_int_equal(rig->responder.counters->atomics_executed, 3);
	rig_finish(rig);
}

static void missing_response_fsn__is_sent_again(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig_post(rig, MROCE_OP_READ, 3 * RIG_MTU);
	rig_run_to_next_response(rig);
	rig_hold(rig, FRAME_RESPONSE, 0, 1);

	const struct mrc_packet *again = &rig_run_to_next_response(rig)->packet;

	assert_int_equal(again->opcode, MRC_OP_READ_RESPONSE);
	assert_int_equal(again->data.fsn, 1);
	assert_int_equal(again->data.flags, FLAG_A | FLAG_R);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->retransmits_sack, 1);
	assert_int_equal(rig->sent_count, 1);
}

/* §5.3.1: no work request stands for a response, so only the event can name its tag. */
static void expect_responder_to_give_up(struct rig *rig)
{
	RIG_POST(rig, MROCE_OP_SEND, 1, .flags = MRC_WORK_FENCE, .tag = 1);
	rig_run_for(rig, PATIENCE - RIG_ROUND_TRIP);
	assert_events(rig->responder, 0, 0, 0);
	rig_run_for(rig, RIG_RTO);
	assert_events(rig->responder, 1, 0, 0);
	assert_int_equal(rig->responder.endpoint.failed_tag, 1);
	assert_int_equal(rig->responder.counters->entropy_changes, PATIENCE / RIG_RTO);
	assert_receives(rig->jobs, NONE, FLUSHED);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION, FLUSHED);
}

static void missing_response_fsn__fails_the_qp_past_the_limit(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_READ, 3 * RIG_MTU, .tag = 1);
	rig_run_to_next_response(rig);
	rig_hold(rig, FRAME_RESPONSE, 0, 1);
	rig->link.responses.drop = ALWAYS;
	expect_responder_to_give_up(rig);
	assert_int_equal(rig->responder.counters->retransmits_sack, 1);
}

static void response_timeout__repeats_the_response_and_not_the_atomic(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	rig_run_to_next_response(rig);
	rig_hold(rig, FRAME_RESPONSE, 0, 0);
	assert_int_equal(rig_run_to_next_response(rig)->time, rig->responses[0].time + RIG_RTO);
	assert_int_equal(rig->responses[1].packet.data.flags, FLAG_A | FLAG_R | FLAG_T);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->atomics_executed, 1);
}

static void response_timeout__fails_the_qp_past_the_limit(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->link.responses.drop = ALWAYS;
	RIG_POST(rig, MROCE_OP_COMPARE_SWAP, 8, .tag = 1);
	expect_responder_to_give_up(rig);
}

static void revoke_spare_key(struct rig *rig)
{
	tables_region(&rig->responder.tables, HOST_SPARE_KEY)->key = 0;
}

static void late_failure__of_a_read_is_told_until_the_nak_arrives(void **state)
{
	struct rig *rig = connect_two_tags(state);
	const struct mrc_ack_fields *nak = &rig->last_reply.packet.ack;

	rig_post(rig, MROCE_OP_WRITE, 1);
	RIG_POST(rig, MROCE_OP_READ, 40 * RIG_MTU, .tag = 1, .remote_key = HOST_SPARE_KEY);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->flows[0].in_flight, 0);
	revoke_spare_key(rig);
	rig->link.acks.drop = ALWAYS;
	rig_run_for(rig, RIG_RTO);
	assert_true(rig->responder.counters->naks_sent_access >= 2);
	assert_int_equal(nak->status, MRC_NAK_ACCESS);
	assert_int_equal(nak->tag, 1);
	assert_int_equal(nak->cumulative_fsn, 1);
	assert_int_equal(nak->cdmsn, 0);
	assert_events(rig->responder, 0, 0, 1);
	assert_requests(rig->jobs, OK, NONE);
	rig->link.acks.drop = 0;
	rig_post(rig, MROCE_OP_READ, 40 * RIG_MTU);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_REMOTE_ACCESS, OK);
	assert_int_equal(rig->requester.counters->naks_received, 1);
}

/* The atomic is acknowledged while the Write before it is on its way. */
static struct rig *overtake_with_an_atomic(void **state, uint32_t write_key)
{
	struct rig *rig = rig_connect_spread(*state);

	RIG_POST(rig, MROCE_OP_WRITE, 1, .remote_key = write_key);
	RIG_POST(rig, MROCE_OP_FETCH_ADD, 8, .remote_key = HOST_SPARE_KEY);
	rig_service(rig);
	rig_deliver(rig, 1, 0);
	assert_int_equal(rig->sender->flows[1].in_flight, 0);
	assert_int_equal(jobs_executions(&rig->jobs, 1), 0);
	return rig;
}

static void atomic__waits_for_the_messages_before_it(void **state)
{
	struct rig *rig = overtake_with_an_atomic(state, HOST_KEY);

	rig_deliver(rig, 0, 0);
	assert_int_equal(jobs_executions(&rig->jobs, 1), 1);
	rig_finish(rig);
}

static void late_failure__of_an_atomic_whose_key_went_while_it_waited(void **state)
{
	struct rig *rig = overtake_with_an_atomic(state, HOST_KEY);

	revoke_spare_key(rig);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(jobs_executions(&rig->jobs, 1), 0);
	assert_events(rig->responder, 1, 0, 0);
}

static void late_failure__of_an_atomic_behind_a_message_that_fails(void **state)
{
	struct rig *rig = overtake_with_an_atomic(state, HOST_BAD_KEY);

	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS, FLUSHED);
	assert_int_equal(jobs_executions(&rig->jobs, 1), 0);
}

/* §3.3.1 */
static void read__holds_later_receives_only_if_it_has_an_immediate(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_READ, 1);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_post(rig, MROCE_OP_READ_IMMEDIATE, 1);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, RIG_DELAY);
	assert_receives(rig->jobs, NONE, OK, NONE, NONE);
	rig_deliver_response(rig, 0, 1);
	assert_receives(rig->jobs, NONE, OK, OK, OK);
	rig_finish(rig);
}

static void hrnr_hold__lets_responses_and_their_retransmissions_go(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_service(rig);
	link_lose_all(&rig->link);

	struct mrc_ack_fields hrnr = rig_nak_for(rig, 0, MRC_ACK_HRNR | MRC_MAX_BACKOFF_CODE);

	rig_forge(rig, 0, &hrnr);
	rig_post(rig, MROCE_OP_WRITE, 1);
	jobs_post(&rig->reverse_jobs, (struct job){MROCE_OP_READ, .length = 3 * RIG_MTU});
	rig_run_to_next_packet(rig);
	link_lose(&rig->link, 0, 1);
	link_lose(&rig->link, 0, 3);
	rig_run_for(rig, 10 * RIG_RTO);
	jobs_expect_success(&rig->reverse_jobs, 1);
	assert_int_equal(rig->sent_count, 1 + 3 + 2);
	for (uint32_t i = 1; i < rig->sent_count; i++)
		assert_int_equal(rig->sent[i].packet.opcode, MRC_OP_READ_RESPONSE);
	rig_finish(rig);
}

static void read_limit__an_atomic_takes_no_slot_behind_a_send_that_may_starve(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig_post(rig, MROCE_OP_SEND, 1);
	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	assert_int_equal(rig_service(rig), 1);
	assert_int_equal(rig_deliver(rig, 0, 0), 1);
	rig_finish(rig);
}

/* The atomic has given up its slot, and the Read, which is queued behind it, has not. */
static void read_limit__a_refused_request_goes_again_whatever_its_tags_share(void **state)
{
	struct rig *rig = *state;
	struct mrc_tag *shared = rig_connect(rig)->requester.tags[0].shared;
	struct stream_terms terms = {&rig->settings, RIG_MTU, MRC_MESSAGE_WINDOW, .max_asked = 2,
				     .max_asked_by_one = 2};
	struct message *messages[2] = {message_create(0), message_create(0)};
	struct stream stream;

	stream_init(&stream, STREAM_ORDERED, &terms, shared);
	for (uint32_t i = 0; i < 2; i++) {
		messages[i]->entry.work.opcode = i ? MROCE_OP_READ : MROCE_OP_FETCH_ADD;
		stream_post(&stream, messages[i], 0);
		assert_true(stream_can_send(&stream, 0));
		stream_take(&stream);
	}
	for (uint32_t i = 2; i--;)
		assert_true(stream_requeue(messages[i], 0) && stream_hold(messages[i], 0, 0));
	assert_int_equal(terms.asked, 1);
	terms.max_asked_by_one = 1; /* as when a second tag is added */
	assert_true(stream_can_send(&stream, 0));
	assert_ptr_equal(stream_take(&stream).message, messages[0]);
	stream_free(&stream);
}

static void response_timeout__is_no_error_if_the_region_went_after_the_read(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->link.response_acks.drop = ALWAYS;
	RIG_POST(rig, MROCE_OP_READ, 100, .remote_key = HOST_SPARE_KEY);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_requests(rig->jobs, OK);
	revoke_spare_key(rig);
	rig->link.response_acks.drop = 0;
	rig_finish(rig);
	assert_int_equal(rig->response_count, 2);
	assert_events(rig->responder, 0, 0, 0);
}

static void late_failure__of_a_read_whose_region_went_before_a_lost_packet_was_resent(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_READ, 100, .remote_key = HOST_SPARE_KEY);
	rig_run_to_next_response(rig);
	rig_hold(rig, FRAME_RESPONSE, 0, 0);
	revoke_spare_key(rig);
	rig_run_for(rig, 2 * RIG_RTO);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_events(rig->responder, 0, 1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(read_limit__is_max_reads),
		RIG_TEST(read_limit__a_refused_request_goes_again_whatever_its_tags_share),
		RIG_TEST(read_limit__is_the_peers_if_that_is_lower),
		RIG_TEST(read_limit__a_starved_tag_leaves_some_to_the_others),
		RIG_TEST(resources_exceeded__draws_an_hrnr_and_later_its_cancel),
		RIG_TEST(resources_exceeded__waiting_atomics_let_in_the_request_they_wait_for),
		RIG_TEST(missing_response_fsn__is_sent_again),
		RIG_TEST(missing_response_fsn__fails_the_qp_past_the_limit),
		RIG_TEST(response_timeout__repeats_the_response_and_not_the_atomic),
		RIG_TEST(response_timeout__fails_the_qp_past_the_limit),
		RIG_TEST(late_failure__of_a_read_is_told_until_the_nak_arrives),
		RIG_TEST(atomic__waits_for_the_messages_before_it),
		RIG_TEST(late_failure__of_an_atomic_whose_key_went_while_it_waited),
		RIG_TEST(late_failure__of_an_atomic_behind_a_message_that_fails),
		RIG_TEST(read__holds_later_receives_only_if_it_has_an_immediate),
		RIG_TEST(hrnr_hold__lets_responses_and_their_retransmissions_go),
		RIG_TEST(read_limit__an_atomic_takes_no_slot_behind_a_send_that_may_starve),
		RIG_TEST(response_timeout__is_no_error_if_the_region_went_after_the_read),
		RIG_TEST(late_failure__of_a_read_whose_region_went_before_a_lost_packet_was_resent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
