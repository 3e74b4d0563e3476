/* The in-kernel CRC, which takes a different path for almost every length, against zlib's. */
#include "rig/check.h"
#include "rig/random.h"
#include "rig/scene.h"

static struct scene scene;
static uint64_t generator;
static uint8_t datagram[MRC_MAX_DATAGRAM];

/*
 * An undefined opcode needs only a base header, so no length is refused before the mCRC is checked.
 * With a right one, the packet gets as far as its QP, which does not exist.
 */
static void make_packet(struct frame *frame, uint32_t length, int fill)
{
	uint32_t base =
		packet_encode(datagram, &(struct packet){OP_UNDEFINED, .dest_qp = 1}, NULL) - 4;

	if (fill < 0)
		random_fill(&generator, datagram + base, length - base - 4);
	else
		memset(datagram + base, fill, length - base - 4);
	scene_wrap(&scene, datagram, datagram_seal(datagram, length - 4), frame);
}

static void expect(const struct frame *frame, const struct mrc_counters *counts)
{
	static struct outcome outcome;

	kernel_target.take(frame, &outcome);
	CHECK_EQUAL(outcome.fate, DROPPED);
	check_counters(&outcome.counts, counts);
}

static void expect_accepted(const struct frame *frame, uint32_t length)
{
	check_context("%u bytes", length);
	expect(frame, &(struct mrc_counters){.drop_unknown_qp = 1});
}

/*
 * Of the opcode's bits only the top one may be flipped: others make opcodes that need more bytes.
 */
static void expect_rejected(struct frame *frame, uint32_t length, uint32_t at)
{
	uint8_t *byte = &frame->bytes[frame->length - length + at];
	uint8_t mask = (uint8_t)(at ? 1 << random_below(&generator, 8) : 0x80);

	check_context("%u bytes, with %#x flipped in byte %u", length, mask, at);
	*byte ^= mask;
	expect(frame, &(struct mrc_counters){.drop_bad_crc = 1});
	*byte ^= mask;
}

static void start(uint32_t ip_version)
{
	generator = ip_version;
	scene_start(&scene, &kernel_target, ip_version, &(struct setup){0});
}

static void every_length(uint32_t ip_version)
{
	struct frame frame;

	start(ip_version);
	for (uint32_t length = 16; length <= MRC_MAX_DATAGRAM; length++) {
		make_packet(&frame, length, -1);
		expect_accepted(&frame, length);
		expect_rejected(&frame, length, 0);
		expect_rejected(&frame, length, random_below(&generator, length));
		expect_rejected(&frame, length, length - 1);
	}
}

static void crc_of_frame__every_length_over_ipv4(void **state UNUSED)
{
	every_length(4);
}

static void crc_of_frame__every_length_over_ipv6(void **state UNUSED)
{
	every_length(6);
}

static void crc_of_frame__flip_in_every_byte_of_the_longest(void **state UNUSED)
{
	struct frame frame;

	start(6);
	make_packet(&frame, MRC_MAX_DATAGRAM, -1);
	for (uint32_t at = 0; at < MRC_MAX_DATAGRAM; at++)
		expect_rejected(&frame, MRC_MAX_DATAGRAM, at);
	expect_accepted(&frame, MRC_MAX_DATAGRAM);
}

/* The scratch buffer keeps the previous frame, which must not leak into a shorter one. */
static void crc_of_frame__zeros_after_a_longer_frame_of_ones(void **state UNUSED)
{
	struct frame ones;
	struct frame zeros;

	start(4);
	make_packet(&ones, MRC_MAX_DATAGRAM, 0xff);
	for (uint32_t length = 16; length < 700; length++) {
		make_packet(&zeros, length, 0);
		expect_accepted(&ones, MRC_MAX_DATAGRAM);
		expect_accepted(&zeros, length);
	}
}

int main(void)
{
	const struct CMUnitTest crc[] = {
		cmocka_unit_test(crc_of_frame__every_length_over_ipv4),
		cmocka_unit_test(crc_of_frame__every_length_over_ipv6),
		cmocka_unit_test(crc_of_frame__flip_in_every_byte_of_the_longest),
		cmocka_unit_test(crc_of_frame__zeros_after_a_longer_frame_of_ones),
	};

	return cmocka_run_group_tests(crc, targets_open, targets_close) != 0;
}
