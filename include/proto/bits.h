/* The 256-bit vector that tracks a window of FSNs (§4.2.3). */
#pragma once

#include "proto/compiler.h"

#define MRC_WINDOW 256
#define MRC_WINDOW_WORDS (MRC_WINDOW / 64)

struct mrc_bits {
	uint64_t word[MRC_WINDOW_WORDS];
};

/* Indices are taken modulo the window, so an FSN can index a circular vector directly. */
MRC_INLINE uint64_t *mrc_bits_word(struct mrc_bits *bits, uint64_t index)
{
	MRC_OPAQUE(index);
	return &bits->word[index / 64 % MRC_WINDOW_WORDS];
}

MRC_INLINE uint64_t mrc_bit(uint32_t index)
{
	return (uint64_t)1 << index % 64;
}

MRC_INLINE bool mrc_bits_test(const struct mrc_bits *bits, uint32_t index)
{
	return mrc_peek(mrc_bits_word((struct mrc_bits *)bits, index)) & mrc_bit(index);
}

MRC_INLINE void mrc_bits_set(struct mrc_bits *bits, uint32_t index)
{
	*mrc_bits_word(bits, index) |= mrc_bit(index);
}

MRC_INLINE bool mrc_bits_any(const struct mrc_bits *bits)
{
	return bits->word[0] | bits->word[1] | bits->word[2] | bits->word[3];
}

MRC_INLINE void mrc_bits_add(struct mrc_bits *bits, const struct mrc_bits *other)
{
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
		bits->word[i] |= other->word[i];
}

MRC_INLINE void mrc_bits_remove(struct mrc_bits *bits, const struct mrc_bits *other)
{
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
		bits->word[i] &= ~other->word[i];
}

/* BPF has no instruction to find a bit; clang can only expand a population count. */
MRC_INLINE uint32_t mrc_count_ones(uint64_t word)
{
	MRC_OPAQUE(word);
	return (uint32_t)__builtin_popcountll(word);
}

/* The number of bits up to and including the highest one. */
MRC_INLINE uint32_t mrc_bit_length(uint64_t word)
{
	for (uint32_t shift = 1; shift < 64; shift *= 2)
		word |= word >> shift;
	return mrc_count_ones(word);
}

/* Clears every bit from `limit` up. */
MRC_STEP int mrc_bits_keep_below(struct mrc_bits *bits, uint32_t limit)
{
	if (MRC_MISSING(bits))
		return 0;
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++) {
		if (limit <= 64 * i)
			bits->word[i] = 0;
		else if (limit < 64 * (i + 1))
			bits->word[i] &= mrc_bit(limit) - 1;
	}
	return 0;
}

/* Moves bit `count` to bit 0; the bits below it come back in at the top. */
MRC_STEP int mrc_bits_rotate(struct mrc_bits *bits, uint32_t count)
{
	uint32_t shift = count % 64;
	struct mrc_bits rotated;

	if (MRC_MISSING(bits))
		return 0;
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++) {
		uint64_t low = *mrc_bits_word(bits, count + 64 * i);
		uint64_t high = *mrc_bits_word(bits, count + 64 * (i + 1));

		rotated.word[i] = low >> shift | high << 1 << (63 - shift);
	}
	*bits = rotated;
	return 0;
}

/* Moves bit `count` to bit 0; the bits below it are gone. */
MRC_INLINE void mrc_bits_shift(struct mrc_bits *bits, uint32_t count)
{
	mrc_bits_rotate(bits, count);
	mrc_bits_keep_below(bits, MRC_WINDOW - mrc_min(count, MRC_WINDOW));
}

/* The index of the lowest bit that equals `value`, or MRC_WINDOW. */
MRC_STEP int mrc_bits_find(const struct mrc_bits *bits, uint32_t value)
{
	uint64_t invert = value ? 0 : UINT64_MAX;

	if (MRC_MISSING(bits))
		return 0;
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++) {
		uint64_t word = bits->word[i] ^ invert;

		if (word)
			return (int)(64 * i + mrc_count_ones(~word & (word - 1)));
	}
	return MRC_WINDOW;
}

/* The number of bits up to and including the highest one that is set. */
MRC_STEP int mrc_bits_span(const struct mrc_bits *bits)
{
	if (MRC_MISSING(bits))
		return 0;
	for (uint32_t i = MRC_WINDOW_WORDS; i-- > 0;) {
		if (bits->word[i])
			return (int)(64 * i + mrc_bit_length(bits->word[i]));
	}
	return 0;
}

MRC_STEP int mrc_bits_count(const struct mrc_bits *bits)
{
	uint32_t count = 0;

	if (MRC_MISSING(bits))
		return 0;
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
		count += mrc_count_ones(bits->word[i]);
	return (int)count;
}
