/* Responses to a tag's own Reads and atomics: placed here, and completed by the sender (§5.4). */
#pragma once

#include "proto/place.h"
#include "proto/progress.h"
#include "proto/serial.h"

/* Returns an enum mrc_placement. */
MRC_INLINE int mrc_place_response(mrc_env *env, struct mrc_arrival *arrival,
				  const struct mrc_qp *qp, const struct mrc_tag *tag)
{
	const struct mrc_data_fields *data = &arrival->packet.data;
	uint64_t entry = mrc_ring_entry(&tag->sends, mrc_distance(tag->first_tx_msn, data->msn));

	if (!mrc_read_work(env, &arrival->buffers, tag->sends.piece, entry + MRC_CELL_BYTES))
		return MRC_DENIED;
	mrc_limit_segments(&arrival->buffers, tag->sends.entry_bytes - MRC_CELL_BYTES);
	return mrc_scatter(env, arrival, qp->domain, data->posn * qp->mtu);
}

MRC_INLINE int mrc_reject_response(mrc_env *env, struct mrc_tag *tag, uint32_t ticket,
				   enum mrc_answer_state why)
{
	uint16_t msn = (uint16_t)ticket;

	mrc_compare_swap(&mrc_tag_answer(tag, msn)->ticket, ticket, mrc_ticket(why, msn));
	mrc_announce_tag(env, tag, MRC_NEWS_ANSWER);
	return why == MRC_ANSWER_MISFIT ? MRC_NAK_INVALID : MRC_NAK_OPERATIONAL;
}

/* Takes a response whose FSN is new. Returns an enum mrc_outcome or the status of a NAK. */
MRC_STEP int mrc_take_response(mrc_env *env, struct mrc_arrival *arrival, const struct mrc_qp *qp,
			       struct mrc_tag *tag)
{
	if (MRC_MISSING(arrival) || MRC_MISSING(qp) || MRC_MISSING(tag))
		return MRC_IGNORED;

	struct mrc_packet *packet = &arrival->packet;
	struct mrc_answer *answer = mrc_tag_answer(tag, packet->data.msn);
	uint32_t ticket = mrc_load(&answer->ticket);
	bool is_atomic = packet->opcode == MRC_OP_ATOMIC_RESPONSE;

	if ((uint16_t)ticket != packet->data.msn || mrc_load(&tag->closed) == MRC_CLOSED_IN_ORDER)
		return MRC_IGNORED;
	if (mrc_ticket_state(ticket) >= MRC_ANSWER_ABANDONED)
		return MRC_NAK_OPERATIONAL;
	if (mrc_ticket_state(ticket) != (is_atomic ? MRC_AWAITS_ATOMIC : MRC_AWAITS_READ) ||
	    mrc_progress_is_whole(mrc_load(&answer->progress)))
		return MRC_IGNORED;
	/* The daemon's build takes an atomic's value, in host order, for its payload. */
	if (is_atomic && MRC_IN_KERNEL)
		return MRC_DEFERRED;
	if (is_atomic)
		packet->payload_length += MRC_ATOMIC_BYTES;
	if (!mrc_fits_message(packet, answer->length, qp->mtu))
		return mrc_reject_response(env, tag, ticket, MRC_ANSWER_MISFIT);

	int placement = mrc_place_response(env, arrival, qp, tag);

	if (placement == MRC_PLACED_LATER)
		return MRC_DEFERRED;
	if (placement == MRC_DENIED)
		return mrc_reject_response(env, tag, ticket, MRC_ANSWER_NO_BUFFER);

	uint64_t amount = mrc_progress_of_packet(packet->data.posn);

	arrival->ends_message =
		mrc_progress_is_whole(mrc_fetch_add(&answer->progress, amount) + amount);
	if (arrival->ends_message)
		mrc_announce_tag(env, tag, MRC_NEWS_ANSWER);
	return MRC_DELIVERED;
}
