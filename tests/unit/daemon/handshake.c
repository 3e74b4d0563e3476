#include "daemon/handshake.h"

#include "../support/test.h"

#define OFFSET_VERSION 5
#define OFFSET_COUNT 26
#define OFFSET_CARRIER 29
#define OFFSET_SEQUENCE 30
#define OFFSET_RESERVED 48
#define OFFSET_PRIVATE_DATA 64

static struct handshake example(uint8_t type, uint32_t private_length)
{
	struct handshake message = {
		.type = type,
		.reason = REASON_MTU,
		.port = 0x1234,
		.terms = {0xabcdef, 4096, 64, 512, 0x0123, 0xfffe, 0x8001, true},
		.private_data.length = private_length,
	};

	for (uint32_t i = 0; i < private_length; i++)
		message.private_data.bytes[i] = (uint8_t)~i;
	return message;
}

static int round_trip(struct handshake message, struct handshake *decoded)
{
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(&message, bytes);
	return handshake_decode(decoded, bytes);
}

/* Daemons of different ages must agree on these. */
static void handshake_encode__bytes(void **state UNUSED)
{
	static const uint8_t expected[HANDSHAKE_BYTES] = {
		'm',  'r',  'o',  'c',	'e',  4,    1, 4,  0, 0xab,
		0xcd, 0xef, 0x12, 0x34, 0x10, 0,    0, 64, 2, 0,
		0xff, 0xfe, 0x80, 1,	0x01, 0x23, 0, 2,  1, [OFFSET_PRIVATE_DATA] = 0xff,
		0xfe,
	};
	struct handshake message = example(HANDSHAKE_REQUEST, MROCE_MAX_PRIVATE_DATA);
	uint8_t bytes[HANDSHAKE_BYTES];

	/* What lies past the length must not leave the host. */
	message.private_data.length = 2;
	memset(bytes, 0xee, sizeof(bytes));
	handshake_encode(&message, bytes);
	assert_memory_equal(bytes, expected, sizeof(bytes));
}

static void handshake_decode__round_trip(void **state UNUSED)
{
	for (uint32_t length = 0; length <= MROCE_MAX_PRIVATE_DATA; length++) {
		struct handshake sent = example((uint8_t)(length % HANDSHAKE_READY + 1), length);
		struct handshake seen;

		assert_int_equal(round_trip(sent, &seen), 0);
		assert_int_equal(seen.type, sent.type);
		assert_int_equal(seen.reason, sent.reason);
		assert_int_equal(seen.port, sent.port);
		assert_memory_equal(&seen.terms, &sent.terms,
				    offsetof(struct qp_terms, marks_sends) + sizeof(bool));
		assert_int_equal(seen.farewell_count, 0);
		assert_memory_equal(&seen.private_data, &sent.private_data,
				    sizeof(sent.private_data));
	}
}

static void handshake_encode__bytes_of_farewells(void **state UNUSED)
{
	static const uint8_t expected[HANDSHAKE_BYTES] = {
		'm',
		'r',
		'o',
		'c',
		'e',
		4,
		5,
		[OFFSET_COUNT + 1] = 1,
		[OFFSET_PRIVATE_DATA] = 7,
		0x62,
		0x43,
		0x21,
		0x87,
		0x65,
	};
	struct handshake message = {
		.type = HANDSHAKE_CLOSE,
		.farewell_count = 1,
		.farewells = {{0x4321, 0x62, 7, 0x8765}, {1, 1, 1, 1}},
	};
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(&message, bytes);
	assert_memory_equal(bytes, expected, sizeof(bytes));
}

static void handshake_decode__farewells_up_to_the_most_that_fit(void **state UNUSED)
{
	struct handshake sent = {.farewell_count = HANDSHAKE_MAX_FAREWELLS};
	struct handshake seen;
	uint8_t bytes[HANDSHAKE_BYTES];

	for (uint8_t i = 0; i < HANDSHAKE_MAX_FAREWELLS; i++)
		sent.farewells[i] = (struct farewell){(uint16_t)~i, 0x61, i, (uint16_t)(i << 8)};
	for (sent.type = HANDSHAKE_CLOSE; sent.type <= HANDSHAKE_TAG_FAILED; sent.type++) {
		handshake_encode(&sent, bytes);
		assert_int_equal(handshake_decode(&seen, bytes), 0);
		assert_int_equal(seen.farewell_count, HANDSHAKE_MAX_FAREWELLS);
		assert_memory_equal(seen.farewells, sent.farewells, sizeof(sent.farewells));
		assert_int_equal(seen.private_data.length, 0);
		bytes[OFFSET_COUNT + 1]++;
		assert_fails(handshake_decode(&seen, bytes), EPROTO, "malformed");
	}
}

