#include "conform/run/packet.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "conform/run/syntax.h"

#define PATTERN_PERIOD 251
#define DERIVED "_derived"

static const char digits[] = "0123456789abcdef";

/* Where a packet has two fields of one name, it is the earlier row's. */
static const struct {
	const char *name;
	enum codec_field field;
} fields[] = {
	{"version", FIELD_VERSION},
	{"flow", FIELD_FLOW},
	{"fsn", FIELD_FSN},
	{"una", FIELD_UNA},
	{"status", FIELD_STATUS},
	{"cfsn", FIELD_CUMULATIVE},
	{"maxfsn", FIELD_MAX},
	{"cdmsn", FIELD_CDMSN},
	{"ce", FIELD_CE},
	{"tag", FIELD_TAG},
	{"tag", FIELD_ECHO_TAG},
	{"msn", FIELD_MSN},
	{"csn", FIELD_CSN},
	{"csn", FIELD_POSTED_CSN},
	{"posn", FIELD_POSN},
	{"a", FIELD_A},
	{"r", FIELD_R},
	{"t", FIELD_T},
	{"pad", FIELD_PAD},
	{"addr", FIELD_ADDRESS},
	{"rkey", FIELD_RKEY},
	{"length", FIELD_LENGTH},
	{"imm", FIELD_IMMEDIATE},
	{"swap", FIELD_OPERAND},
	{"compare", FIELD_COMPARE},
	{"original", FIELD_ORIGINAL},
	{"type", FIELD_TYPE},
	{"id", FIELD_ID},
	{"state", FIELD_ERROR_STATE},
	{"flows", FIELD_FLOWS},
	{"ports", FIELD_PORTS},
	{"rate", FIELD_RATE},
	{"ts", FIELD_TIMESTAMP},
	{"ts", FIELD_ECHO},
	{"ts", FIELD_CONTROL_TIMESTAMP},
	{"control_ts", FIELD_CONTROL_TIMESTAMP},
	{"dqp", FIELD_DEST_QP},
	{"sqp", FIELD_SOURCE_QP},
};

bool is_packet_field(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		if (!strcmp(fields[i].name, name))
			return true;
	}
	return is_listed("kind opcode reserved len payload bytes backoff sack rnr vector_bytes "
			 "sport ecn dscp ttl from to time",
			 name);
}

bool is_settable_field(const char *name)
{
	return is_listed("seed bad_crc cut extend checksum", name) ||
	       (is_packet_field(name) && !is_listed("kind time", name));
}

static int check_field(const char *name, json_t *value)
{
	json_auto_t *list =
		is_listed("sack rnr", name) ? value_as_list(value) : json_pack("[O]", value);
	int64_t number = 0;

	if (is_listed("payload from to", name))
		return json_is_string(value) ? 0 : FAIL(EINVAL, "%s must be text, in quotes", name);
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (value_to_integer(name, json_array_get(list, i), &number))
			return -EINVAL;
	}
	if (is_listed("len cut extend bytes vector_bytes sport", name) &&
	    (number < 0 || number > UINT16_MAX))
		return FAIL(EINVAL, "%s=%jd is out of range", name, number);
	return 0;
}

int packet_check_fields(const json_t *given)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)given, name, value) {
		if (check_field(name, value))
			return -EINVAL;
	}
	return 0;
}

void packet_derive(json_t *packet, const char *field, json_t *value)
{
	json_t *derived =
		has(packet, DERIVED) ? json_copy(json_object_get(packet, DERIVED)) : json_object();

	if (!has(packet, field)) {
		json_object_set(packet, field, value);
		put(derived, field, 1);
	}
	json_object_set_new(packet, DERIVED, derived);
	json_decref(value);
}

void packet_forget_derived(json_t *packet)
{
	const char *field;
	json_t *unused;

	json_object_foreach(json_object_get(packet, DERIVED), field, unused)
		json_object_del(packet, field);
	json_object_del(packet, DERIVED);
}

static json_t *to_hexadecimal(const uint8_t *bytes, size_t length)
{
	char *text = allocate(2 * length + 1);

	for (size_t i = 0; i < length; i++) {
		text[2 * i] = digits[bytes[i] >> 4];
		text[2 * i + 1] = digits[bytes[i] & 15];
	}

	json_t *value = json_string_nocheck(text);

	free(text);
	return value;
}

