/* Reading the daemon's report, which mroce_context_stats() gives as JSON. */
#pragma once

#include <jansson.h>

#include "base/escape.h"
#include "mroce/mroce.h"

struct rate_text {
	char text[32];
};

struct counter_info {
	const char *name;
	const char *help;
	bool is_split; /* its keys are NAME_kernel and NAME_daemon */
};

struct rtt_bucket {
	const char *key;
	uint64_t most; /* NEVER in the last */
};

/* Both end with an entry of zeros. */
extern const struct counter_info counter_list[];
extern const struct rtt_bucket rtt_buckets[];

bool counter_is_of_histogram(const struct counter_info *counter);

/* The QPs come oldest first. The caller frees it with json_decref(). `options` may be NULL. */
int stats_fetch(const struct mroce_stats_options *options, json_t **stats);

/* A QP's number, as --qp takes it. */
int parse_qp_number(const char *text, uint32_t *number);

/* The name of a QP's user, or else the number. */
struct escaped_name owner_of(const json_t *qp);

/* A string, with whatever is not safe to print escaped. */
json_t *json_line(const char *line);

void print_json(const json_t *value);

/* A dash or zero for a key that is missing. */
const char *text_of(const json_t *object, const char *key);
intmax_t number_of(const json_t *object, const char *key);

/* Such as "2.5 Gb/s", or a dash for zero. */
struct rate_text rate_of(const json_t *object, const char *key);
