/* The receive core, built for the host. One thread at a time may use a receiver. */
#pragma once

#include "core/tables.h"

#define RECEIVER_MAX_REPLY (MRC_MAX_FRAMING_BYTES + sizeof(struct mrc_reply))

/* What has become of the parts of a payload that go to ordinary memory. */
enum ordinary_parts {
	PARTS_UNWRITTEN,
	PARTS_WRITTEN,
	PARTS_UNWRITABLE,
};

struct payload_part {
	uint64_t address;
	uint32_t from; /* in the payload */
	uint32_t length;
};

struct receiver {
	const struct tables *tables;
	struct mrc_counters *counters;
	/* Called under a flow's lock. `is_next` says that no earlier message of its tag is open. */
	int (*judge_request)(struct receiver *receiver, const struct mrc_qp *qp, bool is_next);
	uint64_t now;
	/* Rule 7 of proto/state.h: the bell's count from before the frame can have been sent. */
	bool is_behind_xdp;
	uint64_t purges_done;

	/* Of the latest frame. */
	struct mrc_arrival arrival;
	const uint8_t *frame;
	enum ordinary_parts parts_state;
	uint32_t part_count;
	struct payload_part parts[MRC_MAX_SEGMENTS];
};

/*
 * Takes a frame, aligned to two bytes, that is addressed to this host's MetaRoCE port. MRC_BUSY
 * means that XDP holds a lock on another CPU, and will not for long. MRC_FOR_DAEMON is for a
 * control packet, or for data whose `parts` must be written before it can be taken.
 */
enum mrc_verdict receiver_take(struct receiver *receiver, const uint8_t *frame, uint32_t length,
			       uint64_t now);

/* Judges afresh a data frame for which receiver_take() said MRC_FOR_DAEMON. */
enum mrc_verdict receiver_retake(struct receiver *receiver, const uint8_t *frame, uint32_t length,
				 uint64_t now, enum ordinary_parts parts_state);

/* The latest frame's payload. That of an atomic response is its value, and is in the receiver. */
const uint8_t *receiver_payload(const struct receiver *receiver);

static inline uint32_t receiver_reply_length(const struct receiver *receiver)
{
	return receiver->arrival.udp_offset + receiver->arrival.reply_length;
}

/* After MRC_REPLY: writes the frame, aligned to two bytes, and returns its length. */
uint32_t receiver_write_reply(const struct receiver *receiver, uint8_t *frame);

/* Counts an acknowledgment that is sent with no frame to answer. */
void receiver_count_reply(struct receiver *receiver, const struct mrc_ack_fields *ack);

/* The rate that an acknowledgment would advertise, in Gb/s. */
uint16_t receiver_target_rate(struct receiver *receiver, struct mrc_qp *qp, uint64_t now);

/* The QP with that number, in any state, or NULL. */
struct mrc_qp *receiver_find_qp(struct receiver *receiver, uint32_t number);

/* Prepares the state of a QP or tag whose memory is all zeros. */
void receiver_prepare_flows(struct mrc_qp *qp);
void receiver_prepare_tag(struct mrc_tag *tag, uint16_t first_msn, uint16_t first_csn);

/* Returns once no packet of the QP acts on what was stored before. Rule 8 of proto/state.h. */
void receiver_quiesce(struct mrc_qp *qp);

/* The data packets that the QP has ever delivered. */
uint64_t receiver_packets_taken(const struct mrc_qp *qp);

/* Together, since a client that polls takes the cache line away after each barrier. */
void receiver_complete(struct receiver *receiver, struct mrc_tag *tag, uint32_t cq_index,
		       const struct mrc_completion_entry *completions, uint32_t count);

/* Has the daemon look at the tag in its next round. */
void receiver_announce(struct receiver *receiver, struct mrc_tag *tag, uint32_t news);

/* Writes the completions that XDP had to leave. */
void receiver_advance(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag);

/*
 * If a Send with invalidate is all that holds the tag up, ends its key's remote rights and returns
 * true. Once no packet can still be using them, the caller sets the tag's `is_revoked`.
 */
bool receiver_revoke(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag);

/* After that: whether any of the key's memory is ordinary. */
bool receiver_revoked_ordinary(struct receiver *receiver, struct mrc_tag *tag);

/* Lets an atomic or a Read with immediate complete. */
void receiver_release(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag,
		      uint16_t msn);

void receiver_fail(struct receiver *receiver, struct mrc_tag *tag, uint16_t msn,
		   enum mrc_fault fault);

/* The tag's fault, once every message before the failed one is complete. */
enum mrc_fault receiver_fault(struct mrc_tag *tag);

/* The NAK that a fault draws. */
uint8_t receiver_nak_for(enum mrc_fault fault);

/* What a tag that has refused a message has to offer now. */
struct receive_supply {
	uint32_t posted; /* comparable with the tag's `starved_at` */
	uint32_t shared; /* receives in its SRQ, if it has room for one */
	uint16_t csn;	 /* the Posted CSN of §4.10.1 */
};

struct receive_supply receiver_supply(struct receiver *receiver, struct mrc_tag *tag);

/* Returns every receive of a closed tag: the oldest with `status`, the others as flushed. */
void receiver_flush(struct receiver *receiver, const struct mrc_qp *qp, struct mrc_tag *tag,
		    uint8_t status);
