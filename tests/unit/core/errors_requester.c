/* The table of §5.4, row by row. Port failover has no test, since a QP has one port. */
#include "../support/rig.h"

#define PATIENCE (20 * MILLISECOND)

static struct rig *connect_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = HOST_TAGS;
	rig->settings.retry_timeout = PATIENCE;
	rig->settings.max_rto = RIG_RTO;
	return rig_connect(rig);
}

/* Posts `job` on tag 1 between two Writes. The tag alone must fail, and flush from there on. */
static struct rig *expect_wqe_error(struct rig *rig, struct job job, uint8_t status)
{
	job.tag = 1;
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	rig_post_job(rig, job);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1, .flags = MRC_WORK_FENCE);
	rig_settle(rig);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, status, FLUSHED, FLUSHED, OK);
	assert_events(rig->requester, 0, 0, 1);
	assert_int_equal(rig->requester.counters->tag_errors, 1);
	assert_non_null(rig->requester.tags[1].failure);
	jobs_expect_tidy(&rig->jobs);
	return rig;
}

static void missing_fsn__is_sent_again(void **state)
{
	struct rig *rig = connect_tags(state);

	rig_post(rig, MROCE_OP_WRITE, 3 * RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 0, 1);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->losses_found, 1);
	assert_int_equal(rig->requester.counters->retransmits_sack, 1);
	assert_events(rig->requester, 0, 0, 0);
}

static void missing_fsn__fails_the_qp_once_other_paths_have_been_tried(void **state)
{
	struct rig *rig = connect_tags(state);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	rig_service(rig);
	link_lose(&rig->link, 0, 0);
	rig->link.data.drop = ALWAYS;
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_RETRY_EXCEEDED, COMPLETE_FLUSHED);
	assert_int_equal(rig->requester.counters->retransmits_sack, 1);
	assert_int_equal(rig->requester.counters->entropy_changes, PATIENCE / RIG_RTO);
	assert_events(rig->requester, 1, 0, 0);
}

static void timeout__is_retried_up_to_the_limit(void **state)
{
	struct rig *rig = connect_tags(state);

	rig->link.data.drop = ALWAYS;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, PATIENCE - RIG_RTO - 1);
	rig->link.data.drop = 0;
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->retransmits_timeout, PATIENCE / RIG_RTO - 1);
	assert_events(rig->requester, 0, 0, 0);
}

/* §5.3.1 */
static void timeout__past_the_limit_fails_every_queue_of_the_qp(void **state)
{
	struct rig *rig = *state;

	rig->settings.retry_count = 2;
	rig->link.data.drop = rig->link.responses.drop = ALWAYS;
	RIG_POST(connect_tags(state), MROCE_OP_WRITE, 1, .tag = 1);
	RIG_POST(rig, MROCE_OP_READ, 1, .tag = 1);
	jobs_post(&rig->reverse_jobs, (struct job){MROCE_OP_SEND, 1, .tag = 2});
	rig_run_for(rig, 3 * PATIENCE - 1);
	assert_requests(rig->jobs, NONE, NONE);
	rig_run_for(rig, 1);
	assert_receives(rig->reverse_jobs, FLUSHED);
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_service(rig), 0);
	assert_requests(rig->jobs, MROCE_STATUS_RETRY_EXCEEDED, FLUSHED, FLUSHED);
	assert_events(rig->requester, 1, 0, 0);
	assert_int_equal(rig->requester.endpoint.failed_tag, 1);
}

static void timeout__for_a_read_that_is_acknowledged_and_never_answered(void **state)
{
	struct rig *rig = connect_tags(state);

	rig->link.responses.drop = ALWAYS;
	rig->responder.endpoint.settings.retry_timeout = SECOND;
	rig_post(rig, MROCE_OP_READ, 1);
	rig_run_for(rig, PATIENCE);
	assert_requests(rig->jobs, NONE);
	rig_run_for(rig, PATIENCE / 2);
	assert_requests(rig->jobs, MROCE_STATUS_RETRY_EXCEEDED);
	assert_events(rig->requester, 1, 0, 0);
	assert_int_equal(rig->sent_count, 1);
}