static void handshake_encode__bytes_of_ports(void **state UNUSED)
{
	static const uint8_t expected[HANDSHAKE_BYTES] = {"mroce\4\10"};
	static const uint8_t second[16] = {[10] = 0xff, 0xff, 192, 0, 2, 7};
	struct handshake message = {.type = HANDSHAKE_PORTS, .ports = {.count = 2, .carrier = 1}};
	uint8_t bytes[HANDSHAKE_BYTES];

	memcpy(&message.ports.addresses[1], second, sizeof(second));
	memcpy(&message.ports.addresses[2], second, sizeof(second));
	handshake_encode(&message, bytes);
	assert_int_equal(bytes[OFFSET_COUNT + 1], 2);
	assert_int_equal(bytes[OFFSET_CARRIER], 1);
	assert_memory_equal(bytes + OFFSET_PRIVATE_DATA + sizeof(second), second, sizeof(second));
	bytes[OFFSET_COUNT + 1] = bytes[OFFSET_CARRIER] = 0;
	memset(bytes + OFFSET_PRIVATE_DATA + sizeof(second), 0, sizeof(second));
	assert_memory_equal(bytes, expected, sizeof(bytes));
}

static void handshake_decode__from_one_port_to_sixteen(void **state UNUSED)
{
	struct handshake sent = {.type = HANDSHAKE_PORTS};
	struct handshake seen;
	uint8_t bytes[HANDSHAKE_BYTES];

	assert_fails(round_trip(sent, &seen), EPROTO, "malformed");
	for (uint8_t i = 0; i < MRC_MAX_PORTS; i++) {
		memset(&sent.ports.addresses[i], i + 1, sizeof(struct mrc_address));
		sent.ports.carrier = (uint8_t)++sent.ports.count;
		assert_fails(round_trip(sent, &seen), EPROTO, "malformed");
		sent.ports.carrier = i;
		assert_int_equal(round_trip(sent, &seen), 0);
		assert_int_equal(seen.ports.count, i + 1);
		assert_int_equal(seen.ports.carrier, i);
		assert_memory_equal(seen.ports.addresses, sent.ports.addresses,
				    sizeof(sent.ports.addresses));
	}
	handshake_encode(&sent, bytes);
	bytes[OFFSET_COUNT + 1]++;
	assert_fails(handshake_decode(&seen, bytes), EPROTO, "malformed");
}

static void handshake_decode__sequence_and_token(void **state UNUSED)
{
	struct handshake sent = {
		.type = HANDSHAKE_RESUME, .sequence = 0x0102, .token = "fifteen letters"};
	struct handshake seen;
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(&sent, bytes);
	assert_memory_equal(bytes + OFFSET_SEQUENCE, "\1\2fifteen letters",
			    2 + HANDSHAKE_TOKEN_BYTES);
	assert_int_equal(handshake_decode(&seen, bytes), 0);
	assert_int_equal(seen.sequence, sent.sequence);
	assert_memory_equal(seen.token, sent.token, sizeof(sent.token));
}

static int decode_with(size_t offset, uint8_t value)
{
	struct handshake message = example(HANDSHAKE_REQUEST, 1);
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(&message, bytes);
	bytes[offset] = value;
	return handshake_decode(&message, bytes);
}

static void handshake_decode__malformed_bytes(void **state UNUSED)
{
	for (size_t offset = 0; offset < OFFSET_VERSION; offset++)
		assert_fails(decode_with(offset, 'G'), EPROTO, "not mroced");
	assert_fails(decode_with(OFFSET_VERSION, 1), EPROTO, "another version");
	assert_fails(decode_with(OFFSET_COUNT, 0x01), EPROTO, "malformed");
	assert_fails(decode_with(OFFSET_COUNT, 0xff), EPROTO, "malformed");
}

static void handshake_decode__reserved_bytes_are_ignored(void **state UNUSED)
{
	for (size_t offset = OFFSET_RESERVED; offset < OFFSET_PRIVATE_DATA; offset++)
		assert_int_equal(decode_with(offset, 0xff), 0);
}

static void handshake_decode__unsound_terms_matter_only_in_an_offer(void **state UNUSED)
{
	static const struct qp_terms unsound[] = {
		{.mtu = 0, .rx_flows = 1, .message_window = 1, .served_reads = 1},
		{.mtu = 512, .rx_flows = 1, .message_window = 1, .served_reads = 1},
		{.mtu = 1500, .rx_flows = 1, .message_window = 1, .served_reads = 1},
		{.mtu = 1024, .rx_flows = 0, .message_window = 1, .served_reads = 1},
		{.mtu = 1024, .rx_flows = 1, .message_window = 0, .served_reads = 1},
		{.mtu = 1024, .rx_flows = 1, .message_window = 32768, .served_reads = 1},
		{.mtu = 1024, .rx_flows = 1, .message_window = 1, .served_reads = 0},
	};
	struct handshake seen;

	for (size_t i = 0; i < ARRAY_LENGTH(unsound); i++) {
		struct handshake message = {.type = HANDSHAKE_REQUEST, .terms = unsound[i]};

		for (; message.type <= HANDSHAKE_TAG_FAILED; message.type++)
			assert_int_equal(round_trip(message, &seen),
					 message.type <= HANDSHAKE_ACCEPT ? -EPROTO : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(handshake_encode__bytes),
		TEST(handshake_decode__round_trip),
		TEST(handshake_encode__bytes_of_farewells),
		TEST(handshake_decode__farewells_up_to_the_most_that_fit),
		TEST(handshake_encode__bytes_of_ports),
		TEST(handshake_decode__from_one_port_to_sixteen),
		TEST(handshake_decode__sequence_and_token),
		TEST(handshake_decode__malformed_bytes),
		TEST(handshake_decode__reserved_bytes_are_ignored),
		TEST(handshake_decode__unsound_terms_matter_only_in_an_offer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
