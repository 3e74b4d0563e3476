#include "cli/perf/pattern.h"

#include <string.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u

static uint64_t scramble(uint64_t value)
{
	value *= GOLDEN_RATIO;
	return value ^ value >> 32;
}

uint64_t pattern_key(uint64_t seed, uint64_t qp, uint64_t message)
{
	return scramble(scramble(scramble(seed + qp) + message));
}

static uint64_t word_at(uint64_t key, size_t offset)
{
	return scramble(key + offset);
}

void pattern_fill(uint8_t *bytes, size_t length, uint64_t key)
{
	size_t offset = 0;
	uint64_t word;

	for (; length - offset >= sizeof(word); offset += sizeof(word)) {
		word = word_at(key, offset);
		memcpy(bytes + offset, &word, sizeof(word));
	}
	word = word_at(key, offset);
	memcpy(bytes + offset, &word, length - offset);
}

size_t pattern_compare(const uint8_t *bytes, size_t length, uint64_t key)
{
	size_t offset = 0;
	uint64_t word;

	for (; length - offset >= sizeof(word); offset += sizeof(word)) {
		memcpy(&word, bytes + offset, sizeof(word));
		if (word != word_at(key, offset))
			break;
	}
	for (word = word_at(key, offset); offset < length && bytes[offset] == (uint8_t)word;
	     word >>= 8)
		offset++;
	return offset;
}
