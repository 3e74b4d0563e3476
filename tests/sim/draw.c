#include "draw.h"

static uint64_t state;

void draw_seed(uint64_t seed)
{
	state = seed;
	state = draw_bits();
}

uint64_t draw_scramble(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

/* SplitMix64 */
uint64_t draw_bits(void)
{
	return draw_scramble(state += 0x9e3779b97f4a7c15);
}

uint32_t draw_scaled(uint64_t high)
{
	uint64_t low = (uint64_t)1 << draw_below(64 - (uint32_t)__builtin_clzll(high));

	return draw_between(low, MIN(2 * low - 1, high));
}
