#include "core/receiver.h"

#include <isa-l/crc.h>
#include <string.h>

#include "base/util.h"
#include "mroce/mroce.h"
#include "proto/receive.h"

static inline struct mrc_counters *mrc_env_counters(mrc_env *env)
{
	return env->counters;
}

static inline struct mrc_config *mrc_env_config(mrc_env *env)
{
	return env->tables->config;
}

static inline struct mrc_bell *mrc_env_bell(mrc_env *env)
{
	return env->tables->bell;
}

static inline struct mrc_qp_index *mrc_env_qp_index(mrc_env *env)
{
	return env->tables->qp_index;
}

static inline struct mrc_qp *mrc_env_qp(mrc_env *env, mrc_handle handle)
{
	return tables_qp(env->tables, handle);
}

static inline struct mrc_tag *mrc_env_tag(mrc_env *env, mrc_handle handle)
{
	return tables_tag(env->tables, handle);
}

static inline struct mrc_cq *mrc_env_cq(mrc_env *env, uint32_t index)
{
	return &env->tables->cqs[index];
}

static inline struct mrc_region *mrc_env_region(mrc_env *env, uint32_t key)
{
	return tables_region(env->tables, key);
}

static inline void *mrc_env_cell(mrc_env *env, uint32_t piece, uint64_t offset)
{
	return env->tables->pieces[piece] + offset;
}

static inline bool mrc_env_place(mrc_env *env, uint32_t from, uint32_t piece, uint64_t offset,
				 uint32_t length)
{
	memcpy(env->tables->pieces[piece] + offset, env->frame + from, length);
	return true;
}

static inline uint32_t mrc_env_frame_crc(mrc_env *env, uint32_t from, uint32_t length)
{
	return crc32_gzip_refl(0, env->frame + from, length);
}

static inline uint32_t mrc_env_reply_crc(struct mrc_reply *reply, uint32_t length)
{
	return crc32_gzip_refl(0, (const uint8_t *)reply, length);
}

static inline uint32_t mrc_env_now(mrc_env *env)
{
	return (uint32_t)env->now;
}

static inline bool mrc_env_is_purged(mrc_env *env)
{
	return env->is_behind_xdp && mrc_load(&env->tables->bell->purges) != env->purges_done;
}

/* Whoever runs this build is the daemon, and looks at the bell before it sleeps again. */
static inline void mrc_env_wake_daemon(mrc_env *env UNUSED)
{
}

enum mrc_verdict receiver_take(struct receiver *receiver, const uint8_t *frame, uint32_t length,
			       uint64_t now)
{
	struct mrc_arrival *arrival = &receiver->arrival;
	int32_t udp_length = mrc_parse_frame(&arrival->envelope, frame, length);

	if (udp_length < 0)
		return MRC_FINISHED;
	arrival->udp_offset = mrc_framing_bytes(arrival->envelope.ip_version);
	arrival->udp_length = (uint32_t)udp_length;
	memcpy(&arrival->headers, frame + arrival->udp_offset,
	       MIN(arrival->udp_length, sizeof(arrival->headers)));
	receiver->frame = frame;
	receiver->now = now;
	return (enum mrc_verdict)mrc_receive(receiver, arrival);
}

uint32_t receiver_write_reply(const struct receiver *receiver, uint8_t *frame)
{
	const struct mrc_arrival *arrival = &receiver->arrival;

	mrc_build_frame(frame, &arrival->reply_envelope, arrival->reply_length);
	memcpy(frame + arrival->udp_offset, &arrival->reply, arrival->reply_length);
	return receiver_reply_length(receiver);
}

void receiver_prepare_flows(struct mrc_qp *qp)
{
	for (uint32_t i = 0; i < qp->rx_flow_count; i++)
		qp->rx_flows[i].cumulative_fsn = UINT16_MAX;
}

void receiver_prepare_tag(struct mrc_tag *tag, uint16_t first_msn, uint16_t first_csn)
{
	tag->cdmsn = mrc_step(first_msn, UINT16_MAX);
	tag->first_csn = first_csn;
}

void receiver_complete(struct receiver *receiver, uint32_t cq_index,
		       const struct mrc_completion_entry *completion)
{
	mrc_complete(receiver, cq_index, completion);
}

void receiver_advance(struct receiver *receiver, struct mrc_qp *qp, struct mrc_tag *tag)
{
	if (mrc_tag_can_complete(tag))
		mrc_tag_advance(receiver, qp, tag);
}

enum mrc_fault receiver_fault(struct mrc_tag *tag)
{
	uint32_t failure = mrc_load(&tag->failure);

	if (!failure || mrc_before(mrc_load(&tag->cdmsn) + 1, mrc_failure_msn(failure)))
		return MRC_FAULT_NONE;
	return mrc_failure_fault(failure);
}

uint8_t receiver_nak_for(enum mrc_fault fault)
{
	return (uint8_t)mrc_nak_for(fault);
}

void receiver_flush(struct receiver *receiver, struct mrc_qp *qp, struct mrc_tag *tag,
		    uint8_t status)
{
	/* An honest client has no more posted than this, and another must not hold the daemon. */
	for (uint32_t i = 0; i < tag->receives.depth; i++) {
		struct mrc_completion_entry completion = {.status = i ? MROCE_STATUS_FLUSHED
								      : status};

		if (!mrc_tag_return_receive(receiver, qp, tag, tag->first_csn + tag->receives_done,
					    &completion))
			return;
	}
}
