/* Queues with ordered data or serial Writes. */
#include <sched.h>

#include "base/clock.h"
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"

#define ORDERED MROCE_QUEUE_ORDERED_DATA
#define SERIAL MROCE_QUEUE_SERIAL_WRITES

#define ROUNDS 40
#define SLOT (3 * MTU)

static struct mroce_send_request between(enum mroce_opcode opcode, size_t local, size_t remote,
					 uint32_t length)
{
	struct mroce_send_request request = request_for(0, opcode, local, length);

	request.remote_address = (uintptr_t)server.bytes + remote;
	request.flags = MROCE_REQUEST_UNSIGNALLED;
	return request;
}

/* Nothing but the queue's order keeps a round's four requests apart. */
static void reads_see_the_last_of_overlapping_writes(uint32_t flags)
{
	const size_t first = 0, second = SLOT, results = 2 * SLOT;

	reconnect(QP(.flags = flags), QP());
	fill(client.bytes, 2 * SLOT);
	for (size_t slot = 0; slot < ROUNDS * SLOT; slot += SLOT) {
		post(between(MROCE_OP_WRITE, first, slot, 2 * MTU));
		post(between(MROCE_OP_WRITE, second, slot, SLOT));
		post(between(MROCE_OP_WRITE, first, slot, 2 * MTU));
		post(between(MROCE_OP_READ, results + slot, slot, SLOT));
	}
	complete(request_for(1, MROCE_OP_READ, 0, 0));
	for (size_t slot = 0; slot < ROUNDS * SLOT; slot += SLOT) {
		assert_memory_equal(server.bytes + slot, client.bytes + first, 2 * MTU);
		assert_memory_equal(server.bytes + slot + 2 * MTU, client.bytes + second + 2 * MTU,
				    MTU);
		assert_memory_equal(client.bytes + results + slot, server.bytes + slot, SLOT);
	}
}

TEST_WITH_LOSS(ordered_data__reads_see_the_last_of_overlapping_writes)
{
	reads_see_the_last_of_overlapping_writes(ORDERED);
}

TEST_WITH_LOSS(ordered_data__holds_in_ordinary_memory)
{
	move_region(&server, new_heap_memory(REGION_BYTES));
	reads_see_the_last_of_overlapping_writes(ORDERED);
}

TEST(ordered_data__does_not_go_with_unordered_sends)
{
	const uint32_t flags[] = {ORDERED, SERIAL};
	struct mroce_qp *qp;

	for (size_t i = 0; i < ARRAY_LENGTH(flags); i++) {
		assert_returns(mroce_qp_create(client.context,
					       MROCE_OPTIONS(mroce_qp_options, .send_cq = client.cq,
							     .flags = flags[i] |
								      MROCE_QUEUE_UNORDERED_SENDS),
					       &qp),
			       -EINVAL);
		assert_contains(mroce_error_message(), "unordered sends");
	}
}

static void await_byte(const uint8_t *byte)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	while (!__atomic_load_n(byte, __ATOMIC_ACQUIRE)) {
		assert_true(clock_now() < deadline);
		sched_yield();
	}
}

/* The Writes end at every alignment, and every other one has a flag after it. */
static void can_be_polled(void)
{
	const size_t flag = 16 * MTU;

	reconnect(QP(.flags = SERIAL), QP());
	for (uint32_t round = 0; round < 4 * ROUNDS; round++) {
		uint32_t length = (uint32_t)flag - round / 2;
		bool has_flag = round % 2;

		memset(server.bytes, 0, flag + 1);
		post(between(MROCE_OP_WRITE, 0, 0, length));
		if (has_flag)
			post(between(MROCE_OP_WRITE, flag, flag, 1));
		await_byte(server.bytes + (has_flag ? flag : length - 1));
		assert_null(memchr(server.bytes, 0, length));
		assert_arrived(0, length);
		complete(request_for(round, MROCE_OP_READ, 0, 0));
	}
}

TEST_WITH_LOSS(serial_writes__can_be_polled_by_last_byte_or_flag)
{
	can_be_polled();
}

TEST_WITH_LOSS(serial_writes__can_be_polled_in_ordinary_memory)
{
	move_region(&server, new_heap_memory(REGION_BYTES));
	can_be_polled();
}

