#include "conform/codec/layout.h"

#include <string.h>

struct part {
	enum codec_field field;
	uint32_t bits; /* 0 ends the header */
};

#define HEADER(name, ...) static const struct part name[] = {__VA_ARGS__, {0}}

/* Figures 8.1 to 8.11. */
HEADER(base, {FIELD_OPCODE, 8}, {FIELD_BASE_RESERVED, 8}, {FIELD_VERSION, 4}, {FIELD_FLOW, 12},
       {FIELD_DEST_QP, 32}, {FIELD_SOURCE_QP, 32});
HEADER(meth, {FIELD_FSN, 16}, {FIELD_UNA, 16}, {FIELD_TAG, 8}, {FIELD_A, 1}, {FIELD_R, 1},
       {FIELD_T, 1}, {FIELD_DATA_RESERVED, 1}, {FIELD_PAD, 4}, {FIELD_POSN, 16}, {FIELD_CSN, 16},
       {FIELD_MSN, 16}, {FIELD_RATE, 32}, {FIELD_TIMESTAMP, 32});
HEADER(reth, {FIELD_ADDRESS, 64}, {FIELD_RKEY, 32}, {FIELD_LENGTH, 32});
HEADER(immediate, {FIELD_IMMEDIATE, 32});
HEADER(saeth, {FIELD_CE_RESERVED, 4}, {FIELD_CE, 4}, {FIELD_TAG, 8}, {FIELD_CUMULATIVE, 16},
       {FIELD_MAX, 16}, {FIELD_STATUS, 8}, {FIELD_STATUS_RESERVED, 8}, {FIELD_CDMSN, 16},
       {FIELD_PORTS, 16}, {FIELD_RATE_RESERVED, 16}, {FIELD_RATE, 16}, {FIELD_ECHO, 32});
HEADER(cancel, {FIELD_FLOWS, 8}, {FIELD_TAG, 8}, {FIELD_POSTED_CSN, 16}, {FIELD_RATE_RESERVED, 16},
       {FIELD_RATE, 16});
HEADER(control, {FIELD_TYPE, 16}, {FIELD_ID, 16}, {FIELD_CONTROL_TIMESTAMP, 32});
HEADER(echo, {FIELD_ECHO_TAG, 8}, {FIELD_ERROR_STATE, 8}, {FIELD_FLOWS, 16},
       {FIELD_ECHO_RESERVED, 16}, {FIELD_PORTS, 16});
HEADER(atomic, {FIELD_ADDRESS, 64}, {FIELD_RKEY, 32}, {FIELD_OPERAND, 64}, {FIELD_COMPARE, 64});
HEADER(atomic_ack, {FIELD_ORIGINAL, 64});
HEADER(ieth, {FIELD_RKEY, 32});

/* Table 8.1. */
static const struct {
	const char *name;
	const struct part *headers[4];
} opcodes[256] = {
	[CODEC_SEND] = {"send", {meth}},
	[CODEC_SEND_IMMEDIATE] = {"send_immediate", {meth, immediate}},
	[CODEC_WRITE_IMMEDIATE_LAST] = {"write_immediate_last", {meth, reth, immediate}},
	[CODEC_SEND_INVALIDATE] = {"send_invalidate", {meth, ieth}},
	[CODEC_SEND_LAST] = {"send_last", {meth}},
	[CODEC_WRITE] = {"write", {meth, reth}},
	[CODEC_WRITE_IMMEDIATE] = {"write_immediate", {meth, reth}},
	[CODEC_READ] = {"read", {meth, reth}},
	[CODEC_READ_IMMEDIATE] = {"read_immediate", {meth, reth, immediate}},
	[CODEC_READ_RESPONSE] = {"read_response", {meth}},
	[CODEC_RNR_CANCEL] = {"rnr_cancel", {cancel}},
	[CODEC_ACK] = {"ack", {saeth}},
	[CODEC_ATOMIC_RESPONSE] = {"atomic_response", {meth, atomic_ack}},
	[0xd3] = {NULL, {meth, atomic}},
	[CODEC_FETCH_ADD] = {"fetch_add", {meth, atomic}},
	[CODEC_COMPARE_SWAP] = {"compare_swap", {meth, atomic}},
	[0xd6] = {NULL, {meth, atomic}},
	[0xd7] = {NULL, {meth, atomic}},
	[CODEC_RELIABLE_CONTROL] = {"reliable_control", {meth, control}},
	[CODEC_CONTROL] = {"control", {control}},
};

