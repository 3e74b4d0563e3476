/* Reading the daemon's report, which mroce_context_stats() gives as JSON. */
#pragma once

#include <jansson.h>

#include "base/util.h"

struct rate_text {
	char text[32];
};

/* The caller frees it with json_decref(). */
int stats_fetch(json_t **stats);

void print_json(const json_t *value);

/* A dash or zero for a key that is missing. */
const char *text_of(const json_t *object, const char *key);
intmax_t number_of(const json_t *object, const char *key);

/* Such as "2.5 Gb/s", or a dash for zero. */
struct rate_text rate_of(const json_t *object, const char *key);
