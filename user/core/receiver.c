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

static inline struct mrc_srq *mrc_env_srq(mrc_env *env, uint32_t index)
{
	return &env->tables->srqs[index];
}

static inline struct mrc_region *mrc_env_region(mrc_env *env, uint32_t key)
{
	return tables_region(env->tables, key);
}

static inline void *mrc_env_cell(mrc_env *env, uint32_t piece, uint64_t offset)
{
	return env->tables->pieces[piece] + offset;
}

static uint32_t payload_offset(const struct receiver *receiver)
{
	return receiver->arrival.udp_offset + receiver->arrival.packet.layout.header_bytes;
}

const uint8_t *receiver_payload(const struct receiver *receiver)
{
	const struct mrc_packet *packet = &receiver->arrival.packet;

	if (packet->opcode == MRC_OP_ATOMIC_RESPONSE)
		return (const uint8_t *)&packet->data.operand;
	return receiver->frame + payload_offset(receiver);
}

static inline enum mrc_placement mrc_env_place(mrc_env *env, uint32_t from, uint32_t piece,
					       uint64_t offset, uint32_t length)
{
	from -= payload_offset(env);
	if (piece != MRC_ORDINARY) {
		memcpy(env->tables->pieces[piece] + offset, receiver_payload(env) + from, length);
		return MRC_PLACED;
	}
	if (env->parts_state != PARTS_UNWRITTEN)
		return env->parts_state == PARTS_WRITTEN ? MRC_PLACED : MRC_DENIED;
	env->parts[env->part_count++] = (struct payload_part){offset, from, length};
	return MRC_PLACED_LATER;
}

