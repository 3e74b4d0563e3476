/* mroce stats */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/fields.h"
#include "proto/counters.h"

static const char help[] =
	"Usage: mroce stats [--all | --json]\n"
	"\n"
	"Shows the daemon's datapath, your connections, and the counters that are not zero.\n"
	"\n"
	"  --all    every counter, the profiles and the settings\n"
	"  --json   everything, as one JSON object\n";

static const struct {
	const char *name;
	const char *help;
} counters[] = {
#define SPLIT(name, help) \
	{#name "_kernel", help ", by XDP"}, {#name "_daemon", help ", by the daemon"},
#define TOTAL(name, help) {#name, help},
	MRC_COUNTERS(SPLIT, TOTAL)
#undef SPLIT
#undef TOTAL
};

static void print_xdp(const json_t *interface)
{
	printf("  XDP      %s (%s), program id %jd\n", text_of(interface, "xdp_mode"),
	       text_of(interface, "xdp_mode_reason"), number_of(interface, "program_id"));
	printf("  AF_XDP   %s (%s), queues %jd\n", text_of(interface, "af_xdp_mode"),
	       text_of(interface, "af_xdp_mode_reason"), number_of(interface, "queues"));
}

static void print_udp(const json_t *udp)
{
	printf("  send     GSO %s (%s), dropped %jd\n",
	       json_is_true(json_object_get(udp, "gso")) ? "on" : "off", text_of(udp, "gso_reason"),
	       number_of(udp, "send_drops"));
	printf("  receive  GRO %s, buffer %jd KiB, dropped %jd\n",
	       json_is_true(json_object_get(udp, "gro")) ? "on" : "off",
	       number_of(udp, "receive_buffer_bytes") >> 10, number_of(udp, "receive_drops"));
	printf("  ports    %jd bound of %jd at most, packets sent from another %jd\n",
	       number_of(udp, "source_sockets"), number_of(udp, "source_socket_limit"),
	       number_of(udp, "sent_from_other_port"));
}

static void print_interface(const json_t *interface)
{
	const json_t *udp = json_object_get(interface, "udp");

	printf("%s: link MTU %jd, port %jd, %s\n", text_of(interface, "name"),
	       number_of(interface, "link_mtu"), number_of(interface, "port"),
	       text_of(interface, "state"));
	if (json_object_get(interface, "failure"))
		printf("  failure  %s\n", text_of(interface, "failure"));
	printf("  rate     %s (%s)\n", rate_of(interface, "rate").text,
	       text_of(interface, "rate_reason"));
	if (udp)
		print_udp(udp);
	else if (json_object_get(interface, "xdp_mode"))
		print_xdp(interface);
	printf("  QP MTU   up to %jd (%s)\n", number_of(interface, "max_qp_mtu"),
	       text_of(interface, "max_qp_mtu_reason"));
	if (number_of(interface, "max_qp_mtu_ipv6") != number_of(interface, "max_qp_mtu"))
		printf("           up to %jd over IPv6, whose header is longer\n",
		       number_of(interface, "max_qp_mtu_ipv6"));
}

static void print_datapath(const json_t *stats)
{
	const json_t *in_use = json_object_get(stats, "in_use");
	const json_t *interfaces = json_object_get(stats, "interfaces");
	const json_t *interface;
	size_t i;

	printf("mroced %s, datapath %s (%s)\n", text_of(stats, "version"),
	       text_of(stats, "datapath"), text_of(stats, "datapath_reason"));
	if (json_array_size(interfaces) > 1)
		printf("wiring: %s\n", text_of(stats, "wiring"));
	json_array_foreach(interfaces, i, interface)
		print_interface(interface);
	printf("in use: clients %jd, listeners %jd, QPs %jd, regions %jd, memory %.1f MiB\n",
	       number_of(in_use, "clients"), number_of(in_use, "listeners"),
	       number_of(in_use, "qps"), number_of(in_use, "regions"),
	       (double)number_of(in_use, "memory_bytes") / MIB);
}

static void print_qp_details(const json_t *qp)
{
	const json_t *pairs = json_object_get(qp, "pairs");
	const json_t *pair;
	char cap[32] = "-";
	size_t i;

	if (!pairs)
		return;
	if (number_of(qp, "window_cap"))
		snprintf(cap, sizeof(cap), "%jd", number_of(qp, "window_cap"));
	printf("%8s profile %s, active flows %jd, window cap %s, advertised rate %s\n", "",
	       text_of(qp, "profile"), number_of(qp, "active_flows"), cap,
	       rate_of(qp, "advertised_rate").text);
	json_array_foreach(pairs, i, pair) {
		printf("%8s %s to ", "", text_of(pair, "interface"));
		if (json_is_integer(json_object_get(pair, "peer_port")))
			printf("port %jd at ", number_of(pair, "peer_port"));
		printf("%s: %s, packets %jd\n", text_of(pair, "peer"), text_of(pair, "state"),
		       number_of(pair, "packets_sent"));
	}
}

static void print_qps(const json_t *qps)
{
	const json_t *qp;
	size_t i;

	if (json_array_size(qps))
		printf("\n%8s %7s %-10s %4s %5s %6s %7s %11s %8s  %s\n", "QP", "PID", "STATE",
		       "MTU", "FLOWS", "WINDOW", "RTT us", "PACKETS", "RESENT",
		       "PEER (what set the MTU)");
	json_array_foreach(qps, i, qp) {
		printf("%8jd %7jd %-10s %4jd %5jd %6jd %7.1f %11jd %8jd  %s (%s)\n",
		       number_of(qp, "number"), number_of(qp, "pid"), text_of(qp, "state"),
		       number_of(qp, "mtu"), number_of(qp, "flows"), number_of(qp, "window"),
		       (double)number_of(qp, "rtt_ns") / MICROSECOND, number_of(qp, "packets_sent"),
		       number_of(qp, "retransmits"), text_of(qp, "peer"),
		       text_of(qp, "mtu_reason"));
		print_qp_details(qp);
	}
}

static void print_counters(const json_t *values, bool show_zeros)
{
	const char *before = "\n";

	for (size_t i = 0; i < ARRAY_LENGTH(counters); i++) {
		intmax_t value = number_of(values, counters[i].name);

		if (!value && !show_zeros)
			continue;
		printf("%s%-25s %14jd  %s\n", before, counters[i].name, value, counters[i].help);
		before = "";
	}
}

static void print_controllers(const json_t *controllers, bool show_zeros)
{
	const json_t *controller;
	const char *name;
	json_t *value;
	size_t i;

	json_array_foreach(controllers, i, controller) {
		json_object_foreach(json_object_get(controller, "counters"), name, value) {
			char full_name[128];

			snprintf(full_name, sizeof(full_name), "%s.%s", text_of(controller, "name"),
				 name);
			if (json_integer_value(value) || show_zeros)
				printf("%-25s %14jd  counted by that controller\n", full_name,
				       (intmax_t)json_integer_value(value));
		}
	}
}

static void print_assignments(json_t *values)
{
	const char *name;
	json_t *value;

	json_object_foreach(values, name, value)
		printf(" %s=%s", name, json_string_value(value));
}

static void print_profile(const json_t *profile)
{
	const json_t *prefix;
	size_t i;

	if (json_object_get(profile, "problem")) {
		printf(" cannot be used: %s", text_of(profile, "problem"));
		return;
	}
	json_array_foreach(json_object_get(profile, "prefixes"), i, prefix)
		printf("%s%s", i ? "," : " prefixes=", json_string_value(prefix));
	print_assignments(json_object_get(profile, "settings"));
	if (json_object_get(profile, "controller"))
		printf(" controller=%s", text_of(profile, "controller"));
	print_assignments(json_object_get(profile, "parameters"));
}

static void print_profiles(const json_t *stats, bool show_all)
{
	const char *before = "\n";
	const json_t *profile;
	size_t i;

	json_array_foreach(json_object_get(stats, "profiles"), i, profile) {
		const char *name = text_of(profile, "name");

		if (!show_all && !json_object_get(profile, "problem"))
			continue;
		printf("%sprofile %s%s:", before, name,
		       strcmp(name, text_of(stats, "default_profile")) ? "" : " (the daemon's)");
		print_profile(profile);
		printf("\n");
		before = "";
	}
}

static void print_settings(json_t *settings)
{
	const char *name;
	json_t *value;

	printf("\n");
	json_object_foreach(settings, name, value)
		printf("%-25s %14s\n", name, json_string_value(value));
}

static void print_text(const json_t *stats, bool show_all)
{
	print_datapath(stats);
	print_qps(json_object_get(stats, "qps"));
	print_counters(json_object_get(stats, "counters"), show_all);
	print_controllers(json_object_get(stats, "controllers"), show_all);
	print_profiles(stats, show_all);
	if (show_all)
		print_settings(json_object_get(stats, "settings"));
}

static int show(bool as_json, bool show_all)
{
	json_t *stats;
	int error = stats_fetch(&stats);

	if (error)
		return error;
	if (as_json)
		print_json(stats);
	else
		print_text(stats, show_all);
	json_decref(stats);
	return 0;
}

int stats_main(int argc, char **argv)
{
	static const struct option known[] = {
		{"all", no_argument, NULL, 'a'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	bool as_json = false;
	bool show_all = false;

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (option != 'a' && option != 'j') {
			cli_bad_option("stats", option, argv);
			return cli_fail(EXIT_USAGE);
		}
		as_json |= option == 'j';
		show_all |= option == 'a';
	}
	if (optind < argc) {
		error_set("unexpected argument '%s'; see mroce stats --help", argv[optind]);
		return cli_fail(EXIT_USAGE);
	}
	return show(as_json, show_all) ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
