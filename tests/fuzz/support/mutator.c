/*
 * Mutations of whole steps. libFuzzer's own seldom make a new step without shifting all the rest.
 */
#include <string.h>
#include <sys/param.h>

#include "input.h"

#define STEP_HEADER_BYTES 2

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned int seed);

static uint32_t draw(uint64_t *state, uint32_t limit)
{
	*state = *state * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(*state >> 32) % limit;
}

static size_t step_end(const uint8_t *data, size_t size, size_t start)
{
	if (start + STEP_HEADER_BYTES > size)
		return size;
	return MIN(start + STEP_HEADER_BYTES + data[start + 1] % INPUT_MAX_BODY, size);
}

/* Where any one of the steps starts, or where the last ends. */
static size_t draw_start(uint64_t *state, const uint8_t *data, size_t size)
{
	size_t chosen = input_preamble_bytes;
	uint32_t seen = 1;

	for (size_t at = chosen; at < size;) {
		at = step_end(data, size, at);
		if (!draw(state, ++seen))
			chosen = at;
	}
	return chosen;
}

/* From nearly honest, with most bytes zero, to wild. */
static size_t invent_step(uint64_t *state, uint8_t *step)
{
	uint32_t sparseness = 1 + draw(state, 4);
	uint32_t length = draw(state, INPUT_MAX_BODY >> draw(state, 4));

	step[0] = (uint8_t)draw(state, INPUT_MAX_KINDS);
	step[1] = (uint8_t)length;
	for (uint32_t i = 0; i < length; i++)
		step[STEP_HEADER_BYTES + i] =
			draw(state, sparseness) ? 0 : (uint8_t)draw(state, 256);
	return STEP_HEADER_BYTES + length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned int seed)
{
	uint8_t step[STEP_HEADER_BYTES + INPUT_MAX_BODY];
	uint64_t state = seed;
	uint32_t choice = draw(&state, 8);

	if (choice < 3 || size < input_preamble_bytes || size + sizeof(step) > capacity)
		return LLVMFuzzerMutate(data, size, capacity);

	size_t at = draw_start(&state, data, size);
	size_t length = step_end(data, size, at) - at;

	if (choice == 3) {
		memmove(data + at, data + at + length, size - at - length);
		return size - length;
	}
	if (choice == 4)
		memcpy(step, data + at, length);
	else
		length = invent_step(&state, step);
	at = draw_start(&state, data, size);
	memmove(data + at + length, data + at, size - at);
	memcpy(data + at, step, length);
	return size + length;
}
