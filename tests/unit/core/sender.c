/* NAKs, HRNRs, and the other ways in which a sender's work ends early (§5). */
#include "../support/rig.h"

static void expect_nak(void **state, struct job flawed, uint8_t nak, enum mroce_status status)
{
	struct rig *rig = rig_connect(*state);

	rig_post_many(rig, MROCE_OP_SEND, 1500, 2);
	flawed.length = 100;
	rig_post_job(rig, flawed);
	rig_post_many(rig, MROCE_OP_WRITE, 20 * RIG_MTU, 2);
	rig_service(rig);
	for (uint16_t fsn = 0; fsn <= 4; fsn++)
		rig_deliver(rig, 0, fsn);
	assert_int_equal(rig->last_reply.packet.ack.status, nak);

	uint32_t sent = rig->sent_count;

	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, 2, status);
	assert_int_equal(rig->sent_count, sent);
}

static void sender_on_nak__invalid_request(void **state)
{
	expect_nak(state, (struct job){.opcode = MROCE_OP_SEND, .receive_length = 99}, 0x61,
		   MROCE_STATUS_REMOTE_INVALID);
}

static void sender_on_nak__access_error(void **state)
{
	expect_nak(state, (struct job){.opcode = MROCE_OP_WRITE, .remote_key = HOST_BAD_KEY}, 0x62,
		   MROCE_STATUS_REMOTE_ACCESS);
}

static void sender_on_nak__operational_error(void **state)
{
	expect_nak(state, (struct job){.opcode = MROCE_OP_SEND, .receive_key = HOST_BAD_KEY}, 0x63,
		   MROCE_STATUS_REMOTE_OPERATION);
}

static void sender_on_nak__unknown_status(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_service(rig);

	struct mrc_ack_fields nak = rig_nak_for(rig, 0, 0x9e);

	rig_forge(rig, 0, &nak);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_REMOTE_OPERATION);
}

/* §5.3.3 */
static void sender_on_nak__earlier_messages_recover_and_later_ones_are_flushed(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	rig_post(rig, MROCE_OP_SEND, 1);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .remote_key = HOST_BAD_KEY);
	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	rig_service(rig);
	rig_deliver(rig, 2, 0);
	rig_deliver(rig, 1, 0);
	link_lose_all(&rig->link);
	assert_int_equal(rig->jobs.sent, 0);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, 1, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(rig->jobs.statuses[2], MROCE_STATUS_COMPLETE_FLUSHED);
	assert_int_equal(rig->jobs.statuses[3], MROCE_STATUS_FLUSHED);
	assert_int_equal(rig->jobs.statuses[4], MROCE_STATUS_FLUSHED);
	assert_int_equal(rig->sent_count, 5);
	assert_true(stream_has_ended(&rig->requester.tags[0].requests));
}

/* The next message's NAK 63 comes first, but must not take the blame. */
static void sender_on_nak__a_lost_one_is_drawn_again(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	RIG_POST(rig, MROCE_OP_WRITE, 1, .remote_key = HOST_BAD_KEY);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_service(rig);
	rig->link.acks.drop = ALWAYS;
	rig_deliver(rig, 0, 0);
	rig->link.acks.drop = 0;
	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(rig_times_sent(rig, 0, 0), 2);
	assert_int_equal(rig_times_sent(rig, 1, 0), 1);
}

static void sender_on_nak__ignored_unless_it_names_a_packet_in_flight(void **state)
{
	static const uint8_t statuses[] = {0x2f, 0x60, 0x61, 0x62, 0x63};
	static const struct {
		uint16_t flow, fsn, msn;
		uint8_t tag;
	} names[] = {
		{1, 0, 1, 0},	/* acknowledged */
		{2, 1, 2, 0},	/* never sent */
		{2, 256, 2, 0}, /* never sent, in the same place of the tracker */
		{2, 0, 0, 0},	/* another packet's MSN */
		{2, 0, 2, 1},	/* another tag */
		{5, 0, 2, 0},	/* an idle flow */
	};
	struct rig *rig = rig_connect_spread(*state);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 3);
	rig_service(rig);
	rig_deliver(rig, 1, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(statuses); i++) {
		for (size_t j = 0; j < ARRAY_LENGTH(names); j++) {
			struct mrc_ack_fields nak = rig_nak_for(rig, 2, statuses[i]);

			nak.cumulative_fsn = nak.max_fsn = names[j].fsn;
			nak.cdmsn = names[j].msn;
			nak.tag = names[j].tag;
			assert_int_equal(rig_forge(rig, names[j].flow, &nak), 0);
		}
	}
	assert_int_equal(rig->requester.counters->drop_ack_stale,
			 ARRAY_LENGTH(statuses) * ARRAY_LENGTH(names));
	rig_finish(rig);
}

