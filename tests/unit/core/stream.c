/* Messages: their order, the peer's limit on them, and the wait for a receive (§4.10). */
#include "../support/rig.h"

/* No RNR-Cancel arrives either, so that only the sender's timer ends a hold. */
static struct rig *connect_without_receives(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_receives = true;
	rig->link.controls.drop = ALWAYS;
	return rig_connect(rig);
}

static void expect_no_retransmission(const struct rig *rig)
{
	for (uint32_t i = 0; i < rig->sent_count; i++) {
		assert_int_equal(rig_sent(rig, i)->fsn, i);
		assert_false(rig_sent(rig, i)->flags & (FLAG_R | FLAG_T));
	}
}

static void stream_complete__in_the_order_of_posting(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 3;
	rig->settings.burst = 1;
	rig_post_many(rig_connect(rig), MROCE_OP_SEND, 100, 3);
	rig_service(rig);
	rig_deliver(rig, 2, 0);
	rig_deliver(rig, 1, 0);
	assert_int_equal(rig->jobs.sent, 0);
	assert_int_equal(rig->jobs.received, 0);
	rig_deliver(rig, 0, 0);
	jobs_expect_success(&rig->jobs, 3);
}

static void stream_can_send__keeps_within_the_peers_message_window(void **state)
{
	struct rig *rig = *state;

	rig->terms.limits.message_window = 4;
	rig->settings.tx_flows = 4;
	rig->settings.burst = 1;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, 1, 10);
	assert_int_equal(rig_service(rig), 4);
	/* The window starts at the oldest message that the peer may still lack. */
	assert_int_equal(rig_deliver(rig, 1, 0), 0);
	assert_int_equal(rig_deliver(rig, 0, 0), 2);
	rig_finish(rig);
}

static void stream_can_send__never_overruns_the_receivers_tracker(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 16;
	rig->settings.fast_start_burst = 128;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, 1, 2000);
	assert_int_equal(rig_service(rig), MRC_MESSAGE_WINDOW);
	link_lose(&rig->link, 0, 0);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_refused, 0);
}

static void stream_hold__refused_data_goes_again_under_a_new_fsn(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig_post(rig, MROCE_OP_SEND, 100);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.status, 0x44);
	jobs_post_receives(&rig->jobs, 1);
	assert_int_equal(rig_run_to_next_packet(rig)->time,
			 rig->sent[0].time + RIG_ROUND_TRIP + RIG_BACKOFF);
	assert_int_equal(rig_sent(rig, 1)->una, 1);
	assert_int_equal(rig_sent(rig, 1)->msn, rig_sent(rig, 0)->msn);
	assert_int_equal(rig_sent(rig, 1)->csn, rig_sent(rig, 0)->csn);
	rig_finish(rig);
	expect_no_retransmission(rig);
	assert_int_equal(rig->requester.counters->brnr_resent, 1);
}

/* Table 8.4 */
static void stream_hold__waits_as_long_as_the_brnr_asks(void **state)
{
	static const struct {
		uint8_t code;
		uint64_t wait_us;
	} cases[] = {{0, 0}, {1, 10}, {10, 5120}, {15, 163840}};
	struct rig *rig = connect_without_receives(state);

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		rig->responder.qp.rnr_backoff = cases[i].code;
		rig_post(rig, MROCE_OP_WRITE_IMMEDIATE, 100);

		uint64_t refused_at = rig_run_to_next_packet(rig)->time + RIG_ROUND_TRIP;

		assert_int_equal(rig_run_to_next_packet(rig)->time - refused_at,
				 cases[i].wait_us * MICROSECOND);
		jobs_post_receives(&rig->jobs, 1);
		rig_finish(rig);
	}
}

static void stream_hold__probes_with_one_packet_ever_more_slowly(void **state)
{
	struct rig *rig = connect_without_receives(state);
	uint64_t gap = RIG_ROUND_TRIP + RIG_BACKOFF;

	rig_post_many(rig, MROCE_OP_SEND, 10 * RIG_MTU, 3);
	assert_int_equal(rig_service(rig), 16);
	for (uint32_t probes = 1; probes <= 12; probes++) {
		uint64_t start = rig->now;

		assert_int_equal(rig_run_to_next_packet(rig)->packet.data.msn, 0);
		assert_int_equal(rig->sent_count, 16 + probes);
		assert_true(rig->now - start >= gap);
		gap = rig->now - start;
	}
	assert_true(gap > 4 * RIG_BACKOFF);
	assert_int_equal(rig->requester.counters->brnr_probes, 12);
	jobs_post_receives(&rig->jobs, 3);
	rig_finish(rig);
	expect_no_retransmission(rig);
}

/* §4.10.2 */
static void stream_hold__only_the_refused_part_of_a_message_goes_again(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig_post(rig, MROCE_OP_SEND, 4 * RIG_MTU);
	rig_service(rig);
	rig_deliver(rig, 0, 0);
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 5);
	assert_int_equal(rig_sent(rig, 4)->posn, 0);
	assert_true(rig->sent[4].time < rig->sent[0].time + RIG_BACKOFF);
}

