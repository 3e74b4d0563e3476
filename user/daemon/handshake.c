#include "daemon/handshake.h"

#include <string.h>

#include "base/error.h"
#include "core/settings.h"

#define MAGIC "mroce"
#define VERSION 4
#define MAX_MESSAGE_WINDOW 32767 /* half the MSN space */

#define FLAG_MARKS_SENDS 1

struct farewell_wire {
	uint8_t tag;
	uint8_t nak;
	mrc_be16 cdmsn;
	mrc_be16 finished_msn;
};

struct handshake_wire {
	char magic[sizeof(MAGIC) - 1];
	uint8_t version;
	uint8_t type;
	uint8_t reason;
	mrc_be32 qp_number;
	mrc_be16 port;
	mrc_be16 mtu;
	mrc_be16 rx_flows;
	mrc_be16 message_window;
	mrc_be16 first_msn;
	mrc_be16 first_csn;
	mrc_be16 served_reads;
	mrc_be16 count; /* of private bytes, farewells or ports */
	uint8_t flags;
	uint8_t carrier;
	mrc_be16 sequence;
	union {
		uint8_t token[HANDSHAKE_TOKEN_BYTES];
		struct mrc_address source; /* in a REQUEST */
	};
	struct mrc_address destination; /* in any other, sent as zero and ignored */
	union {
		uint8_t private_data[MROCE_MAX_PRIVATE_DATA];
		struct farewell_wire farewells[HANDSHAKE_MAX_FAREWELLS];
		struct mrc_address ports[MRC_MAX_PORTS];
	};
};

_Static_assert(sizeof(struct handshake_wire) == HANDSHAKE_BYTES, "no padding");

bool handshake_has_farewells(uint8_t type)
{
	return type == HANDSHAKE_CLOSE || type == HANDSHAKE_FAREWELL ||
	       type == HANDSHAKE_TAG_FAILED;
}

static void encode_body(const struct handshake *message, struct handshake_wire *wire)
{
	if (message->type == HANDSHAKE_PORTS) {
		wire->count = mrc_swap16((uint16_t)message->ports.count);
		wire->carrier = message->ports.carrier;
		memcpy(wire->ports, message->ports.addresses,
		       message->ports.count * sizeof(*wire->ports));
		return;
	}
	if (!handshake_has_farewells(message->type)) {
		wire->count = mrc_swap16((uint16_t)message->private_data.length);
		memcpy(wire->private_data, message->private_data.bytes,
		       message->private_data.length);
		return;
	}
	wire->count = mrc_swap16((uint16_t)message->farewell_count);
	for (uint32_t i = 0; i < message->farewell_count; i++) {
		const struct farewell *farewell = &message->farewells[i];

		wire->farewells[i] = (struct farewell_wire){farewell->tag, farewell->nak,
							    mrc_swap16(farewell->cdmsn),
							    mrc_swap16(farewell->finished_msn)};
	}
}

static bool decode_ports(struct port_list *ports, const struct handshake_wire *wire)
{
	ports->count = mrc_swap16(wire->count);
	ports->carrier = wire->carrier;
	if (ports->count > MRC_MAX_PORTS || ports->carrier >= ports->count)
		return false;
	memcpy(ports->addresses, wire->ports, ports->count * sizeof(*wire->ports));
	return true;
}

static bool decode_body(struct handshake *message, const struct handshake_wire *wire)
{
	uint32_t count = mrc_swap16(wire->count);

	if (wire->type == HANDSHAKE_PORTS)
		return decode_ports(&message->ports, wire);
	if (count > (handshake_has_farewells(wire->type) ? HANDSHAKE_MAX_FAREWELLS
							 : MROCE_MAX_PRIVATE_DATA))
		return false;
	if (!handshake_has_farewells(wire->type)) {
		message->private_data.length = count;
		memcpy(message->private_data.bytes, wire->private_data, count);
		return true;
	}
	message->farewell_count = count;
	for (uint32_t i = 0; i < count; i++) {
		const struct farewell_wire *farewell = &wire->farewells[i];

		message->farewells[i] =
			(struct farewell){mrc_swap16(farewell->cdmsn), farewell->nak, farewell->tag,
					  mrc_swap16(farewell->finished_msn)};
	}
	return true;
}

void handshake_encode(const struct handshake *message, uint8_t bytes[HANDSHAKE_BYTES])
{
	struct handshake_wire wire = {
		.magic = MAGIC,
		.version = VERSION,
		.type = message->type,
		.reason = message->reason,
		.qp_number = mrc_swap32(message->terms.number),
		.port = mrc_swap16(message->port),
		.mtu = mrc_swap16(message->terms.mtu),
		.rx_flows = mrc_swap16(message->terms.rx_flows),
		.message_window = mrc_swap16(message->terms.message_window),
		.first_msn = mrc_swap16(message->terms.first_msn),
		.first_csn = mrc_swap16(message->terms.first_csn),
		.served_reads = mrc_swap16(message->terms.served_reads),
		.flags = message->terms.marks_sends ? FLAG_MARKS_SENDS : 0,
		.sequence = mrc_swap16(message->sequence),
	};

	if (message->type == HANDSHAKE_REQUEST) {
		wire.source = message->source;
		wire.destination = message->destination;
	} else {
		memcpy(wire.token, message->token, sizeof(wire.token));
	}
	encode_body(message, &wire);
	memcpy(bytes, &wire, sizeof(wire));
}

static bool has_sound_terms(const struct handshake *message)
{
	const struct qp_terms *terms = &message->terms;

	if (message->type != HANDSHAKE_REQUEST && message->type != HANDSHAKE_ACCEPT)
		return true;
	return is_power_of_two(terms->mtu) && terms->mtu >= MRC_MIN_MTU && terms->rx_flows &&
	       terms->served_reads && terms->message_window &&
	       terms->message_window <= MAX_MESSAGE_WINDOW;
}

int handshake_decode(struct handshake *message, const uint8_t bytes[HANDSHAKE_BYTES])
{
	struct handshake_wire wire;

	memcpy(&wire, bytes, sizeof(wire));
	if (memcmp(wire.magic, MAGIC, sizeof(wire.magic)) != 0)
		return FAIL(EPROTO, "it is not mroced");
	if (wire.version != VERSION)
		return FAIL(EPROTO, "its mroced is of another version");
	*message = (struct handshake){
		.type = wire.type,
		.reason = wire.reason,
		.port = mrc_swap16(wire.port),
		.terms.number = mrc_swap32(wire.qp_number),
		.terms.mtu = mrc_swap16(wire.mtu),
		.terms.rx_flows = mrc_swap16(wire.rx_flows),
		.terms.message_window = mrc_swap16(wire.message_window),
		.terms.first_msn = mrc_swap16(wire.first_msn),
		.terms.first_csn = mrc_swap16(wire.first_csn),
		.terms.served_reads = mrc_swap16(wire.served_reads),
		.terms.marks_sends = wire.flags & FLAG_MARKS_SENDS,
		.sequence = mrc_swap16(wire.sequence),
	};
	if (wire.type == HANDSHAKE_REQUEST) {
		message->source = wire.source;
		message->destination = wire.destination;
	} else {
		memcpy(message->token, wire.token, sizeof(message->token));
	}
	if (!decode_body(message, &wire) || !has_sound_terms(message))
		return FAIL(EPROTO, "it sent a malformed message");
	return 0;
}
