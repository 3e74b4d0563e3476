/* The table of §5.5, row by row. See also errors_unexpected.c and responder.c. */
#include "../support/rig.h"

#define UNDEFINED_OPCODE 0xc5

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	return rig_connect(rig);
}

static struct held hold_first(struct rig *rig, struct job job)
{
	rig_post_job(rig, job);
	rig_service(rig);
	return rig_hold(rig, FRAME_DATA, 0, 0);
}

static void expect_no_harm(struct rig *rig)
{
	rig_finish(rig);
	assert_events(rig->responder, 0, 0, 0);
	assert_int_equal(rig->responder.counters->naks_sent, 0);
}

static void expect_ack(const struct rig *rig, uint8_t status, uint16_t cumulative_fsn,
		       uint64_t delivered, uint64_t refused)
{
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;

	assert_int_equal(rig->last_reply.packet.opcode, MRC_OP_ACK);
	assert_int_equal(ack->status, status);
	assert_int_equal(ack->cumulative_fsn, cumulative_fsn);
	assert_int_equal(ack->delivered.word[0], delivered);
	assert_int_equal(ack->refused.word[0], refused);
}

/* Table 8.5 */
static void expect_nak(const struct rig *rig, uint32_t index, uint8_t status)
{
	const struct mrc_ack_fields *nak = &rig->last_reply.packet.ack;

	expect_ack(rig, status, rig_sent(rig, index)->fsn, 0, 0);
	assert_int_equal(nak->max_fsn, rig_sent(rig, index)->fsn);
	assert_int_equal(nak->cdmsn, rig_sent(rig, index)->msn);
	assert_int_equal(nak->tag, rig_sent(rig, index)->tag);
}

/* Posts `job`, of one packet, on tag 1 between two Sends. The tag alone must fail. */
static void expect_tag_error(struct rig *rig, struct job job, uint8_t nak, uint8_t receive_status)
{
	static const uint8_t statuses[] = {
		MROCE_STATUS_REMOTE_INVALID,
		MROCE_STATUS_REMOTE_ACCESS,
		MROCE_STATUS_REMOTE_OPERATION,
	};

	job.tag = 1;
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig_post_job(rig, job);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_post(rig, MROCE_OP_SEND, 1);
	assert_int_equal(rig_service(rig), 3);
	rig_deliver(rig, 0, 1);
	expect_nak(rig, 1, nak);
	assert_int_equal(rig->responder.counters->naks_sent, 1);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, statuses[nak - MRC_NAK_INVALID], FLUSHED, OK, FLUSHED);
	assert_receives(rig->jobs, OK, receive_status, FLUSHED, OK, FLUSHED);
	assert_events(rig->responder, 0, 0, 1);
	assert_int_equal(rig->responder.counters->tag_errors, 1);
	assert_int_equal(rig->response_count, 0);
	assert_true(job.opcode == MROCE_OP_SEND_INVALIDATE || jobs_is_untouched(&rig->jobs, 1));
	jobs_expect_tidy(&rig->jobs);
}

/* `first` stands for the only packet so far. It must end the other tag too. */
static void expect_qp_error(struct rig *rig, const struct held *first)
{
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_inject(rig, first);
	expect_nak(rig, 0, MRC_NAK_INVALID);
	assert_int_equal(rig->responder.counters->naks_sent_invalid, 1);
	assert_events(rig->responder, 1, 0, 0);
	assert_receives(rig->jobs, NONE, FLUSHED);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID, MROCE_STATUS_REMOTE_OPERATION);
	assert_true(jobs_is_untouched(&rig->jobs, 0) && jobs_is_untouched(&rig->jobs, 1));
}

static void fsn_gap__draws_a_sack(void **state)
{
	struct rig *rig = connect_two_tags(state);

	hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 3 * RIG_MTU});
	assert_false(rig_sent(rig, 1)->flags & FLAG_A);
	rig_deliver(rig, 0, 1);
	expect_ack(rig, MRC_ACK_OUT_OF_ORDER, UINT16_MAX, 2, 0);
	assert_int_equal(rig->responder.counters->rx_out_of_order, 1);
	expect_no_harm(rig);
}

