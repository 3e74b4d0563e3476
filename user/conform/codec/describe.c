#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "conform/codec/layout.h"

struct line {
	char *text;
	size_t size, used;
};

PRINTF_LIKE(2) static void add(struct line *line, const char *format, ...)
{
	va_list arguments;

	if (line->used >= line->size)
		return;
	va_start(arguments, format);
	line->used += (size_t)vsnprintf(line->text + line->used, line->size - line->used, format,
					arguments);
	va_end(arguments);
}

static bool reads_best_in_hex(enum codec_field field)
{
	return field == FIELD_ADDRESS || field == FIELD_RKEY || field == FIELD_IMMEDIATE ||
	       field == FIELD_OPERAND || field == FIELD_COMPARE || field == FIELD_ORIGINAL ||
	       field == FIELD_PORTS || field == FIELD_STATUS;
}

static bool is_usually_zero(enum codec_field field)
{
	return codec_field_is_reserved(field) || field == FIELD_VERSION || field == FIELD_A ||
	       field == FIELD_R || field == FIELD_T || field == FIELD_PAD || field == FIELD_CE;
}

static void add_field(struct line *line, enum codec_field field, uint64_t value)
{
	const char *status = field == FIELD_STATUS ? codec_status_name(value) : NULL;

	if (!value && is_usually_zero(field))
		return;
	add(line, " %s=", codec_field_name(field));
	if (status && value >= CODEC_STATUS_HRNR && value < CODEC_STATUS_NAK_FLOW)
		add(line, "%s+%" PRIu64, status, value & CODEC_BACKOFF_MASK);
	else if (status)
		add(line, "%s", status);
	else if (reads_best_in_hex(field))
		add(line, "%#" PRIx64, value);
	else
		add(line, "%" PRIu64, value);
}

static void add_vector(struct line *line, const char *name, const struct codec_vector *vector,
		       uint64_t cumulative)
{
	const char *separator = "";

	if (!vector->length)
		return;
	add(line, " %s=", name);
	for (uint32_t bit = 0; bit < (vector->length + 3) / 4 * 32; bit++) {
		uint32_t first = bit;

		if (!codec_vector_bit(vector, bit))
			continue;
		while (codec_vector_bit(vector, bit + 1))
			bit++;
		add(line, "%s%u", separator, (uint16_t)(cumulative + 1 + first));
		if (bit > first)
			add(line, "-%u", (uint16_t)(cumulative + 1 + bit));
		separator = ",";
	}
	if (!*separator)
		add(line, "none");
	if (vector->length != CODEC_VECTOR_BYTES)
		add(line, " (%u bytes)", vector->length);
}

const char *codec_describe(const struct codec_packet *packet, char *text, size_t size)
{
	const char *name = codec_opcode_name(packet->field[FIELD_OPCODE]);
	bool is_partial = packet->is_short || packet->is_cut;
	struct line line = {text, size, 0};
	struct codec_layout layout;

	if (name)
		add(&line, "%s", name);
	else
		add(&line, "opcode=%#" PRIx64, packet->field[FIELD_OPCODE]);
	codec_lay_out(packet, &layout);
	for (uint32_t i = 1; i < layout.count; i++) {
		enum codec_field field = layout.slots[i].field;

		if (!is_partial || codec_has(packet, field))
			add_field(&line, field, packet->field[field]);
	}
	add_vector(&line, "fsn_vector", &packet->fsn_vector, packet->field[FIELD_CUMULATIVE]);
	add_vector(&line, "rnr_vector", &packet->rnr_vector, packet->field[FIELD_CUMULATIVE]);
	if (packet->payload_length)
		add(&line, " (%u bytes of payload)", packet->payload_length);
	add(&line, "%s%s%s", packet->is_short ? " (too short)" : "", packet->is_cut ? " (cut)" : "",
	    packet->crc_error ? " (bad mCRC)" : "");
	return text;
}
