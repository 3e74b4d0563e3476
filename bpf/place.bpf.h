/* Copying a payload from the frame into a piece of client memory. */
#pragma once

#include "crc32.bpf.h"

/* A payload is placed in parts of at most this, so that few are near an element's end. */
#define PLACE_PART 4096
#define PLACE_MAX_PARTS (MRC_MAX_MTU / PLACE_PART + 1)

/*
 * The verifier cannot see that offset + length fits an element, only that offset + PLACE_PART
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
	uint64_t length = bounded_length(count, PLACE_PART);

	if (!element || !length)
		return false;
	MRC_OPAQUE(at);
	if (at > MRC_ELEMENT_BYTES - PLACE_PART)
		return place_near_end(ctx, from, element, (uint32_t)at, length);
	return !bpf_xdp_load_bytes(ctx, from, element + at, (uint32_t)length);
}

MRC_INLINE bool place(struct xdp_md *ctx, uint32_t from, uint32_t piece, uint64_t offset,
		      uint32_t length)
{
	for (uint32_t i = 0; i < PLACE_MAX_PARTS && length; i++) {
		uint32_t part = mrc_min(mrc_min(length, PLACE_PART),
					MRC_ELEMENT_BYTES - (uint32_t)(offset % MRC_ELEMENT_BYTES));

		if (!place_in_element(ctx, from, piece, offset, part))
			return false;
		from += part;
		offset += part;
		length -= part;
	}
	return !length;
}
