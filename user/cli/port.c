/* mroce port */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/fields.h"

static const char help[] =
	"Usage: mroce port list [--json]\n"
	"       mroce port drain IF [--force]\n"
	"       mroce port enable IF\n"
	"\n"
	"  list     the daemon's interfaces, with their port numbers and states\n"
	"  drain    send no more data from an interface, and ask peers to send none to it;\n"
	"           it still receives, and the last port that is ready cannot be drained\n"
	"  --force  drain it even if QPs have no other port, and so will fail\n"
	"  enable   undo that, or try again an interface that has failed\n"
	"\n"
	"Only root and the user who runs mroced may drain or enable.\n";

static void print_port(const json_t *interface)
{
	const json_t *address;
	size_t i;

	printf("%4jd  %-15s %-10s %-7s %10s %5jd ", number_of(interface, "port"),
	       text_of(interface, "name"), text_of(interface, "state"),
	       json_is_true(json_object_get(interface, "drained")) ? "yes" : "no",
	       rate_of(interface, "rate").text, number_of(interface, "link_mtu"));
	json_array_foreach(json_object_get(interface, "addresses"), i, address)
		printf(" %s", json_string_value(address));
	printf("\n");
	if (json_object_get(interface, "failure"))
		printf("      %s\n", text_of(interface, "failure"));
}

static int list(bool as_json)
{
	json_t *stats;
	int error = stats_fetch(&(struct mroce_stats_options){sizeof(struct mroce_stats_options),
							      MROCE_STATS_NO_QPS, 0},
				&stats);
	const json_t *interfaces = json_object_get(stats, "interfaces");
	const json_t *interface;
	size_t i;

	if (error)
		return error;
	if (as_json) {
		print_json(interfaces);
	} else {
		printf("%4s  %-15s %-10s %-7s %10s %5s  %s\n", "PORT", "INTERFACE", "STATE",
		       "DRAINED", "RATE", "MTU", "ADDRESSES");
		json_array_foreach(interfaces, i, interface)
			print_port(interface);
	}
	json_decref(stats);
	return 0;
}

static int change(bool is_drain, const char *interface, uint32_t flags)
{
	struct mroce_context *context = NULL;
	int error = cli_check(mroce_context_open(NULL, &context));

	if (!error)
		error = cli_check(is_drain ? mroce_port_drain(context, interface, flags)
					   : mroce_port_enable(context, interface));
	mroce_context_close(context);
	return error;
}

static int check_words(int count, char **words, bool as_json, uint32_t flags)
{
	bool is_list = count && !strcmp(words[0], "list");
	int wanted = is_list ? 1 : 2;

	if (!is_list &&
	    (!count || (strcmp(words[0], "drain") != 0 && strcmp(words[0], "enable") != 0)))
		return FAIL(EINVAL,
			    "mroce port takes list, drain or enable; see mroce port --help");
	if (count < wanted)
		return FAIL(EINVAL, "no interface was named; run mroce port %s IF", words[0]);
	if (count > wanted)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce port --help",
			    words[wanted]);
	if (as_json && !is_list)
		return FAIL(EINVAL, "only mroce port list prints anything; leave out --json");
	if (flags && strcmp(words[0], "drain") != 0)
		return FAIL(EINVAL, "only draining can be forced; leave out --force");
	return 0;
}

int port_main(int argc, char **argv)
{
	static const struct option known[] = {
		{"json", no_argument, NULL, 'j'},
		{"force", no_argument, NULL, 'f'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool as_json = false;
	uint32_t flags = 0;

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (option != 'j' && option != 'f') {
			cli_bad_option("port", option, argv);
			return cli_fail(EXIT_USAGE);
		}
		as_json |= option == 'j';
		flags |= option == 'f' ? MROCE_DRAIN_FORCE : 0;
	}

	char **words = argv + optind;

	if (check_words(argc - optind, words, as_json, flags))
		return cli_fail(EXIT_USAGE);

	int error = words[1] ? change(!strcmp(words[0], "drain"), words[1], flags) : list(as_json);

	return error ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
