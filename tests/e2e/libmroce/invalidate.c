/* Send with invalidate. */
#include "exercise.h"
#include "refusal.h"

#define ALL_RIGHTS (REMOTE_RIGHTS | MROCE_ACCESS_REMOTE_INVALIDATE)

static struct mroce_send_request a_send_against(uint32_t key)
{
	struct mroce_send_request request = request_for(2, MROCE_OP_SEND_INVALIDATE, 0, 0);

	request.remote_key = key;
	return request;
}

static struct mroce_mr *new_invalidated_window(void)
{
	struct mroce_mr *mr = new_window(LENGTH, ALL_RIGHTS);

	post_receive(&server, 8, 0, 0);
	complete(a_send_against(mroce_mr_key(mr)));
	assert_int_equal(expect_completion(&server, 8, MROCE_STATUS_SUCCESS).invalidated_key,
			 mroce_mr_key(mr));
	return mr;
}

TEST(invalidate__ends_the_right_to_write)
{
	is_refused_by_server(
		aimed_at(request_for(2, MROCE_OP_WRITE, 0, LENGTH), new_invalidated_window(), 0));
}

TEST(invalidate__ends_the_right_to_read)
{
	is_refused_by_server(
		aimed_at(request_for(2, MROCE_OP_READ, 0, LENGTH), new_invalidated_window(), 0));
}

TEST(invalidate__ends_the_right_to_atomics)
{
	is_refused_by_server(
		aimed_at(atomic_for(2, MROCE_OP_FETCH_ADD, 0, 1), new_invalidated_window(), 0));
}

TEST(invalidate__leaves_the_region_to_its_owner)
{
	struct mroce_mr *mr = new_invalidated_window();
	struct mroce_receive_request receive = {.id = 2, .buffer = mroce_mr_buffer(mr, 0, LENGTH)};

	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
	complete(request_for(1, MROCE_OP_SEND, MTU, LENGTH));
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(MTU, LENGTH);
	assert_ok(mroce_mr_deregister(mr));
}

TEST_WITH_LOSS(invalidate__spares_the_writes_before_it)
{
	const uint32_t length = 30 * MTU;

	for (int round = 0; round < 20; round++) {
		struct mroce_mr *mr = new_window(length, ALL_RIGHTS);
		struct mroce_send_request requests[] = {
			aimed_at(request_for(1, MROCE_OP_WRITE, MTU, length), mr, 0),
			a_send_against(mroce_mr_key(mr))};

		fill(client.bytes + MTU, length);
		post_receive(&server, 8, 0, 0);
		post_all(requests, 2);
		expect_completion(&server, 8, MROCE_STATUS_SUCCESS);
		assert_arrived(MTU, length);
		expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
		expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	}
}

static void cannot_invalidate(uint32_t key)
{
	post_receive(&server, 8, 0, 0);
	fails_with(a_send_against(key), MROCE_STATUS_REMOTE_ACCESS, MROCE_EVENT_QP_ERROR);
	assert_int_equal(expect_completion(&server, 8, MROCE_STATUS_BAD_INVALIDATE).flags, 0);
}

TEST(invalidate__has_no_right_to_its_region)
{
	cannot_invalidate(mroce_mr_key(server.mr));
	reconnect(QP(), QP());
	exercise(MROCE_OP_WRITE, LENGTH);
}

TEST(invalidate__has_a_wrong_key)
{
	cannot_invalidate(mroce_mr_key(new_window(LENGTH, ALL_RIGHTS)) ^ 1U << 31);
}

TEST(invalidate__comes_a_second_time)
{
	cannot_invalidate(mroce_mr_key(new_invalidated_window()));
}

TEST_IN(PLAIN | SHARED, invalidate__names_a_region_of_another_context)
{
	struct mroce_context *other = open_context(&server);

	cannot_invalidate(mroce_mr_key(new_region(other, LENGTH, ALL_RIGHTS)));
	mroce_context_close(other);
}
