/* The pairs of ports between this host and a peer (§7.5.2). */
#pragma once

#include "daemon/handshake.h"
#include "daemon/route.h"

/* What a QP could be connected over. */
struct pairing_plan {
	uint32_t count;
	struct route routes[MAX_PORT_PAIRS];
	uint8_t remote_ports[MAX_PORT_PAIRS];
	struct mtu_choice mtu; /* the least of theirs */
	bool is_exact;	       /* the application chose them, so none may be left out */
};

/* This host's ports, for a peer at the other end of `route`. */
void pairing_list_ports(const struct route *route, struct port_list *ports);

/* `route` leads to the peer's port `peer->carrier`, and is the first pair. A pair with no route, or
 * too small an MTU, is left out. */
void pairing_plan(const struct route *route, const struct port_list *peer,
		  struct pairing_plan *plan);

/*
 * The pairs that an application has listed (§10.8), each once. One whose link is down is kept, if
 * there is another. Errors: -EINVAL, -ENODEV, -EADDRNOTAVAIL, -ENETUNREACH, -ENETDOWN.
 */
int pairing_plan_exactly(struct daemon *daemon, const struct mroce_path *paths, uint32_t count,
			 struct pairing_plan *plan);
