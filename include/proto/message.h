/* Checking a new packet against its message, and placing its payload (§5.5, steps 2 and 3). */
#pragma once

#include "proto/arrival.h"
#include "proto/tag.h"

/* What became of a packet. An outcome above these is the status of a NAK. */
enum mrc_outcome {
	MRC_DELIVERED,
	MRC_REFUSED, /* draws a BRNR */
	MRC_IGNORED, /* dropped with no acknowledgment */
};

MRC_INLINE int mrc_nak_for(enum mrc_fault fault)
{
	if (fault == MRC_FAULT_REMOTE_ACCESS)
		return MRC_NAK_ACCESS;
	return fault == MRC_FAULT_RECEIVE_ACCESS ? MRC_NAK_OPERATIONAL : MRC_NAK_INVALID;
}

/* A range that a whole message goes to. */
struct mrc_target {
	uint64_t address;
	uint32_t length;
	uint32_t key;
	uint32_t access;
};

/* Copies the payload to its place in the target, if the key allows the whole target. */
MRC_STEP int mrc_place(mrc_env *env, const struct mrc_arrival *arrival, const struct mrc_qp *qp,
		       const struct mrc_target *target)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp) || MRC_MISSING(target))
		return false;

	const struct mrc_packet *packet = &arrival->packet;

	/* No byte is touched, so no key is needed. */
	if (!packet->payload_length)
		return true;

	struct mrc_region *region = mrc_env_region(env, target->key);

	if (!region || !mrc_region_allows(region, target->key, qp->domain, target->access,
					  target->address, target->length))
		return false;
	return mrc_env_place(env, arrival->udp_offset + packet->layout.header_bytes, region->piece,
			     region->offset + (target->address - region->address) +
				     (uint64_t)packet->data.posn * qp->mtu,
			     packet->payload_length);
}

/* Drops padding that the sender did not disclose (§5.2.5). Returns whether the payload fits. */
MRC_INLINE bool mrc_trim_to(struct mrc_packet *packet, uint32_t room)
{
	if (packet->payload_length <= room)
		return true;
	if (packet->data.pad || packet->payload_length - room > MRC_MAX_UNDISCLOSED_PAD)
		return false;
	packet->payload_length = room;
	return true;
}

/* Returns an enum mrc_fault. */
MRC_STEP int mrc_take_write(mrc_env *env, struct mrc_arrival *arrival, const struct mrc_qp *qp)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp))
		return MRC_FAULT_INVALID_REQUEST;

	struct mrc_packet *packet = &arrival->packet;
	const struct mrc_data_fields *data = &packet->data;
	struct mrc_target target = {data->address, data->length, data->rkey,
				    MRC_ACCESS_REMOTE_WRITE};
	uint32_t offset = data->posn * qp->mtu;
	bool is_empty = packet->opcode == MRC_OP_WRITE_IMMEDIATE_LAST && !data->length && !offset;

	if ((offset >= data->length && !is_empty) ||
	    data->length > (uint64_t)qp->mtu * MRC_MAX_MESSAGE_PACKETS)
		return MRC_FAULT_INVALID_REQUEST;

	uint32_t rest = data->length - offset;
	bool is_last = rest <= qp->mtu;

	if (!mrc_trim_to(packet, rest) || packet->payload_length != mrc_min(rest, qp->mtu))
		return MRC_FAULT_INVALID_REQUEST;
	if (packet->opcode == (is_last ? MRC_OP_WRITE_IMMEDIATE : MRC_OP_WRITE_IMMEDIATE_LAST))
		return MRC_FAULT_INVALID_REQUEST;
	if (!mrc_place(env, arrival, qp, &target))
		return MRC_FAULT_REMOTE_ACCESS;
	arrival->ends_message = is_last;
	arrival->message_length = data->length;
	return MRC_FAULT_NONE;
}

/* Returns an enum mrc_fault. */
MRC_STEP int mrc_take_send(mrc_env *env, struct mrc_arrival *arrival, const struct mrc_qp *qp,
			   const struct mrc_receive_entry *receive)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp) || MRC_MISSING(receive))
		return MRC_FAULT_INVALID_REQUEST;

	struct mrc_packet *packet = &arrival->packet;
	struct mrc_target target = {receive->address, receive->length, receive->key,
				    MRC_ACCESS_LOCAL_WRITE};
	uint32_t offset = packet->data.posn * qp->mtu;

	if (packet->payload_length > qp->mtu)
		return MRC_FAULT_INVALID_REQUEST;
	if (offset > receive->length)
		return MRC_FAULT_TOO_LONG;

	uint32_t room = receive->length - offset;

	if (qp->exact_sends ? packet->payload_length > room : !mrc_trim_to(packet, room))
		return MRC_FAULT_TOO_LONG;
	if (!mrc_place(env, arrival, qp, &target))
		return MRC_FAULT_RECEIVE_ACCESS;
	/* §8.8.3: without a marked last packet, a short one or a full buffer ends the message. */
	arrival->ends_message = packet->opcode != MRC_OP_SEND || packet->payload_length < qp->mtu ||
				(!qp->exact_sends && packet->payload_length == room);
	arrival->message_length = offset + packet->payload_length;
	return MRC_FAULT_NONE;
}

