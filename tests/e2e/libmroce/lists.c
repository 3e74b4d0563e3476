/* Requests with several buffers, and inline data. */
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"

#define LIST_QP QP(.max_send_buffers = MROCE_MAX_BUFFERS, .max_receive_buffers = MROCE_MAX_BUFFERS)
/* Each buffer has a slot of its own, whose rest must stay zero. */
#define SLOT (3 * MTU)
#define LIST_BYTES (MROCE_MAX_BUFFERS * SLOT)

struct list {
	struct mroce_buffer buffers[MROCE_MAX_BUFFERS];
	uint32_t length;
};

/* Lengths that put several buffers in one packet, and several packets in one buffer. */
static struct list new_list(const struct end *end, bool is_mixed, uint32_t rotation)
{
	static const uint32_t lengths[] = {1, 0, 7, MTU, 100, 2 * MTU + 1, MTU - 1, 3};
	struct mroce_mr *regions[2] = {new_region(end->context, LIST_BYTES, 0)};
	struct list list = {0};

	regions[1] = is_mixed ? register_range(end, new_heap_memory(LIST_BYTES), LIST_BYTES, 0)
			      : regions[0];
	for (uint32_t i = 0; i < MROCE_MAX_BUFFERS; i++) {
		uint32_t length = lengths[(i + rotation) % ARRAY_LENGTH(lengths)];

		if (length)
			list.buffers[i] = mroce_mr_buffer(
				regions[i % 3 == 1], (MROCE_MAX_BUFFERS - 1 - i) * SLOT, length);
		list.length += length;
	}
	return list;
}

static void load(const struct list *list, const uint8_t *bytes)
{
	for (uint32_t i = 0; i < MROCE_MAX_BUFFERS; bytes += list->buffers[i++].length) {
		if (list->buffers[i].length)
			memcpy(list->buffers[i].address, bytes, list->buffers[i].length);
	}
}

static void expect_contents(const struct list *list, const uint8_t *bytes)
{
	for (uint32_t i = 0; i < MROCE_MAX_BUFFERS; bytes += list->buffers[i++].length) {
		const struct mroce_buffer *buffer = &list->buffers[i];

		if (!buffer->length)
			continue;
		assert_memory_equal(buffer->address, bytes, buffer->length);
		assert_zeroed((uint8_t *)buffer->address + buffer->length, SLOT - buffer->length);
	}
}

static struct mroce_send_request request_with(enum mroce_opcode opcode,
					      const struct mroce_buffer *buffers, uint32_t count)
{
	struct mroce_send_request request = request_for(1, opcode, 0, 1);

	request.buffers = buffers;
	request.buffer_count = count;
	return request;
}

static void gathers_and_scatters(bool is_mixed)
{
	const struct list source = new_list(&client, is_mixed, 0);
	const struct list received = new_list(&server, is_mixed, 3);
	const struct list read = new_list(&client, is_mixed, 5);
	const struct mroce_receive_request receive = {
		.id = 2, .buffers = received.buffers, .buffer_count = MROCE_MAX_BUFFERS};

	reconnect(LIST_QP, LIST_QP);
	load(&source, client.bytes);
	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
	complete(request_with(MROCE_OP_SEND, source.buffers, MROCE_MAX_BUFFERS));
	assert_int_equal(expect_completion(&server, 2, MROCE_STATUS_SUCCESS).length, source.length);
	expect_contents(&received, client.bytes);

	complete(request_with(MROCE_OP_WRITE, source.buffers, MROCE_MAX_BUFFERS));
	assert_arrived(0, source.length);
	assert_zeroed(server.bytes + source.length, MTU);

	assert_int_equal(
		complete(request_with(MROCE_OP_READ, read.buffers, MROCE_MAX_BUFFERS)).length,
		read.length);
	expect_contents(&read, client.bytes);
}

TEST_WITH_LOSS(lists__gather_and_scatter_kernel_mapped_memory)
{
	gathers_and_scatters(false);
}

TEST_WITH_LOSS(lists__gather_and_scatter_both_kinds_of_memory)
{
	gathers_and_scatters(true);
}

