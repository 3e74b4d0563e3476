/*
 * The sending half of a QP. It has no I/O and no clock: it is given work, acknowledgments and the
 * time, and gives packets and its next deadline.
 */
#pragma once

#include "core/flow.h"
#include "core/window.h"
#include "proto/counters.h"
#include "proto/packet.h"

struct sender {
	const struct settings *settings;
	struct mrc_counters *counters;
	struct mrc_qp *shared;
	TAILQ_HEAD(, stream) streams;
	struct window window;
	struct flow *flows;
	uint32_t flow_count; /* of which the first window.flows are in use */
	uint32_t next_flow;
	uint64_t repair_flows; /* those that may have something to send again */
	uint64_t resume_at;    /* after an HRNR; NEVER until the sender is started */
	uint16_t entropy;      /* §7.1 */
	uint64_t packets_sent;
	uint64_t retransmits;
};

struct outgoing {
	struct mrc_packet packet;
	struct message *message; /* the payload is at POSN times the MTU in its buffer */
};

/* Packets for one flow, to be sent in this order. */
struct burst {
	uint32_t flow;
	uint16_t source_port;
	uint32_t count;
	struct outgoing packets[MAX_BURST];
};

void sender_init(struct sender *sender, const struct settings *settings,
		 struct mrc_counters *counters, struct mrc_qp *shared);
void sender_free(struct sender *sender);
void sender_add_stream(struct sender *sender, struct stream *stream);

/*
 * Makes the flows, for the MTU and flow count that the shared QP now has. Work can be posted from
 * here on; packets leave after sender_start(). Errors: -ENOMEM.
 */
int sender_connect(struct sender *sender, uint32_t peer_message_window, uint16_t entropy);
void sender_start(struct sender *sender);

/* Plans the next burst, which the caller must then send. Returns false if there is none. */
bool sender_next_burst(struct sender *sender, uint64_t now, struct burst *burst);

/* Applies the acknowledgments that the receive core has recorded. */
void sender_harvest(struct sender *sender, uint64_t now);

/* Takes a packet for which the receive core said MRC_FOR_SENDER. */
void sender_on_nak(struct sender *sender, const struct mrc_packet *packet, uint64_t now);

/* When sender_on_deadline() and sender_next_burst() are next due, or NEVER. */
uint64_t sender_deadline(const struct sender *sender, uint64_t now);
void sender_on_deadline(struct sender *sender, uint64_t now);

/* Fails a message and flushes those after it. Those before it go on. */
void sender_fail_message(struct sender *sender, struct message *message, enum mroce_status status);

/* Ends every stream: its first undelivered message gets `status`, and the rest are flushed. */
void sender_abort(struct sender *sender, enum mroce_status status);

/*
 * Ends a stream whose peer has closed, and has said how far it got: messages up to `cdmsn`
 * succeed, and the next one fails as `nak` says, or is flushed if that is zero.
 */
void sender_on_peer_closed(struct sender *sender, struct stream *stream, uint16_t cdmsn,
			   uint8_t nak);
