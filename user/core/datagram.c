#include "core/datagram.h"

#include <isa-l/crc.h>
#include <string.h>

uint32_t datagram_write_frame(uint8_t *frame, const struct mrc_envelope *envelope,
			      const struct mrc_packet *packet, const uint8_t *payload)
{
	uint32_t framing = mrc_framing_bytes(envelope->ip_version);
	uint8_t *datagram = frame + framing;
	struct mrc_headers headers;
	uint32_t length = mrc_encode_data(&headers, packet);

	memcpy(datagram, &headers, length);
	if (packet->payload_length)
		memcpy(datagram + length, payload, packet->payload_length);
	length += packet->payload_length;
	memset(datagram + length, 0, packet->data.pad);
	length += packet->data.pad;

	uint32_t crc = crc32_gzip_refl(0, datagram, length);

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