static int from_hexadecimal(const char *text, uint8_t bytes[DATAGRAM_MAX])
{
	size_t length = strlen(text);

	if (length % 2 || strspn(text, digits) != length || length / 2 > DATAGRAM_MAX)
		return FAIL(EINVAL, "a payload is pairs of the digits 0-9 and a-f");
	for (size_t i = 0; i < length / 2; i++)
		bytes[i] = (uint8_t)((strchr(digits, text[2 * i]) - digits) << 4 |
				     (strchr(digits, text[2 * i + 1]) - digits));
	return (int)(length / 2);
}

/* The one that the agent fills and checks. */
static json_t *pattern_of(const json_t *packet, int64_t seed, int64_t mtu)
{
	uint64_t start = (uint64_t)seed + (uint16_t)get(packet, "posn") * (uint64_t)mtu;
	size_t length = (size_t)get(packet, "len");
	uint8_t *bytes = allocate(length);

	for (size_t i = 0; i < length; i++)
		bytes[i] = (uint8_t)(1 + (start + i) % PATTERN_PERIOD);

	json_t *text = to_hexadecimal(bytes, length);

	free(bytes);
	return text;
}

bool packet_has_pattern(const json_t *packet, int64_t seed, int64_t mtu)
{
	json_auto_t *pattern = pattern_of(packet, seed, mtu);

	return json_equal(pattern, json_object_get(packet, "payload"));
}

static int encode_vector(const json_t *packet, const char *name, struct codec_vector *vector)
{
	json_auto_t *fsns = has(packet, name) ? value_as_list(json_object_get(packet, name)) : NULL;

	for (size_t i = 0; i < json_array_size(fsns); i++) {
		int64_t fsn = (int64_t)json_number_value(json_array_get(fsns, i));
		uint16_t bit = (uint16_t)(fsn - (uint16_t)get(packet, "cfsn") - 1);

		if (bit >= 8 * CODEC_MAX_VECTOR_BYTES)
			return FAIL(EINVAL, "%s cannot hold FSN %jd, given cfsn", name, fsn);
		codec_vector_set(vector, bit);
	}
	return 0;
}

static int encode_vectors(json_t *packet, struct codec_packet *wire)
{
	bool both = packet_is(packet, "brnr") || json_array_size(json_object_get(packet, "rnr"));
	bool one = get(packet, "status") == CODEC_STATUS_SACK ||
		   json_array_size(json_object_get(packet, "sack"));

	packet_derive(packet, "vector_bytes", json_integer(CODEC_VECTOR_BYTES * (both ? 2 : one)));

	uint32_t bytes = (uint32_t)get(packet, "vector_bytes");

	wire->fsn_vector.length = MIN(bytes, CODEC_VECTOR_BYTES);
	wire->rnr_vector.length = bytes - wire->fsn_vector.length;
	if (wire->rnr_vector.length > CODEC_MAX_VECTOR_BYTES)
		return FAIL(EINVAL, "vector_bytes=%u is too many", bytes);
	return encode_vector(packet, "sack", &wire->fsn_vector) ||
			       encode_vector(packet, "rnr", &wire->rnr_vector)
		       ? -EINVAL
		       : 0;
}

static void encode_fields(json_t *packet, struct codec_packet *wire)
{
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		uint32_t bits = codec_field_bits(wire, fields[i].field);

		if (!bits ||
		    (!has(packet, fields[i].name) && !strcmp(fields[i].name, "control_ts")))
			continue;
		wire->field[fields[i].field] =
			(uint64_t)get(packet, fields[i].name) & lowest_bits(bits);
		put(packet, fields[i].name, (int64_t)wire->field[fields[i].field]);
	}
	for (enum codec_field field = 0; field < CODEC_FIELD_COUNT; field++) {
		if (codec_field_is_reserved(field) && get(packet, "reserved"))
			wire->field[field] = UINT64_MAX;
	}
}

