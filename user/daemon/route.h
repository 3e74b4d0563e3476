/* Which of the daemon's interfaces lead to an address, and what they can carry there. */
#pragma once

#include "daemon/daemon.h"
#include "io/tcp.h"

/* The two ends of a path. For this host's own address they are the same. */
struct route {
	struct interface *interface;
	struct mrc_address local;
	struct mrc_address peer;
	uint32_t mtu; /* of IP packets */
};

struct route_choice {
	struct interface *best;
	uint32_t ports; /* a bit for that one, and for each other that has a route */
};

/*
 * Says why `*peer` cannot be reached through the daemon's interfaces, if it cannot. Replaces a
 * loopback address with one that the daemon serves.
 */
int route_choose(struct daemon *daemon, struct mrc_address *peer, struct route_choice *choice);

/* The same, but only from the port and the local address of `source`. */
int route_choose_from(struct daemon *daemon, const struct mroce_path *source,
		      struct mrc_address *peer, struct route_choice *choice);

/* Whether it is a loopback address, or one that the daemon serves. */
bool route_stays_here(struct daemon *daemon, const struct mrc_address *address);

/* As route_choose(), and finds the best route. */
int route_survey(struct daemon *daemon, const struct mrc_address *peer, struct route *route);

/* Whether the daemon serves the local end. If it serves the peer's too, makes that both ends. */
bool route_is_served(struct route *route);

bool route_is_looped(const struct route *route);

struct mroce_path route_describe(const struct route *route);

/* The largest QP MTU for a route. */
struct mtu_choice route_mtu(const struct route *route);

/* The daemons' TCP port on an interface. */
struct tcp_service route_service(const struct interface *interface, uint64_t silence_limit);
