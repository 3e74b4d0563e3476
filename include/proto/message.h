/*
 * Checking a new request packet against its message, and placing its payload (§5.5, steps 2 and 3).
 * Each mrc_take_ function returns an enum mrc_outcome or the status of a NAK.
 */
#pragma once

#include "proto/tag.h"

MRC_INLINE int mrc_nak_for(enum mrc_fault fault)
{
	if (fault == MRC_FAULT_REMOTE_ACCESS || fault == MRC_FAULT_INVALIDATE)
		return MRC_NAK_ACCESS;
	if (fault == MRC_FAULT_RECEIVE_ACCESS || fault == MRC_FAULT_RESPONSE)
		return MRC_NAK_OPERATIONAL;
	return MRC_NAK_INVALID;
}

/* Fails the packet's message, and returns the NAK for that. */
MRC_INLINE int mrc_reject(mrc_env *env, const struct mrc_arrival *arrival, struct mrc_tag *tag,
			  enum mrc_fault fault)
{
	mrc_tag_fail(env, tag, arrival->packet.data.msn, fault);
	return mrc_nak_for(fault);
}

/* The fault of a Write whose packet does not fit its message. §5.5 judges the RETH first. */
MRC_STEP uint32_t mrc_misfit_fault(mrc_env *env, const struct mrc_data_fields *data,
				   const struct mrc_qp *qp)
{
	if (MRC_MISSING(data) || MRC_MISSING(qp) || !data->length)
		return MRC_FAULT_INVALID_REQUEST;

	struct mrc_region *region = mrc_env_region(env, data->rkey);
	bool is_allowed = region && !(mrc_peek(&qp->denied_access) & MRC_ACCESS_REMOTE_WRITE) &&
			  mrc_region_allows(region, data->rkey, qp->domain, MRC_ACCESS_REMOTE_WRITE,
					    data->address, 1);

	return is_allowed ? MRC_FAULT_INVALID_REQUEST : MRC_FAULT_REMOTE_ACCESS;
}

MRC_STEP int mrc_take_write(mrc_env *env, struct mrc_arrival *arrival, const struct mrc_qp *qp,
			    struct mrc_tag *tag)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_IGNORED;

	struct mrc_packet *packet = &arrival->packet;
	const struct mrc_data_fields *data = &packet->data;
	uint32_t offset = data->posn * qp->mtu;
	bool is_last = data->length - offset <= qp->mtu;

	/* Table 8.2 */
	if (!data->length && packet->opcode != MRC_OP_WRITE_IMMEDIATE_LAST) {
		MRC_COUNT(env, rx_forbidden_empty);
		return mrc_reject(env, arrival, tag, MRC_FAULT_FORBIDDEN);
	}
	if (data->length > (uint64_t)qp->mtu * MRC_MAX_MESSAGE_PACKETS ||
	    !mrc_fits_message(packet, data->length, qp->mtu) ||
	    packet->opcode == (is_last ? MRC_OP_WRITE_IMMEDIATE : MRC_OP_WRITE_IMMEDIATE_LAST))
		return mrc_reject(env, arrival, tag, mrc_misfit_fault(env, data, qp));
	if (data->length && mrc_peek(&qp->denied_access) & MRC_ACCESS_REMOTE_WRITE)
		return mrc_reject(env, arrival, tag, MRC_FAULT_REMOTE_ACCESS);
	arrival->target = (struct mrc_target){
		.segment = {data->address, data->length, data->rkey},
		.access = MRC_ACCESS_REMOTE_WRITE,
		.offset = offset,
		.length = packet->payload_length,
	};

	int placement = mrc_place(env, arrival, qp->domain);

	if (placement == MRC_DENIED)
		return mrc_reject(env, arrival, tag, MRC_FAULT_REMOTE_ACCESS);
	arrival->ends_message = is_last;
	arrival->message_length = data->length;
	return placement == MRC_PLACED ? MRC_DELIVERED : MRC_DEFERRED;
}

