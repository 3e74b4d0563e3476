/* mroce top: its options, and its batch mode. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/fields.h"
#include "cli/top/screen.h"

static const char help[] =
	"Usage: mroce top [OPTIONS]\n"
	"\n"
	"Shows your connections and their flows, live. Rates are of payload, over the interval.\n"
	"\n"
	"  -i, --interval S   between two updates; default 1\n"
	"  --sort KEY         rate (the default), window, rtt, marks, resent or age\n"
	"  --qp N             start with the flows of that QP\n"
	"  -b, --batch        print one table after another; the default without a terminal\n"
	"  -c, --count N      print that many tables, and stop\n"
	"  --flows            print every QP's flows too\n"
	"\n"
	"Keys: up and down select a connection, enter shows its flows, s sorts, and q quits.\n";

struct top_options {
	struct mroce_stats_options wanted;
	uint64_t interval;
	uint64_t count; /* or zero */
	enum order order;
	bool is_batch;
	bool wants_help;
};

static void print_flows(const struct row *qp, enum order order)
{
	struct table flows = table_of_flows(qp, order);

	for (size_t i = 0; i < flows.count; i++) {
		if (!i)
			printf("    %s\n", table_heading(&flows, LINE_BYTES).text);
		printf("    %s\n", table_line(&flows, &flows.rows[i], LINE_BYTES).text);
	}
	free(flows.rows);
}

static void print_tables(const json_t *report, const json_t *earlier, enum order order)
{
	struct table qps = table_of_qps(report, earlier, order);

	puts(table_title(report).text);
	puts(table_totals(report, earlier).text);
	puts(table_heading(&qps, LINE_BYTES).text);
	for (size_t i = 0; i < qps.count; i++) {
		puts(table_line(&qps, &qps.rows[i], LINE_BYTES).text);
		print_flows(&qps.rows[i], order);
	}
	puts("");
	free(qps.rows);
}

/* An interval without a daemon counts like any other, and fails the run only if it is the last. */
static int run_batch(const struct top_options *options)
{
	uint64_t due = clock_now();
	struct timespec left;
	json_t *earlier;
	int error = stats_fetch(&options->wanted, &earlier);

	if (error)
		return error;
	for (uint64_t done = 0; !options->count || done < options->count; done++) {
		json_t *report;

		if (error)
			log_line("%s", error_message());
		due = MAX(due + options->interval, clock_now());
		nanosleep(clock_until(due, &left), NULL);
		error = stats_fetch(&options->wanted, &report);
		if (!error)
			print_tables(report, earlier, options->order);
		json_decref(earlier);
		earlier = report;
		if (fflush(stdout)) {
			error = FAIL_ERRNO("cannot write the output");
			break;
		}
	}
	json_decref(earlier);
	return error;
}

static int parse_order(const char *text, enum order *order)
{
	for (*order = 0; *order < ORDERS; ++*order) {
		if (!strcasecmp(text, order_names[*order]))
			return 0;
	}
	return FAIL(EINVAL, "--sort takes rate, window, rtt, marks, resent or age, not '%s'", text);
}

static int take_option(struct top_options *options, int option, char **argv)
{
	options->is_batch |= option == 'b' || option == 'c' || option == 'f';
	options->wanted.flags |= option == 'q' || option == 'f' ? MROCE_STATS_FLOWS : 0;
	options->wants_help |= option == 'h';
	switch (option) {
	case 'i':
		return quantity_parse(
			"--interval", optarg,
			(struct quantity_range){QUANTITY_SECONDS, 10 * MILLISECOND, 3600 * SECOND},
			&options->interval);
	case 'c':
		return quantity_parse("--count", optarg,
				      (struct quantity_range){QUANTITY_COUNT, 1, UINT32_MAX},
				      &options->count);
	case 's':
		return parse_order(optarg, &options->order);
	case 'q':
		return parse_qp_number(optarg, &options->wanted.qp);
	default:
		return option == '?' || option == ':' ? cli_bad_option("top", option, argv) : 0;
	}
}

static int parse_options(struct top_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"interval", required_argument, NULL, 'i'}, {"sort", required_argument, NULL, 's'},
		{"qp", required_argument, NULL, 'q'},	    {"batch", no_argument, NULL, 'b'},
		{"count", required_argument, NULL, 'c'},    {"flows", no_argument, NULL, 'f'},
		{"help", no_argument, NULL, 'h'},	    {0},
	};

	for (int option; (option = getopt_long(argc, argv, ":i:bc:h", known, NULL)) != -1;) {
		if (take_option(options, option, argv))
			return -EINVAL;
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce top --help", argv[optind]);
	return 0;
}

static bool has_screen(void)
{
	const char *type = getenv("TERM");

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && type && strcmp(type, "dumb") != 0;
}

int top_main(int argc, char **argv)
{
	struct top_options options = {.wanted.size = sizeof(options.wanted), .interval = SECOND};

	if (parse_options(&options, argc, argv))
		return cli_fail(EXIT_USAGE);
	if (options.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}

	int error = options.is_batch || !has_screen()
			    ? run_batch(&options)
			    : screen_run(options.interval, options.order, options.wanted.qp);

	return error ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
