#include "conform/codec/codec.h"

#include <stdio.h>
#include <stdlib.h>

#include "../support/test.h"

#define VECTORS_PATH "../shared/data/wire-vectors.txt"

static uint32_t from_hex(const char *hex, uint8_t *bytes)
{
	uint32_t length = 0;

	for (; hex[0] && hex[1]; hex += 2)
		bytes[length++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
	return length;
}

static void assert_decodes(const uint8_t *bytes, uint32_t length, const char *expected)
{
	char text[CODEC_DESCRIPTION_SIZE];
	struct codec_packet packet;
	uint8_t again[1024];

	codec_decode(&packet, bytes, length, length);
	assert_string_equal(codec_describe(&packet, text, sizeof(text)), expected);
	assert_int_equal(codec_encode(&packet, again, sizeof(again)), length);
	assert_memory_equal(again, bytes, length);
}

#define QPS "flow=2 dest_qp=3 source_qp=4 "
#define METH(pad) QPS "fsn=5 una=5 tag=0 a=1 " pad "posn=0 csn=9 msn=8 rate=10 timestamp=10 "
#define TARGET "address=0x1122334455667788 rkey=0x99aa "
#define ACK(rest) "ack " QPS "tag=0 cumulative=100 " rest " cdmsn=3 ports=0 rate=0 echo=5678"

/* Packets that others encoded, outside the project. These lines restate that file's comments. */
static void decode__wire_vectors(void **state UNUSED)
{
	static const char *const expected[] = {
		"send version=1 flow=0 dest_qp=0 source_qp=0 fsn=0 una=0 tag=0 a=1 posn=0 csn=0 "
		"msn=0 "
		"rate=0 timestamp=1618116683 (1 bytes of payload)",
		"ack flow=4 dest_qp=160 source_qp=160 tag=0 cumulative=3 max=3 status=ack cdmsn=5 "
		"ports=0 rate=0 echo=1765504997",
		"send flow=0 dest_qp=2119916517 source_qp=1629003729 fsn=0 una=0 tag=107 a=1 "
		"posn=0 "
		"csn=0 msn=0 rate=54272 timestamp=0 (512 bytes of payload)",
		"send_last " METH("pad=3 ") "(1 bytes of payload)",
		"write " METH("") TARGET "length=4 (4 bytes of payload)",
		"read_immediate " METH("") TARGET "length=48076 immediate=0xfeedface",
		"compare_swap " METH("") TARGET "operand=0xbbcc compare=0xddee",
		"atomic_response " METH("") "original=0xcafebabe12345678",
		ACK("max=143 status=sack") " fsn_vector=104,143",
		ACK("max=108 status=brnr+10") " fsn_vector=104 rnr_vector=108",
		ACK("max=100 status=hrnr+10"),
		"rnr_cancel " QPS "flows=3 tag=0 posted_csn=4660 rate=0",
	};
	const char *path = getenv("MROCE_WIRE_VECTORS");
	FILE *file = fopen(path && *path ? path : VECTORS_PATH, "re");
	size_t count = 0;
	uint8_t bytes[1024];
	char line[2048];

	if (!file) {
		skip();
		return;
	}
	while (fgets(line, sizeof(line), file) && count < ARRAY_LENGTH(expected)) {
		if (*line != '#' && *line != '\n')
			assert_decodes(bytes, from_hex(line, bytes), expected[count++]);
	}
	fclose(file);
	assert_int_equal(count, ARRAY_LENGTH(expected));
}

/* Worked out from the figures, with a different value in every field. */
static const char *const by_hand[][2] = {
	{"c2ab1234000000050000000600070008097100"
	 "0a000b000c0000000d0000000e"
	 "f00000000000000f000000100000001100000012aabbcc00",
	 "write_immediate_last base_reserved=171 version=1 flow=564 dest_qp=5 source_qp=6 fsn=7 "
	 "una=8 "
	 "tag=9 r=1 t=1 data_reserved=1 pad=1 posn=10 csn=11 msn=12 rate=13 timestamp=14 "
	 "address=0xf00000000000000f rkey=0x10 length=17 immediate=0x12 (3 bytes of payload)"},
	{"c3000001000000020000000300040005068000070008000900000001000000020000beef",
	 "send_invalidate flow=1 dest_qp=2 source_qp=3 fsn=4 una=5 tag=6 a=1 posn=7 csn=8 msn=9 "
	 "rate=1 "
	 "timestamp=2 rkey=0xbeef"},
	{"d100000100000002000000034506fffe002001070008000f0009000a0000000b8000000600000003",
	 "ack flow=1 dest_qp=2 source_qp=3 ce_reserved=4 ce=5 tag=6 cumulative=65534 max=32 "
	 "status=sack "
	 "status_reserved=7 cdmsn=8 ports=0xf rate_reserved=9 rate=10 echo=11 fsn_vector=0-1,30-32 "
	 "(8 bytes)"},
	{"df00000100000002000000030001000400000005060300080009000a01020304",
	 "control flow=1 dest_qp=2 source_qp=3 type=1 id=4 control_timestamp=5 echo_tag=6 "
	 "error_state=3 flows=8 echo_reserved=9 ports=0xa (4 bytes of payload)"},
	{"df0000010000000200000003000700040000000501020304",
	 "control flow=1 dest_qp=2 source_qp=3 type=7 id=4 control_timestamp=5 (4 bytes of "
	 "payload)"},
	{"c5000001000000020000000301020304",
	 "opcode=0xc5 flow=1 dest_qp=2 source_qp=3 (4 bytes of payload)"},
};

static uint32_t seal(const char *hex, uint8_t *bytes)
{
	uint32_t length = from_hex(hex, bytes), crc = codec_crc(bytes, length);

	for (uint32_t i = 0; i < 4; i++)
		bytes[length + i] = (uint8_t)(crc >> 8 * i);
	return length + 4;
}

static void codec__packets_worked_out_by_hand(void **state UNUSED)
{
	uint8_t bytes[128];

	assert_int_equal(codec_crc((const uint8_t *)"123456789", 9), 0xcbf43926);
	for (size_t i = 0; i < ARRAY_LENGTH(by_hand); i++)
		assert_decodes(bytes, seal(by_hand[i][0], bytes), by_hand[i][1]);
}

static void decode__goes_as_far_as_the_bytes(void **state UNUSED)
{
	uint8_t bytes[128];
	uint32_t length = seal(by_hand[0][0], bytes);
	struct codec_packet packet;

	for (uint32_t part = 0; part < length; part++) {
		codec_decode(&packet, bytes, part, length);
		assert_true(packet.is_cut && !packet.is_short && !packet.crc_error);
		assert_int_equal(codec_has(&packet, FIELD_ADDRESS), part >= 40);
		assert_int_equal(packet.payload_captured, part > 52 ? MIN(part - 52, 3) : 0);
		codec_decode(&packet, bytes, part, part);
		assert_int_equal(packet.is_short, part < 56);
		assert_int_equal(packet.has_excess_pad, part == 56);
	}
}

static void encode__takes_wrong_packets_and_fields_by_name(void **state UNUSED)
{
	struct codec_packet packet = {.crc_error = 0x100, .payload_length = 1}, decoded;
	uint8_t bytes[128];
	uint64_t value;

	assert_int_equal(codec_set(&packet, "opcode", (uint64_t)codec_opcode_by_name("send")), 0);
	assert_int_equal(codec_set(&packet, "pad", 16), -ERANGE);
	assert_int_equal(codec_set(&packet, "cdmsn", 1), -ENOENT);
	assert_int_equal(codec_set(&packet, "pad", 9), 0);
	assert_int_equal(codec_encode(&packet, bytes, 36), -EMSGSIZE);
	assert_int_equal(codec_encode(&packet, bytes, sizeof(bytes)), 37);
	codec_decode(&decoded, bytes, 37, 37);
	assert_int_equal(codec_get(&decoded, "pad", &value), 0);
	assert_true(value == 9 && decoded.has_excess_pad && decoded.crc_error == 0x100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(decode__wire_vectors),
		TEST(codec__packets_worked_out_by_hand),
		TEST(decode__goes_as_far_as_the_bytes),
		TEST(encode__takes_wrong_packets_and_fields_by_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
