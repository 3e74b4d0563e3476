/* Reads and atomics: their rights, their order, and how many go at once. */
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"

#define WORD sizeof(uint64_t)

static struct mroce_send_request a_read(void)
{
	return request_for(2, MROCE_OP_READ, 0, LENGTH);
}

static struct mroce_send_request an_add(void)
{
	return atomic_for(2, MROCE_OP_FETCH_ADD, 0, 1);
}

/* The server's bytes are zeros, and none may reach the client. */
static void reads_nothing(struct mroce_send_request bad)
{
	is_refused_by_server(bad);
	assert_null(memchr(client.bytes, 0, LENGTH));
}

TEST(read__has_no_right_to_its_region)
{
	reads_nothing(aimed_at(a_read(),
			       new_window(LENGTH, REMOTE_RIGHTS & ~MROCE_ACCESS_REMOTE_READ), 0));
}

TEST(read__ends_one_byte_past_its_region)
{
	reads_nothing(aimed_at(a_read(), new_window(LENGTH, REMOTE_RIGHTS), 1));
}

TEST(read_immediate__has_a_wrong_key)
{
	struct mroce_send_request bad = request_for(2, MROCE_OP_READ_IMMEDIATE, 0, LENGTH);

	bad.remote_key ^= 1U << 31;
	reads_nothing(bad);
}

TEST_IN(PLAIN | SHARED, read__names_a_region_of_another_context)
{
	struct mroce_context *other = open_context(&server);

	reads_nothing(aimed_at(a_read(), new_region(other, LENGTH, REMOTE_RIGHTS), 0));
	mroce_context_close(other);
}

TEST(atomic__has_no_right_to_its_region)
{
	reads_nothing(aimed_at(an_add(),
			       new_window(WORD, REMOTE_RIGHTS & ~MROCE_ACCESS_REMOTE_ATOMIC), 0));
}

TEST(atomic__ends_one_byte_past_its_region)
{
	reads_nothing(aimed_at(an_add(), new_window(WORD - 1, REMOTE_RIGHTS), 0));
}

TEST(write__has_every_right_but_its_own)
{
	is_refused_by_server(
		aimed_at(request_for(2, MROCE_OP_WRITE, 0, LENGTH),
			 new_window(LENGTH, REMOTE_RIGHTS & ~MROCE_ACCESS_REMOTE_WRITE), 0));
}

static void cannot_use_a_read_only_buffer(struct mroce_send_request bad)
{
	bad.buffer.key =
		mroce_mr_key(register_range(&client, client.bytes, LENGTH, MROCE_ACCESS_READ_ONLY));
	fails_with(bad, MROCE_STATUS_LOCAL_PROTECTION, EITHER_FAILURE);
	assert_null(memchr(client.bytes, 0, LENGTH));
}

TEST(read__goes_to_a_read_only_region)
{
	cannot_use_a_read_only_buffer(a_read());
}

TEST(atomic__answers_to_a_read_only_region)
{
	cannot_use_a_read_only_buffer(an_add());
}

TEST(read__comes_from_a_read_only_region)
{
	struct mroce_mr *mr = new_window(LENGTH, MROCE_ACCESS_READ_ONLY | MROCE_ACCESS_REMOTE_READ);

	fill(mroce_mr_address(mr), LENGTH);
	complete(aimed_at(a_read(), mr, 0));
	assert_memory_equal(client.bytes, mroce_mr_address(mr), LENGTH);
}

TEST(read__that_is_empty_needs_no_address_or_key)
{
	assert_int_equal(complete((struct mroce_send_request){.opcode = MROCE_OP_READ}).length, 0);
}

TEST(read_immediate__waits_for_a_receive)
{
	post(request_for(1, MROCE_OP_READ_IMMEDIATE, 0, LENGTH));
	await_refusals();
	expect_no_completion(&client);
	post_receive(&server, 2, 0, 0);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	assert_zeroed(client.bytes, LENGTH);
}

TEST(atomic__of_the_wrong_shape_is_not_posted)
{
	struct mroce_send_request bad[] = {an_add(), an_add(), an_add(), an_add(), a_read()};

	bad[0].buffer.length--;
	bad[1].buffer.length++;
	bad[2].remote_address += WORD / 2;
	bad[3].flags = bad[4].flags = MROCE_REQUEST_INLINE;
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_returns(mroce_qp_post_send(client.qp, &bad[i], 1), -EINVAL);
	expect_working_connection();
}

static void adds_count_up(void)
{
	const uint32_t count = 250;

	for (uint32_t i = 0; i < count; i++) {
		struct mroce_send_request request = atomic_for(i, MROCE_OP_FETCH_ADD, i * WORD, 1);

		post(aimed_at(request, server.mr, 0));
	}
	for (uint32_t i = 0; i < count; i++) {
		expect_completion(&client, i, MROCE_STATUS_SUCCESS);
		assert_int_equal(word_at(client.bytes + i * WORD), i);
	}
	assert_int_equal(word_at(server.bytes), count);
}

