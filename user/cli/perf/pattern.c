#include "cli/perf/pattern.h"

#include <endian.h>
#include <string.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u
#define WORD sizeof(uint64_t)
#define ATOMIC_CYCLE 4

static uint64_t scramble(uint64_t value)
{
	value *= GOLDEN_RATIO;
	return value ^ value >> 32;
}

uint64_t pattern_key(uint64_t seed, uint64_t qp, uint64_t message)
{
	return scramble(scramble(scramble(seed + qp) + message));
}

static uint8_t byte_at(uint64_t place)
{
	return (uint8_t)(scramble(place - place % WORD) >> place % WORD * 8);
}

/* How many bytes come before the stream's next whole word. */
static size_t head_length(size_t length, uint64_t key)
{
	return MIN(length, -key % WORD);
}

static void fill(uint8_t *bytes, size_t length, uint64_t key, uint64_t inverted)
{
	size_t offset = 0;

	for (; offset < head_length(length, key); offset++)
		bytes[offset] = byte_at(key + offset) ^ (uint8_t)inverted;
	for (; length - offset >= WORD; offset += WORD) {
		uint64_t word = htole64(scramble(key + offset) ^ inverted);

		memcpy(bytes + offset, &word, WORD);
	}
	for (; offset < length; offset++)
		bytes[offset] = byte_at(key + offset) ^ (uint8_t)inverted;
}

void pattern_fill(uint8_t *bytes, size_t length, uint64_t key)
{
	fill(bytes, length, key, 0);
}

void pattern_spoil(uint8_t *bytes, size_t length, uint64_t key)
{
	fill(bytes, length, key, UINT64_MAX);
}

size_t pattern_compare(const uint8_t *bytes, size_t length, uint64_t key)
{
	size_t offset = 0;

	for (; offset < head_length(length, key); offset++) {
		if (bytes[offset] != byte_at(key + offset))
			return offset;
	}
	for (; length - offset >= WORD; offset += WORD) {
		uint64_t word;

		memcpy(&word, bytes + offset, WORD);
		if (le64toh(word) != scramble(key + offset))
			break;
	}
	while (offset < length && bytes[offset] == byte_at(key + offset))
		offset++;
	return offset;
}

uint64_t pattern_word(uint64_t seed, uint64_t qp, uint64_t count)
{
	uint64_t changes = count - count / ATOMIC_CYCLE;

	return changes ? pattern_key(seed, qp, changes) : 0;
}

struct pattern_atomic pattern_atomic(uint64_t seed, uint64_t qp, uint64_t message)
{
	uint64_t before = pattern_word(seed, qp, message);
	uint64_t after = pattern_word(seed, qp, message + 1);

	if (message % 2 == 0)
		return (struct pattern_atomic){.operand = after - before};
	if (message % ATOMIC_CYCLE == 1)
		return (struct pattern_atomic){
			.is_swap = true, .operand = after, .compare = before};
	/* Off by one bit, and each bit in turn. */
	return (struct pattern_atomic){
		.is_swap = true,
		.operand = ~before,
		.compare = before ^ (uint64_t)1 << message / ATOMIC_CYCLE % 64,
	};
}
