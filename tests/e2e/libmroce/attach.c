/* QPs that are connected by hand, and reset. */
#include <poll.h>

#include "by_hand.h"
#include "exercise.h"
#include "refusal.h"
#include "tag_pair.h"

TEST_WITH_LOSS(attach__connects_with_defaults)
{
	renew_qps();
	attach_both(NULL, NULL);

	struct mroce_qp_info info = query(&client);

	assert_int_equal(info.state, MROCE_QP_CONNECTED);
	assert_int_equal(info.peer_number, mroce_qp_number(server.qp));
	assert_int_equal(info.mtu, 1024);
	exercise_all();
}

TEST_WITH_LOSS(attach__starts_just_before_the_numbers_wrap)
{
	const struct mroce_sequence forth = {65530, 65533, 7, 9};
	const struct mroce_sequence back = {7, 9, 65530, 65533};

	renew_qps();

	struct tag_pair inherits = new_tag_pair(1);
	struct tag_pair differs = {new_tag(&client, 2, TAG(.sequence = &back)),
				   new_tag(&server, 2, TAG(.sequence = &forth))};

	attach_both(TERMS(.sequence = forth, .mtu = MTU), TERMS(.sequence = back, .mtu = MTU));
	exercise_all();
	expect_working_tag(inherits, 1);
	expect_working_tag(differs, 2);
	expect_working_tag(new_tag_pair(3), 3);
}

TEST(attach__keeps_to_the_limits_of_the_peer)
{
	renew_qps();
	attach_both(TERMS(.peer_flows = 2, .peer_window = 1, .peer_reads = 3), NULL);
	assert_int_equal(query(&client).flows, 2);
	assert_int_equal(query(&client).max_reads, 3);
	post(request_for(1, MROCE_OP_SEND, 0, 0));
	post(request_for(2, MROCE_OP_WRITE, 0, 1));
	await_refusals();
	assert_zeroed(server.bytes, 1);
	post_receive(&server, 1, 0, 0);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
}

TEST_WITH_LOSS(attach__that_overrates_the_peer_has_its_reads_held_back)
{
	const uint32_t count = 40;

	renew_qp(&client, QP());
	renew_qp(&server, QP(.settings = "max_served_reads=2"));
	attach_both(TERMS(.peer_reads = count), NULL);
	fill(server.bytes, count * LENGTH);
	for (uint32_t i = 0; i < count; i++)
		post(request_for(i, MROCE_OP_READ, i * LENGTH, LENGTH));
	for (uint32_t i = 0; i < count; i++)
		expect_completion(&client, i, MROCE_STATUS_SUCCESS);
	assert_arrived(0, count * LENGTH);
	assert_null(memchr(client.bytes, 0, count * LENGTH));
}

TEST_WITH_LOSS(attach__waits_for_a_peer_that_is_late)
{
	uint64_t hrnrs = counter(&client, "hrnrs_received");

	renew_qps();
	assert_ok(try_attach(&client, NULL));
	post(request_for(1, MROCE_OP_WRITE, 0, LENGTH));
	await_counter(&client, "hrnrs_received", hrnrs, 3);
	expect_no_completion(&client);
	assert_zeroed(server.bytes, LENGTH);
	assert_ok(try_attach(&server, NULL));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, LENGTH);
}

TEST(attach__with_unequal_mtus_draws_a_bad_response)
{
	renew_qps();
	attach_both(TERMS(.mtu = 2048), TERMS(.mtu = 1024));
	post(request_for(1, MROCE_OP_READ, 0, 2048));
	expect_completion(&client, 1, MROCE_STATUS_BAD_RESPONSE);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
}

TEST(attach__fails_at_both_ends_by_a_nak_alone)
{
	renew_qps();
	attach_both(NULL, NULL);
	is_refused_by_server(
		aimed_at(request_for(2, MROCE_OP_WRITE, 0, LENGTH), new_window(LENGTH, 0), 0));
}

TEST(attach__refuses_bad_arguments)
{
	assert_returns(try_attach(&client, NULL), -EISCONN);
	renew_qps();
	assert_returns(try_attach(&client, TERMS(.mtu = 1500)), -EINVAL);
	assert_returns(try_attach(&client, TERMS(.mtu = 2 * MTU)), -EMSGSIZE);
	assert_returns(mroce_qp_attach(client.qp, "203.0.113.1", 2, NULL), -ENETUNREACH);
	assert_returns(mroce_qp_attach(client.qp, NULL, 2, NULL), -ENXIO);
	assert_int_equal(query(&client).state, MROCE_QP_NEW);
	connect_qps();
	expect_working_connection();
}

static void reset_both(uint32_t flags)
{
	assert_ok(mroce_qp_reset(client.qp, flags));
	assert_ok(mroce_qp_reset(server.qp, flags));
}

TEST(reset__makes_a_qp_and_its_tags_as_new)
{
	struct tag_pair pair = new_tag_pair(1);

	for (int round = 0; round < 10; round++) {
		uint32_t number = mroce_qp_number(client.qp);

		expect_working_tag(pair, 1);
		exercise(MROCE_OP_READ_IMMEDIATE, LENGTH);
		post(request_for(1, MROCE_OP_SEND, 0, LENGTH));
		post_receive(&client, 2, 0, 0);
		post_on(pair.client, request_for(3, MROCE_OP_SEND, 0, 0));
		reset_both(0);
		expect_no_completion(&client);
		expect_no_event(&server);
		assert_int_not_equal(mroce_qp_number(client.qp), number);
		assert_int_equal(query(&client).state, MROCE_QP_NEW);
		assert_returns(mroce_qp_post_send(client.qp, &(struct mroce_send_request){0}, 1),
			       -ENOTCONN);
		connect_qps();
	}
}

TEST(reset__disconnects_and_later_events_still_come)
{
	assert_ok(mroce_qp_reset(client.qp, 0));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	assert_ok(mroce_qp_reset(server.qp, 0));
	connect_qps();
	assert_ok(mroce_qp_disconnect(server.qp));
	expect_event(&client, MROCE_EVENT_DISCONNECTED);
}

TEST(reset__revives_a_failed_qp_and_drops_its_events)
{
	struct pollfd event = {.fd = mroce_context_fd(server.context), .events = POLLIN};

	post(aimed_at(request_for(1, MROCE_OP_WRITE, 0, 1), new_window(1, 0), 0));
	expect_completion(&client, 1, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(poll(&event, 1, PATIENCE_MS), 1);
	reset_both(0);
	expect_no_event(&client);
	expect_no_event(&server);
	assert_int_equal(query(&client).failed_tags, 0);
	connect_qps();
	exercise_all();
}

TEST(reset__keeps_the_number_if_asked)
{
	uint32_t number = mroce_qp_number(client.qp);

	reset_both(MROCE_RESET_KEEP_NUMBER);
	assert_int_equal(mroce_qp_number(client.qp), number);
	attach_both(NULL, NULL);
	expect_working_connection();
}

TEST(reset__refuses_unknown_flags_and_a_qp_that_is_connecting)
{
	assert_returns(mroce_qp_reset(client.qp, 1U << 31), -EINVAL);
	renew_qps();

	struct dial *dial = dial_start(listener, (struct mroce_connect_options){0});
	uint64_t request = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request;

	assert_returns(mroce_qp_reset(client.qp, 0), -EBUSY);
	assert_ok(mroce_qp_accept(server.qp, request, NULL));
	assert_int_equal(dial_finish(dial, NULL), 0);
	expect_working_connection();
}
