/* What a tag's farewell says when it ends, and what the peer makes of that. */
#include "../support/rig.h"

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	rig->terms.first_msn = UINT16_MAX;
	return rig_connect_spread(rig);
}

/* Returns the tag that was told. */
static struct tag *pass_farewell(const struct host *from, struct host *to, uint8_t number)
{
	to->tags[number].peer_farewell = tag_farewell(&from->tags[number]);
	to->tags[number].has_peer_farewell = true;
	return &to->tags[number];
}

static void tag_farewell__stands_in_for_lost_acknowledgments_and_a_lost_nak(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->link.acks.drop = ALWAYS;
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1, .remote_key = HOST_BAD_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_requests(rig->jobs, NONE, NONE, NONE);
	tag_on_peer_failed(pass_farewell(&rig->responder, &rig->requester, 1));
	rig->link.acks.drop = 0;
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_REMOTE_ACCESS, FLUSHED, OK);
	assert_events(rig->requester, 0, 0, 1);
	/* The Send's FSN is still owed to its flow, but its buffer has been given back. */
	assert_int_equal(rig->sent_count, 5);
	assert_int_equal(rig->sent[4].packet.flow, 0);
	assert_int_equal(rig->sent[4].packet.payload_length, 0);
}

static void tag_farewell__completes_a_read_with_immediate_that_was_never_acknowledged(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->link.response_acks.drop = ALWAYS;
	rig_post_many(rig, MROCE_OP_READ_IMMEDIATE, 100, 2);
	rig_run_for(rig, RIG_DELAY);
	rig_hold(rig, FRAME_RESPONSE, 1, 0);
	rig_run_for(rig, RIG_ROUND_TRIP);
	endpoint_end(&rig->requester.endpoint);
	pass_farewell(&rig->requester, &rig->responder, 0);
	endpoint_end(&rig->responder.endpoint);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, FLUSHED);
	assert_receives(rig->jobs, OK, FLUSHED);
	assert_events(rig->responder, 0, 0, 0);
}

static void tag_on_peer_failed__frees_the_receives_and_atomics_that_waited(void **state)
{
	struct rig *rig = *state;

	rig->terms.uses_srq = true;
	rig->settings.work_timeout = RIG_RTO / 2;
	RIG_POST(connect_two_tags(state), MROCE_OP_SEND, 2 * RIG_MTU, .tag = 1);
	RIG_POST(rig, MROCE_OP_FETCH_ADD, 8, .tag = 1);
	rig_service(rig);
	link_lose(&rig->link, 1, 0);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_TIMEOUT, FLUSHED);
	assert_receives(rig->jobs, NONE, NONE);
	assert_int_equal(rig->responder.endpoint.waiting_atomics, 1);
	tag_on_peer_failed(pass_farewell(&rig->requester, &rig->responder, 1));
	rig_settle(rig);
	assert_receives(rig->jobs, FLUSHED, NONE);
	assert_int_equal(rig->responder.endpoint.waiting_atomics, 0);
	assert_int_equal(jobs_executions(&rig->jobs, 1), 0);
	assert_events(rig->responder, 0, 0, 1);
}

/* §5.2.6 */
static void endpoint_end__with_no_farewell_to_come_only_a_nak_tells_the_peer(void **state)
{
	struct rig *rig = connect_two_tags(state);

	endpoint_end(&rig->responder.endpoint);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
}

static void endpoint_end__before_its_farewell_arrives_packets_are_only_refused(void **state)
{
	struct rig *rig = connect_two_tags(state);

	rig->responder.endpoint.terms.has_farewell = true;
	endpoint_end(&rig->responder.endpoint);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_run_for(rig, RIG_RTO);
	assert_true(mrc_is_brnr(rig->last_reply.packet.ack.status));
	assert_int_equal(rig->responder.counters->naks_sent, 0);
	pass_farewell(&rig->responder, &rig->requester, 0);
	endpoint_end(&rig->requester.endpoint);
	rig_settle(rig);
	assert_requests(rig->jobs, FLUSHED);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(tag_farewell__stands_in_for_lost_acknowledgments_and_a_lost_nak),
		RIG_TEST(tag_farewell__completes_a_read_with_immediate_that_was_never_acknowledged),
		RIG_TEST(tag_on_peer_failed__frees_the_receives_and_atomics_that_waited),
		RIG_TEST(endpoint_end__with_no_farewell_to_come_only_a_nak_tells_the_peer),
		RIG_TEST(endpoint_end__before_its_farewell_arrives_packets_are_only_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
