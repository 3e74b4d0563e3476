/*
 * The way from one port to one address, shared by the QPs that use it and following the kernel's
 * routes.
 *
 * An address that a peer has merely named gets nothing but an echo now and then, until it has
 * answered one. That shows that it speaks MetaRoCE, and that the wiring is as was thought.
 */
#pragma once

#include "daemon/route.h"

/* Beyond these, a QP gets only its first. */
#define MAX_PATHS 65536

struct path {
	LIST_ENTRY(path) link;
	struct interface *interface;
	uint32_t users;
	struct mrc_address neighbour;
	struct next_hop next_hop; /* the engine reads it */
	bool has_route;		  /* and a neighbour, if it needs one */
	bool is_proved;
	struct engine_ping proof; /* on the engine's list until then */
	uint64_t proof_interval;
	struct alarm retry;
};

/* `is_proved` says that a local user or a TCP connection vouches for the address. */
int path_get(const struct route *route, bool is_proved, struct path **found);

/* Accepts NULL. */
void path_put(struct path *path);

/* Asks the kernel again about the paths through one neighbour, or with NULL about all. */
void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour);

/* The engine has reported an echo response. */
void paths_take_proofs(struct daemon *daemon);
