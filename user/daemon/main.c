/* mroced: the command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/install.h"
#include "base/log.h"
#include "daemon/daemon.h"
#include "daemon/profile_table.h"

#define EXIT_USAGE 2

static void print_help(void)
{
	printf("Usage: mroced --iface IF [--iface IF]... [--wiring auto|planes|full]\n"
	       "              [--socket PATH] [--datapath auto|xdp|udp] [--config FILE]\n"
	       "              [--profile NAME] [--set [PROFILE.]KEY=VALUE]...\n"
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
	       "  --config FILE     settings and profiles, as in docs/profiles.md\n"
	       "  --profile NAME    for QPs that no prefix or application gives one\n"
	       "  --set KEY=VALUE   change a setting, whatever the file says; PROFILE.KEY is\n"
	       "                    that of one profile\n"
	       "  --help, --version\n"
	       "\n"
	       "Profiles:\n");
	for (size_t i = 0; i < shipped_profile_count; i++)
		printf("  %-10s %s\n", shipped_profiles[i].name, shipped_profiles[i].help);
	printf("\nSettings, with their defaults:\n");
	for (size_t i = 0; i < settings_count; i++)
		printf("  %-22s %-6s %s\n", settings_list[i].name,
		       settings_format(&settings_defaults, &settings_list[i]).text,
		       settings_list[i].help);
}

/* Returns 1 if there is nothing more to do. */
static int apply_option(struct daemon_options *options, struct config *config, int option,
			const char *word)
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
		return config_set(config, optarg);
	case 'c':
		return config_read(config, optarg);
	case 'p':
		return config_set_default_profile(config, optarg);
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

static int parse_arguments(struct daemon_options *options, struct config *config, int argc,
			   char **argv)
{
	static const struct option known[] = {
		{"iface", required_argument, NULL, 'i'},
		{"wiring", required_argument, NULL, 'w'},
		{"socket", required_argument, NULL, 's'},
		{"datapath", required_argument, NULL, 'd'},
		{"config", required_argument, NULL, 'c'},
		{"profile", required_argument, NULL, 'p'},
		{"set", required_argument, NULL, 'S'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		int result = apply_option(options, config, option, argv[optind - 1]);

		if (result)
			return result;
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroced --help", argv[optind]);
	return 0;
}

/* The profiles come before the interfaces, so that a file can be tried by itself. */
static int configure(struct daemon_options *options, const char *controller_folder, int argc,
		     char **argv)
{
	struct config config;

	config_init(&config);

	int result = parse_arguments(options, &config, argc, argv);

	result = result ? result : profiles_create(&config, controller_folder, &options->profiles);
	config_free(&config);
	if (!result && !options->ifname_count)
		return FAIL(EINVAL, "no interface was named; run mroced --iface IF");
	return result;
}

int main(int argc, char **argv)
{
	char object_path[PATH_MAX];
	char controller_folder[PATH_MAX];
	struct daemon_options options = {.socket_path = channel_default_path(),
					 .object_path = object_path};

	install_find(object_path, "mroce.bpf.o");
	install_find(controller_folder, "controllers");

	int result = configure(&options, controller_folder, argc, argv);
	int status = result < 0 ? EXIT_USAGE : EXIT_SUCCESS;

	if (!result && daemon_run(&options))
		status = EXIT_FAILURE;
	if (status != EXIT_SUCCESS)
		log_line("%s", error_message());
	profiles_destroy(options.profiles);
	return status;
}
