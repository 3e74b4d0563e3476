/* The kinds of packet, and what follows from a packet's kind. */
#include <string.h>

#include "conform/run/packet.h"
#include "conform/run/syntax.h"

#define ANY_TYPE (-1)

static const struct kind {
	const char *name;
	enum codec_opcode opcode;
	int type;
	const char *classes;
} kinds[] = {
	{"send", CODEC_SEND, ANY_TYPE, "data request sends"},
	{"send_last", CODEC_SEND_LAST, ANY_TYPE, "data request sends"},
	{"send_imm", CODEC_SEND_IMMEDIATE, ANY_TYPE, "data request sends"},
	{"send_inv", CODEC_SEND_INVALIDATE, ANY_TYPE, "data request sends"},
	{"write", CODEC_WRITE, ANY_TYPE, "data request"},
	{"write_imm_part", CODEC_WRITE_IMMEDIATE, ANY_TYPE, "data request"},
	{"write_imm", CODEC_WRITE_IMMEDIATE_LAST, ANY_TYPE, "data request"},
	{"read", CODEC_READ, ANY_TYPE, "data request"},
	{"read_imm", CODEC_READ_IMMEDIATE, ANY_TYPE, "data request"},
	{"fetch_add", CODEC_FETCH_ADD, ANY_TYPE, "data request"},
	{"compare_swap", CODEC_COMPARE_SWAP, ANY_TYPE, "data request"},
	{"reliable_control", CODEC_RELIABLE_CONTROL, ANY_TYPE, "data request"},
	{"read_response", CODEC_READ_RESPONSE, ANY_TYPE, "data response"},
	{"atomic_response", CODEC_ATOMIC_RESPONSE, ANY_TYPE, "data response"},
	{"ack", CODEC_ACK, ANY_TYPE, ""},
	{"rnr_cancel", CODEC_RNR_CANCEL, ANY_TYPE, ""},
	{"echo", CODEC_CONTROL, CODEC_ECHO_REQUEST, "control"},
	{"echo_response", CODEC_CONTROL, CODEC_ECHO_RESPONSE, "control"},
	{"control", CODEC_CONTROL, ANY_TYPE, ""},
};

static const struct kind *find_kind(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		if (!strcmp(kinds[i].name, name))
			return &kinds[i];
	}
	return NULL;
}

const char *kind_name(uint64_t opcode, uint64_t type)
{
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		if (kinds[i].opcode == opcode &&
		    (kinds[i].type == ANY_TYPE || (uint64_t)kinds[i].type == type))
			return kinds[i].name;
	}
	return NULL;
}

uint8_t kind_opcode(const json_t *packet)
{
	const struct kind *kind = find_kind(get_text(packet, "kind"));

	return kind ? (uint8_t)kind->opcode : 0;
}

bool is_kind(const char *name)
{
	return find_kind(name) ||
	       is_listed("any data request response sends positive hrnr brnr nak", name);
}

static const char *class_of_status(int64_t status)
{
	if (status == CODEC_STATUS_ACK || status == CODEC_STATUS_SACK)
		return "positive";
	if (status < CODEC_STATUS_HRNR || status >= CODEC_STATUS_NAK_FLOW)
		return "nak";
	return status < CODEC_STATUS_BRNR ? "hrnr" : "brnr";
}

bool packet_is(const json_t *packet, const char *kind)
{
	const struct kind *own = find_kind(get_text(packet, "kind"));

	if (!own)
		return false;
	if (own->opcode == CODEC_ACK && !strcmp(kind, class_of_status(get(packet, "status"))))
		return true;
	return !strcmp(kind, "any") || !strcmp(kind, own->name) || is_listed(own->classes, kind);
}

json_t *packet_new(const char *kind)
{
	const struct kind *found = find_kind(kind);

	if (!found)
		return NO_VALUE("'%s' is neither a packet nor a kind that can be sent", kind);

	json_t *packet = json_pack("{s:s,s:i}", "kind", kind, "opcode", (int)found->opcode);

	if (found->type != ANY_TYPE)
		put(packet, "type", found->type);
	return packet;
}

bool packet_can_have(const json_t *packet, enum codec_field field)
{
	struct codec_packet wire = {
		.field[FIELD_OPCODE] = kind_opcode(packet),
		.field[FIELD_TYPE] = (uint64_t)get(packet, "type"),
	};

	return codec_field_bits(&wire, field);
}

bool packet_has_payload(const json_t *packet)
{
	return packet_is(packet, "sends") ||
	       is_listed("write write_imm_part write_imm read_response", get_text(packet, "kind"));
}

bool packet_takes_receive(const json_t *packet)
{
	return packet_is(packet, "sends") ||
	       is_listed("write_imm_part write_imm read_imm", get_text(packet, "kind"));
}

bool packet_ends_message(const json_t *packet, int64_t mtu)
{
	if (packet_is(packet, "send"))
		return get(packet, "len") < mtu;
	if (packet_is(packet, "write"))
		return (uint16_t)get(packet, "posn") * mtu + get(packet, "len") >=
		       get(packet, "length");
	return !packet_is(packet, "write_imm_part");
}
