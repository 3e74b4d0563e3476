/* The command line of mroce perf. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "cli/perf/perf.h"

#define UNSET UINT64_MAX
#define HOUR (3600 * SECOND)
#define DEFAULT_DURATION (5 * SECOND)
#define DEFAULT_SIZE MIB
#define DEFAULT_LATENCY_SIZE 64

static const char help[] =
	"Usage: mroce perf serve [--port PORT]\n"
	"       mroce perf write|send|read|atomic HOST [OPTIONS]\n"
	"\n"
	"Measures RDMA operations on a host that runs mroce perf serve. Atomics are FetchAdd and\n"
	"CmpSwap in turn.\n"
	"\n"
	"  --size BYTES     of each message, such as 4096 or 1M; default 1M, or 64 with "
	"--latency;\n"
	"                   an atomic is always 8\n"
	"  --seconds S      how long to post for; default 5, or no limit with --count\n"
	"  --count N        stop after N messages on each QP\n"
	"  --qps N          connections; default 1\n"
	"  --depth N        messages in flight on each QP; default 16M in all, at most 256\n"
	"  --latency        one message at a time, timed from post to completion\n"
	"  --verify         compare every byte of every message where it arrives\n"
	"  --memory KIND    at both ends: mapped (the default), which XDP writes to, or ordinary,\n"
	"                   from the heap\n"
	"  --starved-tag    keep a second tag of the first QP full of Sends that find no receive;\n"
	"                   afterwards, time how soon each receive that is posted completes\n"
	"  --mtu BYTES      the largest QP MTU to use: 1024, 2048, 4096 or 8192\n"
	"  --flows N        flows for each QP, at both ends; default: the profile's tx_flows\n"
	"  --profile NAME   of this end's daemon, for what this end sends; so not for the data of\n"
	"                   Reads. Default: the daemon's choice\n"
	"  --interval S     also report the goodput in each interval, such as 0.1 or 10ms; for "
	"the\n"
	"                   first million of them\n"
	"  --start-at TIME  connect, then wait for this Unix time, at most an hour ahead, so that\n"
	"                   several clients start together\n"
	"  --port PORT      the server's TCP port; default 2767\n"
	"  --json           print the result as one JSON object\n";

/* An option whose value is a number has its place in this list as its code. */
static const struct {
	const char *name;
	struct quantity_range range;
	size_t offset;
} numbers[] = {
	{"--port", {QUANTITY_COUNT, 1, UINT16_MAX}, offsetof(struct perf_options, port)},
	{"--size", {QUANTITY_BYTES, 0, PERF_MAX_SIZE}, offsetof(struct perf_options, plan.size)},
	{"--seconds",
	 {QUANTITY_SECONDS, MILLISECOND, 1000000 * SECOND},
	 offsetof(struct perf_options, duration)},
	{"--count", {QUANTITY_COUNT, 1, UINT32_MAX}, offsetof(struct perf_options, count)},
	{"--qps", {QUANTITY_COUNT, 1, PERF_MAX_QPS}, offsetof(struct perf_options, plan.qps)},
	{"--depth", {QUANTITY_COUNT, 1, PERF_MAX_DEPTH}, offsetof(struct perf_options, plan.depth)},
	{"--mtu", {QUANTITY_BYTES, 1024, 8192}, offsetof(struct perf_options, mtu)},
	{"--flows", {QUANTITY_COUNT, 1, PERF_MAX_FLOWS}, offsetof(struct perf_options, plan.flows)},
	{"--interval",
	 {QUANTITY_SECONDS, MILLISECOND, HOUR},
	 offsetof(struct perf_options, interval)},
	{"--start-at", {QUANTITY_SECONDS, 0, UINT64_MAX}, offsetof(struct perf_options, start_at)},
};

static const struct option words[] = {
	{"latency", no_argument, NULL, 'l'},	   {"verify", no_argument, NULL, 'v'},
	{"json", no_argument, NULL, 'j'},	   {"memory", required_argument, NULL, 'm'},
	{"profile", required_argument, NULL, 'p'}, {"starved-tag", no_argument, NULL, 's'},
	{"help", no_argument, NULL, 'h'},	   {0},
};

