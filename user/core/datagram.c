#include "core/datagram.h"

#include <isa-l/crc.h>
#include <string.h>

#include "core/crc_copy.h"

/* Below this, starting a CRC costs more than a second pass over the bytes. */
#define SHORT_PAYLOAD 512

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

/* Returns the CRC of the `length` bytes. */
static uint32_t write_body(uint8_t *start, const struct datagram *datagram, uint32_t length)
{
	uint8_t *payload = mempcpy(start, datagram->headers, datagram->header_length);
	uint8_t *pad = payload + datagram->payload_length;

	memset(pad, 0, datagram->pad);
	if (datagram->payload_length < SHORT_PAYLOAD) {
		if (datagram->payload_length)
			memcpy(payload, datagram->payload, datagram->payload_length);
		return crc32_gzip_refl(0, start, length);
	}

	uint32_t crc = crc_copy(crc32_gzip_refl(0, start, datagram->header_length), payload,
				datagram->payload, datagram->payload_length);

	return datagram->pad ? crc32_gzip_refl(crc, pad, datagram->pad) : crc;
}

uint32_t datagram_write_frame(uint8_t *frame, const struct mrc_envelope *envelope,
			      const struct datagram *datagram)
{
	uint32_t framing = mrc_envelope_bytes(envelope);
	uint8_t *start = frame + framing;
	uint32_t length = datagram->header_length + datagram->payload_length + datagram->pad;
	uint32_t crc = write_body(start, datagram, length);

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