/* Each wait is within hrnr_timeout and past retry_timeout; together they are past both. */
static void hrnr__is_retried_after_its_backoff_and_progress_restarts_its_limit(void **state)
{
	struct rig *rig = *state;

	rig->settings.hrnr_timeout = 3 * PATIENCE;
	rig->link.controls.drop = ALWAYS;
	connect_tags(state);
	for (uint32_t round = 0; round < 2; round++) {
		rig->responder.qp.state = MRC_QP_CREATED;
		rig_post(rig, MROCE_OP_SEND, 1);

		uint64_t refused_at = rig_run_to_next_packet(rig)->time + RIG_ROUND_TRIP;
		const struct sighting *again = rig_run_to_next_packet(rig);

		assert_int_equal(again->time, refused_at + RIG_BACKOFF);
		assert_int_equal(again->packet.data.fsn, round);
		rig_run_for(rig, 2 * PATIENCE);
		rig->responder.qp.state = MRC_QP_READY;
		rig_finish(rig);
	}
	assert_int_equal(rig->requester.counters->hrnrs_received, rig->sent_count - 2);
	assert_events(rig->requester, 0, 0, 0);
}

static void hrnr__past_hrnr_timeout_fails_the_qp(void **state)
{
	struct rig *rig = *state;

	rig->settings.hrnr_timeout = 3 * PATIENCE;
	rig->terms.holds_responder = true;
	rig_post_many(connect_tags(state), MROCE_OP_WRITE, 1, 2);
	rig_run_for(rig, 3 * PATIENCE);
	assert_requests(rig->jobs, NONE, NONE);
	rig_run_for(rig, 2 * RIG_BACKOFF);
	assert_requests(rig->jobs, MROCE_STATUS_RNR_RETRY_EXCEEDED, FLUSHED);
	assert_events(rig->requester, 1, 0, 0);
}

static void brnr__frees_the_fsn_and_holds_only_its_tag(void **state)
{
	struct rig *rig = connect_tags(state);

	rig->link.controls.drop = ALWAYS;
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1, .lacks_receive = true);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->flows[0].in_flight, 0);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1, .lacks_receive = true);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, RIG_BACKOFF - 1);
	assert_requests(rig->jobs, NONE, NONE, OK);
	jobs_post_receives(&rig->jobs, 2);
	rig_finish(rig);
	assert_int_equal(rig->sent[2].time, rig->sent[0].time + RIG_ROUND_TRIP + RIG_BACKOFF);
	assert_int_equal(rig_sent(rig, 2)->fsn, 2);
	assert_int_equal(rig_sent(rig, 2)->flags, FLAG_A);
	assert_int_equal(rig->requester.counters->brnr_probes, 1);
}

static void brnr__past_rnr_timeout_fails_the_tag(void **state)
{
	struct rig *rig = *state;

	rig->settings.rnr_timeout = 3 * PATIENCE;
	expect_wqe_error(connect_tags(state), (struct job){MROCE_OP_SEND, 1, .lacks_receive = true},
			 MROCE_STATUS_RNR_RETRY_EXCEEDED);
	assert_in_range(rig->sent[rig->sent_count - 2].time - rig->sent[0].time, 3 * PATIENCE,
			3 * PATIENCE + 3 * MILLISECOND);
	assert_events(rig->responder, 0, 0, 0);
}

static void flow_timeout__changes_the_entropy_after_entropy_timeouts(void **state)
{
	static const uint16_t ports[] = {49152, 49152, 49152, 49153, 49154};
	struct rig *rig = *state;

	rig->settings.entropy_timeouts = 2;
	rig->link.data.drop = ALWAYS;
	rig_post(connect_tags(state), MROCE_OP_WRITE, 1);
	for (size_t i = 0; i < ARRAY_LENGTH(ports); i++) {
		assert_int_equal(rig_run_to_next_packet(rig)->envelope.source_port, ports[i]);
		assert_int_equal(rig_times_sent(rig, 0, 0), i + 1);
	}
	rig->link.data.drop = 0;
	rig_finish(rig);

	/* Progress starts the count again. */
	rig->link.data.drop = ALWAYS;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, 2 * RIG_RTO);
	assert_int_equal(rig->requester.counters->timeouts, 5 + 2);
	assert_int_equal(rig->requester.counters->entropy_changes, 3);
}

