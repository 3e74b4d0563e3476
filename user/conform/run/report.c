#include "conform/run/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"

static const char *const verdicts[] = {"passed", "failed", "skipped"};

size_t results_count(const struct results *results, enum verdict verdict)
{
	size_t count = 0;

	for (size_t i = 0; i < results->count; i++)
		count += results->outcomes[i].verdict == verdict;
	return count;
}

static const char *section_of(const struct test_case *test)
{
	return json_string_value(json_array_get(test->sections, 0));
}

static double seconds(uint64_t time)
{
	return (double)time / SECOND;
}

static void print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(value);
}

static json_t *describe_case(const struct test_case *test)
{
	return json_pack("{s:s,s:s,s:s,s:O,s:s,s:O,s:s?,s:o?,s:i}", "name", test->name, "title",
			 test->title, "section", section_of(test), "sections", test->sections,
			 "level", test->level, "shows", test->shows, "optional", test->optional,
			 "file", json_string(test->place.file), "line", (int)test->place.line);
}

static void print_case(const struct test_case *test)
{
	printf("%-8s %-6s %-36s %s\n", section_of(test), test->level, test->name, test->title);
}

void report_list(const struct results *results, json_t *parameters, bool json)
{
	json_auto_t *cases = json_array();
	const char *name;
	const json_t *value;

	for (size_t i = 0; i < results->count; i++) {
		if (json)
			json_array_append_new(cases, describe_case(results->outcomes[i].test));
		else
			print_case(results->outcomes[i].test);
	}
	if (json) {
		print_json(json_pack("{s:O,s:O}", "cases", cases, "parameters", parameters));
		return;
	}
	printf("\nParameters for --set, with times in nanoseconds:\n");
	json_object_foreach(parameters, name, value)
		printf("  %s=%s\n", name, value_show(value).text);
}

/* A message can repeat what the target has said. */
static void print_message(FILE *out, int indent, const json_t *message)
{
	char line[ESCAPED_BYTES(1024)];

	escape_line(line, sizeof(line), message ? json_string_value(message) : "");
	fprintf(out, "%*s%s\n", indent, "", line);
}

void report_row(const struct outcome *outcome)
{
	static const char *const marks[] = {"ok", "FAIL", "skip"};

	flockfile(stdout);
	printf("%-5s", marks[outcome->verdict]);
	print_case(outcome->test);
	if (outcome->verdict != VERDICT_PASSED)
		print_message(stdout, 21, outcome->message);
	fflush(stdout);
	funlockfile(stdout);
}

static void print_place(FILE *out, const struct place *place)
{
	if (place)
		fprintf(out, "  %s:%u: %s\n", place->file, place->line, place->text);
}

static void print_failure(FILE *out, const struct outcome *outcome)
{
	print_place(out, outcome->case_place);
	print_place(out, outcome->place);
	print_message(out, 2, outcome->message);
	for (size_t i = 0; i < json_array_size(outcome->seen); i++)
		print_message(out, 2, json_array_get(outcome->seen, i));
	if (outcome->pcap)
		fprintf(out, "  its packets are in %s\n", json_string_value(outcome->pcap));
}

void report_ending(const struct results *results)
{
	for (size_t i = 0; i < results->count; i++) {
		const struct outcome *outcome = &results->outcomes[i];

		if (outcome->verdict != VERDICT_FAILED)
			continue;
		printf("\n%s (§%s, %s): %s\n", outcome->test->name, section_of(outcome->test),
		       outcome->test->level, outcome->test->title);
		print_failure(stdout, outcome);
	}
	if (results_count(results, VERDICT_FAILED))
		printf("\nA case also fails if the target is not configured as it assumes.\n"
		       "--list shows those parameters, and --set changes them.\n");
	printf("\n%zu passed, %zu failed, %zu skipped, in %.1f s\n",
	       results_count(results, VERDICT_PASSED), results_count(results, VERDICT_FAILED),
	       results_count(results, VERDICT_SKIPPED), seconds(results->duration));
}

static json_t *describe_outcome(const struct outcome *outcome)
{
	json_t *record = describe_case(outcome->test);
	const struct place *place = outcome->place;

	put_text(record, "result", verdicts[outcome->verdict]);
	json_object_set_new(record, "seconds", json_real(seconds(outcome->duration)));
	if (outcome->verdict == VERDICT_PASSED)
		return record;
	json_object_set(record, "message", outcome->message);
	json_object_set(record, "seen", outcome->seen);
	if (place) {
		json_object_set_new(record, "at", json_sprintf("%s:%u", place->file, place->line));
		put_text(record, "statement", place->text);
	}
	if (outcome->pcap)
		json_object_set(record, "pcap", outcome->pcap);
	return record;
}

void report_json(const struct results *results)
{
	json_t *report = json_object();
	json_t *failures = json_array();
	json_t *cases = json_array();

	for (enum verdict verdict = 0; verdict < ARRAY_LENGTH(verdicts); verdict++)
		put(report, verdicts[verdict], (int64_t)results_count(results, verdict));
	for (size_t i = 0; i < results->count; i++) {
		json_t *record = describe_outcome(&results->outcomes[i]);

		if (results->outcomes[i].verdict == VERDICT_FAILED)
			json_array_append(failures, record);
		json_array_append_new(cases, record);
	}
	json_object_set_new(report, "seconds", json_real(seconds(results->duration)));
	json_object_set_new(report, "failures", failures);
	json_object_set_new(report, "cases", cases);
	print_json(report);
}

static void print_escaped(FILE *file, const char *text)
{
	for (; text && *text; text++) {
		if (strchr("<>&\"", *text))
			fprintf(file, "&#%d;", *text);
		else
			fputc((unsigned char)*text < ' ' && *text != '\n' ? ' ' : *text, file);
	}
}

static void print_attribute(FILE *file, const char *name, const char *text)
{
	fprintf(file, " %s=\"", name);
	print_escaped(file, text);
	fputc('"', file);
}

static void print_junit_reason(FILE *file, const struct outcome *outcome)
{
	const char *element = outcome->verdict == VERDICT_FAILED ? "failure" : "skipped";
	char *details = NULL;
	size_t length;
	FILE *out = open_memstream(&details, &length);

	if (out) {
		print_failure(out, outcome);
		fclose(out);
	}
	fprintf(file, "<%s", element);
	print_attribute(file, "message", json_string_value(outcome->message));
	fputc('>', file);
	print_escaped(file, details);
	fprintf(file, "</%s>", element);
	free(details);
}

void report_junit(const struct results *results, FILE *file)
{
	fprintf(file,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"MetaRoCE\" "
		"tests=\"%zu\" "
		"failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\">\n",
		results->count, results_count(results, VERDICT_FAILED),
		results_count(results, VERDICT_SKIPPED), seconds(results->duration));
	for (size_t i = 0; i < results->count; i++) {
		const struct outcome *outcome = &results->outcomes[i];

		fputs("  <testcase", file);
		print_attribute(file, "name", outcome->test->name);
		print_attribute(file, "classname", section_of(outcome->test));
		fprintf(file, " time=\"%.3f\">", seconds(outcome->duration));
		if (outcome->verdict != VERDICT_PASSED)
			print_junit_reason(file, outcome);
		fputs("</testcase>\n", file);
	}
	fputs("</testsuite>\n", file);
}
