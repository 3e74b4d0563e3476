/*
 * Half-open connections: those that have come in and are no user's yet. When there are too many, a
 * source that has the most loses its oldest, so that a flood displaces only itself.
 */
#pragma once

#include <sys/queue.h>

#include "base/address.h"

/* All zeros is one that is not in the lobby. */
struct caller {
	TAILQ_ENTRY(caller) link;
	struct lobby_source *source;
};

/* All zeros is an empty one. */
struct lobby {
	LIST_HEAD(, lobby_source) sources; /* newest first */
	uint32_t count;
};

struct lobby_limits {
	uint64_t total;
	uint64_t per_source;
};

/* Errors: -ENOMEM. */
int lobby_enter(struct lobby *lobby, struct caller *caller, const struct mrc_address *address);

/* Accepts one that is not there. */
void lobby_leave(struct lobby *lobby, struct caller *caller);

/* Who has to leave next for the lobby to be within the limits, or NULL. */
struct caller *lobby_find_excess(const struct lobby *lobby, struct lobby_limits limits);