static void work_timeout__fails_the_tag_at_its_time(void **state)
{
	struct rig *rig = *state;

	rig->settings.work_timeout = 5 * MILLISECOND;
	RIG_POST(connect_tags(state), MROCE_OP_SEND, 1, .tag = 1, .lacks_receive = true);
	rig_run_for(rig, MILLISECOND);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, 4 * MILLISECOND - 1);
	assert_requests(rig->jobs, NONE, NONE, OK);
	rig_run_for(rig, 1);
	assert_requests(rig->jobs, MROCE_STATUS_TIMEOUT, FLUSHED, OK);
	assert_events(rig->requester, 0, 0, 1);
}

static void work_timeout__takes_a_reads_buffer_back(void **state)
{
	struct rig *rig = *state;

	rig->settings.work_timeout = 5 * MILLISECOND;
	rig->link.responses.drop = ALWAYS;
	RIG_POST(connect_tags(state), MROCE_OP_READ, 100, .tag = 1);
	rig_run_for(rig, 5 * MILLISECOND);
	assert_requests(rig->jobs, MROCE_STATUS_TIMEOUT);
	rig->link.responses.drop = 0;
	rig_post(rig, MROCE_OP_READ, 100);
	rig_settle(rig);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_requests(rig->jobs, MROCE_STATUS_TIMEOUT, OK);
	assert_events(rig->responder, 0, 0, 1);
}

static void unsupported_opcode__fails_the_request(void **state)
{
	struct rig *rig = connect_tags(state);

	RIG_POST(rig, MROCE_OP_READ_IMMEDIATE, 1, .tag = 1);
	rig_service(rig);

	struct mrc_ack_fields nak = rig_nak_for(rig, 0, MRC_NAK_INVALID);

	rig_forge(rig, 0, &nak);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID);
	assert_int_equal(rig->requester.counters->naks_received_invalid, 1);
	assert_events(rig->requester, 0, 0, 1);
}

static void local_protection__a_wrong_key_sends_nothing(void **state)
{
	struct job job = {MROCE_OP_WRITE, 100, .local_key = HOST_BAD_KEY};

	assert_int_equal(expect_wqe_error(connect_tags(state), job, MROCE_STATUS_LOCAL_PROTECTION)
				 ->sent_count,
			 2);
}

static void local_protection__a_read_into_memory_that_is_not_writable(void **state)
{
	struct rig *rig = connect_tags(state);

	tables_region(&rig->requester.tables, HOST_SPARE_KEY)->access = 0;
	expect_wqe_error(rig, (struct job){MROCE_OP_READ, 100, .local_key = HOST_SPARE_KEY},
			 MROCE_STATUS_LOCAL_PROTECTION);
}

static void local_protection__a_key_that_goes_while_it_is_in_use(void **state)
{
	struct rig *rig = connect_tags(state);

	RIG_POST(rig, MROCE_OP_READ, 100, .local_key = HOST_SPARE_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 40 * RIG_MTU, .tag = 1, .local_key = HOST_SPARE_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 40 * RIG_MTU, .tag = 2);
	assert_int_equal(rig_service(rig), 16);
	tables_region(&rig->requester.tables, HOST_SPARE_KEY)->key = 0;
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_LOCAL_PROTECTION, MROCE_STATUS_LOCAL_PROTECTION,
			OK);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_events(rig->requester, 0, 1, 1);
}

static void remote_key_error__fails_the_tag(void **state)
{
	struct job job = {MROCE_OP_WRITE, 100, .remote_key = HOST_BAD_KEY};
	struct rig *rig = expect_wqe_error(connect_tags(state), job, MROCE_STATUS_REMOTE_ACCESS);

	assert_int_equal(rig->requester.counters->naks_received_access, 1);
}

/* §5.3.2 */
static void remote_key_error__fails_a_qp_that_has_no_other_tag(void **state)
{
	struct rig *rig = rig_connect(*state);

	RIG_POST(rig, MROCE_OP_WRITE, 100, .remote_key = HOST_BAD_KEY);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS);
	assert_events(rig->requester, 1, 0, 0);
	assert_events(rig->responder, 1, 0, 0);
	assert_int_equal(rig->requester.counters->tag_errors, 0);
}

static void remote_operation_error__fails_the_tag(void **state)
{
	struct job job = {MROCE_OP_SEND, 100, .receive_key = HOST_BAD_KEY};
	struct rig *rig = expect_wqe_error(connect_tags(state), job, MROCE_STATUS_REMOTE_OPERATION);

	assert_int_equal(rig->requester.counters->naks_received_operational, 1);
}