/* Returns 1 if there is nothing more to do. */
static int apply_option(struct perf_options *options, int option, char **argv)
{
	if ((size_t)option < ARRAY_LENGTH(numbers))
		return quantity_parse(numbers[option].name, optarg, numbers[option].range,
				      (uint64_t *)((char *)options + numbers[option].offset));
	switch (option) {
	case 'l':
		options->latency = true;
		return 0;
	case 'v':
		options->plan.verify = true;
		return 0;
	case 'j':
		options->json = true;
		return 0;
	case 's':
		options->plan.has_starved_tag = true;
		return 0;
	case 'p':
		options->profile = optarg;
		return 0;
	case 'm':
		options->plan.is_ordinary = !strcmp(optarg, "ordinary");
		if (!options->plan.is_ordinary && strcmp(optarg, "mapped") != 0)
			return FAIL(EINVAL, "--memory takes mapped or ordinary, not '%s'", optarg);
		return 0;
	case 'h':
		fputs(help, stdout);
		return 1;
	default:
		return cli_bad_option("perf", option, argv);
	}
}

static int read_options(struct perf_options *options, int argc, char **argv, bool *is_for_client)
{
	struct option known[ARRAY_LENGTH(numbers) + ARRAY_LENGTH(words)];
	int result = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
		known[i] = (struct option){numbers[i].name + strlen("--"), required_argument, NULL,
					   (int)i};
	memcpy(known + ARRAY_LENGTH(numbers), words, sizeof(words));
	for (int option;
	     !result && (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		*is_for_client |= option != 0; /* all but --port */
		result = apply_option(options, option, argv);
	}
	return result;
}

/* A time just past is allowed, since a client that was started late can still take part. */
static int check_start(uint64_t start_at)
{
	uint64_t now = clock_read(CLOCK_REALTIME);

	if (start_at && MAX(start_at, now) - MIN(start_at, now) > HOUR)
		return FAIL(EINVAL,
			    "--start-at is over an hour from now; give seconds since 1970, as "
			    "date +%%s does");
	return 0;
}

static int complete_plan(struct perf_options *options)
{
	struct plan *plan = &options->plan;

	if (options->latency && plan->depth > 1)
		return FAIL(EINVAL, "--latency sends one message at a time; leave out --depth");
	if (plan->size == UNSET && plan->operation == OPERATION_ATOMIC)
		plan->size = PERF_ATOMIC_SIZE;
	if (plan->size == UNSET)
		plan->size = options->latency ? DEFAULT_LATENCY_SIZE : DEFAULT_SIZE;
	if (!plan->depth)
		plan->depth = options->latency ? 1 : plan_default_depth(plan);
	if (!options->duration && !options->count)
		options->duration = DEFAULT_DURATION;
	arc4random_buf(&plan->seed, sizeof(plan->seed));

	int error = check_start(options->start_at);

	return error ? error : plan_check(plan);
}

/* Leaves `host` NULL for a server. */
static int read_arguments(struct perf_options *options, int argc, char **argv)
{
	bool is_for_client = false;
	int result = read_options(options, argc, argv, &is_for_client);

	if (result)
		return result;

	const char *mode = optind < argc ? argv[optind++] : "";

	options->plan.operation = operation_find(mode);
	if (options->plan.operation != OPERATION_COUNT) {
		if (optind == argc)
			return FAIL(EINVAL, "no host was named; run mroce perf %s HOST", mode);
		options->host = argv[optind++];
	} else if (strcmp(mode, "serve") != 0) {
		return FAIL(EINVAL, "mroce perf takes serve, write, send, read or atomic; see "
				    "mroce perf --help");
	} else if (is_for_client) {
		return FAIL(EINVAL,
			    "a server takes only --port; give the other options to its client");
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce perf --help",
			    argv[optind]);
	return options->host ? complete_plan(options) : 0;
}

int perf_main(int argc, char **argv)
{
	struct perf_options options = {.port = PERF_DEFAULT_PORT,
				       .plan = {.size = UNSET, .qps = 1}};
	int result = read_arguments(&options, argc, argv);

	if (result)
		return result < 0 ? cli_fail(EXIT_USAGE) : EXIT_SUCCESS;
	result = options.host ? perf_run(&options) : perf_serve((uint16_t)options.port);
	return result ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
