/* Small things that C lacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX, roundup */

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define TIB ((uint64_t)1 << 40)

/* Times are nanoseconds. */
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

/* Rates are bits per second. */
#define MEGABIT ((uint64_t)1000000)
#define GIGABIT (1000 * MEGABIT)
#define TERABIT (1000 * GIGABIT)

static inline bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

/* `value` is at most 2^31. */
static inline uint32_t round_up_to_power_of_two(uint32_t value)
{
	return value <= 1 ? 1 : (uint32_t)1 << (32 - __builtin_clz(value - 1));
}

/* A mask of `count` bits, from none to all 64. */
static inline uint64_t lowest_bits(uint32_t count)
{
	return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

/* The body of a spin loop. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
