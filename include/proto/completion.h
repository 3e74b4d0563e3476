/* Writing to a completion queue, from any number of CPUs at once. */
#pragma once

#include "proto/env.h"

MRC_INLINE bool mrc_cq_has_room(mrc_env *env, struct mrc_cq *cq, uint32_t index)
{
	if (index - mrc_load(&cq->consumed) < cq->ring.depth)
		return true;

	uint32_t *client_index = mrc_ring_word(env, &cq->ring, client_index);

	if (!client_index)
		return false;

	uint32_t consumed = mrc_load(client_index);

	mrc_store(&cq->consumed, consumed);
	return index - consumed < cq->ring.depth;
}

/* §5.3.5. The slot that was reserved stays empty, so the client can read no further. */
MRC_INLINE void mrc_cq_overflow(mrc_env *env, struct mrc_cq *cq, uint32_t cq_index)
{
	uint32_t *failed = mrc_ring_word(env, &cq->ring, failed);

	MRC_COUNT(env, cq_overflows);
	if (failed)
		mrc_store(failed, 1);
	if (!mrc_exchange(&cq->overflowed, 1))
		mrc_announce_cq(env, cq_index);
}

/* Fills the slot that was reserved, all but its stamp. Returns NULL if the queue has overflowed. */
MRC_INLINE struct mrc_completion_entry *mrc_cq_fill(mrc_env *env, struct mrc_tag *tag,
						    struct mrc_cq *cq, uint32_t cq_index,
						    uint32_t index,
						    const struct mrc_completion_entry *completion)
{
	struct mrc_completion_entry *entry =
		mrc_env_cell(env, cq->ring.piece, mrc_ring_entry(&cq->ring, index));

	if (!entry || mrc_peek(&cq->overflowed) || !mrc_cq_has_room(env, cq, index)) {
		mrc_cq_overflow(env, cq, cq_index);
		mrc_announce_tag(env, tag, MRC_NEWS_OVERFLOW);
		return NULL;
	}
	__builtin_memcpy(entry, completion, offsetof(struct mrc_completion_entry, stamp));
	return entry;
}

/* After the latest stamp and a full barrier: the client arms the queue and then looks for it. */
MRC_INLINE void mrc_cq_signal(mrc_env *env, struct mrc_cq *cq, uint32_t cq_index)
{
	uint32_t *armed = mrc_ring_word(env, &cq->ring, armed);

	if (armed && mrc_load(armed) && mrc_exchange(armed, 0))
		mrc_announce_cq(env, cq_index);
}

MRC_STEP int mrc_complete(mrc_env *env, struct mrc_tag *tag, uint32_t cq_index,
			  const struct mrc_completion_entry *completion)
{
	struct mrc_cq *cq = mrc_env_cq(env, cq_index);

	if (!cq || MRC_MISSING(completion))
		return 0;

	uint32_t index = mrc_fetch_add(&cq->produced, 1);
	struct mrc_completion_entry *entry = mrc_cq_fill(env, tag, cq, cq_index, index, completion);

	if (!entry)
		return 0;
	(void)mrc_exchange(&entry->stamp, index + 1);
	mrc_cq_signal(env, cq, cq_index);
	return 0;
}