static inline int mrc_env_judge_request(mrc_env *env, const struct mrc_qp *qp, bool is_next)
{
	return env->judge_request(env, qp, is_next);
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

static inline bool mrc_env_is_purged(mrc_env *env, uint64_t ticket)
{
	return env->is_behind_xdp && env->purges_done < ticket;
}

/* Whoever runs this build is the daemon, and looks at the bell before it sleeps again. */
static inline void mrc_env_wake_daemon(mrc_env *env UNUSED)
{
}

static bool open_frame(struct receiver *receiver, const uint8_t *frame, uint32_t length,
		       uint64_t now, enum ordinary_parts parts_state)
{
	struct mrc_arrival *arrival = &receiver->arrival;
	int32_t udp_length = mrc_parse_frame(&arrival->envelope, frame, length);

	arrival->is_delivered = false;
	if (udp_length < 0)
		return false;
	arrival->udp_offset = mrc_envelope_bytes(&arrival->envelope);
	arrival->udp_length = (uint32_t)udp_length;
	memcpy(&arrival->headers, frame + arrival->udp_offset,
	       MIN(arrival->udp_length, sizeof(arrival->headers)));
	receiver->frame = frame;
	receiver->now = now;
	receiver->parts_state = parts_state;
	receiver->part_count = 0;
	return true;
}

static enum mrc_verdict take_valid(struct receiver *receiver)
{
	return (enum mrc_verdict)mrc_receive_valid(receiver, &receiver->arrival);
}

enum mrc_verdict receiver_take(struct receiver *receiver, const uint8_t *frame, uint32_t length,
			       uint64_t now)
{
	if (!open_frame(receiver, frame, length, now, PARTS_UNWRITTEN) ||
	    !mrc_validate(receiver, &receiver->arrival))
		return MRC_FINISHED;
	return take_valid(receiver);
}

enum mrc_verdict receiver_retake(struct receiver *receiver, const uint8_t *frame, uint32_t length,
				 uint64_t now, enum ordinary_parts parts_state)
{
	struct mrc_arrival *arrival = &receiver->arrival;

	if (!open_frame(receiver, frame, length, now, parts_state) ||
	    !mrc_decode(&arrival->packet, &arrival->headers, arrival->udp_length))
		return MRC_FINISHED;
	return take_valid(receiver);
}

uint32_t receiver_write_reply(const struct receiver *receiver, uint8_t *frame)
{
	const struct mrc_arrival *arrival = &receiver->arrival;

	mrc_build_frame(frame, &arrival->reply_envelope, arrival->reply_length);
	memcpy(frame + arrival->udp_offset, &arrival->reply, arrival->reply_length);
	return receiver_reply_length(receiver);
}

void receiver_count_reply(struct receiver *receiver, const struct mrc_ack_fields *ack)
{
	mrc_count_reply(receiver, ack);
}

uint16_t receiver_target_rate(struct receiver *receiver, struct mrc_qp *qp, uint64_t now)
{
	receiver->now = now;
	return (uint16_t)mrc_target_rate(receiver, qp, false);
}

struct mrc_qp *receiver_find_qp(struct receiver *receiver, uint32_t number)
{
	return mrc_find_qp(receiver, number);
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

void receiver_quiesce(struct mrc_qp *qp)
{
	__sync_synchronize();
	for (uint32_t i = 0; i < qp->rx_flow_count; i++) {
		uint32_t seen = mrc_load(&qp->rx_flows[i].lock);

		while (seen & 1 && mrc_load(&qp->rx_flows[i].lock) == seen)
			cpu_relax();
	}
}

uint64_t receiver_packets_taken(const struct mrc_qp *qp)
{
	uint64_t packets = 0;

	for (uint32_t i = 0; i < qp->rx_flow_count; i++)
		packets += mrc_peek(&qp->rx_flows[i].packets);
	return packets;
}

void receiver_complete(struct receiver *receiver, struct mrc_tag *tag, uint32_t cq_index,
		       const struct mrc_completion_entry *completions, uint32_t count)
{
	struct mrc_cq *cq = count ? mrc_env_cq(receiver, cq_index) : NULL;

	if (!cq)
		return;

	uint32_t index = mrc_fetch_add(&cq->produced, count);

	for (uint32_t i = 0; i < count; i++, index++) {
		struct mrc_completion_entry *entry =
			mrc_cq_fill(receiver, tag, cq, cq_index, index, &completions[i]);

		if (entry)
			mrc_store(&entry->stamp, index + 1);
	}
	/* The barrier, as an operation that ThreadSanitizer knows. */
	mrc_fetch_add(&cq->produced, 0);
	mrc_cq_signal(receiver, cq, cq_index);
}

void receiver_announce(struct receiver *receiver, struct mrc_tag *tag, uint32_t news)
{
	mrc_announce_tag(receiver, tag, news);
}

void receiver_advance(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag)
{
	if (mrc_tag_can_complete(tag))
		mrc_tag_advance(receiver, qp->number, tag);
}

static bool is_invalidation_next(struct mrc_tag *tag)
{
	return mrc_progress_opcode(mrc_tag_next_whole(tag)) == MRC_OP_SEND_INVALIDATE;
}

bool receiver_revoke(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag)
{
	if (!is_invalidation_next(tag))
		return false;
	/*
	 * With the lock, since XDP may be completing the message before, or this one once revoked.
	 */
	while (!mrc_try_lock(&tag->lock))
		cpu_relax();

	bool is_due = is_invalidation_next(tag) && !tag->is_revoked;
	uint32_t key = mrc_tag_message(tag, tag->cdmsn + 1)->immediate;
	struct mrc_region *region = mrc_env_region(receiver, key);

	(void)mrc_fetch_add(&tag->lock, 1);
	/* Whoever lost the lock meanwhile counts on its holder to look again. */
	if (!is_due)
		receiver_advance(receiver, qp, tag);
	/* The right to do this was claimed when the packet came. */
	if (is_due && key && region->key == key && region->domain == qp->domain)
		mrc_fetch_and(&region->access, MRC_ACCESS_LOCAL_WRITE);
	return is_due;
}

bool receiver_revoked_ordinary(struct receiver *receiver, struct mrc_tag *tag)
{
	uint32_t key = mrc_tag_message(tag, mrc_load(&tag->cdmsn) + 1)->immediate;
	const struct mrc_region *region = mrc_env_region(receiver, key);

	return mrc_region_spot(region, 0, region->length).piece == MRC_ORDINARY;
}

void receiver_release(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag,
		      uint16_t msn)
{
	/* A peer that used the MSN for another message too has moved the CDMSN by itself. */
	if (mrc_before(mrc_load(&tag->cdmsn), msn))
		mrc_tag_count(receiver, qp->number, tag, msn, mrc_progress_of_packet(0));
}

void receiver_fail(struct receiver *receiver, struct mrc_tag *tag, uint16_t msn,
		   enum mrc_fault fault)
{
	mrc_tag_fail(receiver, tag, msn, fault);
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

struct receive_supply receiver_supply(struct receiver *receiver, struct mrc_tag *tag)
{
	struct receive_supply supply = {.posted = mrc_tag_supply(receiver, tag)};
	uint32_t held = mrc_tag_posted(receiver, tag);

	if (tag->srq && held - mrc_load(&tag->receives_done) < tag->receives.depth)
		supply.shared = mrc_srq_available(receiver, mrc_env_srq(receiver, tag->srq - 1));
	supply.csn = mrc_step(tag->first_csn + held, supply.shared ? 0 : UINT16_MAX);
	return supply;
}

/* Which of a closed tag's oldest receives hold a whole message. Forgets those messages. */
static void find_filled(struct mrc_tag *tag, bool is_filled[MRC_MESSAGE_WINDOW])
{
	for (uint32_t i = 0; i < MRC_MESSAGE_WINDOW; i++) {
		uint64_t progress = tag->messages[i].progress;
		uint32_t ahead = mrc_distance(tag->first_csn + tag->receives_done,
					      mrc_progress_csn(progress));

		if (!mrc_progress_is_whole(progress))
			continue;
		if (mrc_takes_receive(mrc_progress_opcode(progress)) && ahead < MRC_MESSAGE_WINDOW)
			is_filled[ahead] = true;
		tag->messages[i].progress = 0;
		mrc_tag_unsettle(tag, i);
	}
}

/* Returns false if there is no receive. */
static bool flush_oldest(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag,
			 uint8_t status)
{
	uint32_t csn = tag->first_csn + tag->receives_done;
	struct mrc_buffers receive;

	if (mrc_tag_completed_early(tag, csn)) {
		mrc_tag_free_receive(receiver, tag);
		return true;
	}
	if (!mrc_tag_find_receive(receiver, tag, csn, &receive))
		return false;
	mrc_tag_free_receive(receiver, tag);
	mrc_complete(receiver, tag, tag->receive_cq,
		     &(struct mrc_completion_entry){.id = receive.work.id,
						    .qp_number = qp->number,
						    .status = status,
						    .source = MRC_FROM_RECEIVE_QUEUE,
						    .tag = (uint8_t)tag->number});
	return true;
}

void receiver_flush(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag,
		    uint8_t status)
{
	bool is_filled[MRC_MESSAGE_WINDOW] = {0};

	find_filled(tag, is_filled);
	/* An honest client has no more posted than this, and another must not hold the daemon. */
	for (uint32_t i = 0; i < tag->receives.depth; i++) {
		if (i < MRC_MESSAGE_WINDOW && is_filled[i])
			status = MROCE_STATUS_COMPLETE_FLUSHED;
		if (!flush_oldest(receiver, qp, tag, status))
			return;
		status = MROCE_STATUS_FLUSHED;
	}
}
