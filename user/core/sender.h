/*
 * The sending half of a QP. It has no I/O and no clock: it is given work, acknowledgments and the
 * time, and gives packets and its next deadline.
 */
#pragma once

#include "core/bulk.h"
#include "core/congestion.h"
#include "core/outage.h"
#include "core/steering.h"
#include "proto/counters.h"
#include "proto/packet.h"

/* The wait that an HRNR asks for. It holds requests only, or two QPs could hold each other. */
struct qp_hold {
	bool is_on;
	uint64_t until; /* NEVER until the sender is started */
	uint64_t since; /* the first HRNR after the last progress, or NEVER */
};

/* Notices a peer that acknowledged a Read or atomic, and then sent nothing. */
struct answer_watch {
	uint64_t check_at;
	uint64_t packets; /* received, at the last check */
	uint32_t silent_checks;
};

struct sender {
	const struct settings *settings;
	struct mrc_counters *counters;
	struct mrc_qp *shared;
	struct stream_terms terms;
	TAILQ_HEAD(, stream) streams; /* those with messages, in the order of their turns */
	struct message_list zombies;  /* messages that have completed, and are still in a flow */
	struct window window;
	struct congestion congestion;
	struct outage outage;
	struct steering steering;
	struct bulk_watch bulk_watch;
	struct flow *flows;
	uint32_t flow_count; /* of which the first window.flows are in use */
	uint32_t next_flow;
	/* As of its latest turn: the other QPs that wait for one, and the device's delay. */
	uint32_t rivals;
	uint32_t own_delay;
	uint64_t repair_flows; /* those that may have something to send again */
	uint64_t tail_flows;   /* those whose last packet is due again */
	bool is_drained;       /* no stream had a packet when last asked */
	bool has_just_probed;
	struct qp_hold hold;
	struct answer_watch answer_watch;
	struct rtt rtt;
	/* Set once the whole QP cannot go on, with the tag that this showed on. */
	enum mroce_status failure;
	uint8_t failed_tag;
	uint64_t packets_sent;
	uint64_t retransmits;
	struct rtt_histogram rtt_histogram;
};

/* What the peer can take. */
struct peer_limits {
	uint32_t message_window;
	uint32_t reads;
};

/* How the peer is reached. */
struct fabric_terms {
	const struct port_status *ports;
	const struct port_pair *pairs;
	uint32_t pair_count;
	uint32_t port_seed;
	uint16_t entropy;
	bool answers_echoes;
};

struct outgoing {
	struct mrc_packet packet;
	struct message *message; /* the payload is at POSN times the MTU in its buffer */
};

/* Packets for one flow, to be sent in this order. */
struct burst {
	uint32_t flow;
	uint32_t pair;
	uint16_t source_port;
	bool is_bulk;
	bool is_clear; /* it cannot overtake its flow's earlier packets */
	uint32_t count;
	struct outgoing packets[MAX_BURST];
};

void sender_init(struct sender *sender, const struct settings *settings,
		 struct mrc_counters *counters, struct mrc_qp *shared);
void sender_free(struct sender *sender);

/*
 * Makes the flows, for the MTU and flow count that the shared QP now has. Work can be posted from
 * here on; requests leave after sender_start(). Errors: -ENOMEM.
 */
int sender_connect(struct sender *sender, struct peer_limits limits,
		   const struct fabric_terms *fabric);
void sender_start(struct sender *sender);

/* After its settings have changed. */
void sender_reconfigure(struct sender *sender, struct peer_limits limits, uint64_t now);

/* With several tags, none may take all of the Reads. */
void sender_set_tag_count(struct sender *sender, uint32_t count);

void sender_post(struct sender *sender, struct stream *stream, struct message *message,
		 uint64_t now);

/* Disposes of a message from stream_complete(). */
void sender_retire(struct sender *sender, struct message *message);

/* Plans the next burst, which the caller must then send. Returns false if there is none. */
bool sender_next_burst(struct sender *sender, uint64_t now, struct burst *burst);

/* For a burst that had to wait: brings it up to date. A packet no longer wanted has no message. */
void sender_renew_burst(struct sender *sender, uint64_t now, struct burst *burst);

/*
 * Makes a packet one that the peer refuses, unless it has had that FSN. That brings the peer the
 * packet's UNA, and shows whether an earlier transmission arrived.
 */
void sender_blank(const struct message *message, struct mrc_packet *packet);

/* Applies the acknowledgments that the receive core has recorded. */
void sender_harvest(struct sender *sender, uint64_t now);

/* Applies the responses that the receive core has recorded for a stream's requests. */
void sender_take_answers(struct sender *sender, struct stream *stream);

/* Each takes a packet for which the receive core said MRC_FOR_SENDER. */
void sender_on_nak(struct sender *sender, const struct mrc_packet *packet, uint64_t now);
void sender_on_cancel(struct sender *sender, const struct mrc_packet *packet, uint64_t now);

/* When sender_on_deadline() and sender_next_burst() are next due, or NEVER. */
uint64_t sender_deadline(const struct sender *sender, uint64_t now);
void sender_on_deadline(struct sender *sender, uint64_t now);

/* Fails a response, or fails a request and flushes those after it. Those before it go on. */
void sender_fail_message(struct sender *sender, struct message *message, enum mroce_status status);

/* Ends a stream of requests: the first unfinished one gets `status`, and the rest are flushed. */
void sender_end_stream(struct sender *sender, struct stream *stream, enum mroce_status status);

/* Ends every stream that has messages in that way, and empties the flows for good. */
void sender_abort(struct sender *sender, enum mroce_status status, uint8_t tag);

/*
 * Ends a stream whose peer has closed, and has said how far it got: messages up to `cdmsn`
 * succeed, and the next one fails as `nak` says, or is flushed if that is zero.
 */
void sender_on_peer_closed(struct sender *sender, struct stream *stream, uint16_t cdmsn,
			   uint8_t nak);

/* For the sender's own files. */

/* After packets have left a flow. */
static inline void sender_note_if_idle(struct sender *sender, uint32_t number)
{
	if (!sender->flows[number].in_flight)
		sender->window.busy &= ~mrc_bit(number);
}

void sender_end_hold(struct sender *sender, uint64_t now);
void sender_watch_answers(struct sender *sender, uint64_t now);
