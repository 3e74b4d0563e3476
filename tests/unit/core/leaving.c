/* What a QP or tag still does for its peer once its application has finished with it. */
#include "../support/rig.h"

/* Any use of the client's queues or memory would crash from here on. */
static bool retire(struct host *host)
{
	bool lingers = endpoint_retire(&host->endpoint);

	host->has_retired = true;
	host->tables.pieces[0] = NULL;
	return lingers;
}

/* The responder has seen the last message complete, and the requester has heard nothing. */
static struct rig *lose_the_last_acknowledgment(void **state)
{
	struct rig *rig = *state;

	rig->settings.hrnr_timeout = 10 * RIG_RTO;
	rig_connect(rig)->link.acks.drop = ALWAYS;
	rig_post(rig, MROCE_OP_SEND, 3 * RIG_MTU);
	rig_run_for(rig, RIG_ROUND_TRIP);
	rig->link.acks.drop = 0;
	assert_receives(rig->jobs, OK);
	assert_requests(rig->jobs, NONE);
	return rig;
}

static void endpoint_retire__acknowledges_the_last_message_again(void **state)
{
	struct rig *rig = lose_the_last_acknowledgment(state);

	assert_true(retire(&rig->responder));
	rig_finish(rig);
	assert_true(rig->responder.counters->rx_duplicate);
}

static void endpoint_unpublish__leaves_that_message_to_fail(void **state)
{
	struct rig *rig = lose_the_last_acknowledgment(state);

	assert_true(retire(&rig->responder));
	endpoint_unpublish(&rig->responder.tables, &rig->responder.qp);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

static void endpoint_end__acknowledges_the_last_message_again(void **state)
{
	struct rig *rig = lose_the_last_acknowledgment(state);

	endpoint_end(&rig->responder.endpoint);
	rig_finish(rig);
}

static void endpoint_retire__refuses_new_data_until_it_has_gone(void **state)
{
	struct rig *rig = lose_the_last_acknowledgment(state);

	assert_true(retire(&rig->responder));
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_post(rig, MROCE_OP_FETCH_ADD, 8);
	rig_run_for(rig, 20 * RIG_RTO);
	assert_requests(rig->jobs, OK, NONE, NONE, NONE);
	endpoint_unpublish(&rig->responder.tables, &rig->responder.qp);
	rig_settle(rig);
	assert_requests(rig->jobs, OK, MROCE_STATUS_RNR_RETRY_EXCEEDED, FLUSHED, FLUSHED);
	assert_receives(rig->jobs, OK, NONE, NONE, NONE);
	assert_true(jobs_is_untouched(&rig->jobs, 1) && jobs_is_untouched(&rig->jobs, 2));
	assert_int_equal(jobs_executions(&rig->jobs, 3), 0);
}

static void endpoint_retire__takes_no_late_response_or_nak(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_READ, 1);
	rig_finish(rig);
	rig_post(rig, MROCE_OP_READ, 1);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .remote_key = HOST_BAD_KEY);
	rig_run_for(rig, RIG_DELAY);
	assert_true(retire(&rig->requester));
	for (struct frame *frame; (frame = link_take_first(&rig->link));)
		rig_arrive(rig, frame);
	assert_int_equal(rig->responder.counters->naks_sent_access, 1);
	assert_int_equal(rig->requester.counters->naks_sent, 0);
	assert_int_equal(rig->requester.counters->drop_unexpected, 1);
	assert_true(jobs_is_untouched(&rig->jobs, 1));
}

static void endpoint_retire__is_only_for_a_receiver_with_no_farewell(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_SEND, 1);
	rig_finish(rig);
	rig->responder.endpoint.terms.has_farewell = true;
	assert_false(retire(&rig->requester));
	assert_false(retire(&rig->responder));
	assert_null(receiver_find_qp(&rig->requester.device.receiver, RIG_REQUESTER_QP));
	assert_null(receiver_find_qp(&rig->responder.device.receiver, RIG_RESPONDER_QP));
}

static struct rig *connect_two_tags(void **state)
{
	struct rig *rig = *state;

	rig->terms.tags = 2;
	return rig_connect(rig);
}

/* The packets of both tags share a flow, so one that was left in it would hold the other up. */
static void tag_discard__completes_nothing_and_frees_the_flow(void **state)
{
	struct rig *rig = connect_two_tags(state);
	struct mrc_ring_header *sends = &rig->requester.client.sends[0].header;

	rig_post(rig, MROCE_OP_WRITE, 4 * RIG_MTU);
	rig_post(rig, MROCE_OP_READ, RIG_MTU);
	rig_service(rig);
	link_lose(&rig->link, 0, 0);
	tag_discard(&rig->requester.tags[0]);
	/* As if the ring's memory had gone to something else. */
	memset(sends, 1, sizeof(*sends));

	struct mrc_ring_header reused = *sends;

	RIG_POST(rig, MROCE_OP_SEND, 4 * RIG_MTU, .tag = 1);
	rig_settle(rig);
	assert_requests(rig->jobs, NONE, NONE, OK);
	assert_true(jobs_is_untouched(&rig->jobs, 1));
	assert_memory_equal(sends, &reused, sizeof(reused));
	assert_int_equal(rig->requester.tags[0].requests.next_order, 2);
	assert_events(rig->requester, 0, 0, 0);
}

static void tag_discard__gives_back_only_the_receives_drawn_from_an_srq(void **state)
{
	struct rig *rig = *state;

	rig->terms.uses_srq = true;
	RIG_POST(connect_two_tags(state), MROCE_OP_SEND, 2 * RIG_MTU, .tag = 1);
	rig_service(rig);
	rig_deliver(rig, 0, 0);
	tag_discard(&rig->responder.tags[1]);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_settle(rig);
	assert_receives(rig->jobs, FLUSHED, OK);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION, OK);
}

static void tag_flush__reports_nothing_and_spares_the_others(void **state)
{
	struct rig *rig = connect_two_tags(state);

	RIG_POST(rig, MROCE_OP_SEND, 1, .lacks_receive = true);
	rig_run_for(rig, RIG_RTO);
	tag_flush(&rig->requester.tags[0]);
	rig_post(rig, MROCE_OP_WRITE, 1);
	RIG_POST(rig, MROCE_OP_SEND, 1, .tag = 1);
	rig_settle(rig);
	assert_requests(rig->jobs, FLUSHED, FLUSHED, OK);
	assert_events(rig->requester, 0, 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(endpoint_retire__acknowledges_the_last_message_again),
		RIG_TEST(endpoint_unpublish__leaves_that_message_to_fail),
		RIG_TEST(endpoint_end__acknowledges_the_last_message_again),
		RIG_TEST(endpoint_retire__refuses_new_data_until_it_has_gone),
		RIG_TEST(endpoint_retire__takes_no_late_response_or_nak),
		RIG_TEST(endpoint_retire__is_only_for_a_receiver_with_no_farewell),
		RIG_TEST(tag_discard__completes_nothing_and_frees_the_flow),
		RIG_TEST(tag_discard__gives_back_only_the_receives_drawn_from_an_srq),
		RIG_TEST(tag_flush__reports_nothing_and_spares_the_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
