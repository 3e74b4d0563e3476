/* The pairs of ports between this host and a peer (§7.5.2), and their paths. */
#pragma once

#include "daemon/handshake.h"
#include "daemon/path.h"

/* What a QP could be connected over. */
struct pairing_plan {
	uint32_t count;
	struct route routes[MAX_PORT_PAIRS];
	uint8_t remote_ports[MAX_PORT_PAIRS];
	struct mtu_choice mtu; /* the least of theirs */
};

struct pairing {
	uint32_t count; /* zero unless it is open */
	struct path *paths[MAX_PORT_PAIRS];
	uint8_t remote_ports[MAX_PORT_PAIRS];
};

/* This host's ports, for a peer at the other end of `route`. */
void pairing_list_ports(const struct route *route, struct port_list *ports);

/* `route` leads to the peer's port `peer->carrier`, and is the first pair. A pair with no route, or
 * too small an MTU, is left out. */
void pairing_plan(const struct route *route, const struct port_list *peer,
		  struct pairing_plan *plan);

/* Unless `is_proved`, each pair but the first has to answer an echo before it is used. */
int pairing_open(struct pairing *pairing, const struct pairing_plan *plan, bool is_proved);
void pairing_share(struct pairing *copy, const struct pairing *pairing);
void pairing_close(struct pairing *pairing);

/* The address that names the peer. */
static inline const struct mrc_address *pairing_peer(const struct pairing *pairing)
{
	return &pairing->paths[0]->next_hop.envelope.dest;
}
