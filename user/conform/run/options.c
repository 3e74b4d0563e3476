#include "conform/run/options.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/quantity.h"
#include "cli/cli.h"
#include "conform/codec/codec.h"

#define AGENT_PORT "2768"

const char run_help[] =
	"Usage: mroce conform run HOST[:PORT] [OPTIONS]\n"
	"       mroce conform run --list [OPTIONS]\n"
	"\n"
	"Tests the MetaRoCE implementation on HOST, where an agent listens, by playing the other\n"
	"end of its QPs. It needs UDP port 2766, so this host must run no mroced.\n"
	"\n"
	"  --case PATTERN     only the cases of this name; * and ? match as in a shell\n"
	"  --exclude PATTERN  not these\n"
	"  --section N        only those of this section of the specification, and its parts\n"
	"  --level LEVEL      only MUST, should or may\n"
	"  --file FILE        this script's cases, and not the built-in ones\n"
	"  --set NAME=VALUE   tell the cases one of the target's parameters\n"
	"                     (all of the above can be repeated)\n"
	"  --list             show the cases, and run none\n"
	"  --tolerance TIME   how late the target may act, and so how long a silence is (20ms)\n"
	"  --patience TIME    how long to wait for what must come (3s)\n"
	"  --jobs N           run so many cases at once (1)\n"
	"  --udp-port N       MetaRoCE's port, at both ends (2766)\n"
	"  --json             print one JSON object, and no table\n"
	"  --junit FILE       also write JUnit XML\n"
	"  --pcaps FOLDER     where the packets of a failed case go (conform-failures)\n"
	"  --verbose          print each packet, and each line to and from the agent\n";

static const struct option known[] = {
	{"case", required_argument, NULL, 'c'},
	{"exclude", required_argument, NULL, 'x'},
	{"section", required_argument, NULL, 'n'},
	{"level", required_argument, NULL, 'L'},
	{"file", required_argument, NULL, 'f'},
	{"set", required_argument, NULL, 's'},
	{"list", no_argument, NULL, 'l'},
	{"tolerance", required_argument, NULL, 't'},
	{"patience", required_argument, NULL, 'p'},
	{"jobs", required_argument, NULL, 'j'},
	{"udp-port", required_argument, NULL, 'u'},
	{"json", no_argument, NULL, 'J'},
	{"junit", required_argument, NULL, 'X'},
	{"pcaps", required_argument, NULL, 'P'},
	{"verbose", no_argument, NULL, 'v'},
	{"help", no_argument, NULL, 'h'},
	{0},
};

static int add(json_t *list)
{
	return json_array_append_new(list, json_string_nocheck(optarg));
}

static int read_quantity(const char *name, enum quantity_kind kind, uint64_t least, uint64_t most,
			 uint64_t *value)
{
	return quantity_parse(name, optarg, (struct quantity_range){kind, least, most}, value);
}

static int read_option(struct run_options *options, int option, char **argv)
{
	switch (option) {
	case 'c':
		return add(options->names);
	case 'x':
		return add(options->excluded);
	case 'n':
		return add(options->sections);
	case 'L':
		return add(options->levels);
	case 'f':
		return add(options->files);
	case 's':
		return add(options->settings);
	case 't':
		return read_quantity("--tolerance", QUANTITY_TIME, MICROSECOND, 10 * SECOND,
				     &options->tolerance);
	case 'p':
		return read_quantity("--patience", QUANTITY_TIME, MILLISECOND, 60 * SECOND,
				     &options->patience);
	case 'j':
		return read_quantity("--jobs", QUANTITY_COUNT, 1, JOBS_MAX, &options->jobs);
	case 'u':
		return read_quantity("--udp-port", QUANTITY_COUNT, 1, UINT16_MAX,
				     &options->udp_port);
	case 'X':
		options->junit = optarg;
		return 0;
	case 'P':
		options->pcap_folder = optarg;
		return 0;
	default:
		options->list |= option == 'l';
		options->json |= option == 'J';
		options->verbose |= option == 'v';
		options->help |= option == 'h';
		return strchr("lJvh", option) ? 0 : cli_bad_option("conform run", option, argv);
	}
}

/* HOST, HOST:PORT, an IPv6 address, or one in brackets with or without a port. */
static int read_host(struct run_options *options, const char *text)
{
	bool bracketed = *text == '[';
	bool bare = !bracketed && strchr(text, ':') != strrchr(text, ':');
	const char *host = text + bracketed;
	size_t length = strcspn(host, bracketed ? "]" : bare ? "" : ":");
	const char *rest = host + length + (bracketed && host[length]);
	uint64_t port;

	if (!length || length >= sizeof(options->host) || (bracketed && !host[length]) ||
	    (*rest && *rest != ':'))
		return FAIL(EINVAL, "'%s' is not HOST, HOST:PORT or [ADDRESS]:PORT", text);
	memcpy(options->host, host, length);
	if (!*rest)
		return 0;
	if (quantity_parse("the port", rest + 1,
			   (struct quantity_range){QUANTITY_COUNT, 1, UINT16_MAX}, &port))
		return -EINVAL;
	snprintf(options->agent_port, sizeof(options->agent_port), "%u", (uint16_t)port);
	return 0;
}

