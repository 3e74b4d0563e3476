/* Work that is posted, and then fails. */
#include "refusal.h"

static struct mroce_send_request a_write(void)
{
	return request_for(2, MROCE_OP_WRITE, 0, LENGTH);
}

static struct mroce_send_request a_write_to(const struct mroce_mr *mr, int64_t offset)
{
	return aimed_at(a_write(), mr, offset);
}

static void is_refused_locally(struct mroce_buffer buffer)
{
	struct mroce_send_request bad = a_write();

	bad.buffer = buffer;
	is_refused(bad, MROCE_STATUS_LOCAL_PROTECTION, MROCE_EVENT_PEER_LOST);
}

TEST(write__has_a_wrong_key)
{
	struct mroce_send_request bad = a_write();

	bad.remote_key ^= 1U << 31;
	is_refused_by_server(bad);
}

TEST(write_immediate__has_no_key)
{
	struct mroce_send_request bad = a_write();

	bad.opcode = MROCE_OP_WRITE_IMMEDIATE;
	bad.remote_key = 0;
	is_refused_by_server(bad);
}

TEST(write__ends_one_byte_past_its_region)
{
	is_refused_by_server(a_write_to(new_window(LENGTH, MROCE_ACCESS_REMOTE_WRITE), 1));
}

TEST(write__starts_one_byte_before_its_region)
{
	is_refused_by_server(a_write_to(new_window(LENGTH, MROCE_ACCESS_REMOTE_WRITE), -1));
}

TEST(write__wraps_around_the_address_space)
{
	struct mroce_send_request bad = a_write();

	bad.remote_address = UINT64_MAX - MTU;
	is_refused_by_server(bad);
}

TEST(write__has_no_right_to_its_region)
{
	is_refused_by_server(a_write_to(new_window(LENGTH, 0), 0));
}

TEST_IN(PLAIN | SHARED, write__names_a_region_of_another_context)
{
	struct mroce_context *other = open_context(&server);
	struct mroce_mr *mr = new_region(other, LENGTH, MROCE_ACCESS_REMOTE_WRITE);

	is_refused_by_server(a_write_to(mr, 0));
	assert_zeroed(mroce_mr_address(mr), LENGTH);
	mroce_context_close(other);
}

TEST(write__names_a_deregistered_region)
{
	struct mroce_mr *mr = new_window(LENGTH, MROCE_ACCESS_REMOTE_WRITE);
	struct mroce_send_request request = a_write_to(mr, 0);

	post(request);
	expect_completion(&client, request.id, MROCE_STATUS_SUCCESS);
	assert_ok(mroce_mr_deregister(mr));
	memset(server.bytes, 0, EARLIER);
	is_refused_by_server(request);
}

TEST(write__loses_its_region_in_flight)
{
	struct mroce_mr *mr = new_window(EARLIER, MROCE_ACCESS_REMOTE_WRITE);
	struct mroce_send_request request = a_write_to(mr, 0);
	struct mroce_completion completion;

	request.buffer.length = EARLIER;
	for (int i = 0; i < 200; i++)
		post(request);
	expect_completion(&client, request.id, MROCE_STATUS_SUCCESS);
	assert_ok(mroce_mr_deregister(mr));
	memset(server.bytes, 0, REGION_BYTES);
	post(request); /* in case all the others were quick enough */
	do
		completion = next_completion(client.cq);
	while (!completion.status);
	assert_int_equal(completion.status, MROCE_STATUS_REMOTE_ACCESS);
	expect_failure(&server, MROCE_EVENT_QP_ERROR);
	assert_zeroed(server.bytes, REGION_BYTES);
}

TEST(source__has_a_wrong_key)
{
	is_refused_locally((struct mroce_buffer){client.bytes, LENGTH, ~mroce_mr_key(client.mr)});
}

TEST(source__ends_past_its_region)
{
	is_refused_locally(mroce_mr_buffer(client.mr, REGION_BYTES - LENGTH + 1, LENGTH));
}

TEST_IN(PLAIN | SHARED, source__belongs_to_another_context)
{
	struct mroce_context *other = open_context(&client);

	is_refused_locally(mroce_mr_buffer(new_region(other, LENGTH, 0), 0, LENGTH));
	mroce_context_close(other);
}

TEST(source__is_deregistered_while_its_send_waits)
{
	struct mroce_mr *mr = new_region(client.context, LENGTH, 0);
	uint64_t brnrs = statistic(&server, "counters", "brnrs_sent");

	post((struct mroce_send_request){.id = 1, .buffer = mroce_mr_buffer(mr, 0, LENGTH)});
	await_statistic(&server, "counters", "brnrs_sent", brnrs + 1, UINT64_MAX);
	assert_ok(mroce_mr_deregister(mr));
	expect_completion(&client, 1, MROCE_STATUS_LOCAL_PROTECTION);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
}

static void overruns_receive(uint32_t capacity, uint32_t length)
{
	post_receive(&server, 8, 0, capacity);
	post_receive(&server, 9, 0, capacity);
	fails_with(request_for(2, MROCE_OP_SEND, 0, length), MROCE_STATUS_REMOTE_INVALID,
		   MROCE_EVENT_QP_ERROR);
	expect_completion(&server, 8, MROCE_STATUS_LOCAL_LENGTH);
	expect_completion(&server, 9, MROCE_STATUS_FLUSHED);
	assert_zeroed(server.bytes + capacity, EARLIER - capacity);
}

TEST(send__is_one_byte_too_long)
{
	overruns_receive(99, 100);
}

TEST(send__is_many_packets_too_long)
{
	overruns_receive(MTU, 20 * MTU);
}

static void meets_unusable_receive(struct mroce_buffer buffer)
{
	struct mroce_receive_request receive = {.id = 8, .buffer = buffer};

	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
	fails_with(request_for(2, MROCE_OP_SEND, 0, LENGTH), MROCE_STATUS_REMOTE_OPERATION,
		   MROCE_EVENT_QP_ERROR);
	expect_completion(&server, 8, MROCE_STATUS_LOCAL_PROTECTION);
	assert_zeroed(server.bytes, EARLIER);
}

TEST(receive__has_a_wrong_key)
{
	meets_unusable_receive(
		(struct mroce_buffer){server.bytes, LENGTH, ~mroce_mr_key(server.mr)});
}

TEST(receive__ends_past_its_region)
{
	meets_unusable_receive(mroce_mr_buffer(new_window(LENGTH, 0), 1, LENGTH));
}

TEST(receive__is_in_a_read_only_region)
{
	meets_unusable_receive(
		mroce_mr_buffer(new_window(LENGTH, MROCE_ACCESS_READ_ONLY), 0, LENGTH));
}

TEST(send__finds_no_receive_within_rnr_timeout)
{
	struct mroce_send_request request = {.id = 1, .opcode = MROCE_OP_SEND};

	assert_returns(mroce_qp_post_send(server.qp, &request, 1), 1);
	expect_completion(&server, 1, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	expect_failure(&server, MROCE_EVENT_QP_ERROR);
	expect_failure(&client, MROCE_EVENT_PEER_LOST);
}

TEST(failure__spares_the_other_qps_of_a_context)
{
	struct mroce_qp *spared[] = {client.qp, server.qp};

	renew_qps();
	connect_qps();
	is_refused_by_server(a_write_to(new_window(LENGTH, 0), 0));
	client.qp = spared[0];
	server.qp = spared[1];
	expect_working_connection();
}
