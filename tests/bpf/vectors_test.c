/*
 * Packets that others encoded, from a file outside the project: $MROCE_WIRE_VECTORS. Each is a line
 * of hex after a comment that describes it. The expectations here restate those comments.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rig/check.h"
#include "rig/scene.h"

#define DEFAULT_PATH "../shared/data/wire-vectors.txt"
#define MAX_FILE_BYTES 65536

/* A member of struct mrc_packet, and its value. */
struct field {
	const char *name;
	size_t offset;
	size_t bytes;
	uint64_t value;
};

struct vector {
	const char *comment; /* how it begins */
	struct field fields[24];
	const char *payload; /* NULL for zeros */
	bool has_bad_version;
};

#define IS(member, value)                                            \
	{                                                            \
#member, offsetof(struct mrc_packet, member),        \
			sizeof((struct mrc_packet){0}.member), value \
	}

#define COMMON(code) IS(opcode, code), IS(version, 0), IS(flow, 2), IS(dest_qp, 3), IS(source_qp, 4)
#define DATA(code, payload, padding)                                                           \
	COMMON(code), IS(data.fsn, 5), IS(data.una, 5), IS(data.tag, 0), IS(data.flags, 0x80), \
		IS(data.posn, 0), IS(data.csn, 9), IS(data.msn, 8), IS(data.rate_gbps, 10),    \
		IS(data.timestamp, 10), IS(payload_length, payload), IS(data.pad, padding)
#define TARGET IS(data.address, 0x1122334455667788), IS(data.rkey, 0x99aa)
#define VECTOR(name, first_word)                                                            \
	IS(ack.name.word[0], first_word), IS(ack.name.word[1], 0), IS(ack.name.word[2], 0), \
		IS(ack.name.word[3], 0)
#define ACK(code, max, bits, rnr_bits)                                                   \
	COMMON(OP_ACK), IS(ack.tag, 0), IS(ack.cdmsn, 3), IS(ack.echo, 5678),            \
		IS(ack.status, code), IS(ack.cumulative_fsn, 100), IS(ack.max_fsn, max), \
		VECTOR(delivered, bits), VECTOR(refused, rnr_bits)
#define BIT_OF(fsn) (1ull << ((fsn)-101))

static const struct vector vectors[] = {
	{"valid mCRC, version 1:", .fields = {IS(version, 1)}, .has_bad_version = true},
	{"in-order ack:",
	 .fields = {IS(opcode, OP_ACK), IS(ack.status, STATUS_ACK), IS(flow, 4), IS(dest_qp, 0xa0),
		    IS(source_qp, 0xa0), IS(ack.cumulative_fsn, 3), IS(ack.max_fsn, 3),
		    IS(ack.cdmsn, 5), IS(ack.echo, 0x693b77e5)}},
	{"Send:", .fields = {IS(opcode, OP_SEND), IS(flow, 0), IS(dest_qp, 0x7e5b5be5),
			     IS(source_qp, 0x61189fd1), IS(data.tag, 0x6b), IS(data.flags, 0x80),
			     IS(data.rate_gbps, 0xd400), IS(payload_length, 512)}},
	{"Send Last,", .fields = {DATA(OP_SEND_LAST, 1, 3)}, .payload = "\xab"},
	{"Write,", .fields = {DATA(OP_WRITE, 4, 0), TARGET, IS(data.length, 4)},
	 .payload = "\x11\x22\x33\x44"},
	/* The immediate is not swapped, and this machine is little-endian. */
	{"Read with immediate,",
	 .fields = {DATA(OP_READ_IMMEDIATE, 0, 0), TARGET, IS(data.length, 0xbbcc),
		    IS(data.immediate, 0xcefaedfe)}},
	{"CmpSwap,", .fields = {DATA(OP_COMPARE_SWAP, 0, 0), TARGET, IS(data.operand, 0xbbcc),
				IS(data.compare, 0xddee)}},
	{"Atomic ack,",
	 .fields = {DATA(OP_ATOMIC_RESPONSE, 0, 0), IS(data.operand, 0xcafebabe12345678)}},
	{"SACK,", .fields = {ACK(STATUS_SACK, 143, BIT_OF(104) | BIT_OF(143), 0)}},
	{"BRNR,", .fields = {ACK(STATUS_BRNR + 10, 108, BIT_OF(104), BIT_OF(108))}},
	{"HRNR,", .fields = {ACK(STATUS_HRNR + 10, 100, 0, 0)}},
	{"RNR-Cancel,",
	 .fields = {COMMON(OP_RNR_CANCEL), IS(rnr_cancel.flows, 3), IS(rnr_cancel.tag, 0),
		    IS(rnr_cancel.posted_csn, 0x1234), IS(rnr_cancel.rate_gbps, 0)}},
};

