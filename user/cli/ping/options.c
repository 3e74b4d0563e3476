/* The command line of mroce ping. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quantity.h"
#include "cli/ping/ping.h"

#define DEFAULT_SIZE 56
#define SIZE_STEP 4u
#define MAX_FLOW 4095

static const char help[] =
	"Usage: mroce ping HOST [OPTIONS]\n"
	"\n"
	"Sends MetaRoCE echo requests through this host's daemon, one at a time.\n"
	"\n"
	"  -c, --count N       stop after N requests; default: at Ctrl-C\n"
	"  -i, --interval S    from one request to the next, such as 0.2 or 5ms; default 1\n"
	"  -W, --timeout S     how long to wait for each reply; default 1\n"
	"  -s, --size BYTES    of the payload, a multiple of 4; default 56\n"
	"  -q, --quiet         print only the first line and the statistics\n"
	"  -4, --ipv4          use the host's IPv4 address\n"
	"  -6, --ipv6          use its IPv6 address\n"
	"  --json              print only the statistics, as one JSON object\n"
	"\n"
	"To ask the host about a connection, in decimal or after 0x:\n"
	"\n"
	"  --qp N              its QP, as mroce stats lists it there\n"
	"  --source-qp N       the QP at this end\n"
	"  --tag N             a tag of its QP; default 0\n"
	"  --flow N            a flow of its QP; default 0\n"
	"\n"
	"Exits with 0 after any reply, 1 after none or a complaint, and 2 after any other error.\n";

enum long_option {
	OPTION_JSON = 256,
	OPTION_QP,
	OPTION_SOURCE_QP,
	OPTION_TAG,
	OPTION_FLOW,
};

static const struct option known[] = {
	{"count", required_argument, NULL, 'c'},
	{"interval", required_argument, NULL, 'i'},
	{"timeout", required_argument, NULL, 'W'},
	{"size", required_argument, NULL, 's'},
	{"quiet", no_argument, NULL, 'q'},
	{"ipv4", no_argument, NULL, '4'},
	{"ipv6", no_argument, NULL, '6'},
	{"json", no_argument, NULL, OPTION_JSON},
	{"qp", required_argument, NULL, OPTION_QP},
	{"source-qp", required_argument, NULL, OPTION_SOURCE_QP},
	{"tag", required_argument, NULL, OPTION_TAG},
	{"flow", required_argument, NULL, OPTION_FLOW},
	{"help", no_argument, NULL, 'h'},
	{0},
};

static int read_quantity(const char *name, enum quantity_kind kind, uint64_t min, uint64_t max,
			 uint64_t *value)
{
	return quantity_parse(name, optarg, (struct quantity_range){kind, min, max}, value);
}

static int read_identifier(const char *name, uint64_t min, uint64_t max, uint64_t *value)
{
	bool is_hex = !strncasecmp(optarg, "0x", strlen("0x"));
	const char *digits = optarg + (is_hex ? strlen("0x") : 0);

	if (!*digits || digits[strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return FAIL(EINVAL, "%s takes a number such as 26 or 0x1a, not '%s'", name, optarg);
	*value = strtoull(digits, NULL, is_hex ? 16 : 10);
	if (*value < min || *value > max)
		return FAIL(ERANGE, "%s must be from %" PRIu64 " to %" PRIu64 ", not %s", name, min,
			    max, optarg);
	return 0;
}

/* Returns 1 if there is nothing more to do. */
static int apply_option(struct ping_options *options, int option, char **argv)
{
	switch (option) {
	case 'c':
		return read_quantity("--count", QUANTITY_COUNT, 1, UINT32_MAX, &options->count);
	case 'i':
		return read_quantity("--interval", QUANTITY_SECONDS, 0, 86400 * SECOND,
				     &options->interval);
	case 'W':
		return read_quantity("--timeout", QUANTITY_SECONDS, MILLISECOND, 3600 * SECOND,
				     &options->timeout);
	case 's':
		return read_quantity("--size", QUANTITY_BYTES, 0, MROCE_MAX_PING_PAYLOAD,
				     &options->size);
	case OPTION_QP:
		return read_identifier("--qp", 1, UINT32_MAX, &options->qp);
	case OPTION_SOURCE_QP:
		return read_identifier("--source-qp", 0, UINT32_MAX, &options->source_qp);
	case OPTION_TAG:
		return read_identifier("--tag", 0, MROCE_MAX_TAGS - 1, &options->tag);
	case OPTION_FLOW:
		return read_identifier("--flow", 0, MAX_FLOW, &options->flow);
	case 'q':
		options->quiet = true;
		return 0;
	case '4':
	case '6':
		options->family = option == '4' ? AF_INET : AF_INET6;
		return 0;
	case OPTION_JSON:
		options->json = true;
		return 0;
	case 'h':
		fputs(help, stdout);
		return 1;
	default:
		return cli_bad_option("ping", option, argv);
	}
}

static int read_arguments(struct ping_options *options, int argc, char **argv)
{
	bool needs_qp = false;

	for (int option; (option = getopt_long(argc, argv, ":c:i:W:s:q46h", known, NULL)) != -1;) {
		int result = apply_option(options, option, argv);

		if (result)
			return result;
		needs_qp |=
			option == OPTION_SOURCE_QP || option == OPTION_TAG || option == OPTION_FLOW;
	}
	if (optind == argc)
		return FAIL(EINVAL, "no host was named; run mroce ping HOST");
	options->host = argv[optind++];
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce ping --help",
			    argv[optind]);
	if (options->size % SIZE_STEP)
		return FAIL(EINVAL,
			    "an echo's payload is a multiple of %u bytes; use --size %" PRIu64,
			    SIZE_STEP, howmany(options->size, SIZE_STEP) * SIZE_STEP);
	if (needs_qp && !options->qp)
		return FAIL(EINVAL,
			    "--source-qp, --tag and --flow ask about a QP; name it with --qp");
	return 0;
}

int ping_main(int argc, char **argv)
{
	struct ping_options options = {.interval = SECOND, .timeout = SECOND, .size = DEFAULT_SIZE};
	int result = read_arguments(&options, argc, argv);

	if (result)
		return result < 0 ? cli_fail(EXIT_USAGE) : EXIT_SUCCESS;
	return ping_run(&options);
}
