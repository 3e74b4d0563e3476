/* mroce conform run: chooses the cases, and hands them to threads. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "conform/run/options.h"
#include "conform/run/report.h"

struct shift {
	struct suite *suite;
	struct results *results;
	bool alone; /* which cases are this shift's */
	bool all;
	bool prints_rows;
	atomic_size_t next;
};

static int load(struct library *library, const struct run_options *options)
{
	for (const struct built_in_file *file = built_in_files; file->name; file++) {
		if (library_parse(library, file->name, (const char *)file->text, true))
			return -EINVAL;
	}
	for (size_t i = 0; i < json_array_size(options->files); i++) {
		if (library_parse_file(library,
				       json_string_value(json_array_get(options->files, i))))
			return -EINVAL;
	}
	if (library_link(library) || run_options_check_filters(options, library))
		return -EINVAL;
	return run_options_apply_settings(options, library->parameters);
}

static int choose(const struct library *library, const struct run_options *options,
		  struct results *results)
{
	size_t count = 0;

	for (const struct test_case *test = library->cases; test; test = test->next)
		count++;
	results->outcomes = allocate(count * sizeof(*results->outcomes));
	for (const struct test_case *test = library->cases; test; test = test->next) {
		if (run_options_choose(options, test))
			results->outcomes[results->count++].test = test;
	}
	return results->count
		       ? 0
		       : FAIL(ENOENT, "no case is left to run; see mroce conform run --list");
}

static void *work(void *context)
{
	struct shift *shift = context;

	for (size_t i; (i = shift->next++) < shift->results->count;) {
		struct outcome *outcome = &shift->results->outcomes[i];

		if (!shift->all && outcome->test->alone != shift->alone)
			continue;
		run_case(shift->suite, outcome);
		if (shift->suite->is_cut_off)
			break;
		if (shift->prints_rows)
			report_row(outcome);
	}
	return NULL;
}

static void run_cases(struct suite *suite, const struct run_options *options,
		      struct results *results)
{
	struct shift shift = {suite, results, false, options->jobs == 1, !options->json, 0};
	pthread_t threads[JOBS_MAX];
	size_t started = 0;
	uint64_t start = clock_now();

	while (started + 1 < options->jobs &&
	       !pthread_create(&threads[started], NULL, work, &shift))
		started++;
	work(&shift);
	while (started)
		pthread_join(threads[--started], NULL);
	if (!shift.all && !suite->is_cut_off) {
		shift.alone = true;
		shift.next = 0;
		work(&shift);
	}
	results->duration = clock_now() - start;
}

static int run_suite(const struct run_options *options, json_t *parameters, struct results *results)
{
	struct suite suite = {
		.host = options->host,
		.agent_port = options->agent_port,
		.pcap_folder = options->pcap_folder,
		.tolerance = options->tolerance,
		.patience = options->patience,
		.verbose = options->verbose,
		.parameters = parameters,
	};
	int result = suite_open(&suite, (uint16_t)options->udp_port);

	if (!result) {
		run_cases(&suite, options, results);
		result = suite_check_reached(&suite);
	}
	network_close(&suite.network);
	return result;
}

static int run_and_report(const struct run_options *options, json_t *parameters,
			  struct results *results)
{
	FILE *junit = options->junit ? fopen(options->junit, "we") : NULL;

	if (options->junit && !junit)
		return FAIL_ERRNO("cannot write %s", options->junit);

	int result = run_suite(options, parameters, results);

	if (!result) {
		(options->json ? report_json : report_ending)(results);
		if (junit)
			report_junit(results, junit);
	}
	if (junit && fclose(junit) && !result)
		return FAIL_ERRNO("cannot write %s", options->junit);
	return result;
}

static int status_of(const struct results *results)
{
	if (results_count(results, VERDICT_FAILED))
		return EXIT_FAILURE;
	if (results_count(results, VERDICT_PASSED))
		return EXIT_SUCCESS;
	error_set("every case was skipped, so nothing was shown");
	return cli_fail(EXIT_FAILURE);
}

static int run_library(const struct run_options *options)
{
	struct results results = {0};
	struct library library;
	int status = EXIT_SUCCESS;

	library_init(&library);
	if (load(&library, options) || choose(&library, options, &results))
		status = cli_fail(EXIT_USAGE);
	else if (options->list)
		report_list(&results, library.parameters, options->json);
	else if (run_and_report(options, library.parameters, &results))
		status = cli_fail(EXIT_FAILURE);
	else
		status = status_of(&results);
	for (size_t i = 0; i < results.count; i++)
		outcome_free(&results.outcomes[i]);
	free(results.outcomes);
	library_free(&library);
	return status;
}

int conform_run_main(int argc, char **argv)
{
	struct run_options options;
	int status = EXIT_SUCCESS;

	if (run_options_read(&options, argc, argv))
		status = cli_fail(EXIT_USAGE);
	else if (options.help)
		fputs(run_help, stdout);
	else
		status = run_library(&options);
	run_options_free(&options);
	return status;
}