TEST(list__takes_the_old_value_of_an_atomic_in_parts)
{
	const struct mroce_buffer parts[] = {mroce_mr_buffer(client.mr, 100, 3),
					     mroce_mr_buffer(client.mr, 0, 5)};

	reconnect(LIST_QP, QP());
	memcpy(server.bytes, "abcdefgh", sizeof("abcdefgh"));
	complete(request_with(MROCE_OP_FETCH_ADD, parts, 2));
	assert_memory_equal(client.bytes + 100, "abc", 3);
	assert_memory_equal(client.bytes, "defgh", 5);
}

TEST(list__has_a_wrong_key_in_its_last_buffer)
{
	struct mroce_buffer parts[] = {mroce_mr_buffer(client.mr, 0, LENGTH),
				       mroce_mr_buffer(client.mr, 0, 1)};
	struct mroce_send_request bad = request_with(MROCE_OP_WRITE, parts, 2);

	reconnect(LIST_QP, QP());
	parts[1].key ^= 1U << 31;
	bad.id = 2;
	fails_with(bad, MROCE_STATUS_LOCAL_PROTECTION, MROCE_EVENT_PEER_LOST);
}

TEST(lists__of_the_wrong_shape_are_not_posted)
{
	const struct mroce_buffer halves[3] = {{.length = 1U << 31}, {.length = 1U << 31}};
	const struct {
		const struct mroce_buffer *buffers;
		uint32_t count;
		int send_error;
	} cases[] = {{halves, 3, -EINVAL}, {NULL, 1, -EINVAL}, {halves, 2, -EMSGSIZE}};

	reconnect(QP(.max_send_buffers = 2), QP(.max_receive_buffers = 2));
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct mroce_send_request send =
			request_with(MROCE_OP_SEND, cases[i].buffers, cases[i].count);
		struct mroce_receive_request receive = {.buffers = cases[i].buffers,
							.buffer_count = cases[i].count};

		assert_returns(mroce_qp_post_send(client.qp, &send, 1), cases[i].send_error);
		assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), -EINVAL);
	}
	expect_working_connection();
}

/* The receive comes late, so that the bytes are sent again after their source has changed. */
TEST_WITH_LOSS(inline__bytes_are_copied_at_once_from_any_memory)
{
	static const uint32_t lengths[] = {0, 1, 17, MROCE_MAX_INLINE - 1, MROCE_MAX_INLINE};
	uint8_t bytes[MROCE_MAX_INLINE];

	reconnect(QP(.max_inline = MROCE_MAX_INLINE, .max_send_buffers = 2), QP());
	for (uint32_t i = 0; i < 2 * ARRAY_LENGTH(lengths); i++) {
		uint32_t length = lengths[i / 2];
		struct mroce_buffer parts[] = {{bytes, length / 3, 0},
					       {bytes + length / 3, length - length / 3, 0}};
		struct mroce_send_request request =
			request_with(i % 2 ? MROCE_OP_SEND : MROCE_OP_WRITE_IMMEDIATE, parts, 2);

		fill(client.bytes, length);
		memcpy(bytes, client.bytes, length);
		request.flags = MROCE_REQUEST_INLINE;
		post(request);
		explicit_bzero(bytes, sizeof(bytes));
		await_refusals();
		post_receive(&server, 2, 0, sizeof(bytes));
		assert_int_equal(expect_completion(&client, 1, MROCE_STATUS_SUCCESS).length,
				 length);
		assert_int_equal(expect_completion(&server, 2, MROCE_STATUS_SUCCESS).length,
				 length);
		assert_arrived(0, length);
	}
}

TEST(inline__has_room_for_16_bytes_by_default)
{
	struct mroce_send_request request = request_for(1, MROCE_OP_WRITE, 0, 17);

	request.flags = MROCE_REQUEST_INLINE;
	assert_returns(mroce_qp_post_send(client.qp, &request, 1), -EMSGSIZE);
	request.buffer.length = 16;
	complete(request);
	assert_arrived(0, 16);
}
