#include "exercise.h"

#define IMMEDIATE 0x01020304
/* Messages start at an odd address, with bytes on both sides that must stay zero. */
#define MARGIN 13
#define WORD_OFFSET 64

void fill(uint8_t *bytes, size_t length)
{
	static size_t salt;

	salt++;
	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)((i + salt) % 251 + 1);
}

uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* The completion that the server is due, but for its length. Its opcode is zero if none is. */
static struct mroce_completion receive_for(const struct mroce_send_request *request)
{
	struct mroce_completion due = {.flags = MROCE_COMPLETION_IMMEDIATE, .immediate = IMMEDIATE};

	switch (request->opcode) {
	case MROCE_OP_SEND:
		return (struct mroce_completion){.opcode = MROCE_OP_RECEIVE};
	case MROCE_OP_SEND_INVALIDATE:
		return (struct mroce_completion){.opcode = MROCE_OP_RECEIVE,
						 .flags = MROCE_COMPLETION_INVALIDATED,
						 .invalidated_key = request->remote_key};
	case MROCE_OP_SEND_IMMEDIATE:
		due.opcode = MROCE_OP_RECEIVE;
		break;
	case MROCE_OP_WRITE_IMMEDIATE:
		due.opcode = MROCE_OP_RECEIVE_WRITE_IMMEDIATE;
		break;
	case MROCE_OP_READ_IMMEDIATE:
		due.opcode = MROCE_OP_RECEIVE_READ_IMMEDIATE;
		break;
	default:
		break;
	}
	return due;
}

static void expect_receive(const struct mroce_completion *due, uint32_t length)
{
	struct mroce_completion completion = expect_completion(&server, 2, MROCE_STATUS_SUCCESS);

	assert_int_equal(completion.opcode, due->opcode);
	assert_int_equal(completion.length, length);
	assert_int_equal(completion.flags, due->flags);
	assert_int_equal(completion.immediate, due->immediate);
	assert_int_equal(completion.invalidated_key, due->invalidated_key);
	assert_int_equal(completion.tag, 0);
}

void exercise(enum mroce_opcode opcode, uint32_t length)
{
	bool is_read = opcode == MROCE_OP_READ || opcode == MROCE_OP_READ_IMMEDIATE;
	uint8_t *destination = is_read ? client.bytes : server.bytes;
	struct mroce_send_request request = request_for(1, opcode, MARGIN, length);

	request.immediate = IMMEDIATE;
	if (opcode == MROCE_OP_SEND_INVALIDATE)
		request.remote_key = mroce_mr_key(
			register_range(&server, server.bytes, 1, MROCE_ACCESS_REMOTE_INVALIDATE));
	fill(is_read ? server.bytes : client.bytes, length + 2 * MARGIN);
	memset(destination, 0, length + 2 * MARGIN);

	struct mroce_completion due = receive_for(&request);

	if (due.opcode)
		post_receive(&server, 2, MARGIN,
			     due.opcode == MROCE_OP_RECEIVE ? length + MARGIN : 0);

	struct mroce_completion completion = complete(request);

	assert_int_equal(completion.opcode, opcode);
	assert_int_equal(completion.length, length);
	assert_zeroed(destination, MARGIN);
	assert_arrived(MARGIN, length);
	assert_zeroed(destination + MARGIN + length, MARGIN);
	if (due.opcode)
		expect_receive(&due, length);
	expect_no_completion(&server);
}

struct mroce_send_request atomic_for(uint64_t id, enum mroce_opcode opcode, size_t offset,
				     uint64_t operand)
{
	struct mroce_send_request request = request_for(id, opcode, offset, sizeof(operand));

	request.operand = operand;
	return request;
}

static void exercise_atomic(enum mroce_opcode opcode, uint64_t operand, uint64_t compare,
			    uint64_t result)
{
	struct mroce_send_request request = atomic_for(1, opcode, WORD_OFFSET, operand);
	uint64_t before = word_at(server.bytes + WORD_OFFSET);

	request.compare = compare;

	struct mroce_completion completion = complete(request);

	assert_int_equal(completion.opcode, opcode);
	assert_int_equal(completion.length, sizeof(operand));
	assert_int_equal(word_at(client.bytes + WORD_OFFSET), before);
	assert_int_equal(word_at(server.bytes + WORD_OFFSET), result);
	expect_no_completion(&server);
}

static void exercise_atomics(void)
{
	const uint64_t value = 0x0102030405060708;

	memset(server.bytes + WORD_OFFSET, 0, sizeof(value));
	exercise_atomic(MROCE_OP_FETCH_ADD, value, 0, value);
	exercise_atomic(MROCE_OP_FETCH_ADD, UINT64_MAX, 0, value - 1);
	exercise_atomic(MROCE_OP_COMPARE_SWAP, ~value, value, value - 1);
	exercise_atomic(MROCE_OP_COMPARE_SWAP, ~value, value - 1, ~value);
}

void exercise_all(void)
{
	const uint32_t mtu = query(&client).mtu;
	const uint32_t lengths[] = {0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 50 * mtu + 3};

	for (uint32_t opcode = MROCE_OP_SEND; opcode <= MROCE_OP_READ_IMMEDIATE; opcode++) {
		for (size_t i = opcode == MROCE_OP_WRITE; i < ARRAY_LENGTH(lengths); i++)
			exercise(opcode, lengths[i]);
	}
	exercise_atomics();
}
