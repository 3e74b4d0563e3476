/* Cases that break implementations: failures, lost signals, full windows and wraps. */
#include "../support/rig.h"

#define TIMESTAMP_WRAP ((uint64_t)1 << 32)

static void case__a_failed_tag_gives_up_its_fsns_and_the_others_go_on(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	RIG_POST(rig_connect(rig), MROCE_OP_WRITE, 1, .tag = 1, .remote_key = HOST_BAD_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 15 * RIG_MTU, .tag = 1);
	assert_int_equal(rig_service(rig), 16);
	rig_post(rig, MROCE_OP_SEND, 16 * RIG_MTU);
	assert_int_equal(rig_service(rig), 0);
	for (uint16_t fsn = 1; fsn < 16; fsn++)
		link_lose(&rig->link, 0, fsn);
	assert_int_equal(rig_deliver(rig, 0, 0), 16);
	assert_int_equal(rig_sent(rig, 16)->una, 16);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS, FLUSHED, OK);
	assert_int_equal(rig->last_reply.packet.ack.status, MRC_ACK_IN_ORDER);
	assert_int_equal(rig->last_reply.packet.ack.cumulative_fsn, 31);
	assert_int_equal(rig->sent_count, 32);
	assert_events(rig->requester, 0, 0, 1);
	jobs_expect_tidy(&rig->jobs);
}

static struct rig *connect_with_a_whole_window(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 3;
	rig->settings.fast_start_burst = rig->settings.max_flow_window = MRC_WINDOW;
	rig->settings.rnr_backoff = MRC_MAX_BACKOFF_CODE;
	return rig_connect(rig);
}

/* No later FSN could bring the peer a UNA, so that one goes again with nothing in it. */
static void case__a_failed_tag_holds_the_windows_very_last_fsn(void **state)
{
	struct rig *rig = connect_with_a_whole_window(state);

	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 2, .lacks_receive = true);
	rig_run_for(rig, RIG_ROUND_TRIP);
	RIG_POST(rig, MROCE_OP_WRITE, 300 * RIG_MTU, .tag = 1, .remote_key = HOST_BAD_KEY);
	assert_int_equal(rig_service(rig), 255);
	rig_post(rig, MROCE_OP_WRITE, RIG_MTU);
	assert_int_equal(rig_deliver(rig, 0, 1), 0);
	link_lose_all(&rig->link);
	assert_requests(rig->jobs, NONE, MROCE_STATUS_REMOTE_ACCESS, NONE);

	const struct mrc_packet *last = &rig_run_to_next_packet(rig)->packet;

	assert_int_equal(last->data.fsn, 255);
	assert_int_equal(last->data.una, 255);
	assert_int_equal(last->payload_length, 0);
	assert_int_equal(rig_deliver(rig, 0, 255), 1);
	rig_deliver(rig, 0, 256);
	assert_int_equal(rig->last_reply.packet.ack.cumulative_fsn, 256);
	jobs_post_receives(&rig->jobs, 1);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_REMOTE_ACCESS, OK);
	assert_int_equal(rig->responder.counters->rx_out_of_window, 0);
	jobs_expect_tidy(&rig->jobs);
}

static void case__the_backoff_makes_up_for_an_early_or_lost_rnr_cancel(void **state)
{
	struct rig *rig = rig_connect(*state);

	for (uint32_t is_lost = 0; is_lost < 2; is_lost++) {
		RIG_POST(rig, MROCE_OP_SEND, 1, .lacks_receive = true);
		rig_run_for(rig, RIG_DELAY);
		rig->link.controls.drop = is_lost * ALWAYS;
		jobs_post_receives(&rig->jobs, 1);
		rig_service(rig);
		assert_int_equal(rig->responder.counters->rnr_cancels_sent, is_lost + 1);
		if (!is_lost)
			rig_arrive(rig, link_take_kind(&rig->link, FRAME_CONTROL));

		uint64_t refused_at = rig->now + RIG_DELAY;

		assert_int_equal(rig_run_to_next_packet(rig)->time, refused_at + RIG_BACKOFF);
		rig_finish(rig);
	}
	assert_int_equal(rig->requester.counters->drop_unexpected, 1);
	assert_int_equal(rig->requester.counters->rnr_cancels_received, 0);
}

