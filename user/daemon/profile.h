/* Congestion profiles: named sets of settings, each with a controller or none. */
#pragma once

#include "core/settings.h"
#include "daemon/config.h"
#include "daemon/controllers.h"
#include "daemon/prefix.h"

struct profile {
	STAILQ_ENTRY(profile) link;
	char name[CONFIG_MAX_NAME + 1];
	const char *help; /* or NULL */
	const struct profile *base;
	bool is_selectable; /* by applications */
	struct settings settings;
	struct controller controller; /* where `settings` points, if it has one */
	enum {
		PROFILE_DECLARED,
		PROFILE_AWAITS_BASE,
		PROFILE_READY,
		PROFILE_UNUSABLE
	} state;
	int error; /* why it is unusable */
	char problem[512];
};

struct profile_route {
	struct prefix prefix;
	const struct profile *profile;
};

/* Nothing but the controllers' counters changes once this is made, so it needs no lock. */
struct profiles {
	struct settings settings; /* the daemon's own */
	const struct profile *fallback;
	STAILQ_HEAD(, profile) list;
	struct profile_route *routes;
	size_t route_count;
	struct controllers controllers;
};

/*
 * Adds the shipped profiles to `config`, and works out all that it says. `controller_folder` must
 * outlive the result, but `config` need not. A shipped profile that cannot be had is an error only
 * if the operator has mentioned it; otherwise it is left unusable.
 */
int profiles_create(struct config *config, const char *controller_folder, struct profiles **out);

/* No QP may be left. Accepts NULL. */
void profiles_destroy(struct profiles *profiles);

/* In any letter case. NULL if there is none, with a message that lists those that there are. */
struct profile *profiles_find(const struct profiles *profiles, const char *name);

/* What decides a QP's settings. */
struct profile_query {
	const char *name;		/* that the application gave; NULL or empty for none */
	const struct mrc_address *peer; /* NULL while it is not known */
	const char *own_settings;	/* the application's; can be NULL */
};

/*
 * The profile that is named, or else the one with the longest prefix that holds the peer, or else
 * the default one; and its settings under the application's own. Changes nothing on failure.
 * Errors: -ENOENT, -EACCES (not for applications), -ENOTSUP (unusable), -EINVAL, -ERANGE.
 */
int profiles_choose(const struct profiles *profiles, struct profile_query query,
		    const struct profile **profile, struct settings *settings);

/* An object with "default_profile", "profiles" and "controllers". */
json_t *profiles_describe(const struct profiles *profiles);
