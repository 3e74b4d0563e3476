#include "conform/codec/codec.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "conform/codec/layout.h"

static int find_field(const struct codec_packet *packet, const char *name)
{
	int field = codec_field_by_name(name);

	return field >= 0 && codec_field_bits(packet, (enum codec_field)field) ? field : -ENOENT;
}

int codec_set(struct codec_packet *packet, const char *name, uint64_t value)
{
	int field = find_field(packet, name);

	if (field < 0)
		return field;
	if (value > lowest_bits(codec_field_bits(packet, (enum codec_field)field)))
		return -ERANGE;
	packet->field[field] = value;
	return 0;
}

int codec_get(const struct codec_packet *packet, const char *name, uint64_t *value)
{
	int field = find_field(packet, name);

	if (field < 0)
		return field;
	*value = packet->field[field];
	return 0;
}

/* §8.5.9: bits count from the low end of each big-endian word. */
static uint32_t byte_of_bit(uint32_t bit)
{
	return bit / 32 * 4 + 3 - bit % 32 / 8;
}

bool codec_vector_bit(const struct codec_vector *vector, uint32_t bit)
{
	return byte_of_bit(bit) < vector->length && vector->bytes[byte_of_bit(bit)] >> bit % 8 & 1;
}

void codec_vector_set(struct codec_vector *vector, uint32_t bit)
{
	vector->bytes[byte_of_bit(bit)] |= (uint8_t)(1u << bit % 8);
}

void codec_pad(struct codec_packet *packet)
{
	packet->padding_length = -packet->payload_length % 4;
	packet->field[FIELD_PAD] = packet->padding_length;
}

uint32_t codec_crc(const uint8_t *bytes, size_t length)
{
	return (uint32_t)crc32_z(0, bytes, length);
}

/* A field is either whole bytes, or ends within the 64 bits that begin at its first byte. */
static uint32_t end_of(const struct codec_slot *slot)
{
	return (slot->offset + slot->bits + 7) / 8;
}

static uint32_t shift_of(const struct codec_slot *slot)
{
	return end_of(slot) * 8 - slot->offset - slot->bits;
}

static void put_field(uint8_t *bytes, const struct codec_slot *slot, uint64_t value)
{
	value = (value & lowest_bits(slot->bits)) << shift_of(slot);
	for (uint32_t i = end_of(slot); i > slot->offset / 8; i--, value >>= 8)
		bytes[i - 1] |= (uint8_t)value;
}

static uint64_t take_field(const uint8_t *bytes, const struct codec_slot *slot)
{
	uint64_t value = 0;

	for (uint32_t i = slot->offset / 8; i < end_of(slot); i++)
		value = value << 8 | bytes[i];
	return value >> shift_of(slot) & lowest_bits(slot->bits);
}

static uint8_t *put_bytes(uint8_t *to, const uint8_t *from, uint32_t length)
{
	if (from)
		memcpy(to, from, length);
	return to + length;
}

int codec_encode(const struct codec_packet *packet, uint8_t *bytes, size_t size)
{
	const struct codec_vector *fsn = &packet->fsn_vector, *rnr = &packet->rnr_vector;
	struct codec_layout layout;

	codec_lay_out(packet, &layout);

	uint64_t covered = (uint64_t)layout.bytes + fsn->length + rnr->length +
			   packet->payload_length + packet->padding_length;

	if (covered + CODEC_CRC_BYTES > MIN(size, UINT16_MAX) ||
	    MAX(fsn->length, rnr->length) > CODEC_MAX_VECTOR_BYTES)
		return -EMSGSIZE;
	memset(bytes, 0, covered);
	for (uint32_t i = 0; i < layout.count; i++)
		put_field(bytes, &layout.slots[i], packet->field[layout.slots[i].field]);

	uint8_t *next = put_bytes(bytes + layout.bytes, fsn->bytes, fsn->length);

	next = put_bytes(next, rnr->bytes, rnr->length);
	next = put_bytes(next, packet->payload, packet->payload_length);
	memset(next, packet->padding_byte, packet->padding_length);

	uint32_t crc = codec_crc(bytes, covered) ^ packet->crc_error;

	for (uint32_t i = 0; i < CODEC_CRC_BYTES; i++)
		bytes[covered + i] = (uint8_t)(crc >> 8 * i);
	return (int)covered + CODEC_CRC_BYTES;
}

/* Returns the length that the headers should have. */
static uint32_t decode_headers(struct codec_packet *packet, const uint8_t *bytes, uint32_t length)
{
	struct codec_layout layout;

	codec_lay_out(packet, &layout);
	for (uint32_t i = 0; i < layout.count && end_of(&layout.slots[i]) <= length; i++) {
		enum codec_field field = layout.slots[i].field;

		packet->field[field] = take_field(bytes, &layout.slots[i]);
		packet->decoded |= (uint64_t)1 << field;
		if (field == FIELD_OPCODE || field == FIELD_TYPE)
			codec_lay_out(packet, &layout);
	}
	return layout.bytes;
}

/* Moves the start of the payload into the vector. Bytes that were not captured read as zero. */
static void decode_vector(struct codec_packet *packet, struct codec_vector *vector, uint32_t most)
{
	vector->length = MIN(packet->payload_length, most);

	uint32_t captured = MIN(packet->payload_captured, vector->length);

	memcpy(vector->bytes, packet->payload, captured);
	packet->payload += captured;
	packet->payload_captured -= captured;
	packet->payload_length -= vector->length;
}

static void decode_padding(struct codec_packet *packet)
{
	packet->has_excess_pad = packet->field[FIELD_PAD] > packet->payload_length;
	if (packet->has_excess_pad)
		return;
	packet->padding_length = (uint32_t)packet->field[FIELD_PAD];
	packet->payload_length -= packet->padding_length;
	for (; packet->payload_captured > packet->payload_length; packet->payload_captured--)
		packet->padding_byte |= packet->payload[packet->payload_captured - 1];
}

void codec_decode(struct codec_packet *packet, const uint8_t *bytes, uint32_t captured,
		  uint32_t length)
{
	uint32_t covered = length - MIN(length, CODEC_CRC_BYTES);
	uint32_t readable = MIN(captured, covered);

	*packet = (struct codec_packet){.is_cut = captured < length};

	uint32_t headers = decode_headers(packet, bytes, readable);

	if (!packet->is_cut && length >= CODEC_CRC_BYTES) {
		packet->crc_error = codec_crc(bytes, covered);
		for (uint32_t i = 0; i < CODEC_CRC_BYTES; i++)
			packet->crc_error ^= (uint32_t)bytes[covered + i] << 8 * i;
	}
	packet->is_short = covered < headers;
	if (packet->is_short)
		return;
	packet->payload = bytes + MIN(headers, readable);
	packet->payload_length = covered - headers;
	packet->payload_captured = readable - MIN(headers, readable);
	if (packet->field[FIELD_OPCODE] == CODEC_ACK) {
		decode_vector(packet, &packet->fsn_vector, CODEC_VECTOR_BYTES);
		decode_vector(packet, &packet->rnr_vector, CODEC_MAX_VECTOR_BYTES);
	}
	decode_padding(packet);
}