static void fsn_out_of_range__is_dropped_with_its_una_and_answered(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held write = hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 1});

	write.packet.data.fsn = MRC_WINDOW;
	write.packet.data.una = 5;
	write.packet.data.flags = 0;
	rig_inject(rig, &write);
	expect_ack(rig, MRC_ACK_IN_ORDER, UINT16_MAX, 0, 0);
	assert_int_equal(rig->responder.counters->rx_out_of_window, 1);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	expect_no_harm(rig);
}

/* An MSN that is too old is in cases_arrival.c. */
static void msn_beyond_the_tracker__draws_a_brnr(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held write = hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 1});

	write.packet.data.msn = MRC_MESSAGE_WINDOW;
	rig_inject(rig, &write);
	expect_ack(rig, 0x44, UINT16_MAX, 0, 1);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	expect_no_harm(rig);
}

static void hardware_not_ready__an_unknown_or_unconnected_qp_draws_an_hrnr(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_responder = true;
	rig->settings.hrnr_backoff = 7;

	struct held send =
		hold_first(connect_two_tags(state), (struct job){MROCE_OP_SEND, 1, .tag = 1});

	for (uint32_t count = 1; count <= 2; count++, send.packet.dest_qp++) {
		rig_inject(rig, &send);
		expect_nak(rig, 0, 0x27);
		assert_int_equal(rig->responder.counters->hrnrs_sent, count);
		assert_int_equal(rig->responder.counters->drop_unknown_qp, count);
	}
	assert_int_equal(rig_connect_host(rig, &rig->responder), 0);
	expect_no_harm(rig);
}

static void buffer_not_ready__draws_a_brnr_for_every_opcode_that_takes_one(void **state)
{
	static const enum mroce_opcode opcodes[] = {
		MROCE_OP_SEND,
		MROCE_OP_SEND_IMMEDIATE,
		MROCE_OP_SEND_INVALIDATE,
		MROCE_OP_WRITE_IMMEDIATE,
		MROCE_OP_READ_IMMEDIATE,
	};
	struct rig *rig = connect_two_tags(state);

	for (size_t i = 0; i < ARRAY_LENGTH(opcodes); i++)
		RIG_POST(rig, opcodes[i], 8, .lacks_receive = true,
			 .remote_key = opcodes[i] == MROCE_OP_SEND_INVALIDATE ? HOST_SPARE_KEY : 0);
	rig_run_for(rig, RIG_ROUND_TRIP);
	expect_ack(rig, 0x44, UINT16_MAX, 0, 0x1f);
	assert_int_equal(rig->responder.counters->rx_refused, 5);
	assert_true(jobs_is_untouched(&rig->jobs, 3));
	assert_int_equal(rig->response_count, 0);
	jobs_post_receives(&rig->jobs, 5);
	expect_no_harm(rig);
}

/* §5.2.2 */
static void buffer_not_ready__a_tag_that_does_not_exist_yet(void **state)
{
	struct rig *rig = connect_two_tags(state);

	host_add_tag(&rig->requester, 2, 0, false);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 2);
	rig_run_for(rig, RIG_ROUND_TRIP);
	expect_ack(rig, 0x44, UINT16_MAX, 0, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, RIG_RTO);
	assert_requests(rig->jobs, NONE, OK);
	host_add_tag(&rig->responder, 2, 0, false);
	expect_no_harm(rig);
}

/* The second is §5.2.4. */
static void unrecognized_transport__or_source_qp_is_dropped_silently(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held write = hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 4});

	write.packet.opcode ^= 0x40;
	rig_inject(rig, &write);
	write.packet.opcode ^= 0x40;
	write.packet.source_qp++;
	rig_inject(rig, &write);
	assert_int_equal(rig->responder.counters->drop_bad_transport, 1);
	assert_int_equal(rig->responder.counters->drop_bad_source_qp, 1);
	assert_int_equal(rig->responder.counters->acks_sent, 0);
	expect_no_harm(rig);
}

static void expect_bad_opcode(void **state, uint8_t opcode)
{
	struct rig *rig = connect_two_tags(state);
	struct held write = hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 4});

	write.packet.opcode = opcode;
	expect_qp_error(rig, &write);
}

static void unrecognized_opcode__fails_the_qp(void **state)
{
	expect_bad_opcode(state, UNDEFINED_OPCODE);
}

