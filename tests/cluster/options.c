#include "options.h"

#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "daemon/profile.h"

#define MAX_NAME 24
#define MAX_ENDPOINTS (1 << 17)

struct option_info {
	const char *field;
	const char *help;
	struct quantity_range range;
	uint64_t *value;
};

enum {
	OPTION_PATTERN = 256,
	OPTION_FAULT,
	OPTION_SET,
	OPTION_PROFILE,
	OPTION_CONFIG,
	OPTION_JSON,
	OPTION_HELP
};

#define DEFAULT(name, kind, value, ...) .name = (value),
struct options options = {OPTIONS(DEFAULT)};

#define INFO(name, kind, value, min, max, help) \
	{#name, help, {QUANTITY_##kind, min, max}, &options.name},
static const struct option_info infos[] = {OPTIONS(INFO)};

/* As they are typed, with dashes. */
static char names[ARRAY_LENGTH(infos)][MAX_NAME];

static struct config config;
static struct profiles *profiles;

static const struct option others[] = {
	{"pattern", required_argument, NULL, OPTION_PATTERN},
	{"fault", required_argument, NULL, OPTION_FAULT},
	{"set", required_argument, NULL, OPTION_SET},
	{"profile", required_argument, NULL, OPTION_PROFILE},
	{"config", required_argument, NULL, OPTION_CONFIG},
	{"json", no_argument, NULL, OPTION_JSON},
	{"help", no_argument, NULL, OPTION_HELP},
	{0},
};

const char *const pattern_names[PATTERNS] = {"permutation", "incast", "all-to-all", "all-reduce"};
static const uint64_t pattern_sizes[PATTERNS] = {64 * MIB, 4 * MIB, 256 * KIB, 64 * MIB};

static _Noreturn void print_help(void)
{
	puts("Usage: scripts/cluster run [OPTION...]\n\n"
	     "  --pattern NAME          permutation (the default), incast, all-to-all or "
	     "all-reduce\n"
	     "  --profile NAME          of every QP\n"
	     "  --set KEY=VALUE         as for mroced, but it wins over the profile\n"
	     "  --config FILE           as for mroced\n"
	     "  --fault WORD,...        which links: any of plane=N, host=N, leaf=N and spine=N;\n"
	     "                          how: silent, down or rate=RATE; when: from=TIME, "
	     "until=TIME\n"
	     "  --json                  print one JSON object, with every counter\n\n"
	     "These take a value, and are shown with their defaults:\n");
	for (size_t i = 0; i < ARRAY_LENGTH(infos); i++)
		printf("  --%-15s%-6s %s\n", names[i],
		       quantity_format(infos[i].range.kind, *infos[i].value).text, infos[i].help);
	exit(0);
}

static int parse_pattern(const char *name)
{
	for (options.pattern = 0; options.pattern < PATTERNS; options.pattern++) {
		if (!strcmp(name, pattern_names[options.pattern]))
			return 0;
	}
	return FAIL(EINVAL,
		    "--pattern takes permutation, incast, all-to-all or all-reduce, not '%s'",
		    name);
}

static int parse_fault_word(struct fault *fault, char *word, uint32_t *kinds)
{
	const struct option_info keys[] = {
		{"plane", .range = {QUANTITY_COUNT, 0, options.planes - 1}, &fault->plane},
		{"host", .range = {QUANTITY_COUNT, 0, options.hosts - 1}, &fault->host},
		{"leaf", .range = {QUANTITY_COUNT, 0, options.leaves - 1}, &fault->leaf},
		{"spine", .range = {QUANTITY_COUNT, 0, options.spines - 1}, &fault->spine},
		{"rate", .range = {QUANTITY_RATE, MEGABIT, 10 * TERABIT}, &fault->rate},
		{"from", .range = {QUANTITY_TIME, 0, 3600 * SECOND}, &fault->from},
		{"until", .range = {QUANTITY_TIME, 0, 3600 * SECOND}, &fault->until},
	};
	const char *key = strsep(&word, "=");

	if (!word && (!strcmp(key, "silent") || !strcmp(key, "down"))) {
		fault->kind = strcmp(key, "down") ? FAULT_SILENT : FAULT_DOWN;
		++*kinds;
		return 0;
	}
	for (size_t i = 0; word && i < ARRAY_LENGTH(keys); i++) {
		if (!strcmp(key, keys[i].field)) {
			*kinds += keys[i].value == &fault->rate;
			return quantity_parse(key, word, keys[i].range, keys[i].value);
		}
	}
	return FAIL(EINVAL, "--fault does not take '%s'; see scripts/cluster run --help", key);
}

static int parse_fault(char *words)
{
	struct fault fault = {ANY, ANY, ANY, ANY, .until = NEVER};
	uint32_t kinds = 0;

	while (words) {
		int error = parse_fault_word(&fault, strsep(&words, ","), &kinds);

		if (error)
			return error;
	}
	if (kinds != 1)
		return FAIL(EINVAL, "--fault needs exactly one of silent, down and rate=RATE");
	if (fault.host != ANY && (fault.leaf != ANY || fault.spine != ANY))
		return FAIL(EINVAL,
			    "--fault names a host's links or a switch's; give it twice for both");
	if (fault.until <= fault.from)
		return FAIL(EINVAL, "--fault ends before it begins; make until later than from");
	if (options.fault_count == MAX_FAULTS)
		return FAIL(EINVAL, "--fault can be given %d times at most", MAX_FAULTS);
	options.faults[options.fault_count++] = fault;
	return 0;
}

/* What the others build on, wherever it stands in the command. */
static int take_early(int option, char *value)
{
	char name[MAX_NAME + 2];

	if (option == OPTION_HELP)
		print_help();
	options.wants_json |= option == OPTION_JSON;
	if (option == OPTION_PROFILE)
		return config_set_default_profile(&config, value);
	if (option == OPTION_CONFIG)
		return config_read(&config, value);
	if (option == OPTION_SET)
		return config_set(&config, value);
	if (option == OPTION_PATTERN)
		return parse_pattern(value);
	if (option > (int)ARRAY_LENGTH(infos))
		return 0;
	snprintf(name, sizeof(name), "--%s", names[option - 1]);
	return quantity_parse(name, value, infos[option - 1].range, infos[option - 1].value);
}

static int take_late(int option, char *value)
{
	return option == OPTION_FAULT ? parse_fault(value) : 0;
}

static int take_all(int argc, char **argv, int (*take)(int option, char *value))
{
	struct option known[ARRAY_LENGTH(infos) + ARRAY_LENGTH(others)];
	int error = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(infos); i++) {
		for (size_t j = 0; infos[i].field[j]; j++)
			names[i][j] = (char)(infos[i].field[j] == '_' ? '-' : infos[i].field[j]);
		known[i] = (struct option){names[i], required_argument, NULL, (int)i + 1};
	}
	memcpy(known + ARRAY_LENGTH(infos), others, sizeof(others));
	optind = 0;
	for (int option, at = 1;
	     !error && (option = getopt_long(argc, argv, "+:", known, NULL)) != -1; at = optind) {
		if (option == ':')
			return FAIL(EINVAL, "%s needs a value; see scripts/cluster run --help",
				    argv[at]);
		if (option == '?')
			return FAIL(EINVAL, "there is no option %s; see scripts/cluster run --help",
				    argv[at]);
		error = take(option, optarg);
	}
	if (!error && optind < argc)
		return FAIL(EINVAL, "'%s' is not an option; see scripts/cluster run --help",
			    argv[optind]);
	return error;
}

