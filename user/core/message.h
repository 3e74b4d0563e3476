/* An outgoing message: a client's work request, or the response to a peer's Read or atomic. */
#pragma once

#include <sys/queue.h>

#include "base/util.h"
#include "mroce/mroce.h"
#include "proto/ring.h"
#include "proto/wire.h"

/* The packet that carried a Read or atomic request, as a NAK names it. */
struct request_name {
	uint32_t timestamp;
	uint16_t flow;
	uint16_t fsn;
};

struct message {
	TAILQ_ENTRY(message) link;
	TAILQ_ENTRY(message) finished_link;
	struct stream *stream;
	uint64_t order;	    /* its place among the stream's messages */
	uint64_t starts_at; /* once every message before this order has completed */
	uint64_t posted_at;
	uint32_t packets;
	uint32_t next_posn; /* the first that has never been sent */
	uint32_t delivered;
	uint32_t late_refusals; /* that came after one of its packets was delivered */
	uint32_t bound;		/* FSNs in flight that carry it */
	uint16_t msn;
	uint16_t csn;
	enum mroce_status status;
	struct request_name request;
	uint8_t request_opcode; /* in a response, what it answers; otherwise zero */
	bool awaits_answer;
	bool is_answered;
	bool has_slot;	   /* among the Reads and atomics that the peer will take */
	bool is_unmatched; /* it has started, takes a receive, and may not have found one */
	bool is_listed;	   /* among its stream's finished messages */
	bool is_void;	   /* it has failed or completed, so none of it is wanted any more */
	bool is_ordinary;  /* some of its payload is in ordinary memory */
	/* POSNs that were refused and wait for a new FSN. */
	uint16_t *refused;
	uint32_t refused_count;
	uint32_t refused_capacity;
	struct mrc_send_entry entry;
	struct mrc_segment segments[]; /* or inline bytes */
};

TAILQ_HEAD(message_list, message);

/* Of the segments or inline bytes that follow an entry. */
static inline size_t message_extra_bytes(const struct mrc_work *work)
{
	return work->flags & MRC_WORK_INLINE ? work->length
					     : work->segment_count * sizeof(struct mrc_segment);
}

/* Zeroed, with room for `extra_bytes` of segments. Returns NULL if there is no memory. */
struct message *message_create(size_t extra_bytes);

/* Accepts NULL. */
void message_free(struct message *message);

/* Whether it travels as a Read or atomic request. */
bool message_asks(const struct message *message);

bool message_takes_receive(const struct message *message);
uint32_t message_payload_length(const struct message *message);
uint8_t message_wire_opcode(const struct message *message, bool is_last, bool has_send_last);

static inline bool message_is_atomic(const struct message *message)
{
	return message->entry.work.opcode == MROCE_OP_FETCH_ADD ||
	       message->entry.work.opcode == MROCE_OP_COMPARE_SWAP;
}

/* The wire has no such thing (table 8.2), so it travels as an empty Read. */
static inline bool message_is_empty_write(const struct message *message)
{
	return message->entry.work.opcode == MROCE_OP_WRITE && !message->entry.work.length;
}

/* Whether it has done all that it was to do. */
static inline bool message_is_finished(const struct message *message)
{
	return message_asks(message) ? message->is_answered
				     : message->delivered >= message->packets;
}
