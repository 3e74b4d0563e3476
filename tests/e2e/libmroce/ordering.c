/* Unordered queues, fences and unsignalled requests. */
#include <unistd.h>

#include "base/clock.h"
#include "exercise.h"
#include "refusal.h"

#define MESSAGES 600
#define FENCE_EVERY 50

static struct mroce_send_request flagged(struct mroce_send_request request, uint32_t flags)
{
	request.flags = flags;
	return request;
}

/* The Write leaves with the Send, before the server's refusal of that holds the tag. */
static void post_write_behind_a_waiting_send(uint32_t flags)
{
	struct mroce_send_request requests[] = {
		request_for(1, MROCE_OP_SEND, 0, 0),
		flagged(request_for(2, MROCE_OP_WRITE, 0, 1), flags)};

	post_all(requests, 2);
	await_refusals();
}

static void expect_both_in_order_after_a_receive(void)
{
	expect_no_completion(&client);
	post_receive(&server, 1, 0, 0);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(0, 1);
}

TEST(ordered_sends__wait_for_those_before_them)
{
	post_write_behind_a_waiting_send(0);
	expect_both_in_order_after_a_receive();
}

TEST(unordered_sends__overtake_one_that_waits)
{
	reconnect(QP(.flags = MROCE_QUEUE_UNORDERED_SENDS), QP());
	post_write_behind_a_waiting_send(0);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	assert_arrived(0, 1);
	post_receive(&server, 1, 0, 0);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&server, 1, MROCE_STATUS_SUCCESS);
	expect_working_connection();
}

TEST(unordered_sends__that_have_completed_are_not_flushed)
{
	reconnect(QP(.flags = MROCE_QUEUE_UNORDERED_SENDS), QP());
	post_write_behind_a_waiting_send(0);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	post(request_for(3, MROCE_OP_SEND, 0, 0));
	expect_completion(&client, 3, MROCE_STATUS_FLUSHED);
}

TEST(completion_fence__keeps_a_send_in_its_turn)
{
	reconnect(QP(.flags = MROCE_QUEUE_UNORDERED_SENDS), QP());
	post_write_behind_a_waiting_send(MROCE_REQUEST_COMPLETION_FENCE);
	expect_both_in_order_after_a_receive();
}

TEST(fence__keeps_a_request_from_starting)
{
	reconnect(QP(.flags = MROCE_QUEUE_UNORDERED_SENDS), QP());
	post_write_behind_a_waiting_send(MROCE_REQUEST_FENCE);
	assert_zeroed(server.bytes, 1);
	expect_both_in_order_after_a_receive();
}

TEST_WITH_LOSS(fence__parts_reads_and_writes_of_the_same_bytes)
{
	const uint32_t length = 10 * MTU;
	struct mroce_send_request requests[] = {
		request_for(0, MROCE_OP_WRITE, 0, length),
		flagged(request_for(1, MROCE_OP_READ, length, length), MROCE_REQUEST_FENCE),
		flagged(request_for(2, MROCE_OP_WRITE, 2 * length, length), MROCE_REQUEST_FENCE),
	};

	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
		requests[i] = aimed_at(requests[i], server.mr, 0);
	for (int round = 0; round < 20; round++) {
		fill(client.bytes, 3 * length);
		post_all(requests, ARRAY_LENGTH(requests));
		for (size_t i = 0; i < ARRAY_LENGTH(requests); i++)
			expect_completion(&client, i, MROCE_STATUS_SUCCESS);
		assert_memory_equal(client.bytes + length, client.bytes, length);
		assert_memory_equal(server.bytes, client.bytes + 2 * length, length);
	}
}

static uint32_t length_of(uint64_t id)
{
	return id % 8 ? 100 : 2 * MTU + 1;
}

static size_t offset_of(uint64_t id)
{
	return id / 8 * 3 * MTU + (id % 8 ? 2 * MTU + id % 8 * 100 : 0);
}

