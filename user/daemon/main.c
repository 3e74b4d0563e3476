/* mroced: the command line. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/channel.h"
#include "base/error.h"
#include "base/install.h"
#include "base/log.h"
#include "daemon/options.h"
#include "daemon/profile_table.h"
#include "daemon/summary.h"

#define EXIT_USAGE 2

struct request {
	struct config config;
	bool is_only_check;
};

static void print_help(void)
{
	printf("Usage: mroced --iface IF [--iface IF]... [OPTIONS]\n"
	       "       mroced --config FILE [OPTIONS]\n"
	       "       mroced --check FILE [OPTIONS]\n"
	       "\n"
	       "Serves MetaRoCE on up to 16 interfaces, in the foreground, until SIGTERM.\n"
	       "\n"
	       "These are also keys of [daemon] in the file, and win over it:\n");
	options_print_help();
	printf("\n"
	       "Other options:\n"
	       "  --config FILE         options, settings and profiles; see mroced.conf(5)\n"
	       "  --check               start nothing; print the configuration, or its fault\n"
	       "  --profile NAME        for QPs that no prefix or application gives one\n"
	       "  --set KEY=VALUE       change a setting, whatever the file says; PROFILE.KEY\n"
	       "                        is that of one profile\n"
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
static int apply_option(struct request *request, int option, const char *word)
{
	struct config *config = &request->config;

	if (option >= OPTIONS_FIRST_CODE)
		return options_note(config, option, optarg);
	switch (option) {
	case 'C':
		request->is_only_check = true;
		return 0;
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

static int parse_arguments(struct request *request, int argc, char **argv)
{
	static const struct option own[] = {
		{"config", required_argument, NULL, 'c'},  {"check", no_argument, NULL, 'C'},
		{"profile", required_argument, NULL, 'p'}, {"set", required_argument, NULL, 'S'},
		{"help", no_argument, NULL, 'h'},	   {"version", no_argument, NULL, 'V'},
	};
	struct option known[ARRAY_LENGTH(own) + OPTIONS_MAX + 1];

	memcpy(known, own, sizeof(own));
	options_list(known + ARRAY_LENGTH(own));
	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		int result = apply_option(request, option, argv[optind - 1]);

		if (result)
			return result;
	}
	if (request->is_only_check && optind == argc - 1)
		return config_read(&request->config, argv[optind]);
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroced --help", argv[optind]);
	return 0;
}

static int configure(struct daemon_options *options, struct config *config,
		     const char *controller_folder)
{
	int error = options_take(options, config);

	error = error ? error : profiles_create(config, controller_folder, &options->profiles);
	if (error || options->ifname_count)
		return error;
	if (config->file)
		return FAIL(EINVAL, "no interface was named; write iface = IF under [daemon] in %s",
			    config->file);
	return FAIL(EINVAL, "no interface was named; run mroced --iface IF");
}

int main(int argc, char **argv)
{
	char object_path[PATH_MAX];
	char controller_folder[PATH_MAX];
	struct request request = {0};
	struct daemon_options options = {.socket_path = channel_default_path(),
					 .object_path = object_path};

	install_find(object_path, "mroce.bpf.o");
	install_find(controller_folder, "controllers");
	config_init(&request.config);

	int result = parse_arguments(&request, argc, argv);

	result = result ? result : configure(&options, &request.config, controller_folder);

	int status = result < 0 ? EXIT_USAGE : EXIT_SUCCESS;

	if (!result && request.is_only_check)
		summary_print(&options, &request.config);
	else if (!result && daemon_run(&options))
		status = EXIT_FAILURE;
	if (status != EXIT_SUCCESS)
		log_line("%s", error_message());
	profiles_destroy(options.profiles);
	config_free(&request.config);
	return status;
}
