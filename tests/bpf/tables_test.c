/* Runs every row as a test of its own, on each target and in each variant. */
#include <stdio.h>
#include <stdlib.h>

#include "rows/rows.h"

static const struct table *const tables[] = {
	&classify_rows, &validate_rows, &write_rows,	&send_rows,	  &place_rows,
	&nak_rows,	&flow_rows,	&rnr_rows,	&completion_rows, &handover_rows,
	&ack_rows,	&response_rows, &request_rows,	&invalidate_rows, &scatter_rows,
	&order_rows,	&srq_rows,	&ordinary_rows, &remapped_rows,	  &hint_rows,
	&vlan_rows,
};

struct variant {
	const char *name;
	const struct target *target;
	uint32_t ip_version;
	bool wraps;
};

static const struct variant variants[] = {
	{"kernel/ipv4", &kernel_target, 4, false},    {"kernel/ipv6", &kernel_target, 6, false},
	{"kernel/wrapping", &kernel_target, 6, true}, {"host/ipv4", &host_target, 4, false},
	{"host/ipv6", &host_target, 6, false},	      {"host/wrapping", &host_target, 4, true},
};

struct run {
	const struct row *row;
	const struct variant *variant;
	char name[128];
};

#define MAX_TESTS 4096

static struct run runs[MAX_TESTS];
static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;

static void play(void **state)
{
	const struct run *run = *state;

	row_play(run->row, run->variant->target, run->variant->ip_version, run->variant->wraps);
}

static void add_test(const struct row *row, const struct variant *variant)
{
	if (row->is_kernel_only && !variant->target->is_kernel)
		return;
	if (test_count == MAX_TESTS) {
		fprintf(stderr, "there are too many rows; raise MAX_TESTS\n");
		exit(EXIT_FAILURE);
	}

	struct run *run = &runs[test_count];

	*run = (struct run){.row = row, .variant = variant};
	snprintf(run->name, sizeof(run->name), "%s/%s", row->name, variant->name);
	tests[test_count++] =
		(struct CMUnitTest){.name = run->name, .test_func = play, .initial_state = run};
}

/* An argument picks tests by a pattern, such as 'send__*'. */
int main(int argc, char **argv)
{
	for (size_t t = 0; t < ARRAY_LENGTH(tables); t++) {
		for (size_t r = 0; r < tables[t]->count; r++) {
			for (size_t v = 0; v < ARRAY_LENGTH(variants); v++)
				add_test(&tables[t]->rows[r], &variants[v]);
		}
	}
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests("tables", tests, test_count, targets_open, targets_close) !=
	       0;
}