static void unsupported_opcode__fails_the_qp(void **state)
{
	expect_bad_opcode(state, MRC_OP_RELIABLE_CONTROL);
}

static void local_protection__fails_the_receive(void **state)
{
	expect_tag_error(connect_two_tags(state),
			 (struct job){MROCE_OP_SEND, 100, .receive_key = HOST_BAD_KEY},
			 MRC_NAK_OPERATIONAL, MROCE_STATUS_LOCAL_PROTECTION);
}

static void remote_key__that_is_wrong(void **state)
{
	expect_tag_error(connect_two_tags(state),
			 (struct job){MROCE_OP_WRITE_IMMEDIATE, 100, .remote_key = HOST_BAD_KEY},
			 MRC_NAK_ACCESS, FLUSHED);
}

static struct mrc_region *spare_region(struct rig *rig)
{
	return tables_region(&rig->responder.tables, HOST_SPARE_KEY);
}

static void expect_access_error(struct rig *rig, enum mroce_opcode opcode)
{
	expect_tag_error(rig, (struct job){opcode, 8, .remote_key = HOST_SPARE_KEY}, MRC_NAK_ACCESS,
			 opcode == MROCE_OP_SEND_INVALIDATE ? MROCE_STATUS_BAD_INVALIDATE : NONE);
}

static void remote_key__of_another_domain(void **state)
{
	spare_region(connect_two_tags(state))->domain++;
	expect_access_error(*state, MROCE_OP_READ);
}

static void region__does_not_exist(void **state)
{
	spare_region(connect_two_tags(state))->key = 0;
	expect_access_error(*state, MROCE_OP_WRITE);
}

static void region__does_not_reach_the_address(void **state)
{
	spare_region(connect_two_tags(state))->length = HOST_AREA_BYTES;
	expect_access_error(*state, MROCE_OP_WRITE);
}

static void expect_missing_right(void **state, enum mrc_access right, enum mroce_opcode opcode)
{
	spare_region(connect_two_tags(state))->access &= ~(uint32_t)right;
	expect_access_error(*state, opcode);
}

static void region__is_not_writable(void **state)
{
	expect_missing_right(state, MRC_ACCESS_REMOTE_WRITE, MROCE_OP_WRITE);
}

static void region__allows_no_atomics(void **state)
{
	expect_missing_right(state, MRC_ACCESS_REMOTE_ATOMIC, MROCE_OP_COMPARE_SWAP);
}

static void region__is_not_readable(void **state)
{
	expect_missing_right(state, MRC_ACCESS_REMOTE_READ, MROCE_OP_READ);
}

static void invalidation__of_a_key_that_does_not_allow_it(void **state)
{
	expect_missing_right(state, MRC_ACCESS_REMOTE_INVALIDATE, MROCE_OP_SEND_INVALIDATE);
	assert_true(spare_region(*state)->access & MRC_ACCESS_REMOTE_WRITE);
}

static void invalidation__of_a_key_that_does_not_exist(void **state)
{
	spare_region(connect_two_tags(state))->key = 0;
	expect_access_error(*state, MROCE_OP_SEND_INVALIDATE);
}

static void invalidation__of_a_key_that_is_already_invalid(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_SEND_INVALIDATE, 8, .remote_key = HOST_SPARE_KEY);
	RIG_POST(rig, MROCE_OP_SEND_INVALIDATE, 8, .remote_key = HOST_SPARE_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 8, .tag = 1, .remote_key = HOST_SPARE_KEY);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_REMOTE_ACCESS, MROCE_STATUS_REMOTE_ACCESS);
	assert_receives(rig->jobs, OK, MROCE_STATUS_BAD_INVALIDATE, NONE);
}

static void remote_operation__a_tag_that_failed_over_its_own_request(void **state)
{
	struct rig *rig = connect_two_tags(state);

	jobs_post(&rig->reverse_jobs,
		  (struct job){MROCE_OP_WRITE, 1, 1, .local_key = HOST_BAD_KEY});
	rig_service(rig);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_settle(rig);
	expect_nak(rig, 0, MRC_NAK_OPERATIONAL);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION);
	assert_receives(rig->jobs, FLUSHED);
	assert_int_equal(rig->responder.counters->naks_sent_operational, 1);
}

