#include "cli/fields.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "proto/counters.h"

#define SPLIT(name, help) {#name, help, true},
#define TOTAL(name, help) {#name, help, false},
const struct counter_info counter_list[] = {MRC_COUNTERS(SPLIT, TOTAL){0}};
#undef SPLIT
#undef TOTAL

#define BUCKET(name, most) {#name, MICROSECOND * (most)},
const struct rtt_bucket rtt_buckets[] = {MRC_RTT_BUCKETS(BUCKET){"rtt_longer", NEVER}, {0}};
#undef BUCKET

struct listed_qp {
	intmax_t id;
	json_t *qp;
};

bool counter_is_of_histogram(const struct counter_info *counter)
{
	return !strncmp(counter->name, "rtt_", strlen("rtt_"));
}

static int compare_ids(const void *one, const void *other)
{
	intmax_t a = ((const struct listed_qp *)one)->id;
	intmax_t b = ((const struct listed_qp *)other)->id;

	return (a > b) - (a < b);
}

/* A QP that is reset while the report is made can be in it twice. */
static int sort_qps(json_t *stats)
{
	const json_t *qps = json_object_get(stats, "qps");
	struct listed_qp *list = calloc(json_array_size(qps) + 1, sizeof(*list));
	json_t *qp;
	size_t i;

	if (!list)
		return FAIL(ENOMEM, "out of memory");

	json_t *sorted = json_array();

	json_array_foreach(qps, i, qp)
		list[i] = (struct listed_qp){number_of(qp, "id"), qp};
	qsort(list, i, sizeof(*list), compare_ids);
	for (i = 0; list[i].qp; i++) {
		if (!i || list[i].id != list[i - 1].id)
			json_array_append(sorted, list[i].qp);
	}
	free(list);
	return json_object_set_new(stats, "qps", sorted) ? FAIL(ENOMEM, "out of memory") : 0;
}

int stats_fetch(const struct mroce_stats_options *options, json_t **stats)
{
	struct mroce_context *context = NULL;
	char *json = NULL;
	int error = cli_check(mroce_context_open(NULL, &context));

	if (!error)
		error = cli_check(mroce_context_stats(context, options, &json));
	mroce_context_close(context);
	*stats = error ? NULL : json_loads(json, 0, NULL);
	free(json);
	if (!error)
		error = *stats ? sort_qps(*stats) : FAIL(EPROTO, "the daemon's report is not JSON");
	if (error) {
		json_decref(*stats);
		*stats = NULL;
	}
	return error;
}

int parse_qp_number(const char *text, uint32_t *number)
{
	uint64_t value = 0;
	int error = quantity_parse("--qp", text,
				   (struct quantity_range){QUANTITY_COUNT, 1, UINT32_MAX}, &value);

	*number = (uint32_t)value;
	return error;
}

/* A look-up can ask a server, and QPs of one user tend to come together. */
struct escaped_name owner_of(const json_t *qp)
{
	static struct escaped_name name;
	static intmax_t named = -1;
	intmax_t uid = number_of(qp, "uid");

	if (uid == named)
		return name;

	const struct passwd *user = getpwuid((uid_t)uid);

	named = uid;
	if (user)
		name = escape_name(user->pw_name);
	else
		snprintf(name.text, sizeof(name.text), "%jd", uid);
	return name;
}

json_t *json_line(const char *line)
{
	char safe[1024];

	escape_line(safe, sizeof(safe), line);
	return json_string(safe);
}

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	printf("\n");
}

const char *text_of(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "-";
}

intmax_t number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

struct rate_text rate_of(const json_t *object, const char *key)
{
	uint64_t rate = (uint64_t)number_of(object, key);
	bool is_fast = rate >= GIGABIT;
	struct rate_text out = {"-"};

	if (rate)
		snprintf(out.text, sizeof(out.text), "%.4g %cb/s",
			 (double)rate / (double)(is_fast ? GIGABIT : MEGABIT), is_fast ? 'G' : 'M');
	return out;
}