/* From buffers of `step` bytes, with a byte left out after each. */
static void write_scattered(size_t offset, uint32_t length, uint32_t step, uint32_t flags)
{
	struct mroce_send_request request = request_for(length, MROCE_OP_WRITE, offset, 0);
	struct mroce_buffer buffers[MROCE_MAX_BUFFERS];
	uint8_t expected[64] = {0};

	for (uint32_t done = 0; done < length; done += step) {
		struct mroce_buffer part = mroce_mr_buffer(client.mr, done + request.buffer_count,
							   MIN(step, length - done));

		memcpy(expected + offset + done, part.address, part.length);
		buffers[request.buffer_count++] = part;
	}
	request.buffers = buffers;
	request.flags = flags;
	memset(server.bytes, 0, sizeof(expected));

	struct mroce_completion completion = complete(request);

	assert_int_equal(completion.opcode, MROCE_OP_WRITE);
	assert_int_equal(completion.length, length);
	assert_memory_equal(server.bytes, expected, sizeof(expected));
}

TEST(serial_writes__split_any_list_and_complete_once)
{
	const uint32_t steps[] = {1, 3, 4, 20};

	reconnect(QP(.flags = SERIAL, .max_send_buffers = MROCE_MAX_BUFFERS), QP());
	fill(client.bytes, 64);
	for (uint32_t length = 1; length <= 20; length++) {
		for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
			write_scattered(0, length, steps[i], 0);
			write_scattered(24 - length, length, steps[i], 0);
		}
		write_scattered(0, length, 3, MROCE_REQUEST_INLINE);
		write_scattered(24 - length, length, 3, MROCE_REQUEST_INLINE);
	}
	expect_no_completion(&client);
}

static uint32_t entries_for(enum mroce_opcode opcode, size_t offset, uint32_t length)
{
	uint64_t before = counter(&client, "tx_messages");

	complete(request_for(1, opcode, offset, length));
	return (uint32_t)(counter(&client, "tx_messages") - before);
}

TEST(serial_writes__leave_a_word_or_a_write_with_immediate_whole)
{
	reconnect(QP(.flags = SERIAL), QP());
	for (uint32_t word = 1; word <= 8; word *= 2)
		assert_int_equal(entries_for(MROCE_OP_WRITE, word, word), 1);
	assert_int_equal(entries_for(MROCE_OP_WRITE, 4, 8), 2);
	post_receive(&server, 1, 0, 0);
	assert_int_equal(entries_for(MROCE_OP_WRITE_IMMEDIATE, 0, 100), 1);
}

TEST(serial_writes__take_both_slots_or_neither)
{
	const struct mroce_send_request split = request_for(9, MROCE_OP_WRITE, 0, 100);

	reconnect(QP(.flags = SERIAL, .send_depth = 4), QP());
	for (uint32_t round = 0; round < 2; round++) {
		mroce_tag_hold_sends(mroce_qp_first_tag(client.qp), true);
		for (uint64_t id = 0; id < 4; id++)
			post(request_for(id, MROCE_OP_WRITE, 0, round && !id ? 1 : 100));
		assert_returns(mroce_qp_post_send(client.qp, &split, 1), -EAGAIN);
		mroce_tag_hold_sends(mroce_qp_first_tag(client.qp), false);
		for (uint64_t id = 0; id < 4; id++)
			expect_completion(&client, id, MROCE_STATUS_SUCCESS);
	}
	assert_int_equal(complete(split).length, 100);
}

TEST(serial_writes__fail_once_with_the_error_of_either_part)
{
	struct mroce_send_request wrong_key = request_for(1, MROCE_OP_WRITE, 0, 100);

	wrong_key.buffer.key++;
	reconnect(QP(.flags = SERIAL), QP());
	post(wrong_key);
	post(request_for(2, MROCE_OP_WRITE, 0, 100));
	expect_completion(&client, 1, MROCE_STATUS_LOCAL_PROTECTION);
	expect_completion(&client, 2, MROCE_STATUS_FLUSHED);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
	expect_failure(&server, MROCE_EVENT_PEER_LOST);

	reconnect(QP(.flags = SERIAL), QP());
	post(aimed_at(request_for(3, MROCE_OP_WRITE, 0, 64), new_window(63, REMOTE_RIGHTS), 0));
	assert_int_equal(expect_completion(&client, 3, MROCE_STATUS_REMOTE_ACCESS).length, 0);
	expect_no_completion(&client);
}
