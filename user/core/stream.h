/*
 * A tag's sending half: which packet of which message goes next, the wait for a receive after a
 * BRNR (§4.10), and completion in the order of posting (§3.3.1). It knows nothing of flows.
 */
#pragma once

#include <sys/queue.h>

#include "abi/send_queue.h"
#include "core/settings.h"
#include "mroce/mroce.h"

struct message {
	TAILQ_ENTRY(message) link;
	struct stream *stream;
	struct mrc_send_entry work;
	uint64_t order; /* its place among the stream's messages; the MSN without the wrap */
	uint32_t packets;
	uint32_t next_posn; /* the first that has never been sent */
	uint32_t delivered;
	uint16_t msn;
	uint16_t csn;
	/* POSNs that were refused and wait for a new FSN. */
	uint16_t *refused;
	uint32_t refused_count;
	uint32_t refused_capacity;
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
	const struct settings *settings;
	struct mrc_tag *shared;
	TAILQ_HEAD(, message) messages;
	struct message *cursor; /* no message before this one has a packet to send */
	struct hold hold;
	uint64_t next_order;
	uint64_t failed_order; /* the first message that will not succeed, or NEVER */
	enum mroce_status failed_status;
	uint32_t mtu;
	uint32_t peer_window; /* messages that the peer can track */
	uint16_t first_msn;
	uint16_t next_csn;
};

struct stream_packet {
	struct message *message;
	uint16_t posn;
	bool was_refused;
	bool is_probe;
};

void stream_init(struct stream *stream, const struct settings *settings, struct mrc_tag *shared,
		 uint16_t first_msn, uint16_t first_csn);
void stream_free(struct stream *stream);

/* Queues a work request. Returns NULL if there is no memory. */
struct message *stream_post(struct stream *stream, const struct mrc_send_entry *work);

bool stream_can_send(struct stream *stream, uint64_t now);

/* Takes the next packet, after stream_can_send() has said that there is one. */
struct stream_packet stream_take(struct stream *stream);

/* When stream_can_send() will turn true by itself, or NEVER. */
uint64_t stream_deadline(const struct stream *stream, uint64_t now);

void stream_on_delivered(struct message *message);

/* Queues a packet to be sent under a new FSN. Returns false if there is no memory. */
bool stream_requeue(struct message *message, uint16_t posn);

/* Holds the stream after a BRNR. Returns false if the message has waited too long. */
bool stream_hold(struct message *message, uint32_t backoff_code, uint64_t now);

/*
 * Stops the stream at message `order`, unless it has stopped earlier. The caller sees to it that
 * no flow refers to that message or a later one any more.
 */
void stream_fail(struct stream *stream, uint64_t order, enum mroce_status status);

/* The order of the first message that has not been delivered whole. */
uint64_t stream_first_undelivered(const struct stream *stream);

/* Takes the oldest message off the stream if it has succeeded or failed. */
bool stream_complete(struct stream *stream, struct mrc_completion_entry *completion);

static inline bool stream_has_failed(const struct stream *stream)
{
	return stream->failed_order != NEVER;
}

/* Whether it has failed, and every message before the failed one has been taken off. */
static inline bool stream_has_ended(const struct stream *stream)
{
	return stream_has_failed(stream) && TAILQ_EMPTY(&stream->messages);
}
