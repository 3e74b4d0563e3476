/*
 * CRC-32 of bytes in an XDP frame, linear or multi-buffer. BPF has no carry-less multiply, and
 * tables alone take three times as long on a full packet.
 *
 * Adding a multiple of the CRC polynomial P to a message keeps its CRC. These two are multiples of
 * P, and stay so with x^8 for x (squaring is linear):
 *
 *	x^300 + x^155 + x^117 + x^89 + 1
 *	x^137 + x^84 + x^80 + x^70 + x^29 + x^8 + 1
 *
 * So a byte can be dropped once it is XORed into the bytes 145, 183, 211 and 300 (or 53, 57, 67,
 * 108, 129 and 137) places after it. The first rule cuts the message to 304 bytes, the second to
 * 144, and only those use tables.
 */
#pragma once

#include "maps.bpf.h"

#define CRC_BLOCK 64  /* bytes folded per loop iteration */
#define CRC_REST1 304 /* bytes left by the first rule */
#define CRC_REST2 144 /* bytes left by the second */
#define CRC_HEAD 128  /* bytes at the start that no tap of the first rule reaches */
#define CRC_FAR 9999  /* "no limit" for crc_tap() */
#define CRC_MOST (MRC_MAX_DATAGRAM + CRC_BLOCK)

/* volatile keeps clang from hoisting loads and spilling them to the stack. */
#define CRC_WORD(p) (*(volatile uint64_t *)(p))

static const uint32_t crc_table[16][256] = {
#include "crc_table.inc"
};

struct scratch {
	uint8_t zero[CRC_REST1 + 16]; /* never written: what early taps read */
	/* Twice what is used: the verifier bounds a start and a length each by itself. */
	uint8_t data[2 * CRC_MOST + CRC_REST1];
};

PER_CPU(mroce_scratch, struct scratch, 1);

/* The word at p + at, less any bytes outside [low, high). All three are constant. */
MRC_INLINE uint64_t crc_tap(uint8_t *p, int32_t at, int32_t low, int32_t high)
{
	if (at + 8 <= low || at >= high)
		return 0;

	uint64_t word = CRC_WORD(p + at);

	if (at + 8 > high)
		word = word << 8 * (at + 8 - high) >> 8 * (at + 8 - high);
	if (at < low)
		word = word >> 8 * (low - at) << 8 * (low - at);
	return word;
}

/* The first rule: p[0..count) is from[0..count), XORed with the dropped bytes before p + high. */
MRC_INLINE void crc_fold1(uint8_t *p, uint8_t *from, int32_t count, int32_t high)
{
#pragma clang loop unroll(full)
	for (int32_t i = 0; i < count; i += 8) {
#define TAP(distance) crc_tap(p, i - (distance), -CRC_FAR, high)
		CRC_WORD(p + i) = CRC_WORD(from + i) ^ TAP(300) ^ TAP(211) ^ TAP(183) ^ TAP(145);
#undef TAP
	}
}

/* The second rule: folds p[0..CRC_REST1) into its last CRC_REST2 bytes. */
MRC_INLINE void crc_fold2(uint8_t *p)
{
	/* No tap reaches bytes 0 to 52. */
#pragma clang loop unroll(full)
	for (int32_t i = 48; i < CRC_REST1; i += 8) {
#define TAP(distance) crc_tap(p, i - (distance), 0, CRC_REST1 - CRC_REST2)
		CRC_WORD(p + i) ^= TAP(137) ^ TAP(129) ^ TAP(108) ^ TAP(67) ^ TAP(57) ^ TAP(53);
#undef TAP
	}
}

/* crc_table[row][byte]; the asm makes clang put the row in the load's offset. */
MRC_INLINE uint32_t crc_lookup(uint64_t row, uint64_t byte)
{
	__asm__ volatile("%0 <<= 2; %0 += %1" : "+r"(byte) : "r"(crc_table));
	return *(volatile uint32_t *)(byte + row * sizeof(crc_table[0]));
}

/* Advances a CRC over `length` bytes, a multiple of 16. Linux 6.1 can only bound a countdown. */
MRC_INLINE uint32_t crc_slice(uint32_t crc, volatile uint8_t *p, uint64_t length)
{
#pragma clang loop unroll(disable)
	for (; length >= 16; length -= 16, p += 16) {
		uint64_t first = *(volatile uint32_t *)p ^ crc;

		MRC_OPAQUE(length);
		MRC_OPAQUE(first); /* keeps the top byte's mask */
		crc = 0;
#pragma clang loop unroll(full)
		for (uint32_t row = 0; row < 16; row++) {
			uint32_t i = 15 - row;

			crc ^= crc_lookup(row, i < 4 ? first >> 8 * i & 0xff : p[i]);
			MRC_OPAQUE(crc); /* or clang spills all sixteen words, to XOR them last */
		}
	}
	return crc;
}

