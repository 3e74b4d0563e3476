#include "cli/perf/pattern.h"

#include "../support/test.h"

#define PACKET 1024
#define ATOMICS 600

static void pattern_compare__finds_any_wrong_byte_at_any_length(void **state UNUSED)
{
	for (size_t i = 0; i < 40 * 8; i++) {
		uint64_t key = pattern_key(1, 2, 3) + i % 8;
		size_t length = i / 8;
		uint8_t buffer[48] = {0};
		uint8_t *bytes = buffer + 1;

		pattern_fill(bytes, length, key);
		assert_int_equal(buffer[0] | bytes[length], 0);
		assert_int_equal(pattern_compare(bytes, length, key), length);
		for (size_t wrong = length; wrong-- > 0;) {
			bytes[wrong] ^= 0x10;
			assert_int_equal(pattern_compare(bytes, length, key), wrong);
		}
	}
}

static void pattern_fill__a_packet_in_the_wrong_place_shows(void **state UNUSED)
{
	uint8_t bytes[2 * PACKET];
	uint64_t key = pattern_key(0, 0, 0);

	pattern_fill(bytes, sizeof(bytes), key);
	memcpy(bytes + PACKET, bytes, PACKET);
	assert_in_range(pattern_compare(bytes, sizeof(bytes), key), PACKET, PACKET + 7);
	memset(bytes, 0, sizeof(bytes));
	assert_in_range(pattern_compare(bytes, sizeof(bytes), key), 0, 15);
}

static void pattern_key__differs_for_every_qp_and_message(void **state UNUSED)
{
	uint8_t bytes[8];

	for (uint64_t i = 0; i < 256; i++) {
		pattern_fill(bytes, sizeof(bytes), pattern_key(7, i / 16, i % 16));
		for (uint64_t j = 0; j < 256; j++)
			assert_int_equal(
				pattern_compare(bytes, 8, pattern_key(7, j / 16, j % 16)) == 8,
				i == j);
	}
	assert_int_not_equal(pattern_key(7, 0, 0), pattern_key(8, 0, 0));
}

static void pattern_fill__a_later_key_gives_the_same_bytes_from_there_on(void **state UNUSED)
{
	uint64_t key = UINT64_MAX - 20;
	uint8_t whole[PACKET];

	pattern_fill(whole, sizeof(whole), key);
	for (size_t start = 1; start < 64; start++) {
		assert_int_equal(pattern_compare(whole + start, 100, key + start), 100);
		assert_in_range(pattern_compare(whole, 100, key + start), 0, 7);
	}
}

static void pattern_spoil__leaves_no_byte_right(void **state UNUSED)
{
	for (uint64_t key = 0; key < 8; key++) {
		uint8_t bytes[PACKET + 3];

		pattern_spoil(bytes, sizeof(bytes), key);
		for (size_t i = 0; i < sizeof(bytes); i++)
			assert_int_equal(pattern_compare(bytes + i, 1, key + i), 0);
	}
}

static uint64_t execute(uint64_t word, struct pattern_atomic atomic)
{
	if (!atomic.is_swap)
		return word + atomic.operand;
	return word == atomic.compare ? atomic.operand : word;
}

static void pattern_atomic__mixes_adds_with_swaps_that_match_and_that_do_not(void **state UNUSED)
{
	uint32_t swaps = 0;
	uint32_t matches = 0;
	uint64_t word = 0;

	for (uint64_t i = 0; i < ATOMICS; i++) {
		struct pattern_atomic atomic = pattern_atomic(7, 3, i);

		assert_int_equal(word, pattern_word(7, 3, i));
		swaps += atomic.is_swap;
		matches += atomic.is_swap && atomic.compare == word;
		word = execute(word, atomic);
	}
	assert_int_equal(swaps, ATOMICS / 2);
	assert_int_equal(matches, ATOMICS / 4);
}

static void expect_wrong_ever_after(uint64_t word, uint64_t count)
{
	for (; count < ATOMICS; count++) {
		assert_int_not_equal(word, pattern_word(7, 3, count));
		word = execute(word, pattern_atomic(7, 3, count));
	}
}

static void pattern_atomic__one_that_is_lost_or_doubled_shows(void **state UNUSED)
{
	for (uint64_t i = 0; i < ATOMICS; i++) {
		struct pattern_atomic atomic = pattern_atomic(7, 3, i);
		uint64_t before = pattern_word(7, 3, i);

		if (!atomic.is_swap || atomic.compare == before)
			expect_wrong_ever_after(before, i + 1);
		if (!atomic.is_swap)
			expect_wrong_ever_after(execute(execute(before, atomic), atomic), i + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(pattern_compare__finds_any_wrong_byte_at_any_length),
		TEST(pattern_fill__a_packet_in_the_wrong_place_shows),
		TEST(pattern_key__differs_for_every_qp_and_message),
		TEST(pattern_fill__a_later_key_gives_the_same_bytes_from_there_on),
		TEST(pattern_spoil__leaves_no_byte_right),
		TEST(pattern_atomic__mixes_adds_with_swaps_that_match_and_that_do_not),
		TEST(pattern_atomic__one_that_is_lost_or_doubled_shows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
