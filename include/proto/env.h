/*
 * What the receive core asks of the place it runs in. XDP and the host each define mrc_env and
 * these functions. A lookup may return NULL.
 */
#pragma once

#include "proto/arrival.h"
#include "proto/counters.h"
#include "proto/state.h"

#ifdef __bpf__
typedef struct xdp_md mrc_env;
#else
typedef struct receiver mrc_env;
#endif

enum mrc_placement {
	MRC_DENIED,
	MRC_PLACED,
	MRC_PLACED_LATER, /* in ordinary memory, which the daemon writes with no lock held */
};

static inline struct mrc_counters *mrc_env_counters(mrc_env *env);
static inline struct mrc_config *mrc_env_config(mrc_env *env);
static inline struct mrc_bell *mrc_env_bell(mrc_env *env);
static inline struct mrc_qp_index *mrc_env_qp_index(mrc_env *env);
static inline struct mrc_qp *mrc_env_qp(mrc_env *env, mrc_handle handle);
static inline struct mrc_tag *mrc_env_tag(mrc_env *env, mrc_handle handle);
static inline struct mrc_cq *mrc_env_cq(mrc_env *env, uint32_t index);
static inline struct mrc_srq *mrc_env_srq(mrc_env *env, uint32_t index);
static inline struct mrc_region *mrc_env_region(mrc_env *env, uint32_t key);

/* The MRC_CELL_BYTES of client memory at an offset that is a multiple of that. */
static inline void *mrc_env_cell(mrc_env *env, uint32_t piece, uint64_t offset);

/* Copies `length` bytes, 1 to MRC_MAX_MTU, from offset `from` of the frame into client memory. */
static inline enum mrc_placement mrc_env_place(mrc_env *env, uint32_t from, uint32_t piece,
					       uint64_t offset, uint32_t length);

/*
 * MRC_DELIVERED if the daemon can take on a Read or atomic request, and otherwise MRC_REFUSED or
 * MRC_ACK_HRNR. Never asked in the kernel.
 */
static inline int mrc_env_judge_request(mrc_env *env, const struct mrc_qp *qp, bool is_next);

/* The CRC-32 of the frame's UDP payload, which has a length that the protocol allows. */
static inline uint32_t mrc_env_frame_crc(mrc_env *env, uint32_t from, uint32_t length);

/* The CRC-32 of a reply's first `length` bytes of headers, a multiple of 32. */
static inline uint32_t mrc_env_reply_crc(struct mrc_reply *reply, uint32_t length);

/* The low 32 bits of the clock that the sender stamps packets with, in nanoseconds. */
static inline uint32_t mrc_env_now(mrc_env *env);

/* Whether the frame was handed over, and may have been before the bell's count was `ticket`. */
static inline bool mrc_env_is_purged(mrc_env *env, uint64_t ticket);

static inline void mrc_env_wake_daemon(mrc_env *env);

#define MRC_COUNT_BY(env, name, amount)                                 \
	do {                                                            \
		struct mrc_counters *counters_ = mrc_env_counters(env); \
		if (!MRC_MISSING(counters_))                            \
			counters_->name += (amount);                    \
	} while (0)
#define MRC_COUNT(env, name) MRC_COUNT_BY(env, name, 1)

MRC_INLINE struct mrc_tag *mrc_find_tag(mrc_env *env, const struct mrc_qp *qp, uint64_t number)
{
	MRC_OPAQUE(number);
	return mrc_env_tag(env, mrc_peek(&qp->tags[number % MRC_MAX_TAGS]));
}

MRC_INLINE void mrc_announce_qp(mrc_env *env, uint32_t index)
{
	struct mrc_bell *bell = mrc_env_bell(env);

	if (!MRC_MISSING(bell) && mrc_pending_add(&bell->qps, index, &bell->sleeping))
		mrc_env_wake_daemon(env);
}

MRC_INLINE void mrc_announce_cq(mrc_env *env, uint32_t index)
{
	struct mrc_bell *bell = mrc_env_bell(env);

	if (!MRC_MISSING(bell) && mrc_pending_add(&bell->cqs, index, &bell->sleeping))
		mrc_env_wake_daemon(env);
}

MRC_INLINE void mrc_announce_news(mrc_env *env, struct mrc_qp *qp, uint32_t news)
{
	mrc_fetch_or(&qp->news, news);
	mrc_announce_qp(env, qp->index);
}

MRC_STEP int mrc_announce_tag(mrc_env *env, struct mrc_tag *tag, uint32_t news)
{
	struct mrc_bell *bell = mrc_env_bell(env);

	if (MRC_MISSING(bell) || MRC_MISSING(tag))
		return 0;
	mrc_fetch_or(&tag->news, news);
	if (mrc_pending_add(&bell->tags, tag->index, &bell->sleeping))
		mrc_env_wake_daemon(env);
	return 0;
}

/* One of the words of a ring's header. */
#define mrc_ring_word(env, ring, name)                \
	((uint32_t *)mrc_env_cell(env, (ring)->piece, \
				  (ring)->offset + offsetof(struct mrc_ring_header, name)))

/* Where an entry is in the ring's piece. */
MRC_INLINE uint64_t mrc_ring_entry(const struct mrc_ring *ring, uint32_t index)
{
	return ring->offset + mrc_ring_slot(ring->depth, index, ring->entry_bytes);
}