TEST_WITH_LOSS(atomics__execute_once_each_and_in_order)
{
	adds_count_up();
}

TEST_WITH_LOSS(atomics__execute_once_each_and_in_order_on_ordinary_memory)
{
	move_region(&client, new_heap_memory(REGION_BYTES));
	move_region(&server, new_heap_memory(REGION_BYTES));
	adds_count_up();
}

TEST(atomics__of_several_qps_lose_no_update_of_ordinary_memory)
{
	struct mroce_send_request add;
	struct mroce_qp *qps[4];
	const uint32_t each = 200;

	move_region(&server, new_heap_memory(REGION_BYTES));
	add = an_add();
	for (size_t i = 0; i < ARRAY_LENGTH(qps); i++) {
		reconnect(QP(), QP());
		qps[i] = client.qp;
	}
	for (size_t i = 0; i < each * ARRAY_LENGTH(qps); i++)
		assert_returns(mroce_qp_post_send(qps[i % ARRAY_LENGTH(qps)], &add, 1), 1);
	for (size_t i = 0; i < each * ARRAY_LENGTH(qps); i++)
		assert_int_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
	assert_int_equal(word_at(server.bytes), each * ARRAY_LENGTH(qps));
}

TEST_WITH_LOSS(atomic__executes_after_the_writes_before_it)
{
	const uint32_t length = 30 * MTU;

	for (int round = 0; round < 20; round++) {
		struct mroce_send_request requests[] = {
			request_for(1, MROCE_OP_WRITE, 0, length),
			aimed_at(atomic_for(2, MROCE_OP_FETCH_ADD, length, 0), server.mr,
				 length - WORD)};

		fill(client.bytes, length);
		post_all(requests, 2);
		expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
		expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
		assert_int_equal(word_at(client.bytes + length),
				 word_at(client.bytes + length - WORD));
	}
}

/* More than the 512 messages that a tag tracks. */
static void reads_stream(void)
{
	const uint32_t count = 700;
	const uint32_t length = REGION_BYTES / count;

	fill(server.bytes, REGION_BYTES);
	for (uint32_t i = 0; i < count; i++)
		post(request_for(i, MROCE_OP_READ, i * length, length));
	for (uint32_t i = 0; i < count; i++) {
		expect_completion(&client, i, MROCE_STATUS_SUCCESS);
		assert_arrived(i * length, length);
	}
}

TEST_WITH_LOSS(reads__complete_in_order)
{
	reconnect(QP(.send_depth = 1024), QP());
	reads_stream();
}

TEST(max_reads__is_held_to_what_the_peer_serves)
{
	reconnect(QP(.send_depth = 1024, .settings = "max_reads=8"),
		  QP(.settings = "max_served_reads=1"));
	assert_int_equal(query(&client).max_reads, 1);
	reads_stream();
}

static uint64_t packets_taken(void)
{
	return counter(&server, "rx_data_kernel") + counter(&server, "rx_data_daemon");
}

/* The atomics stay under way, since none executes before the Send has found a receive. */
TEST(max_reads__holds_later_requests_back)
{
	struct mroce_send_request requests[8] = {{.opcode = MROCE_OP_SEND}};
	uint64_t before = packets_taken();

	reconnect(QP(.settings = "max_reads=2"), QP());
	assert_int_equal(query(&client).max_reads, 2);
	for (uint32_t i = 1; i < ARRAY_LENGTH(requests); i++)
		requests[i] = atomic_for(i, MROCE_OP_FETCH_ADD, 0, 1);
	post_all(requests, ARRAY_LENGTH(requests));
	await_refusals();
	assert_in_range(packets_taken() - before, 0, 2);
	assert_int_equal(word_at(server.bytes), 0);
	post_receive(&server, 0, 0, 0);
	for (uint32_t i = 0; i < ARRAY_LENGTH(requests); i++)
		expect_completion(&client, i, MROCE_STATUS_SUCCESS);
	assert_int_equal(word_at(server.bytes), ARRAY_LENGTH(requests) - 1);
}

TEST_WITH_LOSS(reads__go_both_ways_at_once)
{
	const uint32_t half = REGION_BYTES / 2;
	struct mroce_send_request back = aimed_at(
		(struct mroce_send_request){.id = 2,
					    .opcode = MROCE_OP_READ,
					    .buffer = mroce_mr_buffer(server.mr, half, half)},
		client.mr, half);

	fill(server.bytes, half);
	post(request_for(1, MROCE_OP_READ, 0, half));
	assert_returns(mroce_qp_post_send(server.qp, &back, 1), 1);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(0, REGION_BYTES);
	assert_null(memchr(client.bytes, 0, REGION_BYTES));
}