static void stream_hold__no_wait_for_a_brnr_that_a_delivery_overtook(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 2;
	rig->settings.burst = 1;
	rig_post(connect_without_receives(state), MROCE_OP_SEND, 2 * RIG_MTU);
	rig_service(rig);
	rig_arrive(rig, link_take_data(&rig->link, FRAME_DATA, 0, 0));

	struct frame *brnr = link_take_kind(&rig->link, FRAME_ACK);

	jobs_post_receives(&rig->jobs, 1);
	rig_deliver(rig, 1, 0);
	rig_arrive(rig, brnr);
	assert_int_equal(rig_service(rig), 1);
	rig_finish(rig);
}

static void stream_hold__earlier_messages_go_on(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig->responder.qp.rnr_backoff = MRC_MAX_BACKOFF_CODE;
	rig_post(rig, MROCE_OP_WRITE, 4 * RIG_MTU);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_service(rig);
	link_lose(&rig->link, 0, 3);
	rig_run_for(rig, 3 * RIG_ROUND_TRIP);
	assert_int_equal(rig->jobs.sent, 1);
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
}

static void stream_hold__a_lost_probe_is_repeated_by_the_timer(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig_post(rig, MROCE_OP_SEND, 1);
	rig_service(rig);
	rig_run_to_next_packet(rig);
	link_lose(&rig->link, 0, 1);
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
	assert_int_equal(rig_sent(rig, 2)->fsn, 1);
	assert_int_equal(rig_sent(rig, 2)->flags, FLAG_A | FLAG_R | FLAG_T);
}

/* The FSN stays refused, though a receive is there when it comes again. */
static void stream_hold__a_lost_brnr_is_drawn_again(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig->link.acks.drop = ALWAYS;
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig->link.acks.drop = 0;
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
	assert_int_equal(rig_times_sent(rig, 0, 0), 2);
	assert_int_equal(rig_times_sent(rig, 0, 1), 1);
	assert_int_equal(rig->responder.counters->rx_data, 1);
}

static void stream_hold__fails_after_rnr_timeout(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig->requester.endpoint.settings.rnr_timeout = 20 * MILLISECOND;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_post_many(rig, MROCE_OP_SEND, 3 * RIG_MTU, 2);
	rig_run_for(rig, 20 * MILLISECOND);
	assert_int_equal(rig->jobs.sent, 1);
	rig_run_for(rig, 10 * MILLISECOND);
	jobs_expect_failure(&rig->jobs, 1, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	assert_int_equal(rig->deadline, NEVER);
}

static void stream_hold__with_no_rnr_timeout_outlasts_retry_timeout(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig->requester.endpoint.settings.retry_timeout = 10 * MILLISECOND;
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, 10 * SECOND);
	assert_int_equal(rig->jobs.sent, 0);
	jobs_post_receives(&rig->jobs, 1);
	rig_finish(rig);
}

static void work_fetch__no_memory_takes_no_msn(void **state)
{
	struct rig *rig = rig_connect(*state);

	heap_fail_allocation(1);
	rig_post(rig, MROCE_OP_SEND, 1);
	assert_int_equal(rig->requester.tags[0].requests.next_order, 0);
	rig_finish(rig);
	assert_int_equal(rig_sent(rig, 0)->msn, 0);
}

static void stream_requeue__no_memory_fails_the_message(void **state)
{
	struct rig *rig = connect_without_receives(state);

	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, RIG_DELAY);
	rig_arrive(rig, link_take_kind(&rig->link, FRAME_ACK));
	heap_fail_allocation(1);
	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_LOCAL_OPERATION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(stream_complete__in_the_order_of_posting),
		RIG_TEST(stream_can_send__keeps_within_the_peers_message_window),
		RIG_TEST(stream_can_send__never_overruns_the_receivers_tracker),
		RIG_TEST(stream_hold__refused_data_goes_again_under_a_new_fsn),
		RIG_TEST(stream_hold__waits_as_long_as_the_brnr_asks),
		RIG_TEST(stream_hold__probes_with_one_packet_ever_more_slowly),
		RIG_TEST(stream_hold__only_the_refused_part_of_a_message_goes_again),
		RIG_TEST(stream_hold__no_wait_for_a_brnr_that_a_delivery_overtook),
		RIG_TEST(stream_hold__earlier_messages_go_on),
		RIG_TEST(stream_hold__a_lost_probe_is_repeated_by_the_timer),
		RIG_TEST(stream_hold__a_lost_brnr_is_drawn_again),
		RIG_TEST(stream_hold__fails_after_rnr_timeout),
		RIG_TEST(stream_hold__with_no_rnr_timeout_outlasts_retry_timeout),
		RIG_TEST(work_fetch__no_memory_takes_no_msn),
		RIG_TEST(stream_requeue__no_memory_fails_the_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