static void case__a_flow_outlives_a_jump_in_delay_from_3_us_to_5_ms(void **state)
{
	struct rig *rig = *state;

	rig->settings.min_rto = 10 * MICROSECOND;
	rig->settings.retry_timeout = SECOND;
	rig_connect(rig)->link.delay = 3 * MICROSECOND / 2;
	for (uint32_t i = 0; i < 50; i++) {
		rig_post(rig, MROCE_OP_WRITE, 1);
		rig_finish(rig);
	}
	rig->link.delay = 5 * MILLISECOND / 2;
	rig_post(rig, MROCE_OP_WRITE, 200 * RIG_MTU);
	rig_service(rig);

	const struct mrc_tx_flow *flow = &rig->requester.qp.tx_flows[0];

	for (uint32_t timeouts = 0; timeouts < 4; timeouts++) {
		assert_int_equal(flow->max_ack_age_ns, 64 * (3 + (10u << timeouts)) * MICROSECOND);
		rig_run_to_next_packet(rig);
	}
	rig_finish(rig);

	uint64_t timeouts = rig->requester.counters->timeouts;

	rig_post(rig, MROCE_OP_WRITE, 200 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->timeouts, timeouts);
	assert_in_range(flow->acked.srtt_ns, 4 * MILLISECOND, 5 * MILLISECOND);
}

/* Fills the peer's vector behind one refused Send, with packets of `job`. */
static void fill_the_window(void **state, struct job job, uint64_t refused)
{
	struct rig *rig = connect_with_a_whole_window(state);
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;

	RIG_POST(rig, MROCE_OP_SEND, 1, .lacks_receive = true);
	job.length = 600 * RIG_MTU;
	rig_post_job(rig, job);
	assert_int_equal(rig_service(rig), 255);

	struct held beyond = rig_hold(rig, FRAME_DATA, 0, 254);

	rig_run_for(rig, RIG_DELAY);
	rig_inject(rig, &beyond);
	assert_int_equal(ack->max_fsn, 254);
	assert_int_equal(mrc_bits_count(&ack->refused), refused);
	assert_int_equal(mrc_bits_count(&ack->delivered), 255 - refused);

	beyond.packet.data.fsn = 256;
	beyond.packet.data.una = 255;
	rig_inject(rig, &beyond);
	assert_int_equal(rig->responder.counters->rx_out_of_window, 1);
	assert_int_equal(ack->cumulative_fsn, UINT16_MAX);

	rig_run_for(rig, SECOND);
	assert_int_equal(rig_sent(rig, 255)->fsn, 255);
	assert_int_equal(rig_sent(rig, 255)->una, 255);
	assert_true(rig->sent[256].time > rig->sent[255].time);
	assert_requests(rig->jobs, NONE, job.tag ? OK : NONE);
	jobs_post_receives(&rig->jobs, 2);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_out_of_window, 1);
	assert_int_equal(rig->requester.counters->timeouts, 0);
}

static void case__a_whole_window_is_refused(void **state)
{
	fill_the_window(state, (struct job){MROCE_OP_SEND, .lacks_receive = true}, 255);
}

static void case__a_whole_window_is_acknowledged_behind_a_refusal(void **state)
{
	fill_the_window(state, (struct job){MROCE_OP_WRITE, .tag = 1}, 1);
}

static void case__a_nak_counts_only_while_its_packet_is_outstanding(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_post(rig, MROCE_OP_READ, 1);
	rig_finish(rig);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_service(rig);
	for (uint32_t index = 0; index < 3; index++) {
		struct mrc_ack_fields nak = rig_nak_for(rig, index, MRC_NAK_ACCESS);

		assert_requests(rig->jobs, OK, OK, NONE);
		assert_int_equal(rig->requester.counters->drop_ack_stale, index);
		rig_forge(rig, 0, &nak);
	}
	assert_requests(rig->jobs, OK, OK, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(rig->requester.counters->naks_received, 1);
}

static void case__the_retransmission_draws_a_lost_nak_again(void **state)
{
	struct rig *rig = rig_connect(*state);

	RIG_POST(rig, MROCE_OP_SEND, 100, .receive_length = 50);
	rig->link.acks.drop = ALWAYS;
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig->link.acks.drop = 0;
	assert_events(rig->responder, 1, 0, 0);
	assert_requests(rig->jobs, NONE);
	assert_int_equal(rig_run_to_next_packet(rig)->packet.data.flags, FLAG_A | FLAG_R | FLAG_T);
	rig_deliver(rig, 0, 0);
	assert_int_equal(rig->responder.counters->naks_sent_invalid, 2);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_INVALID);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_LENGTH);
}

struct origin {
	uint16_t fsn;
	uint16_t msn;
	uint16_t csn;
	uint64_t time;
};

/* Every packet of the requester, with its numbers counted from the origin. */
struct trace {
	uint32_t packets[64][7];
	struct mrc_counters counters[2];
};

