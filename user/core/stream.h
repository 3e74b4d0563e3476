/*
 * One of a tag's two outgoing sequences of messages, its requests or its responses: which packet
 * goes next, fences, the wait for a receive after a BRNR (§4.10), and the order of completion
 * (§3.3). It knows nothing of flows.
 */
#pragma once

#include "core/message.h"
#include "core/order.h"
#include "core/settings.h"

/* What the streams of a QP have in common. */
struct stream_terms {
	const struct settings *settings;
	uint32_t mtu;
	uint32_t peer_window; /* messages of a tag that the peer can track */
	/* Reads and atomics that have a slot: they await their response, and were not refused. */
	uint32_t asked;
	uint32_t max_asked;
	uint32_t max_asked_by_one;
	bool has_several_tags;
	uint64_t unsent;	   /* packets that are still to get an FSN */
	uint32_t unsent_responses; /* with a packet that has never left */
};

enum stream_kind {
	STREAM_ORDERED,
	STREAM_UNORDERED,
	STREAM_RESPONSES, /* each succeeds or fails by itself */
};

/* The wait for a receive. Messages before the held one go on. */
struct hold {
	struct message *message;
	uint64_t since;
	uint64_t probe_at; /* NEVER while a probe is out */
	uint32_t probes;
};

struct stream {
	TAILQ_ENTRY(stream) link;
	bool is_active; /* on its sender's list */
	enum stream_kind kind;
	struct stream_terms *terms;
	struct mrc_tag *shared;
	struct message_list messages;
	struct message_list finished; /* those that need not wait for their turn */
	struct message *cursor;	      /* no message before this one has a packet to send */
	struct hold hold;
	struct data_order data_order;
	uint64_t next_order;
	uint64_t failed_order; /* the first request that will not succeed, or NEVER */
	enum mroce_status failed_status;
	/* Of a Write's body that has completed, for its tail's completion. */
	enum mroce_status body_status;
	uint32_t body_length;
	/* How many of its messages have the flag of that name, or have a slot. */
	uint32_t awaiting_answer;
	uint32_t unmatched;
	uint32_t asked;
	uint32_t asked_atomics;
	/* A response may still be landing in a failed request's buffer. The owner clears it. */
	bool has_abandoned;
	uint16_t next_csn;
};

struct stream_packet {
	struct message *message;
	uint16_t posn;
	bool was_refused;
	bool is_probe;
};

void stream_init(struct stream *stream, enum stream_kind kind, struct stream_terms *terms,
		 struct mrc_tag *shared);

/* For requests, before the first is posted. */
void stream_number_from(struct stream *stream, uint16_t first_msn, uint16_t first_csn);

void stream_free(struct stream *stream);

/* Takes a message whose `entry` is filled, and for a response its `msn`. */
void stream_post(struct stream *stream, struct message *message, uint64_t now);

bool stream_can_send(struct stream *stream, uint64_t now);

/* Whether that packet only asks if a receive is there. */
bool stream_would_probe(const struct stream *stream);

/* Takes the next packet, after stream_can_send() has said that there is one. */
struct stream_packet stream_take(struct stream *stream);

/* When stream_can_send() will turn true by itself, or NEVER. */
uint64_t stream_deadline(const struct stream *stream, uint64_t now);

void stream_on_delivered(struct message *message);

/* For a response that has been sent, on the peer's word. */
void stream_on_all_delivered(struct message *message);

/* Looks at the responses that have come. Returns the first request whose response failed. */
struct message *stream_take_answers(struct stream *stream, enum mroce_status *status);

/* Queues a packet to be sent under a new FSN. Returns false if there is no memory. */
bool stream_requeue(struct message *message, uint16_t posn);

/* Holds the stream after a BRNR. Returns false if the message has waited too long. */
bool stream_hold(struct message *message, uint32_t backoff_code, uint64_t now);

/* Lets go the messages that an RNR-Cancel has receives for. Returns whether there were any. */
bool stream_release(struct stream *stream, uint16_t posted_csn, uint64_t now);

/* Stops a stream of requests at message `order`, unless it has stopped earlier. */
void stream_fail(struct stream *stream, uint64_t order, enum mroce_status status);

void stream_fail_response(struct message *message, enum mroce_status status);

/* The first message that has not finished, or NULL. */
struct message *stream_first_unfinished(const struct stream *stream);

/* Takes off a message that may complete, with its status set. Returns NULL if there is none. */
struct message *stream_complete(struct stream *stream);

/* The order of the oldest message that has not completed. */
static inline uint64_t stream_oldest(const struct stream *stream)
{
	return TAILQ_EMPTY(&stream->messages) ? stream->next_order
					      : TAILQ_FIRST(&stream->messages)->order;
}

static inline bool stream_has_failed(const struct stream *stream)
{
	return stream->failed_order != NEVER;
}

/* Whether it has failed, and every message before the failed one has been taken off. */
static inline bool stream_has_ended(const struct stream *stream)
{
	return stream_oldest(stream) >= stream->failed_order;
}
