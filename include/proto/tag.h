/* A tag's receiving half: its posted receives, and completion in the order of MSNs (§3.3.1). */
#pragma once

#include "proto/completion.h"
#include "proto/serial.h"
#include "proto/wire.h"

/*
 * A message's progress is one word, so that a packet is counted with one atomic add. Every packet
 * adds 1 and its POSN; the last one also adds the number of packets, its opcode and the CSN.
 */
#define MRC_PROGRESS_COUNT_MASK 0x1ffff
#define MRC_PROGRESS_TOTAL_SHIFT 17
#define MRC_PROGRESS_OPCODE_SHIFT 34 /* without its transport bits */
#define MRC_PROGRESS_CSN_SHIFT 39
#define MRC_PROGRESS_POSN_SUM_SHIFT 55 /* on top, where it can wrap */

#define MRC_FAILURE_TRIES 8

MRC_INLINE uint64_t mrc_progress_of_packet(uint32_t posn)
{
	return 1 | (uint64_t)posn << MRC_PROGRESS_POSN_SUM_SHIFT;
}

MRC_INLINE uint64_t mrc_progress_of_end(uint32_t posn, uint8_t opcode, uint16_t csn)
{
	return (uint64_t)(posn + 1) << MRC_PROGRESS_TOTAL_SHIFT |
	       (uint64_t)(opcode & ~MRC_TRANSPORT_MASK) << MRC_PROGRESS_OPCODE_SHIFT |
	       (uint64_t)csn << MRC_PROGRESS_CSN_SHIFT;
}

/* Zero until the last packet has come. */
MRC_INLINE uint64_t mrc_progress_total(uint64_t progress)
{
	return progress >> MRC_PROGRESS_TOTAL_SHIFT & MRC_PROGRESS_COUNT_MASK;
}

MRC_INLINE bool mrc_progress_is_whole(uint64_t progress)
{
	uint64_t total = mrc_progress_total(progress);

	return total && (progress & MRC_PROGRESS_COUNT_MASK) >= total;
}

/* Catches most messages in which a stray or repeated POSN made up for a missing one. */
MRC_INLINE bool mrc_progress_adds_up(uint64_t progress)
{
	uint64_t total = mrc_progress_total(progress);

	return !((progress ^ total * (total - 1) / 2 << MRC_PROGRESS_POSN_SUM_SHIFT) >>
		 MRC_PROGRESS_POSN_SUM_SHIFT);
}

MRC_INLINE struct mrc_message *mrc_tag_message(struct mrc_tag *tag, uint64_t msn)
{
	MRC_OPAQUE(msn);
	return &tag->messages[msn % MRC_MESSAGE_WINDOW];
}

MRC_INLINE bool mrc_tag_can_complete(struct mrc_tag *tag)
{
	struct mrc_message *next = mrc_tag_message(tag, mrc_load(&tag->cdmsn) + 1);

	return mrc_progress_is_whole(mrc_load(&next->progress));
}

/* Records a message as failed, unless an earlier one has. Messages before it still complete. */
MRC_STEP int mrc_tag_fail(mrc_env *env, struct mrc_qp *qp, struct mrc_tag *tag, uint32_t msn,
			  uint32_t fault)
{
	if (MRC_MISSING(qp) || MRC_MISSING(tag))
		return 0;
	for (uint32_t i = 0; i < MRC_FAILURE_TRIES; i++) {
		uint32_t seen = mrc_load(&tag->failure);

		if (seen && !mrc_before(msn, mrc_failure_msn(seen)))
			break;
		if (mrc_compare_swap(&tag->failure, seen, fault << 16 | msn) == seen)
			break;
	}
	mrc_announce_news(env, qp, MRC_NEWS_TAG);
	return 0;
}

/* Copies out the receive that was posted for `csn` (§3.4). Returns false if there is none yet. */
MRC_STEP int mrc_tag_find_receive(mrc_env *env, struct mrc_tag *tag, uint32_t csn,
				  struct mrc_receive_entry *receive)
{
	if (MRC_MISSING(tag) || MRC_MISSING(receive))
		return false;

	uint32_t done = mrc_load(&tag->receives_done);
	uint32_t ahead = mrc_distance(tag->first_csn + done, csn);
	uint32_t *posted = mrc_ring_word(env, &tag->receives, client_index);

	if (!posted || ahead >= tag->receives.depth || ahead >= mrc_load(posted) - done)
		return false;

	struct mrc_receive_entry *entry = mrc_ring_entry(env, &tag->receives, done + ahead);

