/*
 * A set of numbered objects with news, which many add to and one consumer empties. It cannot fill
 * up, so news is delayed at worst and never lost.
 */
#pragma once

#include "proto/compiler.h"

#define MRC_PENDING_GROUP_WORDS 16
#define MRC_PENDING_WORDS (64 * MRC_PENDING_GROUP_WORDS)
#define MRC_PENDING_CAPACITY (64 * MRC_PENDING_WORDS)

struct mrc_pending {
	uint64_t groups; /* bit g: one of that group's words may be nonzero */
	uint64_t words[MRC_PENDING_WORDS];
};

/*
 * After news has been written with a full barrier: whether the caller must wake the consumer. That
 * sets `*sleeping` with a full barrier, and looks for news once more before it sleeps.
 */
MRC_INLINE bool mrc_must_wake(uint32_t *sleeping)
{
	return mrc_load(sleeping) && mrc_exchange(sleeping, 0);
}

/* Adds `index`. Returns true if the caller must wake the consumer. */
MRC_INLINE bool mrc_pending_add(struct mrc_pending *pending, uint64_t index, uint32_t *sleeping)
{
	MRC_OPAQUE(index);
	uint64_t word = index / 64 % (uint64_t)MRC_PENDING_WORDS;
	uint64_t group = (uint64_t)1 << word / MRC_PENDING_GROUP_WORDS;

	mrc_fetch_or(&pending->words[word], (uint64_t)1 << index % 64);
	/* Even if the word had a bit: whoever set that may have been descheduled at this point. */
	if (!(mrc_load(&pending->groups) & group))
		mrc_fetch_or(&pending->groups, group);
	return mrc_must_wake(sleeping);
}

#ifndef __bpf__
/* Runs the statement for each set bit of `mask`, lowest first. */
#define FOR_EACH_BIT(bit, mask)                                                   \
	for (uint64_t bit##_rest = (mask), (bit) = 0;                             \
	     bit##_rest && ((bit) = (uint64_t)__builtin_ctzll(bit##_rest), true); \
	     bit##_rest &= bit##_rest - 1)

/* Empties the set, calling `visit` for each member. Returns whether there was any. */
MRC_INLINE bool mrc_pending_drain(struct mrc_pending *pending,
				  void (*visit)(void *context, uint32_t index), void *context)
{
	if (!mrc_peek(&pending->groups))
		return false;
	FOR_EACH_BIT(group, mrc_exchange(&pending->groups, 0)) {
		for (uint64_t i = 0; i < MRC_PENDING_GROUP_WORDS; i++) {
			uint64_t word = group * MRC_PENDING_GROUP_WORDS + i;

			if (!mrc_peek(&pending->words[word]))
				continue;
			FOR_EACH_BIT(bit, mrc_exchange(&pending->words[word], 0))
				visit(context, (uint32_t)(word * 64 + bit));
		}
	}
	return true;
}
#endif
