/* The way to a peer, shared by the QPs that use it and following the kernel's routes. */
#pragma once

#include "daemon/daemon.h"

struct path {
	LIST_ENTRY(path) link;
	struct daemon *daemon;
	uint32_t users;
	struct mrc_address neighbour;
	struct next_hop next_hop; /* the engine reads it */
	struct alarm retry;
};

/* The two ends of a path. For this host's own address they are the same. */
struct route {
	struct mrc_address local;
	struct mrc_address peer;
	uint32_t mtu; /* of IP packets */
};

/*
 * Says why `*peer` cannot be reached through the daemon's interface, if it cannot. Replaces a
 * loopback address with one that the daemon serves.
 */
int path_check(struct daemon *daemon, struct mrc_address *peer);

/* The same, and finds the route. */
int path_survey(struct daemon *daemon, const struct mrc_address *peer, struct route *route);

/* Whether the daemon serves the local end. If it serves the peer's too, makes that both ends. */
bool path_is_served(struct daemon *daemon, struct route *route);

/* The largest QP MTU for a route. */
struct mtu_choice path_mtu_choice(const struct daemon *daemon, const struct route *route);

int path_get(struct daemon *daemon, const struct mrc_address *local, const struct mrc_address *peer,
	     struct path **found);

/* Accepts NULL. */
void path_put(struct path *path);

/* Asks the kernel again about the paths through one neighbour, or with NULL about all. */
void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour);
