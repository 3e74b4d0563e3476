/* mroced: the command line. */
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/daemon.h"

#define EXIT_USAGE 2

static void print_help(void)
{
	printf("Usage: mroced --iface IF [--iface IF]... [--wiring auto|planes|full]\n"
	       "              [--socket PATH] [--datapath auto|xdp|udp] [--set KEY=VALUE]...\n"
	       "\n"
	       "Serves MetaRoCE on up to 16 interfaces, in the foreground, until SIGTERM.\n"
	       "\n"
	       "  --iface IF        an interface; the first is port 0, and so on\n"
	       "  --wiring NAME     which ports of two hosts a QP pairs:\n"
	       "      planes        each with one: as the routes say, or else by number\n"
	       "      full          each with all that it has a route to\n"
	       "      auto          the default: full within a subnet, and otherwise planes\n"
	       "  --socket PATH     where clients connect; default $MROCE_SOCKET, or else\n"
	       "                    " MROCE_DEFAULT_SOCKET "\n"
	       "  --datapath NAME   how packets move:\n"
	       "      xdp           needs root and Ethernet; adopts the interface's XDP program\n"
	       "                    if that is mroce's, or else attaches its own\n"
	       "      udp           plain sockets; needs no privilege\n"
	       "      auto          the default: xdp where it has what it needs, or else udp\n"
	       "  --set KEY=VALUE   change a setting\n"
	       "  --help, --version\n"
	       "\n"
	       "Settings, with their defaults:\n");
	for (size_t i = 0; i < settings_count; i++)
		printf("  %-20s %-6s %s\n", settings_list[i].name,
		       settings_format(&settings_defaults, &settings_list[i]).text,
		       settings_list[i].help);
}

/* Returns 1 if there is nothing more to do. */
static int apply_option(struct daemon_options *options, int option, const char *word)
{
	switch (option) {
	case 'i':
		if (options->ifname_count == MRC_MAX_PORTS)
			return FAIL(EINVAL,
				    "a daemon serves %d interfaces at most; start another for the "
				    "rest, with its own --socket",
				    MRC_MAX_PORTS);
		options->ifnames[options->ifname_count++] = optarg;
		return 0;
	case 'w':
		return wiring_parse(optarg, &options->wiring);
	case 's':
		options->socket_path = optarg;
		return 0;
	case 'd':
		return datapath_parse(optarg, &options->datapath);
	case 'S':
		return settings_assign(&options->settings, optarg);
	case 'h':
		print_help();
		return 1;
	case 'V':
		printf("mroced " MROCE_VERSION "\n");
		return 1;
	case ':':
		return FAIL(EINVAL, "%s needs a value; see mroced --help", word);
	default:
		return FAIL(EINVAL, "unknown option %s; see mroced --help", word);
	}
}

static int parse_arguments(struct daemon_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"iface", required_argument, NULL, 'i'},
		{"wiring", required_argument, NULL, 'w'},
		{"socket", required_argument, NULL, 's'},
		{"datapath", required_argument, NULL, 'd'},
		{"set", required_argument, NULL, 'S'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		int result = apply_option(options, option, argv[optind - 1]);

		if (result)
			return result;
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroced --help", argv[optind]);
	if (!options->ifname_count)
		return FAIL(EINVAL, "no interface was named; run mroced --iface IF");
	return settings_check(&options->settings);
}

/* The object lies beside the program in the same way in a build tree and when installed. */
static void find_object(char *path, size_t capacity)
{
	char program[PATH_MAX] = "";

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		program[0] = '\0';
	snprintf(path, capacity, "%s/lib/mroce/mroce.bpf.o", dirname(dirname(program)));
}

int main(int argc, char **argv)
{
	char object_path[PATH_MAX];
	struct daemon_options options = {
		.settings = settings_defaults,
		.socket_path = channel_default_path(),
		.object_path = object_path,
	};
	int result = parse_arguments(&options, argc, argv);

	if (result > 0)
		return EXIT_SUCCESS;
	if (result < 0) {
		log_line("%s", error_message());
		return EXIT_USAGE;
	}
	find_object(object_path, sizeof(object_path));
	if (!daemon_run(&options))
		return EXIT_SUCCESS;
	log_line("%s", error_message());
	return EXIT_FAILURE;
}
