/* The address vectors that a pair has been given, and the paths that they come to (§10.8.1). */
#pragma once

#include "verbs/ibverbs/session.h"

struct address_vector {
	struct mroce_path path;
	bool has_local;
	bool has_peer;
};

struct paths {
	struct address_vector *vectors;
	uint32_t count;
};

/* One that is there already is ignored. Errors: -EINVAL (also for one too many), -ENOMEM. */
int paths_add(struct paths *paths, struct ibv_context *context, const struct ibv_ah_attr *attr);

/*
 * The pairs as they were given; or, once any has gone to a pool, every local end with every peer.
 * Returns how many. Errors: -EINVAL (too many).
 */
int paths_list(const struct paths *paths, struct mroce_path list[MROCE_MAX_PATHS]);

void paths_clear(struct paths *paths);
