/*
 * What two daemons say over TCP. MetaRoCE has no connection set-up, so this is mroce's own:
 *
 *	PORTS ->  <- PORTS   REQUEST ->  <- ACCEPT or REJECT   READY ->
 *	... FAREWELLs and CLOSE, from either end
 *
 * The TCP connection lasts as long as the QPs, so its loss tells each end that the other is gone.
 * Between hosts with several ports, either end may first try a new one (daemon/tether.h):
 *
 *	RESUME ->  <- RESUME or REJECT   ...   CLOSE ->  <- CLOSED
 */
#pragma once

#include "core/tag.h"

#define HANDSHAKE_BYTES 320
#define HANDSHAKE_MAX_FAREWELLS 42
#define HANDSHAKE_TOKEN_BYTES 16

enum handshake_type {
	HANDSHAKE_REQUEST = 1,
	HANDSHAKE_ACCEPT,
	HANDSHAKE_REJECT,
	HANDSHAKE_READY,
	HANDSHAKE_CLOSE,
	HANDSHAKE_FAREWELL,   /* for the tags that do not fit the CLOSE */
	HANDSHAKE_TAG_FAILED, /* its farewell, while the QP goes on */
	HANDSHAKE_PORTS,
	HANDSHAKE_RESUME,
	HANDSHAKE_CLOSED,
};

enum handshake_reason {
	REASON_APPLICATION, /* it asked to reject or close */
	REASON_NO_LISTENER,
	REASON_BUSY,
	REASON_UNSERVED_ADDRESS,
	REASON_MTU,
	REASON_QP_FAILED,
	REASON_EXITED, /* the application or its daemon ended without closing */
};

/* What one end tells the other about its QP. */
struct qp_terms {
	uint32_t number;
	uint16_t mtu; /* in a request the most it can do, in an accept the choice */
	uint16_t rx_flows;
	uint16_t message_window;
	uint16_t served_reads;
	/* Of every tag. */
	uint16_t first_msn;
	uint16_t first_csn;
	bool marks_sends; /* with Send Last */
};

/* One host's ports, by their numbers in its active port set. */
struct port_list {
	uint32_t count;
	uint8_t carrier;			     /* the one that the connection is on */
	struct mrc_address addresses[MRC_MAX_PORTS]; /* all zeros for one that has none */
};

struct handshake {
	uint8_t type;
	uint8_t reason;
	uint16_t port;
	struct qp_terms terms;
	uint16_t sequence; /* from 1, of a message that may come again after a RESUME; or zero */
	uint8_t token[HANDSHAKE_TOKEN_BYTES]; /* that ACCEPT gives and RESUME shows */
	/* Of a REQUEST. Within a host, the TCP connection does not show them. */
	struct mrc_address source;
	struct mrc_address destination;
	/* PORTS has ports, a message that ends something has farewells, and any other private data.
	 */
	struct port_list ports;
	struct mroce_private_data private_data;
	uint32_t farewell_count;
	struct farewell farewells[HANDSHAKE_MAX_FAREWELLS];
};

bool handshake_has_farewells(uint8_t type);

void handshake_encode(const struct handshake *message, uint8_t bytes[HANDSHAKE_BYTES]);

/* Errors: -EPROTO. */
int handshake_decode(struct handshake *message, const uint8_t bytes[HANDSHAKE_BYTES]);
