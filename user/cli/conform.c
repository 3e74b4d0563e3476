/* mroce conform: picks the part of the kit, and starts its agent on the stand-ins. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/install.h"
#include "cli/cli.h"
#include "conform/capture/capture.h"

#define AGENT "mroce-conform-agent"
#define PROFILE "conformance"

static const char agent_help[] =
	"Usage: mroce conform agent --listen ADDRESS[:PORT] [OPTIONS]\n"
	"\n"
	"Lets `mroce conform run`, on another host, test this host's daemon. It asks for no\n"
	"password, so give it an address on a test network. The default port is 2768.\n"
	"\n"
	"  --remap         have XDP place the data of its regions\n"
	"  --profile NAME  one of the daemon's profiles (default conformance)\n"
	"\n"
	"For another vendor's device, run " AGENT " by itself.\n";

struct agent_options {
	char *listen;
	const char *profile;
	bool remap;
	bool help;
};

static int read_agent_options(int argc, char **argv, struct agent_options *options)
{
	static const struct option known[] = {
		{"listen", required_argument, NULL, 'l'},
		{"profile", required_argument, NULL, 'p'},
		{"remap", no_argument, NULL, 'r'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'l')
			options->listen = optarg;
		else if (option == 'p')
			options->profile = optarg;
		else if (option == 'r')
			options->remap = true;
		else if (option == 'h')
			options->help = true;
		else
			return cli_bad_option("conform agent", option, argv);
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected '%s'; see mroce conform agent --help",
			    argv[optind]);
	if (!options->listen && !options->help)
		return FAIL(EINVAL, "the agent has no default address; give --listen ADDRESS");
	return 0;
}

static int agent_main(int argc, char **argv)
{
	struct agent_options options = {.profile = PROFILE};
	char path[PATH_MAX];

	if (read_agent_options(argc, argv, &options))
		return cli_fail(EXIT_USAGE);
	if (options.help) {
		fputs(agent_help, stdout);
		return EXIT_SUCCESS;
	}
	if (run_prepare(options.remap, options.profile))
		return cli_fail(EXIT_FAILURE);
	if (strcmp(options.profile, PROFILE) != 0)
		fprintf(stderr,
			"mroce: warning: the cases assume the constants and timers of the profile "
			"'" PROFILE "', so expect failures with '%s'\n",
			options.profile);
	install_find_program(path, AGENT);
	execl(path, AGENT, "--listen", options.listen, (char *)NULL);
	error_set("cannot run %s: %m; build or install mroce again", path);
	return cli_fail(EXIT_FAILURE);
}

static const struct {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
} parts[] = {
	{"agent", "let another host test this one", agent_main},
	{"run", "test the host where an agent listens", conform_run_main},
	{"capture", "check a packet capture against the specification", conform_capture_main},
};

static int print_help(void)
{
	printf("Usage: mroce conform COMMAND [OPTIONS]\n\n");
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		printf("  %-7s %s\n", parts[i].name, parts[i].summary);
	printf("\nmroce conform COMMAND --help lists a command's options.\n");
	return EXIT_SUCCESS;
}

int conform_main(int argc, char **argv)
{
	if (argc < 2) {
		error_set("no command was given; see mroce conform --help");
		return cli_fail(EXIT_USAGE);
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		return print_help();
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		if (!strcmp(argv[1], parts[i].name))
			return parts[i].run(argc - 1, argv + 1);
	}
	error_set("unknown command '%s'; see mroce conform --help", argv[1]);
	return cli_fail(EXIT_USAGE);
}
