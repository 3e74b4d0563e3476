#include "cli/perf/pattern.h"

#include "../support/test.h"

#define PACKET 1024

static void pattern_compare__finds_any_wrong_byte_at_any_length(void **state UNUSED)
{
	uint64_t key = pattern_key(1, 2, 3);

	for (size_t length = 0; length < 40; length++) {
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(pattern_compare__finds_any_wrong_byte_at_any_length),
		TEST(pattern_fill__a_packet_in_the_wrong_place_shows),
		TEST(pattern_key__differs_for_every_qp_and_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
