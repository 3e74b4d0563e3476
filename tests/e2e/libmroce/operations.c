/* Work that succeeds. */
#include "fixture.h"

#define IMMEDIATE 0x01020304
/* Several packets and a short one, at an odd address. */
#define OFFSET 13
#define LENGTH (3 * MTU + 7)

static void expect_only_message_arrived(void)
{
	assert_zeroed(server.bytes, OFFSET);
	assert_arrived(OFFSET, LENGTH);
	assert_zeroed(server.bytes + OFFSET + LENGTH, REGION_BYTES - OFFSET - LENGTH);
}

static void deliver(enum mroce_opcode opcode)
{
	struct mroce_send_request request = request_for(1, opcode, OFFSET, LENGTH);

	request.immediate = IMMEDIATE;
	post(request);

	struct mroce_completion completion = expect_completion(&client, 1, MROCE_STATUS_SUCCESS);

	assert_int_equal(completion.opcode, opcode);
	assert_int_equal(completion.length, LENGTH);
	expect_only_message_arrived();
}

static void expect_receive(uint64_t id, enum mroce_opcode opcode, uint32_t length, uint32_t flags)
{
	struct mroce_completion completion = expect_completion(&server, id, MROCE_STATUS_SUCCESS);

	assert_int_equal(completion.opcode, opcode);
	assert_int_equal(completion.length, length);
	assert_int_equal(completion.flags, flags);
	if (flags)
		assert_int_equal(completion.immediate, IMMEDIATE);
}

TEST(write__lands_and_takes_no_receive)
{
	post_receive(&server, 2, 0, 0);
	deliver(MROCE_OP_WRITE);
	expect_no_completion(&server);
}

TEST(write_immediate__takes_a_receive_but_not_its_buffer)
{
	post_receive(&server, 2, REGION_BYTES / 2, 64);
	deliver(MROCE_OP_WRITE_IMMEDIATE);
	expect_receive(2, MROCE_OP_RECEIVE_WRITE_IMMEDIATE, LENGTH, MROCE_COMPLETION_IMMEDIATE);
}

TEST(send__is_shorter_than_its_receive)
{
	post_receive(&server, 2, OFFSET, 10 * LENGTH);
	deliver(MROCE_OP_SEND);
	expect_receive(2, MROCE_OP_RECEIVE, LENGTH, 0);
}

TEST(send_immediate__just_fits_its_receive)
{
	post_receive(&server, 2, OFFSET, LENGTH);
	deliver(MROCE_OP_SEND_IMMEDIATE);
	expect_receive(2, MROCE_OP_RECEIVE, LENGTH, MROCE_COMPLETION_IMMEDIATE);
}

TEST(empty_messages__need_no_address_or_key)
{
	const struct mroce_receive_request receives[] = {{.id = 0}, {.id = 1}, {.id = 2}};
	const struct mroce_send_request requests[] = {
		{.id = 0, .opcode = MROCE_OP_SEND},
		{.id = 1, .opcode = MROCE_OP_SEND_IMMEDIATE, .immediate = IMMEDIATE},
		{.id = 2, .opcode = MROCE_OP_WRITE_IMMEDIATE, .immediate = IMMEDIATE},
	};

	assert_returns(mroce_qp_post_receive(server.qp, receives, 3), 3);
	assert_returns(mroce_qp_post_send(client.qp, requests, 3), 3);
	for (uint64_t id = 0; id < 3; id++)
		expect_completion(&client, id, MROCE_STATUS_SUCCESS);
	expect_receive(0, MROCE_OP_RECEIVE, 0, 0);
	expect_receive(1, MROCE_OP_RECEIVE, 0, MROCE_COMPLETION_IMMEDIATE);
	expect_receive(2, MROCE_OP_RECEIVE_WRITE_IMMEDIATE, 0, MROCE_COMPLETION_IMMEDIATE);
}

TEST(write__fills_a_whole_region)
{
	post(request_for(1, MROCE_OP_WRITE, 0, REGION_BYTES));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, REGION_BYTES);
}

/* Long and short messages take turns, so that a later one is often whole before an earlier. */
TEST(completions__come_in_the_order_of_posting)
{
	enum {
		COUNT = 100
	};
	struct mroce_send_request requests[COUNT];
	uint32_t ends[COUNT];
	uint32_t offset = 0;

	for (uint32_t i = 0; i < COUNT; i++) {
		uint32_t length = i % 3 ? i : 6 * MTU + i;

		requests[i] = request_for(i, i % 4, offset, length);
		if (requests[i].opcode != MROCE_OP_WRITE)
			post_receive(&server, i, offset, length);
		ends[i] = offset += length;
	}
	assert_returns(mroce_qp_post_send(client.qp, requests, COUNT), COUNT);
	for (uint32_t i = 0; i < COUNT; i++) {
		if (requests[i].opcode == MROCE_OP_WRITE)
			continue;
		assert_int_equal(expect_completion(&server, i, MROCE_STATUS_SUCCESS).length,
				 requests[i].buffer.length);
		assert_arrived(0, ends[i]);
	}
	for (uint32_t i = 0; i < COUNT; i++)
		assert_int_equal(expect_completion(&client, i, MROCE_STATUS_SUCCESS).opcode, i % 4);
}

TEST(send__draws_brnrs_until_a_receive_is_posted)
{
	uint64_t brnrs = statistic(&server, "counters", "brnrs_sent");

	post(request_for(1, MROCE_OP_SEND, OFFSET, LENGTH));
	await_statistic(&server, "counters", "brnrs_sent", brnrs + 10, UINT64_MAX);
	expect_no_completion(&client);
	assert_zeroed(server.bytes, REGION_BYTES);

	post_receive(&server, 2, OFFSET, LENGTH);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_receive(2, MROCE_OP_RECEIVE, LENGTH, 0);
	expect_only_message_arrived();
}

TEST(sends__wait_in_line_for_one_receive_at_a_time)
{
	const uint32_t count = 50;

	for (uint32_t i = 0; i < count; i++)
		post(request_for(i, i % 2 ? MROCE_OP_SEND : MROCE_OP_WRITE_IMMEDIATE, i * LENGTH,
				 LENGTH));
	for (uint32_t i = 0; i < count; i++) {
		post_receive(&server, i, i * LENGTH, LENGTH);
		expect_completion(&server, i, MROCE_STATUS_SUCCESS);
		expect_completion(&client, i, MROCE_STATUS_SUCCESS);
		expect_no_completion(&client);
	}
	assert_arrived(0, count * LENGTH);
}

TEST(send__comes_from_a_read_only_region)
{
	struct mroce_send_request request = request_for(1, MROCE_OP_SEND, 0, 0);
	struct mroce_mr *source;

	assert_ok(mroce_mr_register(
		client.context, client.bytes + OFFSET, LENGTH,
		MROCE_OPTIONS(mroce_mr_options, .access = MROCE_ACCESS_READ_ONLY), &source));
	request.buffer = mroce_mr_buffer(source, 0, LENGTH);
	post_receive(&server, 2, OFFSET, LENGTH);
	post(request);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_only_message_arrived();
}
