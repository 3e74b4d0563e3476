/* mroce: picks the subcommand. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/cli.h"

static const struct {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{"capture", "write the frames that tcpdump cannot see to a pcap", capture_main},
	{"conform", "test an implementation, or a capture, against the specification",
	 conform_main},
	{"doctor", "say how an interface would be served, and what is in the way", doctor_main},
	{"perf", "measure bandwidth and latency to another host, and verify the data", perf_main},
	{"ping", "see whether a host answers MetaRoCE echoes, or ask it about a QP", ping_main},
	{"port", "list the daemon's interfaces, or drain one for maintenance", port_main},
	{"run", "run a program that is written for libibverbs or librdmacm", run_main},
	{"stats", "show the daemon's datapath, connections and counters", stats_main},
	{"top", "watch connections and their flows, live", top_main},
};

int cli_fail(int status)
{
	log_line("%s", error_message());
	return status;
}

int cli_bad_option(const char *command, int option, char **argv)
{
	return FAIL(EINVAL,
		    option == ':' ? "%s needs a value; see mroce %s --help"
				  : "unknown option %s; see mroce %s --help",
		    argv[optind - 1], command);
}

static int print_help(void)
{
	printf("Usage: mroce COMMAND [OPTIONS]\n\n");
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
		printf("  %-7s %s\n", commands[i].name, commands[i].summary);
	printf("\nmroce COMMAND --help lists a command's options, and --version prints the "
	       "version.\n"
	       "The daemon is found at $MROCE_SOCKET, or else at " MROCE_DEFAULT_SOCKET ".\n");
	return EXIT_SUCCESS;
}

/* Of any command, but not of the program that `mroce run` starts. */
static bool asks_for_version(int argc, char **argv)
{
	bool is_run = !strcmp(argv[1], "run");

	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
		if (!strcmp(argv[i], "--version"))
			return true;
		if (is_run && i > 1 && *argv[i] != '-')
			break;
	}
	return false;
}

static int run(int argc, char **argv)
{
	if (argc < 2) {
		error_set("no command was given; see mroce --help");
		return cli_fail(EXIT_USAGE);
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
		return print_help();
	if (asks_for_version(argc, argv)) {
		printf("mroce %s\n", mroce_version());
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	}
	error_set("unknown command '%s'; see mroce --help", argv[1]);
	return cli_fail(EXIT_USAGE);
}

int main(int argc, char **argv)
{
	int status = run(argc, argv);

	if (!fflush(stdout) || status)
		return status;
	error_set("cannot write the output: %m");
	return cli_fail(EXIT_FAILURE);
}
