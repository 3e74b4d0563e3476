/* The 256-bit vector, against an array of booleans. */
#include "proto/bits.h"

#include "../support/test.h"

#define SAMPLES 600

struct model {
	bool bit[MRC_WINDOW];
};

/* Every run of ones from the bottom, every single bit, and then random vectors of any density. */
static struct model sample(uint32_t number)
{
	struct model model;
	uint64_t random = number;

	for (uint32_t i = 0; i < MRC_WINDOW; i++) {
		if (number <= MRC_WINDOW)
			model.bit[i] = i < number;
		else if (number <= 2 * MRC_WINDOW)
			model.bit[i] = i == number - MRC_WINDOW - 1;
		else
			model.bit[i] = random_chance(&random, number % 100);
	}
	return model;
}

static struct mrc_bits pack(struct model model)
{
	struct mrc_bits bits = {0};

	for (uint32_t i = 0; i < MRC_WINDOW; i++)
		bits.word[i / 64] |= (uint64_t)model.bit[i] << i % 64;
	return bits;
}

static void expect_bits(struct mrc_bits bits, struct model model)
{
	struct mrc_bits expected = pack(model);

	assert_memory_equal(&bits, &expected, sizeof(bits));
}

static void mrc_bits_set__indices_are_modulo_the_window(void **state UNUSED)
{
	for (uint32_t index = 65536 - 300; index < 65536 + 300; index++) {
		struct mrc_bits bits = {0};
		struct model model = {0};

		mrc_bits_set(&bits, index);
		model.bit[index % MRC_WINDOW] = true;
		expect_bits(bits, model);
		assert_true(mrc_bits_test(&bits, index + MRC_WINDOW));
		assert_false(mrc_bits_test(&bits, index + 64));
	}
}

static void mrc_bits_find__and_the_other_queries_match_the_model(void **state UNUSED)
{
	for (uint32_t number = 0; number < SAMPLES; number++) {
		struct model model = sample(number);
		struct mrc_bits bits = pack(model);
		uint32_t first[2] = {MRC_WINDOW, MRC_WINDOW};
		uint32_t count = 0;
		uint32_t span = 0;

		for (uint32_t i = 0; i < MRC_WINDOW; i++) {
			first[model.bit[i]] = MIN(first[model.bit[i]], i);
			count += model.bit[i];
			span = model.bit[i] ? i + 1 : span;
		}
		assert_int_equal(mrc_bits_find(&bits, 0), first[0]);
		assert_int_equal(mrc_bits_find(&bits, 1), first[1]);
		assert_int_equal(mrc_bits_count(&bits), count);
		assert_int_equal(mrc_bits_span(&bits), span);
		assert_int_equal(mrc_bits_any(&bits), count > 0);
	}
}

static void mrc_bits_add__and_remove_match_the_model(void **state UNUSED)
{
	for (uint32_t number = 0; number < SAMPLES; number++) {
		struct model sum = sample(number);
		struct model rest = sum;
		struct model other = sample(SAMPLES + number);
		struct mrc_bits added = pack(sum);
		struct mrc_bits removed = added;
		struct mrc_bits operand = pack(other);

		for (uint32_t i = 0; i < MRC_WINDOW; i++) {
			sum.bit[i] |= other.bit[i];
			rest.bit[i] &= !other.bit[i];
		}
		mrc_bits_add(&added, &operand);
		mrc_bits_remove(&removed, &operand);
		expect_bits(added, sum);
		expect_bits(removed, rest);
	}
}

static void check_moves(struct model model, uint32_t count)
{
	struct mrc_bits bits[3] = {pack(model), pack(model), pack(model)};
	struct model rotated, shifted, kept;

	for (uint32_t i = 0; i < MRC_WINDOW; i++) {
		rotated.bit[i] = model.bit[(i + count) % MRC_WINDOW];
		shifted.bit[i] = (uint64_t)i + count < MRC_WINDOW && rotated.bit[i];
		kept.bit[i] = i < count && model.bit[i];
	}
	mrc_bits_rotate(&bits[0], count);
	mrc_bits_shift(&bits[1], count);
	mrc_bits_keep_below(&bits[2], count);
	expect_bits(bits[0], rotated);
	expect_bits(bits[1], shifted);
	expect_bits(bits[2], kept);
}

static void mrc_bits_shift__and_the_other_moves_match_the_model(void **state UNUSED)
{
	for (uint32_t number = MRC_WINDOW; number < SAMPLES; number += 16) {
		for (uint32_t count = 0; count < 2 * MRC_WINDOW; count++) {
			check_moves(sample(number), count);
			check_moves(sample(number), 0u - count);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(mrc_bits_set__indices_are_modulo_the_window),
		TEST(mrc_bits_find__and_the_other_queries_match_the_model),
		TEST(mrc_bits_add__and_remove_match_the_model),
		TEST(mrc_bits_shift__and_the_other_moves_match_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