/* Returns how many overtook an earlier one. */
static uint32_t expect_each_once(const struct end *end)
{
	bool is_done[MESSAGES + 1] = {0};
	uint32_t overtakers = 0;
	uint32_t oldest = 0;

	while (oldest < MESSAGES) {
		struct mroce_completion completion = next_completion(end->cq);
		uint64_t id = completion.id;

		assert_int_equal(completion.status, MROCE_STATUS_SUCCESS);
		assert_in_range(id, oldest, id % FENCE_EVERY ? MESSAGES - 1 : oldest);
		assert_false(is_done[id]);
		assert_int_equal(completion.length, length_of(id));
		assert_arrived(offset_of(id), length_of(id));
		is_done[id] = true;
		overtakers += id != oldest;
		while (is_done[oldest])
			oldest++;
	}
	expect_no_completion(end);
	return overtakers;
}

static void post_unordered_stream(void)
{
	reconnect(QP(.send_depth = MESSAGES, .flags = MROCE_QUEUE_UNORDERED_SENDS),
		  QP(.receive_depth = MESSAGES, .flags = MROCE_QUEUE_UNORDERED_RECEIVES));
	for (uint32_t id = 0; id < MESSAGES; id++) {
		uint32_t flags = id % FENCE_EVERY ? 0 : MROCE_REQUEST_COMPLETION_FENCE;
		struct mroce_receive_request receive = {
			id, mroce_mr_buffer(server.mr, offset_of(id), length_of(id)),
			.flags = flags};

		assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
		post(flagged(request_for(id, MROCE_OP_SEND, offset_of(id), length_of(id)), flags));
	}
}

TEST_WITH_LOSS(unordered_queues__complete_each_request_once_and_keep_their_fences)
{
	post_unordered_stream();

	uint32_t receives = expect_each_once(&server);
	uint32_t sends = expect_each_once(&client);

	if (lab == LOSSY)
		assert_true(receives && sends);
}

/* A slot is not free until all before it are, and an application cannot see that. */
TEST_WITH_LOSS(unordered_queues__have_room_again_after_a_completion)
{
	const uint32_t depth = 8;

	reconnect(QP(.send_depth = depth, .flags = MROCE_QUEUE_UNORDERED_SENDS),
		  QP(.receive_depth = depth, .flags = MROCE_QUEUE_UNORDERED_RECEIVES));
	for (uint32_t i = 0; i < 2000; i++) {
		if (i >= depth) {
			assert_int_equal(next_completion(server.cq).status, MROCE_STATUS_SUCCESS);
			assert_int_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
		}
		post_receive(&server, i, 0, 1);
		post(request_for(i, MROCE_OP_SEND, 0, 1));
	}
}

TEST_WITH_LOSS(unsignalled__requests_free_their_slots_and_say_nothing)
{
	const uint64_t deadline = clock_deadline(PATIENCE_MS);
	const uint32_t count = 300;

	reconnect(QP(.send_depth = 4), QP());
	for (uint32_t i = 0; i < count;) {
		struct mroce_send_request request =
			flagged(request_for(i, i % 3 ? MROCE_OP_WRITE : MROCE_OP_READ, i, 1),
				i + 1 < count ? MROCE_REQUEST_UNSIGNALLED : 0);
		int posted = mroce_qp_post_send(client.qp, &request, 1);

		if (posted == -EAGAIN && clock_now() < deadline) {
			usleep(50);
			continue;
		}
		assert_returns(posted, 1);
		i++;
	}
	expect_completion(&client, count - 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, count);
}

TEST(unsignalled__request_has_a_completion_if_it_fails)
{
	is_refused_by_server(flagged(
		aimed_at(request_for(2, MROCE_OP_WRITE, 0, LENGTH), new_window(LENGTH, 0), 0),
		MROCE_REQUEST_UNSIGNALLED));
	post(flagged(request_for(5, MROCE_OP_WRITE, 0, 1), MROCE_REQUEST_UNSIGNALLED));
	expect_completion(&client, 5, MROCE_STATUS_FLUSHED);
}
