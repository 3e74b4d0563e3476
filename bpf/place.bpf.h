/* Copying a payload from the frame into a piece of client memory. */
#pragma once

#include "crc32.bpf.h"

/* Returns `length` with the bounds that a helper's size argument needs, or zero if outside them. */
MRC_INLINE uint64_t bounded_length(uint64_t length, uint64_t max)
{
	length--;
	MRC_OPAQUE(length);
	if (length >= max)
		return 0;
	MRC_OPAQUE(length);
	return length + 1;
}

/*
 * The verifier cannot see that offset + length fits an element, only that offset + MRC_MAX_MTU
 * does. Nearer to the element's end the bytes go through the scratch buffer and a dynptr.
 */
MRC_INLINE bool place_near_end(struct xdp_md *ctx, uint32_t from, uint8_t *element, uint32_t at,
			       uint64_t length)
{
	struct scratch *scratch = lookup(&mroce_scratch, 0);
	struct bpf_dynptr target;

	if (!scratch || bpf_xdp_load_bytes(ctx, from, scratch->data, (uint32_t)length))
		return false;
	bpf_dynptr_from_mem(element, MRC_ELEMENT_BYTES, 0, &target);
	return !bpf_dynptr_write(&target, at, scratch->data, (uint32_t)length, 0);
}

/* Places bytes that all go to one element. */
MRC_STEP int place_in_element(struct xdp_md *ctx, uint32_t from, uint32_t piece, uint64_t offset,
			      uint32_t count)
{
	void *elements = lookup(&mroce_pieces, piece);

	if (!elements)
		return false;

	uint8_t *element = lookup(elements, (uint32_t)(offset / MRC_ELEMENT_BYTES));
	uint64_t at = offset % MRC_ELEMENT_BYTES;
	uint64_t length = bounded_length(count, MRC_MAX_MTU);

	if (!element || !length)
		return false;
	MRC_OPAQUE(at);
	if (at > MRC_ELEMENT_BYTES - MRC_MAX_MTU)
		return place_near_end(ctx, from, element, (uint32_t)at, length);
	return !bpf_xdp_load_bytes(ctx, from, element + at, (uint32_t)length);
}

MRC_INLINE bool place(struct xdp_md *ctx, uint32_t from, uint32_t piece, uint64_t offset,
		      uint32_t length)
{
	uint32_t first =
		mrc_min(length, MRC_ELEMENT_BYTES - (uint32_t)(offset % MRC_ELEMENT_BYTES));

	return place_in_element(ctx, from, piece, offset, first) &&
	       (first == length ||
		place_in_element(ctx, from + first, piece, offset + first, length - first));
}
