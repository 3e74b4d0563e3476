/* The TCP connection behind a pair of QPs, and its part of daemon/handshake.h. */
#pragma once

#include "daemon/qp.h"
#include "daemon/tether.h"

enum connection_state {
	CONNECTION_DIALLING,  /* the active end, waiting for TCP */
	CONNECTION_GREETING,  /* then for PORTS */
	CONNECTION_REQUESTED, /* and then for ACCEPT or REJECT */
	CONNECTION_INCOMING,  /* the passive end, waiting for PORTS or RESUME */
	CONNECTION_GREETED,   /* then for REQUEST */
	CONNECTION_OFFERED,   /* then for its application */
	CONNECTION_ACCEPTED,  /* and then for READY */
	CONNECTION_ESTABLISHED,
	CONNECTION_CLOSING, /* waiting for the peer to read our last word and hang up */
};

struct connection {
	LIST_ENTRY(connection) link;
	struct daemon *daemon;
	struct caller caller; /* in the lobby, unless it is on a user's bill */
	struct bill bill;
	struct tether tether;
	struct alarm alarm;
	enum connection_state state;
	struct qp *qp;
	struct offer *offer;
	struct route route; /* of the first TCP connection */
	/* What was called from and called. Within a host, the route has one address for both. */
	struct mrc_address source;
	struct mrc_address destination;
	bool is_bound; /* TCP must use that source */
	/* MROCE_CONNECT_CONFIRM: the active end's client sends READY, or the passive end's hears of
	 * it. */
	bool is_to_be_confirmed;
	struct port_list peer_ports;
	struct handshake *request; /* the active end's, until it is answered */
	int result_fd;		   /* where the active end's client waits, if it does */
	uint32_t dial_ports;	   /* a bit for each that it may yet get through on */
	uint64_t deadline;	   /* for its answer */
};

/* After this, TCP gives a peer up. */
uint64_t connection_silence_limit(const struct settings *settings);

/* Takes over a socket that was accepted on the interface. */
void connection_take(struct interface *interface, int fd);

/* Makes it the user's. Errors: -ENOSPC. */
int connection_charge(struct connection *connection, struct tenant *user);

/* After every client is closed. */
void connections_close(struct daemon *daemon);

int connection_connect(struct call *call);
int connection_confirm(struct call *call);

/* Answer a request that was offered. The connection stays offered if accepting fails. */
int connection_accept(struct connection *connection, struct qp *qp,
		      const struct qp_terms *peer_terms, const struct mrc_connect_request *answer);
void connection_reject(struct connection *connection, enum handshake_reason reason,
		       const struct mroce_private_data *private_data);

/* After its QP's settings have changed. */
void connection_update_patience(struct connection *connection);

void connection_tell_tag_failed(struct connection *connection, const struct tag *tag);

/* Ends the connection from this side, once its QP has, and parts the two. */
void connection_close(struct connection *connection, enum handshake_reason reason);
