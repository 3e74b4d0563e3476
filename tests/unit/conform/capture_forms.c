#include "frames.h"

#define WRONG_UNA "> send payload=64 una=1 checksum=1"
#define ETHERNET_BYTES 14

static void replace(uint8_t *frame, uint32_t *length, uint32_t at, uint32_t removed,
		    const void *added, uint32_t count)
{
	memmove(frame + at + count, frame + at + removed, *length - at - removed);
	memcpy(frame + at, added, count);
	*length += count - removed;
}

/* The frame has WRONG_UNA, which must be found, and nothing else at any snap length. */
static void assert_found(int type, const uint8_t *frame, uint32_t length)
{
	for (uint32_t snap = 1; snap <= length; snap++) {
		uint8_t *exact = memcpy(capture_allocate(1, snap), frame, snap);
		struct checker checker;

		start(&checker);
		take(&checker, type, exact, snap, length);
		assert_int_equal(checker.failure_count, checker.verdicts[RULE_UNA_ORDER].broken);
		assert_int_equal(checker.failure_count, snap >= length - 68);
		assert_int_equal(checker.verdicts[RULE_MCRC].held, snap == length);
		assert_int_equal(checker.verdicts[RULE_UDP_CHECKSUM].held, snap == length);
		checker_free(&checker);
		free(exact);
	}
}

static void links__each_is_read_at_any_snap_length(void **state UNUSED)
{
	static const struct {
		int type;
		uint32_t length;
		int ethertype_at;
		uint8_t bytes[24];
	} links[] = {
		{DLT_EN10MB, 14, 12, {0}},
		{DLT_EN10MB, 18, 16, {[12] = 0x81, 0, 0, 5}},
		{DLT_EN10MB, 22, 20, {[12] = 0x88, 0xa8, 0, 5, 0x81, 0, 0, 6}},
		{DLT_LINUX_SLL, 16, 14, {0}},
		{DLT_LINUX_SLL, 20, 18, {[14] = 0x81, 0, 0, 5}},
		{DLT_LINUX_SLL2, 20, 0, {0}},
		{DLT_RAW, 0, -1, {0}},
		{DLT_NULL, 4, -1, {2}},
	};

	for (size_t i = 0; i < 2 * ARRAY_LENGTH(links); i++) {
		uint8_t frame[FRAME_BYTES], ethertype[2];
		uint32_t length = build_frame(i % 2 ? WRONG_UNA " ipv6=1" : WRONG_UNA, frame);

		memcpy(ethertype, frame + 12, 2);
		replace(frame, &length, 0, ETHERNET_BYTES, links[i / 2].bytes, links[i / 2].length);
		if (links[i / 2].ethertype_at >= 0)
			memcpy(frame + links[i / 2].ethertype_at, ethertype, 2);
		assert_found(links[i / 2].type, frame, length);
	}
}

static void ip__options_and_extension_headers_are_skipped(void **state UNUSED)
{
	static const uint8_t extensions[32] = {IPPROTO_DSTOPTS, 0, [8] = IPPROTO_FRAGMENT,
					       1, [24] = IPPROTO_UDP};
	uint8_t frame[FRAME_BYTES], *ip = frame + ETHERNET_BYTES;
	uint32_t length = build_frame(WRONG_UNA, frame);

	replace(frame, &length, ETHERNET_BYTES + 20, 0, "\1\1\1\1", 4);
	ip[0]++;
	ip[3] += 4;
	assert_found(DLT_EN10MB, frame, length);

	length = build_frame(WRONG_UNA " ipv6=1", frame);
	replace(frame, &length, ETHERNET_BYTES + 40, 0, extensions, sizeof(extensions));
	ip[5] += sizeof(extensions);
	ip[6] = IPPROTO_HOPOPTS;
	assert_found(DLT_EN10MB, frame, length);
}

static void ip__fragments_trailers_and_other_traffic(void **state UNUSED)
{
	uint8_t frame[FRAME_BYTES] = {0}, *ip = frame + ETHERNET_BYTES;
	uint32_t length = build_frame("> send payload=64", frame);
	struct checker checker;

	start(&checker);
	take(&checker, DLT_EN10MB, frame, length + 4, length + 4);
	ip[3] -= 32;
	ip[6] = 0x20;
	take(&checker, DLT_EN10MB, frame, length - 32, length - 32);
	ip[7] = 12;
	take(&checker, DLT_EN10MB, frame, length - 32, length - 32);
	ip[9] = IPPROTO_TCP;
	take(&checker, DLT_EN10MB, frame, length, length);
	play(&checker, "> send opcode=0x12 crc_error=1");
	assert_clean(&checker, "fragments");
	assert_true(checker.packets == 2 && checker.cut == 1);
	assert_true(checker.fragments == 1 && checker.others == 2);
	checker_free(&checker);
}

static void ip__a_mirror_port_may_cut_frames(void **state UNUSED)
{
	for (uint32_t is_ipv6 = 0; is_ipv6 < 2; is_ipv6++) {
		uint8_t frame[FRAME_BYTES];
		uint32_t length =
			build_frame(is_ipv6 ? WRONG_UNA " ipv6=1" : WRONG_UNA, frame) - 20;
		struct checker checker;

		start(&checker);
		take(&checker, DLT_EN10MB, frame, length, length);
		assert_true(checker.cut == 1 && checker.failure_count == 1);
		assert_int_equal(checker.failures[0].rule, RULE_UNA_ORDER);
		frame[ETHERNET_BYTES + (is_ipv6 ? 40 : 20) + 5] += 4;
		take(&checker, DLT_EN10MB, frame, length, length);
		assert_true(checker.packets == 1 && checker.others == 1);
		checker_free(&checker);
	}
}