static const struct vector *find_vector(const char *comment)
{
	for (size_t i = 0; i < ARRAY_LENGTH(vectors); i++) {
		if (!strncmp(comment, vectors[i].comment, strlen(vectors[i].comment)))
			return &vectors[i];
	}
	check_fail("there are no expectations for the packet after '%.80s'", comment);
}

static uint32_t parse_hex(const char *line, uint8_t *bytes)
{
	uint32_t length = 0;

	for (; *line; line += 2) {
		if (!isxdigit((uint8_t)line[0]) || !isxdigit((uint8_t)line[1]) ||
		    length == MRC_MAX_DATAGRAM)
			check_fail("a line is neither a comment nor a packet");
		bytes[length++] = (uint8_t)strtoul((char[]){line[0], line[1], 0}, NULL, 16);
	}
	return length;
}

static void check_decoded(const struct vector *vector, const struct mrc_packet *packet,
			  const uint8_t *datagram)
{
	static const char zeros[MRC_MAX_DATAGRAM];

	for (const struct field *field = vector->fields; field->name; field++) {
		uint64_t value = 0;

		memcpy(&value, (const uint8_t *)packet + field->offset, field->bytes);
		check_number(field->name, value, field->value);
	}
	if (packet->layout.headers & MRC_HAS_METH && !vector->has_bad_version)
		check_bytes("the payload", datagram + packet->layout.header_bytes,
			    vector->payload ? vector->payload : zeros, packet->payload_length);
}

/* None of the packets is for the scene's QP, so one that passes every check ends there. */
static void check_vector(const struct vector *vector, const uint8_t *datagram, uint32_t length,
			 const struct target *target, uint32_t ip_version)
{
	static struct scene scene;
	static struct outcome outcome;
	struct frame frame;

	check_context("'%s' on the %s over IPv%u", vector->comment, target->name, ip_version);
	scene_start(&scene, target, ip_version, &(struct setup){0});
	scene_wrap(&scene, datagram, length, &frame);
	target->take(&frame, &outcome);
	CHECK_EQUAL(outcome.counts.drop_bad_crc, 0);
	CHECK_EQUAL(outcome.counts.drop_bad_version, vector->has_bad_version);
	CHECK_EQUAL(outcome.counts.drop_unknown_qp, !vector->has_bad_version);
	if (vector->has_bad_version)
		CHECK_EQUAL(outcome.fate, DROPPED);
	check_decoded(vector, &outcome.decoded, datagram);

	frame.bytes[frame.length - 1] ^= 1;
	target->take(&frame, &outcome);
	CHECK_EQUAL(outcome.counts.drop_bad_crc, 1);
}

/* Returns NULL if there is no such file. */
static char *read_file(const char *path)
{
	static char text[MAX_FILE_BYTES + 1];
	FILE *file = fopen(path, "re");

	if (!file && errno == ENOENT)
		return NULL;
	if (!file)
		check_fail("cannot open %s: %s", path, strerror(errno));

	size_t length = fread(text, 1, MAX_FILE_BYTES, file);
	bool is_whole = feof(file);

	fclose(file);
	if (!is_whole)
		check_fail("cannot read all of %s", path);
	text[length] = 0;
	return text;
}

static void check_file(char *text)
{
	bool is_seen[ARRAY_LENGTH(vectors)] = {0};
	const char *comment = "";

	for (char *line = strtok(text, "\r\n"); line; line = strtok(NULL, "\r\n")) {
		if (*line == '#') {
			comment = line + strspn(line, "# ");
			continue;
		}
		check_context("%s", "");

		const struct vector *vector = find_vector(comment);
		uint8_t datagram[MRC_MAX_DATAGRAM];
		uint32_t length = parse_hex(line, datagram);

		for (uint32_t ip_version = 4; ip_version <= 6; ip_version += 2) {
			check_vector(vector, datagram, length, &kernel_target, ip_version);
			check_vector(vector, datagram, length, &host_target, ip_version);
		}
		is_seen[vector - vectors] = true;
		comment = "";
	}
	check_context("%s", "");
	for (size_t i = 0; i < ARRAY_LENGTH(vectors); i++) {
		if (!is_seen[i])
			check_fail("the file has no packet '%s'", vectors[i].comment);
	}
}

static void decode__wire_vectors(void **state UNUSED)
{
	const char *path = getenv("MROCE_WIRE_VECTORS");
	char *text = read_file(path && *path ? path : DEFAULT_PATH);

	if (text)
		check_file(text);
	else
		skip();
}

int main(void)
{
	const struct CMUnitTest wire_vectors[] = {cmocka_unit_test(decode__wire_vectors)};

	return cmocka_run_group_tests(wire_vectors, targets_open, targets_close) != 0;
}
