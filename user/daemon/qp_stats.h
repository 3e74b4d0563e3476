/* The QPs' part of the daemon's report. */
#pragma once

#include <jansson.h>

#include "daemon/client.h"

/*
 * An array with a few of the QPs that `viewer` may see, or NULL for lack of memory. Moves the
 * request's cursor past them, or to zero once there are no more.
 */
json_t *qp_stats_next(const struct client *viewer, struct mrc_stats_request *request);

static inline void set_number(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}
