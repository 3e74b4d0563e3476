/* Completing a tag's incoming messages: in the order of MSNs, or as they come (§3.3). */
#pragma once

#include "proto/completion.h"
#include "proto/progress.h"
#include "proto/receives.h"

#define MRC_FAILURE_TRIES 8

/* The progress of the message after the CDMSN if that is ready for its turn, or else zero. */
MRC_INLINE uint64_t mrc_tag_next_whole(struct mrc_tag *tag)
{
	uint32_t msn = mrc_load(&tag->cdmsn) + 1;
	struct mrc_message *message = mrc_tag_message(tag, msn);

	if (tag->is_unordered && !mrc_tag_is_settled(tag, msn, MRC_SETTLED))
		return 0;

	uint64_t progress = mrc_load(&message->progress);

	return mrc_progress_is_whole(progress) ? progress : 0;
}

/* §8.8.4: only the daemon can wait until nothing is still landing under an invalidated key. */
MRC_INLINE bool mrc_tag_can_complete(struct mrc_tag *tag)
{
	uint64_t progress = mrc_tag_next_whole(tag);

	return progress && (mrc_progress_opcode(progress) != MRC_OP_SEND_INVALIDATE ||
			    mrc_load(&tag->is_revoked));
}

/* Records a message as failed, unless an earlier one has. Messages before it still complete. */
MRC_STEP int mrc_tag_fail(mrc_env *env, struct mrc_tag *tag, uint32_t msn, uint32_t fault)
{
	if (MRC_MISSING(tag))
		return 0;
	for (uint32_t i = 0; i < MRC_FAILURE_TRIES; i++) {
		uint32_t seen = mrc_load(&tag->failure);

		if (seen && !mrc_before(msn, mrc_failure_msn(seen)))
			break;
		if (mrc_compare_swap(&tag->failure, seen, fault << 16 | msn) == seen)
			break;
	}
	return mrc_announce_tag(env, tag, MRC_NEWS_ADVANCE);
}

/*
 * Writes the completion of a whole message that took a receive. In its turn the caller holds the
 * tag's lock. Returns false if the message is unsound, or is fenced and not in its turn.
 */
MRC_STEP int mrc_tag_deliver(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag, uint32_t msn,
			     uint32_t is_in_turn)
{
	struct mrc_buffers receive = {0};

	if (MRC_MISSING(tag))
		return false;

	struct mrc_message *message = mrc_tag_message(tag, msn);
	uint64_t progress = mrc_load(&message->progress);
	uint32_t csn = mrc_progress_csn(progress);

	if (!mrc_tag_find_receive(env, tag, csn, &receive) ||
	    (!is_in_turn && receive.work.flags & MRC_WORK_COMPLETION_FENCE))
		return false;

	struct mrc_completion_entry completion = {
		.id = receive.work.id,
		.length = message->length,
		.immediate = message->immediate,
		.qp_number = qp_number,
		.source = MRC_FROM_RECEIVE_QUEUE,
		.opcode = mrc_progress_opcode(progress),
		.tag = (uint8_t)tag->number,
	};

	/* A peer that ends one message twice could otherwise claim any length. */
	if (completion.length > receive.work.length && mrc_is_send(completion.opcode))
		return false;
	if (!is_in_turn && mrc_fetch_or(mrc_tag_early_word(tag, csn), mrc_bit(csn)) & mrc_bit(csn))
		return false;
	/* The slot is freed first, so that a client which sees the completion can post again. */
	if (is_in_turn)
		mrc_tag_free_receive(env, tag);
	mrc_complete(env, tag, tag->receive_cq, &completion);
	return true;
}

/* Deals with the receive of the message after the CDMSN. Returns false if that is unsound. */
MRC_INLINE bool mrc_tag_retire(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag, uint32_t msn)
{
	uint64_t progress = mrc_load(&mrc_tag_message(tag, msn)->progress);

	if (!mrc_progress_adds_up(progress))
		return false;
	if (!mrc_takes_receive(mrc_progress_opcode(progress)))
		return true;
	if (mrc_distance(tag->first_csn + mrc_peek(&tag->receives_done),
			 mrc_progress_csn(progress)))
		return false;
	if (!mrc_tag_is_settled(tag, msn, MRC_COMPLETED_EARLY))
		return mrc_tag_deliver(env, qp_number, tag, msn, true);
	mrc_tag_free_receive(env, tag);
	return true;
}

