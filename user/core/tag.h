/* A tag, as the device sees it: its work queues, and how an error ends it (§5.3). */
#pragma once

#include "core/device.h"

/* Rings that have been checked. With an SRQ, `receives` is as that ring but for its depth. */
struct tag_setup {
	struct mrc_ring sends;
	struct mrc_ring receives;
	struct srq *srq; /* or NULL */
	uint32_t send_cq;
	uint32_t receive_cq;
	uint32_t index; /* in the bell and the doorbell */
	uint32_t flags; /* enum mroce_queue_flag */
	uint8_t number;
	bool has_sequence;
	struct mroce_sequence sequence;
};

/* How far a closing tag got with what it was sent. */
struct farewell {
	uint16_t cdmsn;
	uint8_t nak; /* for the message after that, or zero */
	uint8_t tag;
	uint16_t finished_msn; /* and with what it sent: up to here, all has succeeded */
};

/* A NAK for a request that was acknowledged and then failed. No retransmission can draw it. */
struct notice {
	LIST_ENTRY(notice) link;
	uint64_t due; /* NEVER after its last repeat */
	struct request_name request;
	uint16_t msn;
	uint8_t nak;
	uint8_t sent;
};

struct tag {
	TAILQ_ENTRY(tag) link;
	SLIST_ENTRY(tag) bucket_link;
	TAILQ_ENTRY(tag) starved_link; /* in its SRQ */
	struct endpoint *endpoint;
	struct mrc_tag *shared;
	struct tag_setup setup;
	struct stream requests;
	struct stream responses;
	struct message_list atomics; /* that wait to be executed */
	LIST_HEAD(, notice) notices;
	struct farewell peer_farewell; /* set before endpoint_end() or tag_on_peer_failed() */
	uint16_t finished_msn;	       /* once it is closed */
	bool has_peer_farewell;
	bool has_peer_failed;
	bool is_starved; /* its ring or SRQ is armed for it */
	bool is_executing;
	bool is_closed;
	bool is_flushed;   /* of the receives that it had when it closed */
	bool is_discarded; /* its rings, completion queues and SRQ may be gone */
	bool has_overflowed;
	const char *failure; /* why it ended while its QP went on, or NULL */
};

/* `handle` names a struct mrc_tag that is all zeros. The endpoint has not ended. */
void tag_init(struct tag *tag, struct endpoint *endpoint, mrc_handle handle,
	      const struct tag_setup *setup);

/*
 * Replaces its first numbers; once it is connected, only those for sending. Returns false if it has
 * had a request, or the daemons have agreed on them.
 */
bool tag_set_sequence(struct tag *tag, const struct mroce_sequence *sequence);

/* Ends it as an error would, with no report. A sole tag takes its endpoint with it. */
void tag_flush(struct tag *tag);

/*
 * The same, with no completions but for receives drawn from an SRQ. No batch of its space may be
 * running. It stays, for the flows' sake, but never again uses its queues.
 */
void tag_discard(struct tag *tag);

/* Undoes tag_init(), while the endpoint is new. */
void tag_uninit(struct tag *tag);

/* After it has failed, or its endpoint has ended or been removed. */
struct farewell tag_farewell(const struct tag *tag);

/*
 * Ends it, because the peer's tag has. Its drawn receives and waiting atomics would stay for good.
 */
void tag_on_peer_failed(struct tag *tag);

/* For the core's own files. */

void tag_connect(struct tag *tag);

/* After the client has rung: takes its new requests, and looks at its receives. */
void tag_take_work(struct tag *tag);

/* After the receive core has rung. */
void tag_take_news(struct tag *tag);

/* Completes the incoming messages that were left to the daemon. */
void tag_advance(struct tag *tag);

/* Completes what can be, and ends the tag if it has failed. */
void tag_settle(struct tag *tag);

/* Takes no further packet. Duplicates are still acknowledged. */
void tag_stop_receiving(struct tag *tag, enum mrc_closure closure);

/* After tag_stop_receiving(). The next tag_settle() flushes its queues. */
void tag_close(struct tag *tag);
void tag_remove(struct tag *tag);

/* What has gone wrong at this end, or NULL. */
const char *tag_failure(const struct tag *tag);