static void invalid_wqe__an_illegal_opcode(void **state)
{
	expect_wqe_error(connect_tags(state), (struct job){MROCE_OP_COMPARE_SWAP + 1, .length = 8},
			 MROCE_STATUS_LOCAL_OPERATION);
}

static void invalid_wqe__an_empty_write_an_unknown_flag_or_an_inline_read(void **state)
{
	struct rig *rig = connect_tags(state);

	RIG_POST(rig, MROCE_OP_WRITE, 0);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1, .flags = 0x80);
	RIG_POST(rig, MROCE_OP_READ, 1, .tag = 2, .flags = MRC_WORK_INLINE);
	assert_int_equal(rig_service(rig), 0);
	assert_requests(rig->jobs, MROCE_STATUS_LOCAL_OPERATION, MROCE_STATUS_LOCAL_OPERATION,
			MROCE_STATUS_LOCAL_OPERATION);
}

static void no_valid_wqe__a_doorbell_for_no_queue_of_the_client_is_dropped(void **state)
{
	static struct space stranger;
	struct rig *rig = connect_tags(state);
	struct mrc_doorbell *doorbell = &rig->requester.doorbell;

	jobs_post(&rig->jobs, (struct job){MROCE_OP_WRITE, .length = 1});
	assert_true(device_take_doorbell(&rig->requester.device, &stranger, doorbell));
	mrc_pending_add(&doorbell->tags, HOST_TAGS, &doorbell->sleeping);
	mrc_pending_add(&doorbell->srqs, MRC_PENDING_CAPACITY - 1, &doorbell->sleeping);
	assert_int_equal(rig_service(rig), 0);
	assert_requests(rig->jobs, NONE);
	assert_events(rig->requester, 0, 0, 0);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
}

static void bad_configuration__a_message_too_long_for_the_mtu(void **state)
{
	struct job job = {MROCE_OP_WRITE, .length = MRC_MAX_MESSAGE_PACKETS * RIG_MTU + 1};

	expect_wqe_error(connect_tags(state), job, MROCE_STATUS_LOCAL_LENGTH);
}

static void remote_length_error__fails_the_tag(void **state)
{
	expect_wqe_error(connect_tags(state),
			 (struct job){MROCE_OP_SEND, 100, .receive_length = 99},
			 MROCE_STATUS_REMOTE_INVALID);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(missing_fsn__is_sent_again),
		RIG_TEST(missing_fsn__fails_the_qp_once_other_paths_have_been_tried),
		RIG_TEST(timeout__is_retried_up_to_the_limit),
		RIG_TEST(timeout__past_the_limit_fails_every_queue_of_the_qp),
		RIG_TEST(timeout__for_a_read_that_is_acknowledged_and_never_answered),
		RIG_TEST(hrnr__is_retried_after_its_backoff_and_progress_restarts_its_limit),
		RIG_TEST(hrnr__past_hrnr_timeout_fails_the_qp),
		RIG_TEST(brnr__frees_the_fsn_and_holds_only_its_tag),
		RIG_TEST(brnr__past_rnr_timeout_fails_the_tag),
		RIG_TEST(flow_timeout__changes_the_entropy_after_entropy_timeouts),
		RIG_TEST(work_timeout__fails_the_tag_at_its_time),
		RIG_TEST(work_timeout__takes_a_reads_buffer_back),
		RIG_TEST(unsupported_opcode__fails_the_request),
		RIG_TEST(local_protection__a_wrong_key_sends_nothing),
		RIG_TEST(local_protection__a_read_into_memory_that_is_not_writable),
		RIG_TEST(local_protection__a_key_that_goes_while_it_is_in_use),
		RIG_TEST(remote_key_error__fails_the_tag),
		RIG_TEST(remote_key_error__fails_a_qp_that_has_no_other_tag),
		RIG_TEST(remote_operation_error__fails_the_tag),
		RIG_TEST(invalid_wqe__an_illegal_opcode),
		RIG_TEST(invalid_wqe__an_empty_write_an_unknown_flag_or_an_inline_read),
		RIG_TEST(no_valid_wqe__a_doorbell_for_no_queue_of_the_client_is_dropped),
		RIG_TEST(bad_configuration__a_message_too_long_for_the_mtu),
		RIG_TEST(remote_length_error__fails_the_tag),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
