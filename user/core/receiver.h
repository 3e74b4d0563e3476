/* The receive core, built for the host. One thread at a time may use a receiver. */
#pragma once

#include "core/tables.h"

#define RECEIVER_MAX_REPLY (MRC_FRAMING6_BYTES + sizeof(struct mrc_reply))

struct receiver {
	const struct tables *tables;
	struct mrc_counters *counters;
	struct mrc_arrival arrival; /* of the latest frame */
	const uint8_t *frame;
	uint64_t now;
	/*
	 * Rule 7 of proto/state.h: the bell's count from before the sockets were last found empty.
	 */
	bool is_behind_xdp;
	uint32_t purges_done;
};

/*
 * Takes a frame, aligned to two bytes, that is addressed to this host's MetaRoCE port. MRC_BUSY
 * means that XDP holds a lock on another CPU, and will not for long.
 */
enum mrc_verdict receiver_take(struct receiver *receiver, const uint8_t *frame, uint32_t length,
			       uint64_t now);

static inline uint32_t receiver_reply_length(const struct receiver *receiver)
{
	return receiver->arrival.udp_offset + receiver->arrival.reply_length;
}

/* After MRC_REPLY: writes the frame, aligned to two bytes, and returns its length. */
uint32_t receiver_write_reply(const struct receiver *receiver, uint8_t *frame);

/* Prepares the state of a QP or tag whose memory is all zeros. */
void receiver_prepare_flows(struct mrc_qp *qp);
void receiver_prepare_tag(struct mrc_tag *tag, uint16_t first_msn, uint16_t first_csn);

void receiver_complete(struct receiver *receiver, uint32_t cq_index,
		       const struct mrc_completion_entry *completion);

/* Writes the completions that XDP had to leave. */
void receiver_advance(struct receiver *receiver, struct mrc_qp *qp, struct mrc_tag *tag);

/* The tag's fault, once every message before the failed one is complete. */
enum mrc_fault receiver_fault(struct mrc_tag *tag);

/* The NAK that a fault draws. */
uint8_t receiver_nak_for(enum mrc_fault fault);

/* Returns every posted receive of a closed tag: the first with `status`, the others as flushed. */
void receiver_flush(struct receiver *receiver, struct mrc_qp *qp, struct mrc_tag *tag,
		    uint8_t status);
