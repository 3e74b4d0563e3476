/* A tag's posted receives: its own (§3.4), or those that it draws from an SRQ (§3.4.1). */
#pragma once

#include "proto/place.h"
#include "proto/serial.h"

#define MRC_MAX_RECEIVE_CELLS (MRC_MAX_SEGMENTS / 2 + 1)

/* How many receives have ever been in the tag's ring. */
MRC_INLINE uint32_t mrc_tag_posted(mrc_env *env, struct mrc_tag *tag)
{
	if (tag->srq)
		return mrc_load(&tag->drawn);

	uint32_t *posted = mrc_ring_word(env, &tag->receives, client_index);

	return posted ? mrc_load(posted) : 0;
}

MRC_INLINE uint64_t *mrc_tag_early_word(struct mrc_tag *tag, uint64_t csn)
{
	MRC_OPAQUE(csn);
	return &tag->early_receives[csn % MRC_MESSAGE_WINDOW / 64];
}

MRC_INLINE bool mrc_tag_completed_early(struct mrc_tag *tag, uint32_t csn)
{
	uint64_t *word = mrc_tag_early_word(tag, csn);

	return mrc_load(word) & mrc_bit(csn);
}

/* Copies out the receive for `csn`. Returns false if there is none yet, or none any more. */
MRC_STEP int mrc_tag_find_receive(mrc_env *env, struct mrc_tag *tag, uint32_t csn,
				  struct mrc_buffers *receive)
{
	if (MRC_MISSING(tag) || MRC_MISSING(receive))
		return false;

	uint32_t done = mrc_load(&tag->receives_done);
	uint32_t ahead = mrc_distance(tag->first_csn + done, csn);

	if (tag->is_unordered && (ahead >= MRC_MESSAGE_WINDOW || mrc_tag_completed_early(tag, csn)))
		return false;
	if (ahead >= tag->receives.depth || ahead >= mrc_tag_posted(env, tag) - done ||
	    !mrc_read_work(env, receive, tag->receives.piece,
			   mrc_ring_entry(&tag->receives, done + ahead)))
		return false;
	mrc_limit_segments(receive, tag->receives.entry_bytes);
	return true;
}

/* Frees the oldest receive's slot. The caller holds the tag's lock, or has closed the tag. */
MRC_INLINE void mrc_tag_free_receive(mrc_env *env, struct mrc_tag *tag)
{
	uint32_t done = mrc_peek(&tag->receives_done) + 1;
	uint32_t *device_index = mrc_ring_word(env, &tag->receives, device_index);

	if (tag->is_unordered)
		mrc_fetch_and(mrc_tag_early_word(tag, tag->first_csn + done - 1),
			      ~mrc_bit(tag->first_csn + done - 1));
	mrc_store(&tag->receives_done, done);
	if (device_index)
		mrc_store(device_index, done);
}

MRC_STEP int mrc_srq_move_cell(mrc_env *env, const struct mrc_srq *srq, const struct mrc_tag *tag,
			       uint32_t offset)
{
	if (MRC_MISSING(srq) || MRC_MISSING(tag))
		return 0;

	uint64_t *from =
		mrc_env_cell(env, srq->ring.piece, mrc_ring_entry(&srq->ring, srq->taken) + offset);
	uint64_t *to = mrc_env_cell(env, tag->receives.piece,
				    mrc_ring_entry(&tag->receives, tag->drawn) + offset);

	for (uint32_t i = 0; from && to && i < MRC_CELL_BYTES / sizeof(*to); i++)
		to[i] = mrc_peek(&from[i]);
	return 0;
}

/* Moves the SRQ's oldest receive to the tag. The caller holds the SRQ's lock. */
MRC_STEP int mrc_srq_move(mrc_env *env, struct mrc_srq *srq, struct mrc_tag *tag)
{
	if (MRC_MISSING(srq) || MRC_MISSING(tag))
		return 0;
	for (uint32_t i = 0;
	     i < MRC_MAX_RECEIVE_CELLS && i * MRC_CELL_BYTES < srq->ring.entry_bytes; i++)
		mrc_srq_move_cell(env, srq, tag, i * MRC_CELL_BYTES);

	uint32_t *device_index = mrc_ring_word(env, &srq->ring, device_index);

	mrc_store(&srq->taken, srq->taken + 1);
	if (device_index)
		mrc_store(device_index, srq->taken);
	mrc_store(&tag->drawn, tag->drawn + 1);
	return 0;
}

MRC_INLINE uint32_t mrc_srq_available(mrc_env *env, struct mrc_srq *srq)
{
	uint32_t taken = mrc_load(&srq->taken);
	uint32_t *posted = mrc_ring_word(env, &srq->ring, client_index);

	return posted ? mrc_load(posted) - taken : 0;
}

/*
 * Draws the receives for `csn` and for every CSN before it, or none if there are too few. A tag's
 * oldest message so never waits for a receive that a later one holds. False if the lock is taken.
 */
MRC_STEP int mrc_tag_draw(mrc_env *env, struct mrc_tag *tag, uint32_t csn)
{
	struct mrc_srq *srq = MRC_MISSING(tag) ? NULL : mrc_env_srq(env, tag->srq - 1);

	if (!srq)
		return true;
	if (!mrc_try_lock(&srq->lock))
		return false;

	uint32_t done = mrc_load(&tag->receives_done);
	uint32_t wanted = mrc_distance(tag->first_csn + done, csn) + 1;
	uint64_t lacking = wanted - (tag->drawn - done);

	if (wanted > mrc_min(tag->receives.depth, MRC_MESSAGE_WINDOW) ||
	    lacking > mrc_srq_available(env, srq))
		lacking = 0;
	MRC_OPAQUE(lacking);
	for (uint32_t i = 0; i < MRC_MESSAGE_WINDOW && i < lacking; i++) {
		mrc_srq_move(env, srq, tag);
		MRC_OPAQUE(lacking);
	}
	mrc_unlock(&srq->lock);
	return true;
}

/* How many receives the client has ever posted where the tag gets its own from. */
MRC_INLINE uint32_t mrc_tag_supply(mrc_env *env, struct mrc_tag *tag)
{
	struct mrc_srq *srq = tag->srq ? mrc_env_srq(env, tag->srq - 1) : NULL;
	uint32_t *posted = srq ? mrc_ring_word(env, &srq->ring, client_index) : NULL;

	return posted ? mrc_load(posted) : mrc_tag_posted(env, tag);
}

/* Finds the receive for a packet, or asks for an RNR-Cancel. Returns an enum mrc_outcome. */
MRC_STEP int mrc_tag_match(mrc_env *env, struct mrc_tag *tag, uint32_t csn,
			   struct mrc_buffers *receive)
{
	if (MRC_MISSING(tag))
		return MRC_IGNORED;
	if (mrc_tag_find_receive(env, tag, csn, receive))
		return MRC_DELIVERED;

	/* Read before the last look, so that any receive which that misses counts as news. */
	uint32_t supply = mrc_tag_supply(env, tag);

	if (tag->srq && !mrc_tag_draw(env, tag, csn))
		return MRC_CONTENDED;
	if (mrc_tag_find_receive(env, tag, csn, receive))
		return MRC_DELIVERED;
	mrc_store(&tag->starved_csn, csn);
	if (!mrc_exchange(&tag->is_starved, 1)) {
		mrc_store(&tag->starved_at, supply);
		mrc_announce_tag(env, tag, MRC_NEWS_STARVED);
	}
	return MRC_REFUSED;
}
