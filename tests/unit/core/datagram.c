#include "core/datagram.h"

#include "../support/test.h"

/* The Ethernet CRC (§4.1), a bit at a time. */
static uint32_t slow_crc(const uint8_t *bytes, size_t length)
{
	uint32_t crc = UINT32_MAX;

	for (size_t bit = 0; bit < 8 * length; bit++)
		crc = crc >> 1 ^ ((crc ^ (uint32_t)bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
	return ~crc;
}

/* IP 20 or 40, UDP 8, base 12, METH 20, RETH 16, immediate 4 and mCRC 4. */
static void datagram_largest_mtu__at_each_boundary(void **state UNUSED)
{
	for (uint32_t version = 4; version <= 6; version += 2) {
		uint32_t overhead = version == 4 ? 84 : 104;

		for (uint32_t mtu = 1024; mtu <= 8192; mtu *= 2) {
			assert_int_equal(datagram_link_mtu(mtu, version), mtu + overhead);
			assert_int_equal(datagram_largest_mtu(mtu + overhead, version), mtu);
			assert_int_equal(datagram_largest_mtu(mtu + overhead - 1, version),
					 mtu == 1024 ? 0 : mtu / 2);
		}
		assert_int_equal(datagram_largest_mtu(0, version), 0);
		assert_int_equal(datagram_largest_mtu(UINT32_MAX, version), 8192);
	}
}

static void check_frame(uint8_t ip_version, const uint8_t *payload, uint32_t length)
{
	struct mrc_packet packet = {
		.opcode = MRC_OP_WRITE_IMMEDIATE_LAST,
		.payload_length = length,
		.data.pad = -length % 4,
	};
	struct mrc_envelope envelope = {.ip_version = ip_version};
	struct mrc_headers headers;
	struct datagram datagram = datagram_of_data(&headers, &packet, length ? payload : NULL);
	_Alignas(2) uint8_t frame[DATAGRAM_MAX_FRAME];
	uint32_t framing = ip_version == 4 ? 42 : 62;
	uint32_t udp_length = 52 + (length + 3) / 4 * 4 + 4;
	const uint8_t *copy = frame + framing + 52;

	memset(frame, 0xee, sizeof(frame));
	assert_int_equal(datagram_frame_length(&envelope, &datagram), framing + udp_length);
	assert_int_equal(datagram_write_frame(frame, &envelope, &datagram), framing + udp_length);
	assert_memory_equal(copy, payload, length);
	assert_memory_equal(copy + length, "\0\0\0", packet.data.pad);
	assert_int_equal(slow_crc(frame + framing, udp_length), 0x2144df1c);
	assert_int_equal(frame[framing + udp_length], 0xee);
}

static void datagram_write_frame__every_payload_length(void **state UNUSED)
{
	uint8_t payload[MRC_MAX_MTU + 64];
	uint64_t random = 1;

	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = (uint8_t)random_next(&random);
	for (uint32_t length = 0; length <= MRC_MAX_MTU; length++)
		check_frame(length % 3 ? 4 : 6, payload + random_between(&random, 0, 63), length);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(datagram_largest_mtu__at_each_boundary),
		TEST(datagram_write_frame__every_payload_length),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
