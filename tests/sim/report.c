#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "events.h"

struct totals *totals;
bool is_tracing;

static uint64_t current_seed;
static uint64_t start;

static const struct {
	const char *name;
	const char *help;
} descriptions[] = {
#define DESCRIBE(name, help) {#name, help},
#define DESCRIBE_CORE(name) {#name, "as the core counts it"},
	TOTALS(DESCRIBE) CORE_TOTALS(DESCRIBE_CORE)};

void report_begin(uint64_t seed)
{
	current_seed = seed;
	start = events_now();
}

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list arguments)
{
	printf("%12.3f us  ", (double)(events_now() - start) / MICROSECOND);
	vprintf(format, arguments);
	putchar('\n');
}

void report_failure(const char *format, ...)
{
	va_list arguments;

	printf("# seed %" PRIu64 ": ", current_seed);
	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
	fflush(stdout);
	_exit(1);
}

void report_trace(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void totals_add_counters(const struct mrc_counters *counters)
{
#define ADD_COUNTER(name) totals->name += counters->name;
	CORE_TOTALS(ADD_COUNTER)
}

void totals_add(struct totals *sum, const struct totals *part)
{
	for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++)
		((uint64_t *)sum)[i] += ((const uint64_t *)part)[i];
}

void totals_print(const struct totals *sum)
{
	for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++)
		printf("%-26s %12" PRIu64 "  %s\n", descriptions[i].name,
		       ((const uint64_t *)sum)[i], descriptions[i].help);
}

bool totals_test(const struct totals *sum, uint32_t first)
{
	bool is_covered = true;

	for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++) {
		uint64_t count = ((const uint64_t *)sum)[i];

		printf("%sok %zu covers %s (%" PRIu64 ")\n", count ? "" : "not ", first + i,
		       descriptions[i].name, count);
		is_covered &= count != 0;
	}
	printf("1..%zu\n", first + ARRAY_LENGTH(descriptions) - 1);
	return is_covered;
}
