#include "proto/frame.h"

#include "../support/test.h"
#include "base/address.h"

#define PAYLOAD 100

struct frame {
	_Alignas(2) uint8_t bytes[MRC_FRAMING6_BYTES + PAYLOAD];
};

static struct mrc_envelope make_envelope(uint8_t ip_version)
{
	static const uint8_t source6[16] = {0xfd, [15] = 1}, dest6[16] = {0xfd, [15] = 2};
	static const uint8_t source4[4] = {192, 0, 2, 1}, dest4[4] = {192, 0, 2, 2};
	size_t length = ip_version == 4 ? sizeof(source4) : sizeof(source6);

	return (struct mrc_envelope){
		.source = address_from_bytes(ip_version == 4 ? source4 : source6, length),
		.dest = address_from_bytes(ip_version == 4 ? dest4 : dest6, length),
		.source_mac = {{0x0002, 0, 0x0100}},
		.dest_mac = {{0x0002, 0, 0x0200}},
		.source_port = 49153,
		.dest_port = 2766,
		.ip_version = ip_version,
		.traffic_class = 46 << 2 | MRC_ECN_ECT0,
	};
}

static struct frame build(uint8_t ip_version)
{
	struct mrc_envelope envelope = make_envelope(ip_version);
	struct frame frame = {0};

	mrc_build_frame(frame.bytes, &envelope, PAYLOAD);
	return frame;
}

static int32_t parse(const struct frame *frame, uint32_t length)
{
	struct mrc_envelope envelope;

	return mrc_parse_frame(&envelope, frame->bytes, length);
}

static void mrc_build_frame__ipv4_bytes(void **state UNUSED)
{
	static const char expected[] = "\x02\0\0\0\0\x02\x02\0\0\0\0\x01\x08\x00"
				       "\x45\xba\x00\x80\0\0\x40\0\x40\x11\xb5\xaf"
				       "\xc0\0\x02\x01\xc0\0\x02\x02"
				       "\xc0\x01\x0a\xce\x00\x6c\0\0";
	struct frame frame = build(4);

	assert_memory_equal(frame.bytes, expected, MRC_FRAMING4_BYTES);
}

static void mrc_build_frame__ipv6_bytes(void **state UNUSED)
{
	static const char expected[] = "\x02\0\0\0\0\x02\x02\0\0\0\0\x01\x86\xdd"
				       "\x6b\xa0\0\0\x00\x6c\x11\x40"
				       "\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01"
				       "\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x02"
				       "\xc0\x01\x0a\xce\x00\x6c\0\0";
	struct frame frame = build(6);

	assert_memory_equal(frame.bytes, expected, MRC_FRAMING6_BYTES);
}

static void mrc_parse_frame__reads_back_random_envelopes(void **state UNUSED)
{
	uint64_t random = 1;

	for (uint32_t i = 0; i < 20000; i++) {
		struct mrc_envelope sent = make_envelope(i % 2 ? 4 : 6), seen;
		uint32_t payload = random_between(&random, 1, 9000);
		struct frame frame;

		sent.source.word[6] = (uint16_t)random_next(&random);
		sent.dest.word[7] = (uint16_t)random_next(&random);
		sent.source_port = (uint16_t)random_next(&random);
		sent.traffic_class = (uint8_t)random_next(&random);
		mrc_build_frame(frame.bytes, &sent, payload);
		/* Only the headers need to be at hand, as in a frame of several buffers. */
		assert_int_equal(mrc_parse_frame(&seen, &frame,
						 mrc_framing_bytes(sent.ip_version) + payload),
				 payload);
		assert_memory_equal(&seen, &sent, sizeof(sent));
	}
}

static void mrc_parse_frame__short_and_padded_frames(void **state UNUSED)
{
	for (uint8_t version = 4; version <= 6; version += 2) {
		struct frame frame = build(version);
		uint32_t framing = mrc_framing_bytes(version);

		for (uint32_t length = 0; length < framing + PAYLOAD; length++)
			assert_int_equal(parse(&frame, length), length < framing ? -1 : 0);
		assert_int_equal(parse(&frame, sizeof(frame)), PAYLOAD);
	}
}

static void mrc_parse_frame__other_traffic_and_wrong_lengths(void **state UNUSED)
{
	static const struct {
		uint8_t ip_version, offset, value;
		int8_t result;
	} edits[] = {
		{4, 0, 0x01, -1},  /* multicast */
		{4, 13, 0x06, -1}, /* ARP */
		{4, 14, 0x46, -1}, /* options */
		{4, 20, 0x20, -1}, /* a first fragment */
		{4, 21, 0x01, -1}, /* a later one */
		{4, 23, 6, -1},	   /* TCP */
		{4, 17, 0x7f, 0},  /* the IP length */
		{4, 39, 0x6b, 0},  /* the UDP length */
		{6, 14, 0x4b, -1}, /* the version */
		{6, 20, 44, -1},   /* a fragment header */
		{6, 19, 0x6b, 0},  /* the IP length */
		{6, 59, 0x07, 0},  /* the UDP length */
	};

	for (size_t i = 0; i < ARRAY_LENGTH(edits); i++) {
		struct frame frame = build(edits[i].ip_version);
		struct mrc_ipv4 *ip = &((struct mrc_framing4 *)frame.bytes)->ip;

		frame.bytes[edits[i].offset] = edits[i].value;
		if (edits[i].ip_version == 4) {
			ip->checksum = 0;
			ip->checksum = mrc_ipv4_checksum(ip);
		}
		assert_int_equal(parse(&frame, sizeof(frame)), edits[i].result);
	}
}

static void mrc_parse_frame__any_flipped_bit_of_an_ipv4_header(void **state UNUSED)
{
	for (uint32_t bit = 8 * 14; bit < 8 * 34; bit++) {
		struct frame frame = build(4);

		frame.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_int_equal(parse(&frame, sizeof(frame)), -1);
	}
}

/* §7.1.1 */
static void mrc_reverse_envelope__swaps_addresses_but_not_ports(void **state UNUSED)
{
	struct mrc_envelope received = make_envelope(6), reply;

	mrc_reverse_envelope(&reply, &received, 0x20);
	assert_true(address_equals(&reply.source, &received.dest));
	assert_true(address_equals(&reply.dest, &received.source));
	assert_memory_equal(&reply.dest_mac, &received.source_mac, sizeof(reply.dest_mac));
	assert_memory_equal(&reply.source_mac, &received.dest_mac, sizeof(reply.dest_mac));
	assert_int_equal(reply.source_port, 49153);
	assert_int_equal(reply.dest_port, 2766);
	assert_int_equal(reply.traffic_class, 0x20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(mrc_build_frame__ipv4_bytes),
		TEST(mrc_build_frame__ipv6_bytes),
		TEST(mrc_parse_frame__reads_back_random_envelopes),
		TEST(mrc_parse_frame__short_and_padded_frames),
		TEST(mrc_parse_frame__other_traffic_and_wrong_lengths),
		TEST(mrc_parse_frame__any_flipped_bit_of_an_ipv4_header),
		TEST(mrc_reverse_envelope__swaps_addresses_but_not_ports),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