struct crc_end {
	uint8_t bytes[2 * CRC_REST1]; /* the last bytes dropped, then those left */
};

/* A step, so that it is verified once and not once per exit of the main loop. */
MRC_STEP int crc_finish(struct crc_end *end)
{
	if (!end)
		return 0;

	uint8_t *p = end->bytes + CRC_REST1;

	crc_fold1(p, p, CRC_REST1, 0);
	crc_fold2(p);
	return (int)crc_slice(0, p + CRC_REST1 - CRC_REST2, CRC_REST2);
}

/*
 * Folds whole blocks straight from the frame's linear part, from `offset` on, and leaves at least
 * CRC_REST1 of the `count` bytes. They follow the head in the scratch buffer. Returns the bytes
 * done.
 */
MRC_STEP int crc_fold_linear(struct xdp_md *ctx, struct scratch *scratch, uint32_t offset,
			     uint32_t count)
{
	uint8_t *end = (uint8_t *)(uintptr_t)ctx->data_end;
	uint64_t start = offset;
	uint64_t left = count;

	MRC_OPAQUE(start);
	MRC_OPAQUE(left);
	if (!scratch || start > CRC_MOST || left > CRC_MOST)
		return 0;

	uint8_t *from = (uint8_t *)(uintptr_t)ctx->data + start;
	uint8_t *p = scratch->data + CRC_HEAD;

#pragma clang loop unroll(disable)
	while (left >= CRC_REST1 + CRC_BLOCK && from + CRC_BLOCK <= end) {
		crc_fold1(p, from, CRC_BLOCK, CRC_FAR);
		p += CRC_BLOCK;
		from += CRC_BLOCK;
		left -= CRC_BLOCK;
		MRC_OPAQUE(left);
		MRC_OPAQUE(from);
	}
	return (int)(count - left);
}

/* Copies the last `count` bytes to follow those that are `done`, and returns the CRC of all. */
MRC_STEP int crc_fold_rest(struct xdp_md *ctx, struct scratch *scratch, uint32_t offset,
			   uint32_t done, uint32_t count)
{
	uint64_t start = done;
	uint64_t left = count;

	MRC_OPAQUE(start);
	MRC_OPAQUE(left);
	if (!scratch || start > CRC_MOST || left > CRC_MOST)
		return 0;
	MRC_OPAQUE(left);

	uint8_t *p = scratch->data + start;

	if (left < CRC_REST1 || bpf_xdp_load_bytes(ctx, offset, p, (uint32_t)left))
		return 0;
#pragma clang loop unroll(disable)
	while (left >= CRC_REST1 + CRC_BLOCK) {
		crc_fold1(p, p, CRC_BLOCK, CRC_FAR);
		p += CRC_BLOCK;
		left -= CRC_BLOCK;
		MRC_OPAQUE(left);
	}
	return ~crc_finish((struct crc_end *)(p - CRC_REST1));
}

/* The CRC-32 of the frame's bytes [offset, offset + count), or zero for a bad range. */
MRC_STEP int crc_of_frame(struct xdp_md *ctx, uint32_t offset, uint32_t count)
{
	struct scratch *scratch = lookup(&mroce_scratch, 0);
	bool is_short = count <= CRC_HEAD + CRC_REST1 - CRC_BLOCK;

	if (!scratch || count > MRC_MAX_DATAGRAM || count < sizeof(uint32_t))
		return 0;

	/*
	 * Leading zeros do not change a CRC that starts at 0, so pad in front to whole blocks;
	 * inverting the first four bytes stands for starting at ~0.
	 */
	uint8_t *p = scratch->data;
	uint64_t pad = (CRC_REST1 - count) & (is_short ? 15 : CRC_BLOCK - 1);
	uint64_t loaded = bounded_length(is_short ? count : CRC_HEAD - pad, CRC_HEAD + CRC_REST1);

#pragma clang loop unroll(full)
	for (uint32_t i = 0; i < CRC_BLOCK; i += 8)
		CRC_WORD(p + i) = 0;
	if (!loaded || bpf_xdp_load_bytes(ctx, offset, p + pad, (uint32_t)loaded))
		return 0;
	*(uint32_t *)(p + pad) ^= ~0u;
	if (is_short)
		return (int)~crc_slice(0, p, loaded + pad);

	uint32_t taken = (uint32_t)loaded;

	taken += (uint32_t)crc_fold_linear(ctx, scratch, offset + taken, count - taken);
	return crc_fold_rest(ctx, scratch, offset + taken, (uint32_t)pad + taken, count - taken);
}

/* The CRC-32 of a reply's first `count` bytes, a multiple of 16. */
MRC_STEP int crc_of_reply(struct mrc_reply *reply, uint32_t count)
{
	uint64_t length = count;

	MRC_OPAQUE(length);
	if (!reply || length > sizeof(reply->headers))
		return 0;
	return (int)~crc_slice(~0u, (uint8_t *)reply, length);
}
