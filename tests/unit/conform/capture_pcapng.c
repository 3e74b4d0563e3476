#include "base/error.h"
#include "conform/capture/pcapng.h"
#include "frames.h"

#define FRAMES 5
#define ETHERNET_BYTES 14

struct file {
	uint8_t bytes[2048];
	uint32_t size;
	bool is_big_endian;
	uint32_t starts[16], blocks;
};

static void put(struct file *file, uint64_t number, uint32_t size)
{
	for (uint32_t i = 0; i < size; i++)
		file->bytes[file->size++] =
			(uint8_t)(number >> 8 * (file->is_big_endian ? size - 1 - i : i));
}

static void begin(struct file *file, uint32_t type)
{
	file->starts[file->blocks++] = file->size;
	put(file, type, 4);
	put(file, 0, 4);
}

static void end(struct file *file)
{
	uint32_t first = file->starts[file->blocks - 1], last = file->size + -file->size % 4;

	file->size = first + 4;
	put(file, last + 4 - first, 4);
	file->size = last;
	put(file, last + 4 - first, 4);
}

static void add_section(struct file *file, bool is_big_endian)
{
	file->is_big_endian = is_big_endian;
	begin(file, 0x0a0d0d0a);
	put(file, 0x1a2b3c4d, 4);
	put(file, 1, 2);
	put(file, 0, 2);
	put(file, UINT64_MAX, 8);
	end(file);
}

static void add_interface(struct file *file, uint16_t type, uint32_t snap, uint8_t resolution,
			  int64_t offset)
{
	begin(file, 1);
	put(file, type, 2);
	put(file, 0, 2);
	put(file, snap, 4);
	if (resolution) {
		put(file, 9, 2);
		put(file, 1, 2);
		put(file, resolution, 1);
		put(file, 0, 3);
		put(file, 14, 2);
		put(file, 8, 2);
		put(file, (uint64_t)offset, 8);
		put(file, 0, 4);
	}
	end(file);
}

/* Each has a wrong UNA. `skipped` bytes of its Ethernet header are left out. */
static void add_packet(struct file *file, uint32_t type, uint32_t id, uint64_t ticks,
		       uint32_t skipped, uint32_t snap)
{
	uint8_t frame[FRAME_BYTES];
	uint32_t length = build_frame("> send payload=64 una=1", frame) - skipped;

	begin(file, type);
	if (type != 3) {
		put(file, id, type == 2 ? 2 : 4);
		put(file, 7, type == 2 ? 2 : 0); /* drops */
		put(file, ticks >> 32, 4);
		put(file, ticks, 4);
		put(file, MIN(length, snap), 4);
	}
	put(file, length, 4);
	memcpy(file->bytes + file->size, frame + skipped, MIN(length, snap));
	file->size += MIN(length, snap);
	end(file);
}

static struct file sample(bool is_big_endian)
{
	struct file file = {0};

	add_section(&file, is_big_endian);
	add_interface(&file, DLT_EN10MB, 0, 0, 0);
	add_interface(&file, 101, 200, 12, 100);
	add_packet(&file, 6, 0, 5000000001, 0, 200);
	begin(&file, 0x1234);
	end(&file);
	add_packet(&file, 2, 1, 7000000000999, ETHERNET_BYTES, 200);
	add_interface(&file, DLT_IEEE802_11, 0, 0, 0);
	add_packet(&file, 6, 2, 0, 0, 200);
	add_section(&file, !is_big_endian);
	add_interface(&file, 101, 81, 0x80 | 10, -2);
	add_packet(&file, 6, 0, 3 * 1024 + 512, ETHERNET_BYTES, 81);
	add_packet(&file, 3, 0, 0, ETHERNET_BYTES, 81);
	return file;
}

static int check(struct checker *checker, struct file *file, size_t size)
{
	start(checker);
	return checker_read(checker, fmemopen(file->bytes, size, "r"), "file");
}