/* Counts a packet that has been placed, and completes what that makes whole. */
MRC_INLINE void mrc_count_packet(mrc_env *env, const struct mrc_arrival *arrival, struct mrc_qp *qp,
				 struct mrc_tag *tag)
{
	const struct mrc_data_fields *data = &arrival->packet.data;
	struct mrc_message *message = mrc_tag_message(tag, data->msn);
	uint64_t progress = mrc_progress_of_packet(data->posn);

	if (arrival->ends_message) {
		message->length = arrival->message_length;
		message->immediate = data->immediate;
		progress += mrc_progress_of_end(data->posn, arrival->packet.opcode, data->csn);
	}
	progress += mrc_fetch_add(&message->progress, progress);
	if (mrc_progress_is_whole(progress))
		mrc_tag_advance(env, qp, tag);
}

/* A NAK or MRC_REFUSED for a message of a tag that has stopped, or zero if it may go on. */
MRC_INLINE int mrc_tag_objection(struct mrc_tag *tag, uint32_t msn)
{
	uint32_t failure = mrc_load(&tag->failure);
	uint32_t closed = mrc_load(&tag->closed);

	if (failure && msn == mrc_failure_msn(failure))
		return mrc_nak_for(mrc_failure_fault(failure));
	if (closed == MRC_CLOSED_BY_FAILURE ||
	    (failure && mrc_before(mrc_failure_msn(failure), msn)))
		return MRC_NAK_OPERATIONAL;
	return closed ? MRC_REFUSED : 0;
}

/* Whether the message's last packet has come, and this one would follow it (§8.8.3). */
MRC_INLINE bool mrc_is_past_end(struct mrc_tag *tag, const struct mrc_data_fields *data)
{
	uint64_t total = mrc_progress_total(mrc_peek(&mrc_tag_message(tag, data->msn)->progress));

	return total && data->posn >= total;
}

MRC_INLINE bool mrc_is_send(uint32_t opcode)
{
	return opcode == MRC_OP_SEND || opcode == MRC_OP_SEND_LAST ||
	       opcode == MRC_OP_SEND_IMMEDIATE;
}

MRC_INLINE bool mrc_is_write_immediate(uint32_t opcode)
{
	return opcode == MRC_OP_WRITE_IMMEDIATE || opcode == MRC_OP_WRITE_IMMEDIATE_LAST;
}

/* Takes a packet whose FSN is new. Returns an enum mrc_outcome or the status of a NAK. */
MRC_STEP int mrc_take_packet(mrc_env *env, struct mrc_arrival *arrival, struct mrc_qp *qp,
			     struct mrc_tag *tag)
{
	struct mrc_receive_entry receive = {0};

	if (MRC_MISSING(arrival) || MRC_MISSING(qp) || MRC_MISSING(tag))
		return MRC_IGNORED;

	const struct mrc_data_fields *data = &arrival->packet.data;
	uint32_t opcode = arrival->packet.opcode;
	int objection = mrc_tag_objection(tag, data->msn);
	int fault = MRC_FAULT_INVALID_REQUEST; /* for an opcode that is not implemented */

	/* §5.4: a response to no request. */
	if (opcode == MRC_OP_READ_RESPONSE || opcode == MRC_OP_ATOMIC_RESPONSE)
		return MRC_IGNORED;
	if (objection)
		return objection;
	if (mrc_distance(mrc_load(&tag->cdmsn) + 1, data->msn) >= MRC_MESSAGE_WINDOW)
		return MRC_REFUSED;
	if ((mrc_is_send(opcode) || mrc_is_write_immediate(opcode)) &&
	    !mrc_tag_find_receive(env, tag, data->csn, &receive))
		return MRC_REFUSED;

	if (mrc_is_past_end(tag, data))
		fault = MRC_FAULT_INVALID_REQUEST;
	else if (mrc_is_send(opcode))
		fault = mrc_take_send(env, arrival, qp, &receive);
	else if (opcode == MRC_OP_WRITE || mrc_is_write_immediate(opcode))
		fault = mrc_take_write(env, arrival, qp);
	if (fault) {
		mrc_tag_fail(env, qp, tag, data->msn, (uint32_t)fault);
		return mrc_nak_for((enum mrc_fault)fault);
	}
	mrc_count_packet(env, arrival, qp, tag);
	return MRC_DELIVERED;
}
