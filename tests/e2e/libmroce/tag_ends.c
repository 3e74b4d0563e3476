/* Flushing and destroying one tag. */
#include "by_hand.h"
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"
#include "tag_pair.h"

TEST(tag_flush__ends_that_tag_alone_and_tells_only_the_peer)
{
	struct tag_pair pair = new_tag_pair(1);

	post_on(pair.client, request_for(1, MROCE_OP_SEND, 0, 1));
	await_refusals();
	assert_ok(mroce_tag_flush(pair.client));
	assert_ok(mroce_tag_flush(pair.client));
	expect_on(&client, 1, 1, MROCE_STATUS_FLUSHED);
	post_on(pair.client, request_for(2, MROCE_OP_WRITE, 0, 1));
	expect_on(&client, 1, 2, MROCE_STATUS_FLUSHED);

	struct mroce_event event = expect_event(&server, MROCE_EVENT_TAG_ERROR);

	assert_int_equal(event.tag, 1);
	assert_int_equal(event.flags, 0);
	exercise_all();
	expect_no_event(&client);
	assert_int_equal(query(&client).failed_tags, 1);
}

TEST(tag_flush__of_a_sole_tag_ends_the_qp)
{
	assert_ok(mroce_tag_flush(mroce_qp_first_tag(client.qp)));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	assert_int_equal(query(&client).state, MROCE_QP_CLOSED);
	expect_no_event(&client);
	renew_qps();
	assert_returns(mroce_tag_flush(mroce_qp_first_tag(client.qp)), -ENOTCONN);
}

TEST(tag_destroy__frees_its_number_while_the_qp_is_new_or_once_it_is_reset)
{
	struct mroce_tag *tag;

	assert_ok(mroce_tag_destroy(NULL));
	renew_qps();
	assert_ok(mroce_tag_destroy(new_tag(&client, 1, TAG())));

	struct tag_pair pair = new_tag_pair(1);

	attach_both(NULL, NULL);
	expect_working_tag(pair, 1);
	assert_ok(mroce_tag_destroy(pair.server));
	assert_returns(mroce_tag_create(server.qp, 1, NULL, &tag), -EEXIST);
	assert_ok(mroce_qp_reset(client.qp, 0));
	assert_ok(mroce_qp_reset(server.qp, 0));
	pair.server = new_tag(&server, 1, TAG());
	attach_both(NULL, NULL);
	expect_working_tag(pair, 1);
}

TEST(tag_destroy__lets_go_of_its_queues)
{
	struct mroce_srq *srq;
	struct mroce_cq *cq;

	assert_ok(mroce_srq_create(server.context, NULL, &srq));
	assert_ok(mroce_cq_create(server.context, NULL, &cq));

	struct mroce_tag *tag = new_tag(&server, 1, TAG(.send_cq = cq, .srq = srq));

	post_on(new_tag(&client, 1, TAG()), request_for(1, MROCE_OP_SEND, 0, 1));
	await_refusals();
	assert_returns(mroce_cq_destroy(cq), -EBUSY);
	assert_ok(mroce_tag_destroy(tag));
	assert_ok(mroce_cq_destroy(cq));
	assert_ok(mroce_srq_destroy(srq));
	assert_int_not_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
	assert_int_equal(expect_event(&client, MROCE_EVENT_TAG_ERROR).tag, 1);
	exercise_all();
	expect_no_event(&server);
}

/* Half of the Reads go to ordinary memory. Each new tag gets the rings of the one before. */
TEST_WITH_LOSS(tag_destroy__in_the_midst_of_reads_leaves_their_buffers_alone)
{
	const uint32_t length = REGION_BYTES / 4;
	const size_t offset = REGION_BYTES / 2;
	struct mroce_mr *regions[] = {new_region(client.context, length, 0),
				      register_range(&client, new_heap_memory(length), length, 0)};
	struct mroce_cq *cq;

	renew_qps();
	attach_both(NULL, NULL);
	fill(server.bytes + offset, length);
	for (uint32_t number = 1; number <= 8; number++) {
		struct mroce_mr *mr = regions[number % 2];
		struct mroce_send_request read = request_for(1, MROCE_OP_READ, offset, length);

		assert_ok(mroce_cq_create(client.context, NULL, &cq));
		new_tag(&server, number, TAG());

		struct mroce_tag *tag = new_tag(&client, number, TAG(.send_cq = cq));

		read.buffer = mroce_mr_buffer(mr, 0, length);
		for (uint32_t i = 0; i < 16; i++)
			post_on(tag, read);
		assert_int_equal(next_completion(cq).status, MROCE_STATUS_SUCCESS);
		assert_ok(mroce_tag_destroy(tag));
		assert_ok(mroce_cq_destroy(cq));
		memset(mroce_mr_address(mr), 0, length);
		exercise(MROCE_OP_READ, length);
		assert_zeroed(mroce_mr_address(mr), length);
	}
	expect_no_event(&client);
}

TEST(tag_destroy__of_tag_0_leaves_the_others_but_no_second_connection)
{
	struct tag_pair pair = new_tag_pair(1);
	struct mroce_send_request send = request_for(1, MROCE_OP_SEND, 0, 1);

	post(send);
	post_receive(&client, 2, 0, 1);
	assert_ok(mroce_tag_destroy(mroce_qp_first_tag(client.qp)));
	assert_returns(mroce_qp_post_send(client.qp, &send, 1), -EINVAL);
	assert_int_equal(expect_event(&server, MROCE_EVENT_TAG_ERROR).tag, 0);
	expect_working_tag(pair, 1);
	assert_ok(mroce_qp_reset(client.qp, 0));
	assert_returns(try_attach(&client, NULL), -EINVAL);
	assert_ok(mroce_qp_flush(client.qp));
	assert_ok(mroce_tag_destroy(pair.client));
	assert_ok(mroce_qp_destroy(client.qp));
	expect_no_completion(&client);
}

TEST(tag_error__says_what_was_wrong_with_the_request)
{
	struct tag_pair denied = new_tag_pair(1);
	struct tag_pair too_long = new_tag_pair(2);

	post_on(denied.client, aimed_at(request_for(1, MROCE_OP_WRITE, 0, 1), new_window(1, 0), 0));
	assert_int_equal(expect_event(&server, MROCE_EVENT_TAG_ERROR).flags,
			 MROCE_EVENT_REMOTE_ACCESS);
	post_receive_on(too_long.server, 1, 0, 1);
	post_on(too_long.client, request_for(2, MROCE_OP_SEND, 0, LENGTH));
	assert_int_equal(expect_event(&server, MROCE_EVENT_TAG_ERROR).flags,
			 MROCE_EVENT_INVALID_REQUEST);
}