/* Gives the bytes before the mCRC their length and opcode, and then adds the mCRC. */
static int finish(json_t *packet, uint8_t bytes[DATAGRAM_MAX], int64_t whole)
{
	packet_derive(packet, "bytes",
		      json_integer(whole + get(packet, "extend") - get(packet, "cut")));

	int64_t length = get(packet, "bytes");
	int64_t covered = length - CODEC_CRC_BYTES;

	if (length < 0 || length > DATAGRAM_MAX)
		return FAIL(EINVAL, "a datagram cannot have %jd bytes", length);
	bytes[0] = (uint8_t)get(packet, "opcode");
	if (covered < 0)
		return (int)length;
	if (length > whole)
		memset(bytes + whole - CODEC_CRC_BYTES, 0, (size_t)(length - whole));

	uint32_t crc = htole32(codec_crc(bytes, (size_t)covered) ^ !!get(packet, "bad_crc"));

	memcpy(bytes + covered, &crc, sizeof(crc));
	return (int)length;
}

int packet_encode(json_t *packet, int64_t mtu, uint8_t bytes[DATAGRAM_MAX])
{
	struct codec_packet wire = {
		.field[FIELD_OPCODE] = kind_opcode(packet),
		.field[FIELD_TYPE] = (uint16_t)get(packet, "type"),
	};
	uint8_t payload[DATAGRAM_MAX];

	packet_derive(packet, "payload", pattern_of(packet, get(packet, "seed"), mtu));

	int length = from_hexadecimal(get_text(packet, "payload"), payload);

	if (length < 0 || (packet_is(packet, "ack") && encode_vectors(packet, &wire)))
		return -EINVAL;
	put(packet, "len", length);
	wire.payload = payload;
	wire.payload_length = (uint32_t)length;
	if (packet_is(packet, "data")) {
		codec_pad(&wire);
		packet_derive(packet, "pad", json_integer(wire.padding_length));
	}
	encode_fields(packet, &wire);
	length = codec_encode(&wire, bytes, DATAGRAM_MAX);
	if (length < 0)
		return FAIL(EMSGSIZE, "the packet is too long for a datagram");
	return finish(packet, bytes, length);
}

static json_t *decode_vector(const struct codec_packet *wire, const struct codec_vector *vector)
{
	json_t *fsns = json_array();

	for (uint32_t bit = 0; bit < CODEC_VECTOR_BITS; bit++) {
		uint16_t fsn = (uint16_t)(wire->field[FIELD_CUMULATIVE] + 1 + bit);

		if (codec_vector_bit(vector, bit))
			json_array_append_new(fsns, json_integer(fsn));
	}
	return fsns;
}

static void decode_fields(const struct codec_packet *wire, json_t *packet)
{
	bool reserved = false;

	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
		if (codec_has(wire, fields[i].field))
			put_default(packet, fields[i].name, (int64_t)wire->field[fields[i].field]);
	}
	for (enum codec_field field = 0; field < CODEC_FIELD_COUNT; field++)
		reserved |= codec_field_is_reserved(field) && wire->field[field];
	put(packet, "reserved", reserved);
	if (packet_is(packet, "hrnr") || packet_is(packet, "brnr"))
		put(packet, "backoff", (int64_t)(wire->field[FIELD_STATUS] & CODEC_BACKOFF_MASK));
	if (!packet_is(packet, "ack"))
		return;
	json_object_set_new(packet, "sack", decode_vector(wire, &wire->fsn_vector));
	json_object_set_new(packet, "rnr", decode_vector(wire, &wire->rnr_vector));
	put(packet, "vector_bytes", wire->fsn_vector.length + wire->rnr_vector.length);
}

json_t *packet_decode(const uint8_t *bytes, uint32_t length)
{
	struct codec_packet wire;

	codec_decode(&wire, bytes, length, length);

	const char *kind = kind_name(wire.field[FIELD_OPCODE], wire.field[FIELD_TYPE]);

	if (wire.is_short)
		return NO_VALUE("%u bytes, which is too few for its headers", length);
	if (wire.crc_error)
		return NO_VALUE("a wrong mCRC");
	if (!kind)
		return NO_VALUE("the opcode 0x%02jx", wire.field[FIELD_OPCODE]);
	if (wire.has_excess_pad)
		return NO_VALUE("more padding than payload");

	json_t *packet = packet_new(kind);

	decode_fields(&wire, packet);
	put(packet, "len", wire.payload_length);
	put(packet, "bytes", length);
	json_object_set_new(packet, "payload", to_hexadecimal(wire.payload, wire.payload_length));
	return packet;
}
