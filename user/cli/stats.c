/* mroce stats */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/fields.h"
#include "cli/prometheus.h"

#define BAR_COLUMNS 40

static const char help[] =
	"Usage: mroce stats [--all | --json | --prometheus] [--qp N | --no-qps] [--flows]\n"
	"\n"
	"Shows the daemon's datapath, your connections, and the counters that are not zero.\n"
	"\n"
	"  --all          every counter, the profiles and the settings\n"
	"  --json         everything, as one JSON object\n"
	"  --prometheus   the counters and gauges, in Prometheus' text format\n"
	"  --qp N         only the QP with that number, with its flows and round trips\n"
	"  --no-qps       only the device and its interfaces\n"
	"  --flows        each QP's flows too\n";

struct stats_options {
	struct mroce_stats_options wanted;
	bool as_json;
	bool as_prometheus;
	bool show_all;
	bool wants_help;
};

static void print_xdp(const json_t *interface)
{
	printf("  XDP      %s (%s), program id %jd\n", text_of(interface, "xdp_mode"),
	       text_of(interface, "xdp_mode_reason"), number_of(interface, "program_id"));
	printf("  AF_XDP   %s (%s), queues %jd\n", text_of(interface, "af_xdp_mode"),
	       text_of(interface, "af_xdp_mode_reason"), number_of(interface, "queues"));
	printf("  transmit %s (%s), by UDP %jd, refused there %jd\n",
	       text_of(interface, "transmit"), text_of(interface, "transmit_reason"),
	       number_of(interface, "sent_by_udp"), number_of(interface, "refused_by_udp"));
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
	if (json_object_get(interface, "parent"))
		printf("  frames   counted with %s\n", text_of(interface, "parent"));
	else
		printf("  frames   received %jd (%jd bytes), sent %jd (%jd bytes)\n",
		       number_of(interface, "frames_received"),
		       number_of(interface, "bytes_received"), number_of(interface, "frames_sent"),
		       number_of(interface, "bytes_sent"));
	printf("  QP MTU   up to %jd (%s)\n", number_of(interface, "max_qp_mtu"),
	       text_of(interface, "max_qp_mtu_reason"));
	if (number_of(interface, "max_qp_mtu_ipv6") != number_of(interface, "max_qp_mtu"))
		printf("           up to %jd over IPv6, whose header is longer\n",
		       number_of(interface, "max_qp_mtu_ipv6"));
}

static void print_users(const json_t *stats)
{
	const json_t *limits = json_object_get(stats, "user_limits");
	const json_t *user;
	size_t i;

	json_array_foreach(json_object_get(stats, "users"), i, user) {
		const json_t *used = json_object_get(user, "in_use");

		printf("user %jd: contexts %jd of %jd, QPs %jd of %jd, connections %jd of %jd, "
		       "memory %.1f of %.0f MiB\n",
		       number_of(user, "uid"), number_of(used, "contexts"),
		       number_of(limits, "contexts"), number_of(used, "qps"),
		       number_of(limits, "qps"), number_of(used, "connections"),
		       number_of(limits, "connections"),
		       (double)number_of(used, "memory_bytes") / MIB,
		       (double)number_of(limits, "memory_bytes") / MIB);
	}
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
	print_users(stats);
}

static void print_histogram(const json_t *counts)
{
	const struct rtt_bucket *bucket;
	intmax_t total = 0;

	for (bucket = rtt_buckets; bucket->key; bucket++)
		total += number_of(counts, bucket->key);
	if (!total)
		return;
	printf("\nround trips: %jd samples, mean %.1f us\n", total,
	       (double)number_of(counts, "rtt_sum_us") / (double)total);
	for (bucket = rtt_buckets; bucket->key; bucket++) {
		intmax_t count = number_of(counts, bucket->key);
		double share = (double)count / (double)total;
		bool is_last = bucket->most == NEVER;

		printf("  %-5s %6s %14jd %5.1f%%%s", is_last ? "above" : "up to",
		       quantity_format(QUANTITY_TIME, bucket[is_last ? -1 : 0].most).text, count,
		       100 * share, share * BAR_COLUMNS >= 1 ? " " : "");
		for (int i = 1; i <= share * BAR_COLUMNS; i++)
			putchar('#');
		putchar('\n');
	}
}

static void print_tx_flows(const json_t *qp)
{
	const json_t *flow;
	size_t i;

	json_array_foreach(json_object_get(qp, "tx_flows"), i, flow) {
		const json_t *pair = json_array_get(json_object_get(qp, "pairs"),
						    (size_t)number_of(flow, "pair"));

		if (!i)
			printf("%8s %7s %5s %6s %6s %7s %11s %14s %8s %8s  %s\n", "", "TX FLOW",
			       "SPORT", "WINDOW", "FLIGHT", "RTT us", "PACKETS", "BYTES", "RESENT",
			       "MARKS", "INTERFACE");
		printf("%8s %7jd %5jd %6jd %6jd %7.1f %11jd %14jd %8jd %8jd  %s\n", "",
		       number_of(flow, "flow"), number_of(flow, "source_port"),
		       number_of(flow, "window"), number_of(flow, "in_flight"),
		       (double)number_of(flow, "rtt_ns") / MICROSECOND,
		       number_of(flow, "packets_sent"), number_of(flow, "bytes_sent"),
		       number_of(flow, "retransmits"), number_of(flow, "marks"),
		       text_of(pair, "interface"));
	}
}

