/* The way from one port to one address, shared by the QPs that use it and following the kernel's
 * routes. */
#pragma once

#include "daemon/quota.h"
#include "daemon/route.h"

/* Beyond these, one is made only for a QP's first pair or an echo. */
#define MAX_PATHS 65536

struct path_follower {
	LIST_ENTRY(path_follower) link;
	void (*on_change)(struct path_follower *follower);
};

struct path {
	LIST_ENTRY(path) link;
	struct interface *interface;
	struct bill bill;
	uint32_t users;
	LIST_HEAD(, path_follower) followers;
	struct mrc_address neighbour;
	struct next_hop next_hop;
	bool is_unicast;
	bool is_doubted; /* only within neighbours_check() */
	uint32_t mtu;	 /* the largest QP MTU that its port allows now */
	struct alarm retry;
};

/* A new one is charged to `payer`, unless that is NULL. Errors: -ENOMEM, -ENOSPC. */
int path_get(const struct route *route, struct tenant *payer, struct path **found);

/* Accepts NULL. */
void path_put(struct path *path);

/* Asks the kernel again about the paths through one neighbour, or with NULL about all. */
void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour);