static void port__other_protocols_may_use_it(void **state UNUSED)
{
	static const struct {
		uint8_t bytes[100];
		uint32_t length;
	} strangers[] = {
		{{0xc6, 0x12, 0x81, 0x80, 0, 1, 0, 1}, 61}, /* a DNS reply */
		{{0xc3, 0, 0, 0, 1, 8, 0x83, 0x94}, 100},   /* QUIC's first packet */
		{{0xc9, 0, 0, 0, 0, 8}, 100},		    /* and its version negotiation */
		{{0xc0}, 1},
		{{0}, 4},
	};
	uint8_t frame[FRAME_BYTES];
	struct checker checker;
	struct draft draft;

	start(&checker);
	play(&checker, "> send ipv6=1");
	read_draft("> send", &draft);
	for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++) {
		draft.datagram.bytes = strangers[i].bytes;
		draft.datagram.length = strangers[i].length;

		uint32_t length = frame_of(&draft.datagram, frame);

		take(&checker, DLT_EN10MB, frame, length, length);
		take(&checker, DLT_EN10MB, frame, MIN(length, 96), length);
	}
	assert_clean(&checker, "strangers");
	assert_int_equal(checker.others, 2 * ARRAY_LENGTH(strangers));

	play(&checker, "< ack; > send version=1 crc_error=1");
	assert_int_equal(checker.verdicts[RULE_MCRC].broken, 1);

	uint32_t length = build_frame("> send version=1", frame);

	take(&checker, DLT_EN10MB, frame, length - 1, length);
	assert_int_equal(checker.verdicts[RULE_VERSION_ZERO].broken, 1);
	checker_free(&checker);
}

static void offload__joins_datagrams_and_leaves_the_checksum(void **state UNUSED)
{
	uint8_t bytes[FRAME_BYTES], frame[FRAME_BYTES];
	struct checker checker;
	struct draft draft;

	read_draft("> write length=2056", &draft);
	for (uint32_t i = 0; i < 3; i++) {
		draft.packet.field[FIELD_FSN] = draft.packet.field[FIELD_POSN] = i;
		draft.packet.payload_length = i < 2 ? 1024 : 8;
		append_packet(&draft, bytes);
	}

	uint32_t length = frame_of(&draft.datagram, frame);
	uint16_t partial = htons(codec_pseudo_sum(&draft.datagram));

	memcpy(frame + ETHERNET_BYTES + 26, &partial, 2);
	start(&checker);
	take(&checker, DLT_EN10MB, frame, length, length);
	assert_true(checker.packets == 3 && checker.merged == 1);
	assert_int_equal(checker.verdicts[RULE_UDP_CHECKSUM].unknown, 1);
	assert_int_equal(checker.connections.first->directions[0].totals.bytes, 2056);
	for (uint32_t snap = 0; snap < length; snap++)
		take(&checker, DLT_EN10MB, frame, snap, length);
	assert_clean(&checker, "merged");
	checker_free(&checker);
}

static void file__may_end_anywhere_in_a_record(void **state UNUSED)
{
	uint8_t bytes[FRAME_BYTES];
	char content[1024];
	FILE *file = fmemopen(content, sizeof(content), "w");
	struct draft draft;

	read_draft(WRONG_UNA, &draft);
	append_packet(&draft, bytes);
	codec_pcap_begin(file);
	codec_pcap_add(file, &draft.datagram);

	size_t one = (size_t)ftell(file);

	codec_pcap_add(file, &draft.datagram);

	size_t two = (size_t)ftell(file);

	fclose(file);
	for (size_t size = one; size <= two; size++) {
		struct checker checker;

		start(&checker);
		assert_int_equal(checker_read(&checker, fmemopen(content, size, "r"), "file"), 0);
		assert_int_equal(checker.failure_count, size == two ? 2 : 1);
		assert_int_equal(checker.ends_early, size > one && size < two);
		checker_free(&checker);
	}
}

/* For the sanitizers: few values in each field, so that the packets meet each other's state. */
static void packets__random_ones_are_all_counted(void **state UNUSED)
{
	uint8_t bytes[FRAME_BYTES], frame[FRAME_BYTES];
	struct checker checker;
	uint64_t seed = 1;

	start(&checker);
	for (uint32_t i = 0; i < 50000; i++) {
		struct draft draft;

		read_draft(i % 2 ? "> send" : "< send", &draft);
		for (enum codec_field field = FIELD_FLOW; field < CODEC_FIELD_COUNT; field++)
			draft.packet.field[field] =
				random_next(&seed) & (random_chance(&seed, 2) ? 0xffff : 1);
		draft.packet.field[FIELD_OPCODE] = random_between(&seed, 0xc0, 0xdf);
		draft.packet.payload_length = random_between(&seed, 0, 80);
		append_packet(&draft, bytes);

		uint32_t length = frame_of(&draft.datagram, frame);

		take(&checker, DLT_EN10MB, frame,
		     random_chance(&seed, 10) ? random_between(&seed, 43, length) : length, length);
	}
	assert_int_equal(checker.packets, 50000);
	checker_free(&checker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(links__each_is_read_at_any_snap_length),
		TEST(ip__options_and_extension_headers_are_skipped),
		TEST(ip__fragments_trailers_and_other_traffic),
		TEST(ip__a_mirror_port_may_cut_frames),
		TEST(port__other_protocols_may_use_it),
		TEST(offload__joins_datagrams_and_leaves_the_checksum),
		TEST(file__may_end_anywhere_in_a_record),
		TEST(packets__random_ones_are_all_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