static void record(const struct rig *rig, struct origin origin, struct trace *trace)
{
	assert_in_range(rig->sent_count, 20, ARRAY_LENGTH(trace->packets));
	for (uint32_t i = 0; i < rig->sent_count; i++) {
		const struct mrc_data_fields *data = rig_sent(rig, i);
		const uint32_t fields[] = {
			(uint16_t)(data->fsn - origin.fsn),
			(uint16_t)(data->una - origin.fsn),
			(uint16_t)(data->msn - origin.msn),
			(uint16_t)(data->csn - origin.csn),
			data->timestamp - (uint32_t)origin.time,
			data->posn,
			data->flags,
		};

		memcpy(trace->packets[i], fields, sizeof(fields));
	}
	trace->counters[0] = *rig->requester.counters;
	trace->counters[1] = *rig->responder.counters;
}

/* Every kind of request, with holes, a lost retransmission and refusals, on a new rig. */
static void play_from(void **state, struct origin origin, struct trace *trace)
{
	assert_int_equal(rig_teardown(state), 0);
	assert_int_equal(rig_setup(state), 0);

	struct rig *rig = *state;

	rig->terms.first_fsn = origin.fsn;
	rig->terms.first_msn = origin.msn;
	rig->terms.first_csn = origin.csn;
	rig->now = origin.time;
	rig_connect(rig);
	for (uint32_t i = 0; i < 18; i++) {
		enum mroce_opcode opcode = i % (MROCE_OP_COMPARE_SWAP + 1);

		RIG_POST(rig, opcode == MROCE_OP_SEND_INVALIDATE ? MROCE_OP_SEND : opcode, 8,
			 .lacks_receive = i >= 10);
	}
	rig_service(rig);
	link_lose(&rig->link, 0, (uint16_t)(origin.fsn + 2));
	link_lose(&rig->link, 0, (uint16_t)(origin.fsn + 3));
	rig_run_to_next_packet(rig);
	link_lose(&rig->link, 0, (uint16_t)(origin.fsn + 3));
	rig_run_for(rig, 3 * RIG_RTO);
	jobs_post_receives(&rig->jobs, UINT32_MAX);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->timeouts, 1);
	assert_true(rig->requester.counters->rnr_cancels_received);
	record(rig, origin, trace);
}

static void case__nothing_changes_when_fsn_msn_csn_or_timestamp_wrap(void **state)
{
	struct trace expected = {0};

	play_from(state, (struct origin){.time = SECOND}, &expected);
	for (uint16_t ahead = 1; ahead <= 24; ahead++) {
		uint16_t first = (uint16_t)-ahead;
		uint64_t time = TIMESTAMP_WRAP - (uint64_t)ahead * ahead * ahead * 200;
		const struct origin origins[] = {
			{first, 0, 0, SECOND}, {0, first, 0, SECOND},	    {0, 0, first, SECOND},
			{0, 0, 0, time},       {first, first, first, time},
		};

		for (size_t i = 0; i < ARRAY_LENGTH(origins); i++) {
			struct trace trace = {0};

			play_from(state, origins[i], &trace);
			assert_memory_equal(&trace, &expected, sizeof(trace));
		}
	}
}

/* Even for a peer that claims to track more, and a queue that completes out of order. */
static void case__far_less_than_half_the_msn_space_is_ever_in_flight(void **state)
{
	struct rig *rig = *state;

	rig->terms.first_msn = 65500;
	rig->terms.limits.message_window = 65536;
	rig->terms.queue_flags = MROCE_QUEUE_UNORDERED_SENDS;
	rig->settings.tx_flows = 8;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, 1, HOST_RING_DEPTH);
	rig_service(rig);
	link_lose(&rig->link, 0, 0);
	assert_int_equal(rig_run_to_next_packet(rig)->packet.data.msn, 65500);
	link_lose(&rig->link, 0, 0);
	rig_run_for(rig, RIG_RTO / 2);
	assert_int_equal(rig->jobs.sent, MRC_MESSAGE_WINDOW - 1);
	assert_int_equal(rig->sent_count, MRC_MESSAGE_WINDOW + 1);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_refused, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(case__a_failed_tag_gives_up_its_fsns_and_the_others_go_on),
		RIG_TEST(case__a_failed_tag_holds_the_windows_very_last_fsn),
		RIG_TEST(case__the_backoff_makes_up_for_an_early_or_lost_rnr_cancel),
		RIG_TEST(case__a_flow_outlives_a_jump_in_delay_from_3_us_to_5_ms),
		RIG_TEST(case__a_whole_window_is_refused),
		RIG_TEST(case__a_whole_window_is_acknowledged_behind_a_refusal),
		RIG_TEST(case__a_nak_counts_only_while_its_packet_is_outstanding),
		RIG_TEST(case__the_retransmission_draws_a_lost_nak_again),
		RIG_TEST(case__nothing_changes_when_fsn_msn_csn_or_timestamp_wrap),
		RIG_TEST(case__far_less_than_half_the_msn_space_is_ever_in_flight),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
