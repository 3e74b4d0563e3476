#include "core/datagram.h"

#include <string.h>

#include "core/crc_copy.h"

static const uint8_t padding[MRC_PAD_MASK];

uint32_t datagram_frame_length(const struct mrc_envelope *envelope, const struct mrc_packet *packet)
{
	return mrc_framing_bytes(envelope->ip_version) +
	       mrc_layout_of(packet->opcode).header_bytes + packet->payload_length +
	       packet->data.pad + MRC_CRC_BYTES;
}

uint32_t datagram_write_frame(uint8_t *frame, const struct mrc_envelope *envelope,
			      const struct mrc_packet *packet, const uint8_t *payload)
{
	uint32_t framing = mrc_framing_bytes(envelope->ip_version);
	uint8_t *datagram = frame + framing;
	struct mrc_headers headers;
	uint32_t length = mrc_encode_data(&headers, packet);
	uint32_t crc = crc_copy(0, datagram, (const uint8_t *)&headers, length);

	crc = crc_copy(crc, datagram + length, payload, packet->payload_length);
	length += packet->payload_length;
	crc = crc_copy(crc, datagram + length, padding, packet->data.pad);
	length += packet->data.pad;
	memcpy(datagram + length, &crc, sizeof(crc));
	length += MRC_CRC_BYTES;
	mrc_build_frame(frame, envelope, length);
	return framing + length;
}

uint32_t datagram_link_mtu(uint32_t mtu, uint32_t ip_version)
{
	return mtu + MRC_DATA_OVERHEAD + mrc_framing_bytes(ip_version) -
	       (uint32_t)sizeof(struct mrc_ethernet);
}

uint32_t datagram_largest_mtu(uint32_t link_mtu, uint32_t ip_version)
{
	for (uint32_t mtu = MRC_MAX_MTU; mtu >= MRC_MIN_MTU; mtu /= 2) {
		if (datagram_link_mtu(mtu, ip_version) <= link_mtu)
			return mtu;
	}
	return 0;
}
