/* Loading the shared objects that hold congestion controllers (§6.2). */
#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "core/controller.h"

struct controllers {
	const char *folder; /* of the shipped ones */
	SLIST_HEAD(, loaded_controller) loaded;
};

/*
 * `name` is that of a shipped controller, or a path if it has a slash; it must come from the
 * operator. Gives the parameters their initial values. All users of one object share its counters.
 */
int controllers_load(struct controllers *controllers, const char *name,
		     struct controller *controller);

/* No QP may be using one. */
void controllers_unload(struct controllers *controllers);

/* Refuses a declaration that the daemon cannot use. */
int controllers_check(const struct mroce_controller *code);

int controllers_set_parameter(struct controller *controller, const char *name, const char *text);

/* An object of names and values, as they would be typed. */
json_t *controllers_describe_values(const struct controller *controller);

/* An array: each object's name, path, parameters and named counters. Needs no lock. */
json_t *controllers_describe(const struct controllers *controllers);

/* The file that `controller` came from. */
const char *controllers_path(const struct controller *controller);
