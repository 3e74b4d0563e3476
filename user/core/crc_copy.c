/*
 * ISA-L has no CRC-32 that copies, and none for VPCLMULQDQ without AVX-512. Where the CPU has that
 * instruction, one pass copies the bytes and folds them down to one block for ISA-L to finish.
 * Each byte is read once, so the CRC is that of the copy even if the source is changing.
 */
#include "core/crc_copy.h"

#include <isa-l/crc.h>
#include <string.h>

static uint32_t copy_then_crc(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length)
{
	memcpy(to, from, length);
	return crc32_gzip_refl(crc, to, length);
}

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 4
#define BLOCK_BYTES (LANES * sizeof(__m256i))
#define MIN_FOLDED_BYTES (4 * BLOCK_BYTES)

/* x^(1024 + 32) and x^(1024 - 32) modulo the polynomial, bit-reflected: they move a block on. */
#define FOLD_LOW 0x1e88ef372
#define FOLD_HIGH 0x14a7fe880

#define VECTOR_CODE __attribute__((target("avx2,vpclmulqdq")))

VECTOR_CODE static inline __m256i copy_lane(uint8_t *to, const uint8_t *from, size_t offset)
{
	__m256i bytes = _mm256_loadu_si256((const __m256i_u *)(from + offset));

	__asm__("" : "+x"(bytes)); /* or the compiler may read the source twice */
	_mm256_storeu_si256((__m256i_u *)(to + offset), bytes);
	return bytes;
}

/* `length` is a whole number of blocks. */
VECTOR_CODE static uint32_t fold_blocks(uint32_t crc, uint8_t *to, const uint8_t *from,
					size_t length)
{
	const __m256i factors = _mm256_set_epi64x(FOLD_HIGH, FOLD_LOW, FOLD_HIGH, FOLD_LOW);
	__m256i lanes[LANES];

	for (size_t i = 0; i < LANES; i++)
		lanes[i] = copy_lane(to, from, i * sizeof(__m256i));
	lanes[0] ^= _mm256_set_epi64x(0, 0, 0, ~crc);
	for (size_t offset = BLOCK_BYTES; offset < length; offset += BLOCK_BYTES) {
#pragma GCC unroll 4
		for (size_t i = 0; i < LANES; i++)
			lanes[i] = _mm256_clmulepi64_epi128(lanes[i], factors, 0x00) ^
				   _mm256_clmulepi64_epi128(lanes[i], factors, 0x11) ^
				   copy_lane(to, from, offset + i * sizeof(__m256i));
	}
	/*
	 * The starting value is in the block already; all ones is how this function is told zero.
	 */
	return crc32_gzip_refl(UINT32_MAX, (const uint8_t *)lanes, sizeof(lanes));
}

uint32_t crc_copy(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length)
{
	size_t folded = 0;

	if (length >= MIN_FOLDED_BYTES && __builtin_cpu_supports("vpclmulqdq") &&
	    __builtin_cpu_supports("avx2")) {
		folded = length - length % BLOCK_BYTES;
		crc = fold_blocks(crc, to, from, folded);
	}
	return folded == length ? crc
				: copy_then_crc(crc, to + folded, from + folded, length - folded);
}
#else
uint32_t crc_copy(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length)
{
	return length ? copy_then_crc(crc, to, from, length) : crc;
}
#endif
