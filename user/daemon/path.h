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

/* Says why `peer` cannot be reached through the daemon's interface, if it cannot. */
int path_check(struct daemon *daemon, const struct mrc_address *peer);

int path_get(struct daemon *daemon, const struct mrc_address *local, const struct mrc_address *peer,
	     struct path **found);

/* Accepts NULL. */
void path_put(struct path *path);

/* Asks the kernel again about the paths through one neighbour, or with NULL about all. */
void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour);