static void invalid_receive__one_with_a_length_and_no_buffer(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_SEND, 100, .tag = 1);
	rig->responder.client.receives[1].entries[0].work.segment_count = 0;
	rig_settle(rig);
	expect_nak(rig, 0, MRC_NAK_OPERATIONAL);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_PROTECTION);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
	assert_events(rig->responder, 0, 0, 1);
}

static void forbidden_empty_write__fails_the_qp(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held write = hold_first(rig, (struct job){MROCE_OP_WRITE, .length = 4});

	write.packet.payload_length = write.packet.data.length = 0;
	expect_qp_error(rig, &write);
	assert_int_equal(rig->responder.counters->rx_forbidden_empty, 1);
}

static void length_error__more_than_padding_could_explain(void **state)
{
	struct rig *rig = *state;

	rig->terms.exact_sends = false;
	expect_tag_error(connect_two_tags(state),
			 (struct job){MROCE_OP_SEND, 100, .receive_length = 96}, MRC_NAK_INVALID,
			 MROCE_STATUS_LOCAL_LENGTH);
}

/* §5.3.3 */
static void length_error__a_posn_past_the_receive_flushes_what_has_overtaken_it(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	RIG_POST(rig, MROCE_OP_SEND, 3 * RIG_MTU, .receive_length = RIG_MTU);
	rig_post_many(rig, MROCE_OP_SEND, 1, 2);
	rig_service(rig);
	rig_deliver(rig, 4, 0);
	rig_deliver(rig, 2, 0);
	expect_nak(rig, 2, MRC_NAK_INVALID);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_LENGTH, FLUSHED, COMPLETE_FLUSHED);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID, FLUSHED, COMPLETE_FLUSHED);
}

static void invalid_atomic__a_misaligned_one_fails_the_qp(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held atomic = hold_first(rig, (struct job){MROCE_OP_FETCH_ADD, 8, .remote_skew = 4});

	expect_qp_error(rig, &atomic);
	assert_int_equal(rig->responder.counters->atomics_executed, 0);
}

static void invalid_atomic__a_longer_one_fails_the_qp(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct held atomic = hold_first(rig, (struct job){MROCE_OP_COMPARE_SWAP, .length = 8});

	atomic.packet.payload_length = 16;
	expect_qp_error(rig, &atomic);
	assert_int_equal(jobs_executions(&rig->jobs, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(fsn_gap__draws_a_sack),
		RIG_TEST(fsn_out_of_range__is_dropped_with_its_una_and_answered),
		RIG_TEST(msn_beyond_the_tracker__draws_a_brnr),
		RIG_TEST(hardware_not_ready__an_unknown_or_unconnected_qp_draws_an_hrnr),
		RIG_TEST(buffer_not_ready__draws_a_brnr_for_every_opcode_that_takes_one),
		RIG_TEST(buffer_not_ready__a_tag_that_does_not_exist_yet),
		RIG_TEST(unrecognized_transport__or_source_qp_is_dropped_silently),
		RIG_TEST(unrecognized_opcode__fails_the_qp),
		RIG_TEST(unsupported_opcode__fails_the_qp),
		RIG_TEST(local_protection__fails_the_receive),
		RIG_TEST(remote_key__that_is_wrong),
		RIG_TEST(remote_key__of_another_domain),
		RIG_TEST(region__does_not_exist),
		RIG_TEST(region__does_not_reach_the_address),
		RIG_TEST(region__is_not_writable),
		RIG_TEST(region__allows_no_atomics),
		RIG_TEST(region__is_not_readable),
		RIG_TEST(invalidation__of_a_key_that_does_not_allow_it),
		RIG_TEST(invalidation__of_a_key_that_does_not_exist),
		RIG_TEST(invalidation__of_a_key_that_is_already_invalid),
		RIG_TEST(remote_operation__a_tag_that_failed_over_its_own_request),
		RIG_TEST(invalid_receive__one_with_a_length_and_no_buffer),
		RIG_TEST(forbidden_empty_write__fails_the_qp),
		RIG_TEST(length_error__more_than_padding_could_explain),
		RIG_TEST(length_error__a_posn_past_the_receive_flushes_what_has_overtaken_it),
		RIG_TEST(invalid_atomic__a_misaligned_one_fails_the_qp),
		RIG_TEST(invalid_atomic__a_longer_one_fails_the_qp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
