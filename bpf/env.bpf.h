/* proto/env.h, for XDP. */
#pragma once

#include "place.bpf.h"
#include "proto/env.h"

#define ENV_FUNCTION static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))

MRC_INLINE void *lookup_handle(void *first_chunk, void *more_chunks, mrc_handle handle)
{
	if (!handle)
		return NULL;
	if (!mrc_handle_chunk(handle))
		return lookup(first_chunk, mrc_handle_entry(handle));

	void *chunk = lookup(more_chunks, mrc_handle_chunk(handle));

	/* Keeps clang from merging the two lookups into one call on either map. */
	MRC_OPAQUE(chunk);
	return chunk ? lookup(chunk, mrc_handle_entry(handle)) : NULL;
}

ENV_FUNCTION struct mrc_counters *mrc_env_counters(mrc_env *env UNUSED)
{
	return lookup(&mroce_counters, 0);
}

ENV_FUNCTION struct mrc_config *mrc_env_config(mrc_env *env UNUSED)
{
	return lookup(&mroce_config, 0);
}

ENV_FUNCTION struct mrc_bell *mrc_env_bell(mrc_env *env UNUSED)
{
	return lookup(&mroce_bell, 0);
}

ENV_FUNCTION struct mrc_qp_index *mrc_env_qp_index(mrc_env *env UNUSED)
{
	return lookup(&mroce_qp_index, 0);
}

ENV_FUNCTION struct mrc_qp *mrc_env_qp(mrc_env *env UNUSED, mrc_handle handle)
{
	return lookup_handle(&mroce_qps, &mroce_more_qps, handle);
}

ENV_FUNCTION struct mrc_tag *mrc_env_tag(mrc_env *env UNUSED, mrc_handle handle)
{
	return lookup_handle(&mroce_tags, &mroce_more_tags, handle);
}

ENV_FUNCTION struct mrc_cq *mrc_env_cq(mrc_env *env UNUSED, uint32_t index)
{
	return lookup(&mroce_cqs, index);
}

ENV_FUNCTION struct mrc_srq *mrc_env_srq(mrc_env *env UNUSED, uint32_t index)
{
	return lookup(&mroce_srqs, index);
}

ENV_FUNCTION struct mrc_region *mrc_env_region(mrc_env *env, uint32_t key)
{
	const struct mrc_qp_index *index = mrc_env_qp_index(env);

	return index ? lookup(&mroce_regions, (uint32_t)mrc_slot_of(index, key)) : NULL;
}

ENV_FUNCTION void *mrc_env_cell(mrc_env *env UNUSED, uint32_t piece, uint64_t offset)
{
	void *elements = lookup(&mroce_pieces, piece);

	if (!elements)
		return NULL;

	uint8_t *element = lookup(elements, (uint32_t)(offset / MRC_ELEMENT_BYTES));

	if (!element)
		return NULL;
	MRC_OPAQUE(offset);
	return element + (offset & (MRC_ELEMENT_BYTES - MRC_CELL_BYTES));
}

ENV_FUNCTION enum mrc_placement mrc_env_place(mrc_env *env, uint32_t from, uint32_t piece,
					      uint64_t offset, uint32_t length)
{
	if (piece == MRC_ORDINARY)
		return MRC_PLACED_LATER;
	return place(env, from, piece, offset, length) ? MRC_PLACED : MRC_DENIED;
}

ENV_FUNCTION int mrc_env_judge_request(mrc_env *env UNUSED, const struct mrc_qp *qp UNUSED,
				       bool is_next UNUSED)
{
	return MRC_ACK_HRNR;
}

ENV_FUNCTION uint32_t mrc_env_frame_crc(mrc_env *env, uint32_t from, uint32_t length)
{
	return (uint32_t)crc_of_frame(env, from, length);
}

ENV_FUNCTION uint32_t mrc_env_reply_crc(struct mrc_reply *reply, uint32_t length)
{
	return (uint32_t)crc_of_reply(reply, length);
}

ENV_FUNCTION uint32_t mrc_env_now(mrc_env *env UNUSED)
{
	return (uint32_t)bpf_ktime_get_ns();
}

ENV_FUNCTION bool mrc_env_is_purged(mrc_env *env UNUSED, uint64_t ticket UNUSED)
{
	return false;
}

ENV_FUNCTION void mrc_env_wake_daemon(mrc_env *env UNUSED)
{
	uint64_t nothing = 0;

	bpf_ringbuf_output(&mroce_wake, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}
