/* Shared receive queues. */
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"
#include "tag_pair.h"

#define QPS 2
#define TAGS 2
#define STREAMS (QPS * TAGS)
#define EACH 20

static struct mroce_srq *srq;

static void renew_srq(uint32_t depth, uint32_t max_buffers)
{
	assert_ok(mroce_srq_create(
		server.context,
		MROCE_OPTIONS(mroce_srq_options, .depth = depth, .max_buffers = max_buffers),
		&srq));
}

static void connect_to_new_srq(uint32_t depth)
{
	renew_srq(depth, 0);
	reconnect(QP(), QP(.srq = srq));
}

/* The receive's id is its buffer's place in the server's region. */
static void offer(uint64_t slot)
{
	struct mroce_receive_request request = {
		.id = slot, .buffer = mroce_mr_buffer(server.mr, slot * LENGTH, LENGTH)};

	assert_returns(mroce_srq_post_receive(srq, &request, 1), 1);
}

static size_t source_of(uint32_t stream, uint32_t index)
{
	return (stream * EACH + index) * LENGTH;
}

static void start_streams(void)
{
	for (uint32_t stream = 0; stream < STREAMS; stream++) {
		uint32_t number = 1 + stream % TAGS;

		if (number == 1)
			reconnect(QP(), QP());
		new_tag(&server, number, TAG(.srq = srq));

		struct mroce_tag *tag = new_tag(&client, number, TAG());

		for (uint32_t i = 0; i < EACH; i++) {
			struct mroce_send_request request = request_for(
				i, MROCE_OP_SEND_IMMEDIATE, source_of(stream, i), LENGTH);

			request.immediate = stream;
			post_on(tag, request);
		}
	}
}

static void serves_streams_from_a_pool_of(uint32_t buffers)
{
	uint32_t next[STREAMS] = {0};

	renew_srq(buffers, 0);
	start_streams();
	for (uint32_t slot = 0; slot < buffers; slot++)
		offer(slot);
	for (uint32_t i = 0; i < STREAMS * EACH; i++) {
		struct mroce_completion completion = next_completion(server.cq);
		uint32_t stream = completion.immediate;

		assert_int_equal(completion.status, MROCE_STATUS_SUCCESS);
		assert_in_range(stream, 0, STREAMS - 1);
		assert_int_equal(completion.tag, 1 + stream % TAGS);
		assert_int_equal(completion.qp_number == mroce_qp_number(server.qp),
				 stream / TAGS == QPS - 1);
		assert_memory_equal(server.bytes + completion.id * LENGTH,
				    client.bytes + source_of(stream, next[stream]++), LENGTH);
		offer(completion.id);
	}
	for (uint32_t i = 0; i < STREAMS * EACH; i++)
		assert_int_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
}

TEST_WITH_LOSS(srq__of_one_buffer_serves_tags_of_several_qps)
{
	serves_streams_from_a_pool_of(1);
}

TEST_WITH_LOSS(srq__of_two_buffers_serves_tags_of_several_qps)
{
	serves_streams_from_a_pool_of(2);
}

TEST_WITH_LOSS(srq__of_three_ordinary_buffers_serves_tags_of_several_qps)
{
	move_region(&server, new_heap_memory(REGION_BYTES));
	serves_streams_from_a_pool_of(3);
}

TEST_WITH_LOSS(srq__of_many_buffers_serves_tags_of_several_qps)
{
	serves_streams_from_a_pool_of(STREAMS * EACH);
}

TEST(srq__serves_writes_and_reads_with_immediate)
{
	connect_to_new_srq(0);
	offer(1);
	offer(2);
	complete(request_for(1, MROCE_OP_WRITE_IMMEDIATE, 0, LENGTH));
	assert_int_equal(expect_completion(&server, 1, MROCE_STATUS_SUCCESS).opcode,
			 MROCE_OP_RECEIVE_WRITE_IMMEDIATE);
	complete(request_for(2, MROCE_OP_READ_IMMEDIATE, 0, LENGTH));
	assert_int_equal(expect_completion(&server, 2, MROCE_STATUS_SUCCESS).opcode,
			 MROCE_OP_RECEIVE_READ_IMMEDIATE);
	assert_zeroed(server.bytes + LENGTH, 2 * LENGTH);
}

TEST(srq__scatters_over_the_most_buffers)
{
	const uint32_t part = 300;
	struct mroce_buffer parts[MROCE_MAX_BUFFERS];
	struct mroce_receive_request request = {
		.id = 2, .buffers = parts, .buffer_count = MROCE_MAX_BUFFERS};

	renew_srq(0, MROCE_MAX_BUFFERS);
	reconnect(QP(), QP(.srq = srq));
	for (uint32_t i = 0; i < MROCE_MAX_BUFFERS; i++)
		parts[i] = mroce_mr_buffer(server.mr, 2 * i * part, part);
	assert_returns(mroce_srq_post_receive(srq, &request, 1), 1);
	complete(request_for(1, MROCE_OP_SEND, 0, MROCE_MAX_BUFFERS * part));
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	for (uint32_t i = 0; i < MROCE_MAX_BUFFERS; i++)
		assert_memory_equal(parts[i].address, client.bytes + i * part, part);
}