static int settle_traffic(void)
{
	uint64_t most_senders = options.hosts - (options.pattern == PATTERN_INCAST);
	bool is_collective = options.pattern >= PATTERN_ALL_TO_ALL;

	if (options.senders && is_collective)
		return FAIL(EINVAL, "every host takes part in an %s; leave out --senders",
			    pattern_names[options.pattern]);
	if (options.senders > most_senders)
		return FAIL(EINVAL,
			    "only %" PRIu64 " hosts can send; lower --senders or raise --hosts",
			    most_senders);
	if (options.pattern == PATTERN_ALL_TO_ALL && options.hosts * options.hosts > MAX_ENDPOINTS)
		return FAIL(EINVAL, "an all-to-all has room for %d QPs; lower --hosts",
			    MAX_ENDPOINTS);
	if (options.pattern == PATTERN_ALL_REDUCE && options.duration)
		return FAIL(EINVAL, "an all-reduce ends by itself; leave out --duration");
	options.senders = options.senders ? options.senders : most_senders;
	options.size = options.size ? options.size : pattern_sizes[options.pattern];
	return 0;
}

static int settle_fabric(void)
{
	options.spine_rate = options.spine_rate ? options.spine_rate : options.rate;
	if (options.hosts % options.leaves)
		return FAIL(EINVAL, "--hosts must be a multiple of --leaves, which is %" PRIu64,
			    options.leaves);
	if (options.spine_rate < MEGABIT)
		return FAIL(EINVAL, "--spine-rate must be 1M or more");
	if (options.mark >= options.queue)
		return FAIL(EINVAL,
			    "no queue could reach --mark; lower it, or give 0 for no marking");
	return settings_check_mtu("--mtu", options.mtu);
}

/* The shipped controllers are those of the same build. */
static int settle_profile(void)
{
	static char folder[PATH_MAX + 32];
	char program[PATH_MAX] = {0};

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		return FAIL_ERRNO("cannot find this program's own folder");
	snprintf(folder, sizeof(folder), "%s/lib/mroce/controllers", dirname(dirname(program)));

	int error = profiles_create(&config, folder, &profiles);

	if (error)
		return error;
	options.profile = profiles->fallback->name;
	options.settings = profiles->fallback->settings;
	options.mtu = MIN(options.mtu, options.settings.max_mtu);
	return 0;
}

int options_parse(int argc, char **argv)
{
	config_init(&config);

	int error = take_all(argc, argv, take_early);

	error = error ? error : take_all(argc, argv, take_late);
	error = error ? error : settle_fabric();
	error = error ? error : settle_traffic();
	return error ? error : settle_profile();
}
