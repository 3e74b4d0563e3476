/* Linked requests, held tags and empty Writes. */
#include "fixture.h"

static struct mroce_send_request write_of(uint64_t id)
{
	return request_for(id, MROCE_OP_WRITE, id, 1);
}

static struct mroce_send_request linked(struct mroce_send_request request)
{
	request.flags |= MROCE_REQUEST_LINKED;
	return request;
}

static uint32_t hold(bool is_held)
{
	return mroce_tag_hold_sends(mroce_qp_first_tag(client.qp), is_held);
}

TEST(linked__requests_are_taken_only_with_their_last)
{
	struct mroce_send_request requests[] = {linked(write_of(0)), write_of(1),
						linked(write_of(2)), linked(write_of(3)),
						write_of(4)};

	requests[4].opcode = MROCE_OP_RECEIVE;
	assert_returns(mroce_qp_post_send(client.qp, requests, 5), 2);
	assert_returns(mroce_qp_post_send(client.qp, requests + 2, 3), -EINVAL);
	assert_returns(mroce_qp_post_send(client.qp, requests + 2, 2), -EINVAL);
	assert_contains(mroce_error_message(), "cannot be linked");
	assert_returns(mroce_qp_post_send(client.qp, requests, 0), 0);
	expect_completion(&client, 0, MROCE_STATUS_SUCCESS);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	complete(write_of(5));
	assert_arrived(0, 2);
	assert_zeroed(server.bytes + 2, 3);
}

TEST(linked__requests_that_do_not_all_fit_take_no_room)
{
	const struct mroce_send_request requests[] = {linked(write_of(0)), linked(write_of(1)),
						      write_of(2)};

	reconnect(QP(.send_depth = 2), QP());
	assert_returns(mroce_qp_post_send(client.qp, requests, 3), -EAGAIN);
	post_all(requests + 1, 2);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	assert_zeroed(server.bytes, 1);
}

TEST(hold__lets_earlier_requests_finish_and_starts_no_other)
{
	post(request_for(1, MROCE_OP_SEND, 0, 0));
	assert_int_equal(hold(true), 1);
	post(write_of(2));
	await_refusals();
	assert_int_equal(hold(true), 1);
	post_receive(&server, 1, 0, 0);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_int_equal(hold(true), 0);
	assert_zeroed(server.bytes + 2, 1);
	assert_int_equal(hold(false), 0);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(2, 1);
}

TEST(hold__puts_off_a_flush)
{
	hold(true);
	post(write_of(1));
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_no_completion(&client);
	hold(false);
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
}

TEST(hold__ends_with_a_reset_which_drops_what_was_held)
{
	hold(true);
	post(write_of(1));
	assert_ok(mroce_qp_reset(client.qp, 0));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	renew_qp(&server, QP());
	connect_qps();
	complete(write_of(2));
	assert_zeroed(server.bytes + 1, 1);
}

TEST_WITH_LOSS(empty_writes__complete_as_writes_with_any_key)
{
	reconnect(QP(.flags = MROCE_QUEUE_EMPTY_WRITES | MROCE_QUEUE_SERIAL_WRITES), QP());
	for (uint32_t i = 0; i < 4; i++) {
		struct mroce_send_request empty = {.id = i,
						   .opcode = MROCE_OP_WRITE,
						   .remote_key = i / 2,
						   .flags = i % 2 ? MROCE_REQUEST_INLINE : 0};
		struct mroce_completion completion = complete(empty);

		assert_int_equal(completion.opcode, MROCE_OP_WRITE);
		assert_int_equal(completion.length, 0);
	}
	expect_working_connection();
}