TEST(srq__is_full_until_a_tag_takes_a_receive)
{
	struct mroce_receive_request requests[3] = {0};

	connect_to_new_srq(2);
	assert_returns(mroce_srq_post_receive(srq, requests, 3), 2);
	assert_returns(mroce_srq_post_receive(srq, requests, 1), -EAGAIN);
	complete(request_for(1, MROCE_OP_SEND, 0, 0));
	expect_completion(&server, 0, MROCE_STATUS_SUCCESS);
	assert_returns(mroce_srq_post_receive(srq, requests, 3), 1);
}

TEST(srq__that_is_refilled_sends_an_rnr_cancel)
{
	uint64_t received = counter(&client, "rnr_cancels_received");

	renew_srq(0, 0);
	reconnect(QP(), QP(.srq = srq, .settings = "rnr_backoff=15"));
	for (uint32_t id = 0; id < 5; id++) {
		uint64_t brnrs = counter(&client, "brnrs_received");

		post(request_for(id, MROCE_OP_SEND, 0, 1));
		await_counter(&client, "brnrs_received", brnrs, 1);
		offer(id);
		expect_completion(&server, id, MROCE_STATUS_SUCCESS);
		expect_completion(&client, id, MROCE_STATUS_SUCCESS);
	}
	assert_true(counter(&client, "rnr_cancels_received") > received);
}

static void expect_next_qp_to_get(uint64_t slot)
{
	expect_no_completion(&server);
	renew_cq(&client, 0, 0);
	reconnect(QP(), QP(.srq = srq));
	complete(request_for(1, MROCE_OP_SEND, slot * LENGTH, LENGTH));
	expect_completion(&server, slot, MROCE_STATUS_SUCCESS);
	assert_arrived(slot * LENGTH, LENGTH);
}

TEST(srq__loses_only_the_receive_that_a_failing_tag_took)
{
	connect_to_new_srq(0);
	offer(0);
	offer(1);
	post(request_for(1, MROCE_OP_SEND, 0, LENGTH + 1));
	expect_completion(&client, 1, MROCE_STATUS_REMOTE_INVALID);
	expect_completion(&server, 0, MROCE_STATUS_LOCAL_LENGTH);
	expect_failure(&server, MROCE_EVENT_QP_ERROR);
	expect_next_qp_to_get(1);
}

/* The server waits for an MSN that the client skips, so the message after it never completes. */
static void take_a_receive_and_hold_it(void)
{
	renew_srq(0, 0);
	renew_qp(&client, QP());
	renew_qp(&server, QP(.srq = srq));
	offer(0);
	offer(1);
	assert_ok(mroce_qp_attach(server.qp, client.address, mroce_qp_number(client.qp), NULL));
	assert_ok(mroce_qp_attach(client.qp, server.address, mroce_qp_number(server.qp),
				  MROCE_OPTIONS(mroce_attach_options, .sequence.send_msn = 1)));
	complete(request_for(1, MROCE_OP_SEND, 0, 1));
	expect_no_completion(&server);
}

static void expect_held_receive_flushed(void)
{
	struct mroce_completion completion = next_completion(server.cq);

	assert_int_equal(completion.id, 0);
	assert_in_range(completion.status, MROCE_STATUS_FLUSHED, MROCE_STATUS_COMPLETE_FLUSHED);
	expect_next_qp_to_get(1);
}

TEST(srq__receive_that_a_tag_holds_is_flushed_by_a_disconnection)
{
	take_a_receive_and_hold_it();
	assert_ok(mroce_qp_disconnect(server.qp));
	expect_held_receive_flushed();
}

TEST(srq__receive_that_a_tag_holds_is_flushed_by_a_reset)
{
	take_a_receive_and_hold_it();
	assert_ok(mroce_qp_reset(server.qp, 0));
	expect_held_receive_flushed();
}

TEST(srq__receive_that_a_tag_holds_is_flushed_by_its_destruction)
{
	take_a_receive_and_hold_it();
	assert_ok(mroce_qp_destroy(server.qp));
	expect_held_receive_flushed();
}

TEST(srq__is_busy_until_its_tags_are_destroyed)
{
	renew_srq(0, 0);
	new_tag(&server, 1, TAG(.srq = srq));
	assert_returns(mroce_srq_destroy(srq), -EBUSY);
	assert_ok(mroce_qp_destroy(server.qp));
	assert_ok(mroce_srq_destroy(srq));
}

TEST(srq__refuses_bad_arguments)
{
	struct mroce_srq *other;
	struct mroce_tag *tag;

	connect_to_new_srq(0);
	assert_returns(mroce_qp_post_receive(server.qp, &(struct mroce_receive_request){0}, 1),
		       -EINVAL);
	assert_returns(mroce_tag_create(client.qp, 1, &TAG(.srq = srq), &tag), -EINVAL);
	assert_returns(mroce_srq_create(
			       server.context,
			       MROCE_OPTIONS(mroce_srq_options, .depth = MROCE_MAX_QUEUE_DEPTH + 1),
			       &other),
		       -EINVAL);
	assert_returns(mroce_srq_create(server.context,
					MROCE_OPTIONS(mroce_srq_options,
						      .max_buffers = MROCE_MAX_BUFFERS + 1),
					&other),
		       -EINVAL);
}