static void pcapng__has_unlike_interfaces_sections_and_blocks(void **state UNUSED)
{
	static const struct pcapng_frame expected[FRAMES] = {
		{DLT_EN10MB, 5000 * SECOND + MICROSECOND, NULL, 142, 142},
		{DLT_RAW, 107 * SECOND, NULL, 128, 128},
		{DLT_IEEE802_11, 0, NULL, 142, 142},
		{DLT_RAW, 1500 * MILLISECOND, NULL, 81, 128},
		{DLT_RAW, 1500 * MILLISECOND, NULL, 81, 128},
	};

	for (int order = 0; order < 2; order++) {
		struct file file = sample(order);
		struct pcapng reader = {.file = fmemopen(file.bytes, file.size, "r"),
					.name = "file"};
		struct pcapng_frame frame;
		struct checker checker;

		for (size_t i = 0; i < FRAMES; i++) {
			assert_int_equal(pcapng_next(&reader, &frame), 1);
			assert_int_equal(frame.link_type, expected[i].link_type);
			assert_int_equal(frame.time, expected[i].time);
			assert_int_equal(frame.captured, expected[i].captured);
			assert_int_equal(frame.length, expected[i].length);
		}
		assert_int_equal(pcapng_next(&reader, &frame), 0);
		fclose(reader.file);
		pcapng_free(&reader);
		assert_int_equal(check(&checker, &file, file.size), 0);
		assert_int_equal(checker.verdicts[RULE_UNA_ORDER].broken, FRAMES - 1);
		assert_true(checker.others == 1 && checker.cut == 2);
		checker_free(&checker);
	}
}

static void pcapng__may_end_anywhere_after_its_first_block(void **state UNUSED)
{
	struct file file = sample(false);

	for (uint32_t size = 1, next = 1; size < file.size; size++) {
		bool is_between = size == file.starts[next];
		struct checker checker;

		next += is_between;
		assert_int_equal(check(&checker, &file, size), next > 1 ? 0 : -EINVAL);
		assert_int_equal(checker.ends_early, next > 1 && !is_between);
		assert_int_equal(checker.frames,
				 (next > 4) + (next > 6) + (next > 8) + (next > 11));
		checker_free(&checker);
	}
}

static void pcapng__damage_is_named(void **state UNUSED)
{
	static const struct {
		uint32_t block, at, word;
		const char *words;
	} damages[] = {
		{0, 0, 0x0a, "not a pcap or pcapng file: unknown file format"},
		{0, 8, 0, "not a pcap or pcapng file: a section header has no byte order"},
		{0, 12, 2, "major version"},
		{2, 16, 0xffff0002, "option has a wrong length"},
		{2, 16, 9, "option has a wrong length"},
		{2, 24, 0x4000e, "option has a wrong length"},
		{2, 20, 20, "too fine"},
		{2, 20, 0x80 | 64, "too fine"},
		{3, 8, 2, "after frame 0: a packet's interface has not been described"},
		{3, 20, 145, "longer than its block"},
		{3, 20, UINT32_MAX, "longer than its block"},
		{4, 0, 1, "an interface's block is too short"},
		{4, 0, 3, "a packet's block is too short"},
		{4, 0, 6, "a packet's block is too short"},
		{4, 4, 8, "after frame 1: a block's length"},
		{4, 4, 13, "a block's length"},
		{4, 4, 0xfffffffc, "a block's length"},
		{4, 8, 16, "two lengths differ"},
		{10, 8, 0x01000000, "has not been described"},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(damages); i++) {
		struct file file = sample(false);
		uint32_t word = htole32(damages[i].word);
		struct checker checker;

		memcpy(file.bytes + file.starts[damages[i].block] + damages[i].at, &word, 4);
		assert_int_equal(check(&checker, &file, file.size), -EINVAL);
		if (!strstr(error_message(), damages[i].words))
			fail_msg("'%s' lacks '%s'", error_message(), damages[i].words);
		checker_free(&checker);
	}
}

/* For the sanitizers. */
static void pcapng__mutated_is_read_or_refused(void **state UNUSED)
{
	uint32_t refused = 0, rounds = 3000;
	uint64_t seed = 1;

	for (uint32_t i = 0; i < rounds; i++) {
		struct file file = sample(i % 2);
		struct checker checker;

		for (uint32_t left = random_between(&seed, 1, 3); left; left--) {
			uint32_t at = file.starts[random_between(&seed, 0, file.blocks - 1)];

			at += random_between(&seed, 0, i % 3 ? 32 : 160);
			file.bytes[at] = (uint8_t)(random_next(&seed) & (i % 5 ? 0xff : 7));
		}

		int result = check(&checker, &file, file.size);

		assert_true(!result || result == -EINVAL);
		refused += result < 0;
		checker_free(&checker);
	}
	assert_in_range(refused, rounds / 10, rounds - rounds / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(pcapng__has_unlike_interfaces_sections_and_blocks),
		TEST(pcapng__may_end_anywhere_after_its_first_block),
		TEST(pcapng__damage_is_named),
		TEST(pcapng__mutated_is_read_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