/* Only one Send can claim a key, so any other learns of its failure in time for a NAK. */
MRC_INLINE bool mrc_claim_invalidation(mrc_env *env, uint32_t domain, uint32_t key)
{
	struct mrc_region *region = mrc_env_region(env, key);

	return region && key && mrc_load(&region->key) == key && region->domain == domain &&
	       mrc_fetch_and(&region->access, ~(uint32_t)MRC_ACCESS_REMOTE_INVALIDATE) &
		       MRC_ACCESS_REMOTE_INVALIDATE;
}

/* Its receive is in `arrival->buffers`. */
MRC_STEP int mrc_take_send(mrc_env *env, struct mrc_arrival *arrival, const struct mrc_qp *qp,
			   struct mrc_tag *tag)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_IGNORED;

	struct mrc_packet *packet = &arrival->packet;
	uint32_t offset = packet->data.posn * qp->mtu;
	uint32_t room = arrival->buffers.work.length - offset;

	if (packet->payload_length > qp->mtu)
		return mrc_reject(env, arrival, tag, MRC_FAULT_INVALID_REQUEST);
	if (offset > arrival->buffers.work.length ||
	    (qp->exact_sends ? packet->payload_length > room : !mrc_trim_to(packet, room)))
		return mrc_reject(env, arrival, tag, MRC_FAULT_TOO_LONG);

	int placement = mrc_scatter(env, arrival, qp->domain, offset);

	if (placement == MRC_PLACED_LATER)
		return MRC_DEFERRED;
	if (placement == MRC_DENIED)
		return mrc_reject(env, arrival, tag, MRC_FAULT_RECEIVE_ACCESS);
	if (packet->opcode == MRC_OP_SEND_INVALIDATE) {
		if (!mrc_claim_invalidation(env, qp->domain, packet->data.rkey))
			return mrc_reject(env, arrival, tag, MRC_FAULT_INVALIDATE);
		packet->data.immediate = packet->data.rkey;
	}
	/* §8.8.3: without a marked last packet, a short one or a full buffer ends the message. */
	arrival->ends_message = packet->opcode != MRC_OP_SEND || packet->payload_length < qp->mtu ||
				(!qp->exact_sends && packet->payload_length == room);
	arrival->message_length = offset + packet->payload_length;
	return MRC_DELIVERED;
}

/* A Read or atomic request. The daemon responds once it has been delivered. */
MRC_INLINE int mrc_take_request(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp,
				struct mrc_tag *tag)
{
	if (MRC_IN_KERNEL)
		return MRC_DEFERRED;

	const struct mrc_data_fields *data = &arrival->packet.data;
	bool is_atomic = mrc_is_atomic(arrival->packet.opcode);
	uint32_t length = is_atomic ? MRC_ATOMIC_BYTES : data->length;
	uint32_t access = is_atomic ? MRC_ACCESS_REMOTE_ATOMIC : MRC_ACCESS_REMOTE_READ;

	/* Under a second FSN; it must not be executed again. */
	if (mrc_load(&mrc_tag_message(tag, data->msn)->progress))
		return MRC_REFUSED;
	if (is_atomic && (data->address % MRC_ATOMIC_BYTES || arrival->packet.payload_length))
		return mrc_reject(env, arrival, tag, MRC_FAULT_FORBIDDEN);
	if (data->posn || !mrc_trim_to(&arrival->packet, 0) ||
	    length > (uint64_t)qp->mtu * MRC_MAX_MESSAGE_PACKETS)
		return mrc_reject(env, arrival, tag, MRC_FAULT_INVALID_REQUEST);
	if (length && mrc_peek(&qp->denied_access) & access)
		return mrc_reject(env, arrival, tag, MRC_FAULT_REMOTE_ACCESS);
	if (length && !mrc_region_allows(mrc_env_region(env, data->rkey), data->rkey, qp->domain,
					 access, data->address, length))
		return mrc_reject(env, arrival, tag, MRC_FAULT_REMOTE_ACCESS);

	int outcome =
		mrc_env_judge_request(env, qp, data->msn == mrc_step(mrc_load(&tag->cdmsn), 1));

	if (outcome == MRC_ACK_HRNR)
		mrc_store(&qp->owes_cancel, 1);
	if (outcome != MRC_DELIVERED)
		return outcome;
	arrival->ends_message = true;
	arrival->message_length = length;
	return MRC_DELIVERED;
}