static void print_rx_flows(const json_t *qp)
{
	const json_t *flow;
	size_t i;

	json_array_foreach(json_object_get(qp, "rx_flows"), i, flow) {
		if (!i)
			printf("%8s %7s %11s %14s %8s\n", "", "RX FLOW", "PACKETS", "BYTES",
			       "MARKS");
		printf("%8s %7jd %11jd %14jd %8jd\n", "", number_of(flow, "flow"),
		       number_of(flow, "packets_received"), number_of(flow, "bytes_received"),
		       number_of(flow, "marks_received"));
	}
}

static void print_qp_details(const json_t *qp)
{
	const json_t *pairs = json_object_get(qp, "pairs");
	const json_t *pair;
	char cap[32] = "-";
	size_t i;

	printf("%8s id %jd, user %s, process '%s'\n", "", number_of(qp, "id"), owner_of(qp).text,
	       text_of(qp, "process"));
	if (!pairs)
		return;
	printf("%8s sent %jd bytes, marks %jd, timeouts %jd; received %jd bytes, packets %jd, "
	       "marks %jd\n",
	       "", number_of(qp, "bytes_sent"), number_of(qp, "marks"), number_of(qp, "timeouts"),
	       number_of(qp, "bytes_received"), number_of(qp, "packets_received"),
	       number_of(qp, "marks_received"));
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
		printf("\n%10s %7s %-10s %4s %5s %6s %7s %11s %8s  %s\n", "QP", "PID", "STATE",
		       "MTU", "FLOWS", "WINDOW", "RTT us", "PACKETS", "RESENT",
		       "PEER (what set the MTU)");
	json_array_foreach(qps, i, qp) {
		printf("%10jd %7jd %-10s %4jd %5jd %6jd %7.1f %11jd %8jd  %s (%s)\n",
		       number_of(qp, "number"), number_of(qp, "pid"), text_of(qp, "state"),
		       number_of(qp, "mtu"), number_of(qp, "flows"), number_of(qp, "window"),
		       (double)number_of(qp, "rtt_ns") / MICROSECOND, number_of(qp, "packets_sent"),
		       number_of(qp, "retransmits"), text_of(qp, "peer"),
		       text_of(qp, "mtu_reason"));
		print_qp_details(qp);
		print_tx_flows(qp);
		print_rx_flows(qp);
	}
}

static void print_counter(const json_t *values, const struct counter_info *counter,
			  const char *suffix, const char *remark, bool show_zero)
{
	char key[64];

	snprintf(key, sizeof(key), "%s%s", counter->name, suffix);
	if (number_of(values, key) || show_zero)
		printf("%-25s %14jd  %s%s\n", key, number_of(values, key), counter->help, remark);
}

static void print_counters(const json_t *values, bool show_all)
{
	printf("\n");
	for (const struct counter_info *counter = counter_list; counter->name; counter++) {
		if (counter->is_split) {
			print_counter(values, counter, "_kernel", ", by XDP", show_all);
			print_counter(values, counter, "_daemon", ", by the daemon", show_all);
		} else if (show_all || !counter_is_of_histogram(counter)) {
			print_counter(values, counter, "", "", show_all);
		}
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
	print_histogram(json_object_get(stats, "counters"));
	print_profiles(stats, show_all);
	if (show_all)
		print_settings(json_object_get(stats, "settings"));
}

static void print_one_qp(const json_t *qps)
{
	print_qps(qps);
	print_histogram(json_object_get(json_array_get(qps, 0), "rtt_histogram"));
}

static int show(const struct stats_options *options)
{
	json_t *stats;
	int error = stats_fetch(&options->wanted, &stats);

	if (error)
		return error;

	const json_t *qps = json_object_get(stats, "qps");

	if (options->wanted.qp && !json_array_size(qps))
		error = FAIL(ENOENT, "you have no QP %u; mroce stats lists yours",
			     options->wanted.qp);
	else if (options->as_json)
		print_json(stats);
	else if (options->as_prometheus)
		prometheus_print(stats);
	else if (options->wanted.qp && !options->show_all)
		print_one_qp(qps);
	else
		print_text(stats, options->show_all);
	json_decref(stats);
	return error;
}

static int check_options(const struct stats_options *options)
{
	if (options->as_json && options->as_prometheus)
		return FAIL(EINVAL, "choose one of --json and --prometheus");
	if (options->wanted.flags & MROCE_STATS_NO_QPS && options->wanted.flags & MROCE_STATS_FLOWS)
		return FAIL(EINVAL, "--no-qps cannot go with --qp or --flows");
	return 0;
}

static int parse_options(struct stats_options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"all", no_argument, NULL, 'a'},	{"json", no_argument, NULL, 'j'},
		{"prometheus", no_argument, NULL, 'p'}, {"qp", required_argument, NULL, 'q'},
		{"no-qps", no_argument, NULL, 'n'},	{"flows", no_argument, NULL, 'f'},
		{"help", no_argument, NULL, 'h'},	{0},
	};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == '?' || option == ':')
			return cli_bad_option("stats", option, argv);
		if (option == 'q' && parse_qp_number(optarg, &options->wanted.qp))
			return -EINVAL;
		options->wanted.flags |= option == 'q' || option == 'f' ? MROCE_STATS_FLOWS : 0;
		options->wanted.flags |= option == 'n' ? MROCE_STATS_NO_QPS : 0;
		options->as_json |= option == 'j';
		options->as_prometheus |= option == 'p';
		options->show_all |= option == 'a';
		options->wants_help |= option == 'h';
	}
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce stats --help",
			    argv[optind]);
	return check_options(options);
}

int stats_main(int argc, char **argv)
{
	struct stats_options options = {.wanted.size = sizeof(options.wanted)};

	if (parse_options(&options, argc, argv))
		return cli_fail(EXIT_USAGE);
	if (options.wants_help) {
		fputs(help, stdout);
		return EXIT_SUCCESS;
	}
	return show(&options) ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
