#include "core/datagram.h"

#include <string.h>

#include "core/crc_copy.h"

static const uint8_t padding[MRC_PAD_MASK];

struct datagram datagram_of_data(struct mrc_headers *headers, const struct mrc_packet *packet,
				 const uint8_t *payload)
{
	return (struct datagram){headers, mrc_encode_data(headers, packet), payload,
				 packet->payload_length, packet->data.pad};
}

uint32_t datagram_frame_length(const struct mrc_envelope *envelope, const struct datagram *datagram)
{
	return mrc_envelope_bytes(envelope) + datagram->header_length + datagram->payload_length +
	       datagram->pad + MRC_CRC_BYTES;
}

uint32_t datagram_write_frame(uint8_t *frame, const struct mrc_envelope *envelope,
			      const struct datagram *datagram)
{
	uint32_t framing = mrc_envelope_bytes(envelope);
	uint8_t *start = frame + framing;
	uint32_t length = datagram->header_length;
	uint32_t crc = crc_copy(0, start, (const uint8_t *)datagram->headers, length);

	crc = crc_copy(crc, start + length, datagram->payload, datagram->payload_length);
	length += datagram->payload_length;
	crc = crc_copy(crc, start + length, padding, datagram->pad);
	length += datagram->pad;
	memcpy(start + length, &crc, sizeof(crc));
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