/* §5.2.1 */
static void sender_on_nak__unsupported_flows_are_given_up(void **state)
{
	struct rig *rig = *state;

	rig->settings.rx_flows = 3;
	rig_post_many(rig_connect_spread(*state), MROCE_OP_SEND, 50 * RIG_MTU, 6);

	uint32_t first_flight = rig_service(rig);

	assert_int_equal(first_flight, 8 * 16);
	rig_finish(rig);
	assert_int_equal(rig->sender->window.flows, 3);
	assert_int_equal(rig->sent_count, 300 + 5 * 16);
	for (uint32_t i = first_flight; i < rig->sent_count; i++)
		assert_in_range(rig->sent[i].packet.flow, 0, 2);
}

/* §7.3: flow 0 is always present. */
static void sender_on_nak__flow_0_is_never_given_up(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	rig_service(rig);
	link_lose(&rig->link, 1, 0);
	for (uint16_t flow = 0; flow < 2; flow++) {
		struct mrc_ack_fields nak = rig_nak_for(rig, flow, MRC_NAK_FLOW);

		rig_forge(rig, flow, &nak);
		assert_int_equal(rig->sender->window.flows, flow ? 1 : 8);
	}
	rig_finish(rig);
}

static void sender_on_nak__hrnr_holds_everything_for_its_backoff(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	rig->link.controls.drop = ALWAYS;
	rig->responder.qp.state = MRC_QP_CREATED;
	rig->responder.config.hrnr_backoff = 10;
	rig_post_many(rig, MROCE_OP_SEND, 1, 4);
	rig_run_for(rig, 2 * RIG_DELAY);
	assert_int_equal(rig->last_reply.packet.ack.status, 0x2a);

	uint64_t refused_at = rig->now;

	rig->responder.qp.state = MRC_QP_READY;
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_run_to_next_packet(rig)->time, refused_at + 5120 * MICROSECOND);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->hrnrs_received, 4);
}

/* §5.2.3: "If the QP does not exist, repeated RNR will identify the failure." */
static void sender_on_nak__endless_hrnrs_end_at_hrnr_timeout(void **state)
{
	struct rig *rig = *state;

	rig->settings.hrnr_timeout = 100 * MILLISECOND;
	rig->settings.retry_timeout = 10 * MILLISECOND;
	rig->settings.max_rto = MILLISECOND;
	rig->settings.hrnr_backoff = 10;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, 1, 2);
	rig->responder.qp.state = MRC_QP_FREE;
	rig_run_for(rig, 99 * MILLISECOND);
	assert_int_equal(rig->jobs.sent, 0);
	rig_run_for(rig, 10 * MILLISECOND);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

static void take_farewell(struct rig *rig, uint16_t cdmsn, uint8_t nak)
{
	rig->requester.tags[0].peer_farewell = (struct farewell){.cdmsn = cdmsn, .nak = nak};
	rig->requester.tags[0].has_peer_farewell = true;
	endpoint_end(&rig->requester.endpoint);
}

/* Of six messages, with MSNs from 65535 on, four leave and `arrived` arrive. None is answered. */
static struct rig *close_peer(void **state, uint16_t arrived, uint16_t cdmsn, uint8_t nak)
{
	struct rig *rig = *state;