/* Completes the message after the CDMSN if it is whole. The caller holds the tag's lock. */
MRC_INLINE void mrc_tag_complete_locked(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag)
{
	uint32_t msn = mrc_step(mrc_peek(&tag->cdmsn), 1);

	if (!mrc_tag_can_complete(tag))
		return;

	bool is_sound = mrc_tag_retire(env, qp_number, tag, msn);

	/* The slot is clean before the CDMSN lets a later message into it. */
	mrc_store(&mrc_tag_message(tag, msn)->progress, 0);
	if (tag->is_unordered)
		mrc_tag_unsettle(tag, msn);
	mrc_store(&tag->is_revoked, 0);
	if (!is_sound) {
		mrc_tag_fail(env, tag, msn, MRC_FAULT_INVALID_REQUEST);
		return;
	}
	mrc_store(&tag->cdmsn, msn);
	MRC_COUNT(env, rx_messages);
}

/* Returns whether it is worth calling again. */
MRC_STEP int mrc_tag_complete_next(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag)
{
	if (MRC_MISSING(tag) || !mrc_tag_can_complete(tag))
		return false;
	/* If another CPU holds the lock, it will look again. If one just did, this one must. */
	if (!mrc_try_lock(&tag->lock))
		return !(mrc_load(&tag->lock) & 1);
	mrc_tag_complete_locked(env, qp_number, tag);
	/* Unlocks with a full barrier, so that the next look sees what the losers counted. */
	(void)mrc_fetch_add(&tag->lock, 1);
	return true;
}

/* Tells the daemon if the tag has failed, or if the next message is its to finish. */
MRC_STEP int mrc_tag_call_daemon(mrc_env *env, struct mrc_tag *tag)
{
	if (MRC_MISSING(tag))
		return 0;

	struct mrc_message *message = mrc_tag_message(tag, mrc_load(&tag->cdmsn) + 1);
	uint64_t next = mrc_load(&message->progress);

	if (mrc_load(&tag->failure) || mrc_is_atomic(mrc_progress_opcode(next)) ||
	    mrc_progress_opcode(next) == MRC_OP_SEND_INVALIDATE)
		mrc_announce_tag(env, tag, MRC_NEWS_ADVANCE);
	return 0;
}

/* Completes every message that is whole and has none missing before it. */
MRC_STEP int mrc_tag_advance(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag)
{
	uint32_t rounds = MRC_MESSAGE_WINDOW + 1;

	while (rounds && mrc_tag_complete_next(env, qp_number, tag))
		rounds--;
	/* Other CPUs can feed this loop without end; the daemon takes over from there. */
	return rounds ? mrc_tag_call_daemon(env, tag)
		      : mrc_announce_tag(env, tag, MRC_NEWS_ADVANCE);
}

/* Adds to a message's progress, and completes what that makes whole. */
MRC_INLINE void mrc_tag_count(mrc_env *env, uint32_t qp_number, struct mrc_tag *tag, uint32_t msn,
			      uint64_t amount)
{
	uint64_t before = mrc_fetch_add(&mrc_tag_message(tag, msn)->progress, amount);
	uint64_t progress = before + amount;

	if (!mrc_progress_is_whole(progress))
		return;
	if (tag->is_unordered && !mrc_progress_is_whole(before)) {
		bool is_early = msn != mrc_step(mrc_load(&tag->cdmsn), 1) &&
				mrc_takes_receive(mrc_progress_opcode(progress)) &&
				mrc_progress_opcode(progress) != MRC_OP_SEND_INVALIDATE &&
				mrc_progress_adds_up(progress) &&
				mrc_tag_deliver(env, qp_number, tag, msn, false);
		enum mrc_settlement how = is_early ? MRC_COMPLETED_EARLY : MRC_COMPLETES_IN_TURN;

		mrc_fetch_or(mrc_settlement_word(tag, msn), mrc_settlement_bits(how, msn));
	}
	mrc_tag_advance(env, qp_number, tag);
}