	if (!entry)
		return false;
	receive->id = mrc_peek(&entry->id);
	receive->address = mrc_peek(&entry->address);
	receive->length = mrc_peek(&entry->length);
	receive->key = mrc_peek(&entry->key);
	return true;
}

/*
 * Gives the oldest receive back to the client, if it is the one for `csn`. The caller holds the
 * tag's lock or has closed the tag, and has set the status, opcode, length and immediate.
 */
MRC_STEP int mrc_tag_return_receive(mrc_env *env, const struct mrc_qp *qp, struct mrc_tag *tag,
				    uint32_t csn, struct mrc_completion_entry *completion)
{
	struct mrc_receive_entry receive = {0};

	if (MRC_MISSING(qp) || MRC_MISSING(tag) || MRC_MISSING(completion))
		return false;

	uint32_t done = mrc_peek(&tag->receives_done);
	uint32_t *device_index = mrc_ring_word(env, &tag->receives, device_index);

	if (!device_index || mrc_distance(tag->first_csn + done, csn) ||
	    !mrc_tag_find_receive(env, tag, csn, &receive))
		return false;
	/* A peer that ends one message twice could otherwise claim any length. */
	if (completion->length > receive.length &&
	    completion->opcode != MRC_OP_WRITE_IMMEDIATE_LAST)
		return false;
	/* The slot is freed first, so that a client which sees the completion can post again. */
	mrc_store(&tag->receives_done, done + 1);
	mrc_store(device_index, done + 1);
	completion->id = receive.id;
	completion->qp_number = qp->number;
	completion->source = MRC_FROM_RECEIVE_QUEUE;
	completion->tag = (uint8_t)tag->number;
	mrc_complete(env, tag->receive_cq, completion);
	return true;
}

/* Completes the message after the CDMSN if it is whole. The caller holds the tag's lock. */
MRC_INLINE void mrc_tag_complete_locked(mrc_env *env, struct mrc_qp *qp, struct mrc_tag *tag)
{
	uint32_t msn = mrc_step(mrc_peek(&tag->cdmsn), 1);
	struct mrc_message *message = mrc_tag_message(tag, msn);
	uint64_t progress = mrc_load(&message->progress);

	if (!mrc_progress_is_whole(progress))
		return;

	struct mrc_completion_entry completion = {
		.length = message->length,
		.immediate = message->immediate,
		.opcode = (uint8_t)(MRC_TRANSPORT | (progress >> MRC_PROGRESS_OPCODE_SHIFT &
						     ~(uint64_t)MRC_TRANSPORT_MASK)),
	};
	uint32_t csn = (uint16_t)(progress >> MRC_PROGRESS_CSN_SHIFT);

	/* The slot is clean before the CDMSN lets a later message into it. */
	mrc_store(&message->progress, 0);
	if (!mrc_progress_adds_up(progress) ||
	    (completion.opcode != MRC_OP_WRITE &&
	     !mrc_tag_return_receive(env, qp, tag, csn, &completion))) {
		mrc_tag_fail(env, qp, tag, msn, MRC_FAULT_INVALID_REQUEST);
		return;
	}
	mrc_store(&tag->cdmsn, msn);
	MRC_COUNT(env, rx_messages);
}

/* Returns whether it is worth calling again. */
MRC_STEP int mrc_tag_complete_next(mrc_env *env, struct mrc_qp *qp, struct mrc_tag *tag)
{
	if (MRC_MISSING(qp) || MRC_MISSING(tag))
		return false;
	if (!mrc_tag_can_complete(tag))
		return false;
	/* If another CPU holds the lock, it will look again. If one just did, this one must. */
	if (!mrc_try_lock(&tag->lock))
		return !(mrc_load(&tag->lock) & 1);
	mrc_tag_complete_locked(env, qp, tag);
	/* Unlocks with a full barrier, so that the next look sees what the losers counted. */
	(void)mrc_fetch_add(&tag->lock, 1);
	return true;
}

/* Completes every message that is whole and has none missing before it. */
MRC_STEP int mrc_tag_advance(mrc_env *env, struct mrc_qp *qp, struct mrc_tag *tag)
{
	uint32_t rounds = MRC_MESSAGE_WINDOW + 1;

	if (MRC_MISSING(qp) || MRC_MISSING(tag))
		return 0;
	while (rounds && mrc_tag_complete_next(env, qp, tag))
		rounds--;
	/* Other CPUs can feed this loop without end; the daemon takes over from there. */
	if (!rounds || mrc_load(&tag->failure))
		mrc_announce_news(env, qp, MRC_NEWS_TAG);
	return 0;
}