	rig->terms.first_msn = 65535;
	rig->settings.fast_start_burst = 4;
	rig->link.acks.drop = ALWAYS;
	rig_post_many(rig_connect(rig), MROCE_OP_SEND, 1, 6);
	rig_service(rig);
	for (uint16_t fsn = 0; fsn < arrived; fsn++)
		rig_deliver(rig, 0, fsn);
	link_lose_all(&rig->link);
	take_farewell(rig, cdmsn, nak);
	assert_int_equal(rig_service(rig), 0);
	assert_int_equal(rig->deadline, NEVER);
	return rig;
}

static void sender_on_peer_closed__messages_up_to_the_cdmsn_succeed(void **state)
{
	jobs_expect_failure(&close_peer(state, 2, 0, 0)->jobs, 2, MROCE_STATUS_FLUSHED);
}

static void sender_on_peer_closed__nothing_had_arrived(void **state)
{
	jobs_expect_failure(&close_peer(state, 0, 65534, 0)->jobs, 0, MROCE_STATUS_FLUSHED);
}

static void sender_on_peer_closed__its_nak_fails_the_next_message(void **state)
{
	jobs_expect_failure(&close_peer(state, 1, 65535, 0x61)->jobs, 1,
			    MROCE_STATUS_REMOTE_INVALID);
}

static void sender_on_peer_closed__an_unsent_message_never_succeeds(void **state)
{
	jobs_expect_failure(&close_peer(state, 4, 100, 0)->jobs, 4, MROCE_STATUS_FLUSHED);
}

static void sender_on_peer_closed__later_work_is_flushed(void **state)
{
	struct rig *rig = rig_connect(*state);

	take_farewell(rig, 65535, 0);
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_service(rig), 0);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_FLUSHED);
}

static void sender_fail_message__earlier_messages_still_go(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_SEND, 40 * RIG_MTU);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .local_key = HOST_BAD_KEY);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, 1, MROCE_STATUS_LOCAL_PROTECTION);
	assert_int_equal(rig->sent_count, 40);
}

static void sender_abort__late_acknowledgments_change_nothing(void **state)
{
	struct rig *rig = rig_connect_spread(*state);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 3);
	rig_service(rig);
	rig_deliver(rig, 0, 0);
	endpoint_end(&rig->requester.endpoint);
	rig_settle(rig);
	assert_int_equal(rig->requester.counters->acks_received, 3);
	jobs_expect_failure(&rig->jobs, 1, MROCE_STATUS_FLUSHED);
}

static void sender_connect__no_memory(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_responder = true;
	rig_connect(rig);
	heap_fail_allocation(1);
	assert_fails(rig_connect_host(rig, &rig->responder), ENOMEM, "out of memory");
	assert_int_equal(rig->responder.qp.state, MRC_QP_CREATED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(sender_on_nak__invalid_request),
		RIG_TEST(sender_on_nak__access_error),
		RIG_TEST(sender_on_nak__operational_error),
		RIG_TEST(sender_on_nak__unknown_status),
		RIG_TEST(sender_on_nak__earlier_messages_recover_and_later_ones_are_flushed),
		RIG_TEST(sender_on_nak__a_lost_one_is_drawn_again),
		RIG_TEST(sender_on_nak__ignored_unless_it_names_a_packet_in_flight),
		RIG_TEST(sender_on_nak__unsupported_flows_are_given_up),
		RIG_TEST(sender_on_nak__flow_0_is_never_given_up),
		RIG_TEST(sender_on_nak__hrnr_holds_everything_for_its_backoff),
		RIG_TEST(sender_on_nak__endless_hrnrs_end_at_hrnr_timeout),
		RIG_TEST(sender_on_peer_closed__messages_up_to_the_cdmsn_succeed),
		RIG_TEST(sender_on_peer_closed__nothing_had_arrived),
		RIG_TEST(sender_on_peer_closed__its_nak_fails_the_next_message),
		RIG_TEST(sender_on_peer_closed__an_unsent_message_never_succeeds),
		RIG_TEST(sender_on_peer_closed__later_work_is_flushed),
		RIG_TEST(sender_fail_message__earlier_messages_still_go),
		RIG_TEST(sender_abort__late_acknowledgments_change_nothing),
		RIG_TEST(sender_connect__no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
