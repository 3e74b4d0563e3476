#include "cli/fields.h"

#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"

int stats_fetch(json_t **stats)
{
	struct mroce_context *context = NULL;
	char *json = NULL;
	int error = cli_check(mroce_context_open(NULL, &context));

	if (!error)
		error = cli_check(mroce_context_stats(context, &json));
	*stats = error ? NULL : json_loads(json, 0, NULL);
	free(json);
	mroce_context_close(context);
	return error || *stats ? error : FAIL(EPROTO, "the daemon's report is not JSON");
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