int run_options_read(struct run_options *options, int argc, char **argv)
{
	*options = (struct run_options){
		.agent_port = AGENT_PORT,
		.udp_port = CODEC_UDP_PORT,
		.tolerance = 20 * MILLISECOND,
		.patience = 3 * SECOND,
		.jobs = 1,
		.pcap_folder = "conform-failures",
		.names = json_array(),
		.excluded = json_array(),
		.sections = json_array(),
		.levels = json_array(),
		.files = json_array(),
		.settings = json_array(),
	};
	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (read_option(options, option, argv))
			return -EINVAL;
	}
	if (optind + 1 < argc)
		return FAIL(EINVAL, "unexpected '%s'; see mroce conform run --help",
			    argv[optind + 1]);
	if (optind < argc)
		return read_host(options, argv[optind]);
	if (options->list || options->help)
		return 0;
	return FAIL(EINVAL, "no host was named; run mroce conform run HOST");
}

void run_options_free(struct run_options *options)
{
	json_decref(options->names);
	json_decref(options->excluded);
	json_decref(options->sections);
	json_decref(options->levels);
	json_decref(options->files);
	json_decref(options->settings);
}

typedef bool matcher(const char *wanted, const struct test_case *test);

static bool has_name(const char *wanted, const struct test_case *test)
{
	return !fnmatch(wanted, test->name, 0);
}

static bool has_level(const char *wanted, const struct test_case *test)
{
	return !strcasecmp(wanted, test->level);
}

static bool has_section(const char *wanted, const struct test_case *test)
{
	size_t length = strlen(wanted);

	for (size_t i = 0; i < json_array_size(test->sections); i++) {
		const char *section = json_string_value(json_array_get(test->sections, i));

		if (!strncmp(section, wanted, length) &&
		    (!section[length] || section[length] == '.'))
			return true;
	}
	return false;
}

static bool matches_any(const json_t *list, matcher *matches, const struct test_case *test)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		if (matches(json_string_value(json_array_get(list, i)), test))
			return true;
	}
	return false;
}

static bool passes(const json_t *list, matcher *matches, const struct test_case *test)
{
	return !json_array_size(list) || matches_any(list, matches, test);
}

bool run_options_choose(const struct run_options *options, const struct test_case *test)
{
	return test->built_in == !json_array_size(options->files) &&
	       passes(options->names, has_name, test) &&
	       passes(options->sections, has_section, test) &&
	       passes(options->levels, has_level, test) &&
	       !matches_any(options->excluded, has_name, test);
}

static int check_filter(const char *option, const json_t *list, matcher *matches,
			const struct library *library)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *wanted = json_string_value(json_array_get(list, i));
		const struct test_case *test = library->cases;

		while (test && !matches(wanted, test))
			test = test->next;
		if (!test)
			return FAIL(ENOENT, "no case matches %s %s; see mroce conform run --list",
				    option, wanted);
	}
	return 0;
}

int run_options_check_filters(const struct run_options *options, const struct library *library)
{
	return check_filter("--case", options->names, has_name, library) ||
			       check_filter("--section", options->sections, has_section, library) ||
			       check_filter("--level", options->levels, has_level, library)
		       ? -ENOENT
		       : 0;
}

static int apply_setting(const char *setting, json_t *parameters)
{
	size_t length = strcspn(setting, "=");
	const json_t *usual = json_object_getn(parameters, setting, length);

	if (!setting[length])
		return FAIL(EINVAL, "--set needs NAME=VALUE, not '%s'", setting);
	if (!usual)
		return FAIL(EINVAL,
			    "no case has a parameter '%.*s'; mroce conform run --list shows them",
			    (int)length, setting);

	json_auto_t *value = value_from_text(setting + length + 1);

	if (json_is_number(usual) && !json_is_number(value))
		return FAIL(EINVAL, "--set %s: that is not a number", setting);
	return json_object_setn(parameters, setting, length, value);
}

int run_options_apply_settings(const struct run_options *options, json_t *parameters)
{
	for (size_t i = 0; i < json_array_size(options->settings); i++) {
		if (apply_setting(json_string_value(json_array_get(options->settings, i)),
				  parameters))
			return -EINVAL;
	}
	return 0;
}