/* Table 8.3. */
static const char *const statuses[256] = {
	[CODEC_STATUS_ACK] = "ack",
	[CODEC_STATUS_SACK] = "sack",
	[CODEC_STATUS_HRNR] = "hrnr",
	[CODEC_STATUS_BRNR] = "brnr",
	[CODEC_STATUS_NAK_FLOW] = "nak_flow",
	[CODEC_STATUS_NAK_INVALID] = "nak_invalid",
	[CODEC_STATUS_NAK_ACCESS] = "nak_access",
	[CODEC_STATUS_NAK_OPERATIONAL] = "nak_operational",
};

static const char *const field_names[] = {
#define X(id, name) name,
	CODEC_FIELDS(X)
#undef X
};

_Static_assert(CODEC_FIELD_COUNT <= 64, "`decoded` has a bit for each field");

static void append(struct codec_layout *layout, const struct part *header)
{
	uint32_t offset = layout->bytes * 8;

	for (; header->bits; offset += header++->bits)
		layout->slots[layout->count++] =
			(struct codec_slot){header->field, header->bits, offset};
	layout->bytes = offset / 8;
}

void codec_lay_out(const struct codec_packet *packet, struct codec_layout *layout)
{
	layout->count = 0;
	layout->bytes = 0;
	append(layout, base);
	for (const struct part *const *header = opcodes[packet->field[FIELD_OPCODE] & 0xff].headers;
	     *header; header++) {
		append(layout, *header);
		if (*header == control && packet->field[FIELD_TYPE] <= CODEC_ECHO_RESPONSE)
			append(layout, echo);
	}
}

uint32_t codec_field_bits(const struct codec_packet *packet, enum codec_field field)
{
	struct codec_layout layout;

	codec_lay_out(packet, &layout);
	for (uint32_t i = 0; i < layout.count; i++) {
		if (layout.slots[i].field == field)
			return layout.slots[i].bits;
	}
	return 0;
}

uint32_t codec_header_bytes(const struct codec_packet *packet)
{
	struct codec_layout layout;

	codec_lay_out(packet, &layout);
	return layout.bytes;
}

const char *codec_field_name(enum codec_field field)
{
	return field_names[field];
}

bool codec_field_is_reserved(enum codec_field field)
{
	return field == FIELD_BASE_RESERVED || field == FIELD_DATA_RESERVED ||
	       field == FIELD_CE_RESERVED || field == FIELD_STATUS_RESERVED ||
	       field == FIELD_RATE_RESERVED || field == FIELD_ECHO_RESERVED;
}

const char *codec_opcode_name(uint64_t opcode)
{
	return opcode < ARRAY_LENGTH(opcodes) ? opcodes[opcode].name : NULL;
}

const char *codec_status_name(uint64_t status)
{
	if (status >= CODEC_STATUS_HRNR && status < CODEC_STATUS_NAK_FLOW)
		status &= ~CODEC_BACKOFF_MASK;
	return status < ARRAY_LENGTH(statuses) ? statuses[status] : NULL;
}

static int find(const char *const *names, int count, const char *name)
{
	for (int i = 0; i < count; i++) {
		if (names[i] && !strcmp(names[i], name))
			return i;
	}
	return -1;
}

int codec_field_by_name(const char *name)
{
	return find(field_names, CODEC_FIELD_COUNT, name);
}

int codec_status_by_name(const char *name)
{
	return find(statuses, (int)ARRAY_LENGTH(statuses), name);
}

int codec_opcode_by_name(const char *name)
{
	for (int i = 0; i < (int)ARRAY_LENGTH(opcodes); i++) {
		if (opcodes[i].name && !strcmp(opcodes[i].name, name))
			return i;
	}
	return -1;
}
