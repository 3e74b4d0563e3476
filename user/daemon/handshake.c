#include "daemon/handshake.h"

#include <string.h>

#include "base/error.h"
#include "core/settings.h"

#define MAGIC "mroce"
#define VERSION 1
#define MAX_MESSAGE_WINDOW 32767 /* half the MSN space */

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
	mrc_be16 cdmsn;
	mrc_be16 private_length;
	uint8_t nak;
	uint8_t reserved[35]; /* sent as zero and ignored */
	uint8_t private_data[MROCE_MAX_PRIVATE_DATA];
};

_Static_assert(sizeof(struct handshake_wire) == HANDSHAKE_BYTES, "no padding");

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
		.cdmsn = mrc_swap16(message->farewell.cdmsn),
		.private_length = mrc_swap16((uint16_t)message->private_data.length),
		.nak = message->farewell.nak,
	};

	memcpy(wire.private_data, message->private_data.bytes, message->private_data.length);
	memcpy(bytes, &wire, sizeof(wire));
}

static bool has_sound_terms(const struct handshake *message)
{
	const struct qp_terms *terms = &message->terms;

	if (message->type != HANDSHAKE_REQUEST && message->type != HANDSHAKE_ACCEPT)
		return true;
	return is_power_of_two(terms->mtu) && terms->mtu >= MRC_MIN_MTU && terms->rx_flows &&
	       terms->message_window && terms->message_window <= MAX_MESSAGE_WINDOW;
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
		.farewell = {mrc_swap16(wire.cdmsn), wire.nak},
		.private_data.length = mrc_swap16(wire.private_length),
	};
	if (message->private_data.length > MROCE_MAX_PRIVATE_DATA || !has_sound_terms(message))
		return FAIL(EPROTO, "it sent a malformed message");
	memcpy(message->private_data.bytes, wire.private_data, message->private_data.length);
	return 0;
}