/* §3.3.1: the daemon counts these, once executed or once their response is acknowledged. */
MRC_INLINE bool mrc_is_held(uint32_t opcode)
{
	return mrc_is_atomic(opcode) || opcode == MRC_OP_READ_IMMEDIATE;
}

/* Counts a packet that has been delivered. */
MRC_INLINE void mrc_count_packet(mrc_env *env, const struct mrc_arrival *arrival,
				 uint32_t qp_number, struct mrc_tag *tag)
{
	const struct mrc_data_fields *data = &arrival->packet.data;
	uint8_t opcode = arrival->packet.opcode;
	struct mrc_message *message = mrc_tag_message(tag, data->msn);
	bool is_held = !MRC_IN_KERNEL && mrc_is_held(opcode);
	uint64_t amount = is_held ? 0 : mrc_progress_of_packet(data->posn);

	if (arrival->ends_message) {
		message->length = arrival->message_length;
		message->immediate = data->immediate;
		amount += mrc_progress_of_end(data->posn, opcode, data->csn);
	}
	mrc_tag_count(env, qp_number, tag, data->msn, amount);
}

/* What a message draws that the tag cannot track or has stopped for; zero if it may go on. */
MRC_STEP int mrc_tag_objection(struct mrc_tag *tag, uint32_t msn)
{
	if (MRC_MISSING(tag))
		return MRC_IGNORED;

	uint32_t failure = mrc_load(&tag->failure);
	uint32_t closed = mrc_load(&tag->closed);
	uint32_t next = mrc_load(&tag->cdmsn) + 1;

	if (failure && msn == mrc_failure_msn(failure))
		return mrc_nak_for(mrc_failure_fault(failure));
	/* Even by a tag in error: a sender relies on this to get a UNA through. */
	if (mrc_before(msn, next))
		return MRC_REFUSED;
	if (closed == MRC_CLOSED_BY_FAILURE ||
	    (failure && mrc_before(mrc_failure_msn(failure), msn)))
		return MRC_NAK_OPERATIONAL;
	if (closed || mrc_distance(next, msn) >= MRC_MESSAGE_WINDOW)
		return MRC_REFUSED;

	/* No other packet may make up for the count that the daemon is holding back. */
	struct mrc_message *message = mrc_tag_message(tag, msn);

	return mrc_is_held(mrc_progress_opcode(mrc_load(&message->progress))) ? MRC_REFUSED : 0;
}

/* Takes any packet but a response. */
MRC_INLINE int mrc_take_message(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp,
				struct mrc_tag *tag)
{
	const struct mrc_data_fields *data = &arrival->packet.data;
	uint32_t opcode = arrival->packet.opcode;
	int outcome = mrc_tag_objection(tag, data->msn);

	if (!outcome && mrc_takes_receive(opcode))
		outcome = mrc_tag_match(env, tag, data->csn, &arrival->buffers);
	if (outcome)
		return outcome;

	/* Once a message's last packet has come, none follows it or ends it again (§8.8.3). */
	uint64_t total = mrc_progress_total(mrc_peek(&mrc_tag_message(tag, data->msn)->progress));

	if (total && data->posn >= total)
		outcome = mrc_reject(env, arrival, tag, MRC_FAULT_INVALID_REQUEST);
	else if (mrc_is_send(opcode))
		outcome = mrc_take_send(env, arrival, qp, tag);
	else if (mrc_is_write(opcode))
		outcome = mrc_take_write(env, arrival, qp, tag);
	else if (mrc_is_read(opcode) || mrc_is_atomic(opcode))
		outcome = mrc_take_request(env, arrival, qp, tag);
	else
		outcome = mrc_reject(env, arrival, tag, MRC_FAULT_FORBIDDEN);
	if (outcome != MRC_DELIVERED)
		return outcome;
	if (total && arrival->ends_message)
		return mrc_reject(env, arrival, tag, MRC_FAULT_INVALID_REQUEST);
	mrc_count_packet(env, arrival, qp->number, tag);
	return MRC_DELIVERED;
}
