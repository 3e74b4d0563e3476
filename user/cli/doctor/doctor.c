/* mroce doctor */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/doctor/findings.h"
#include "cli/fields.h"

static const char help[] =
	"Usage: mroce doctor IF [--port PORT] [--json]\n"
	"\n"
	"Says how mroced would serve an interface if this user started it, or how it does,\n"
	"what is in the way, and the command that fixes each thing. It changes nothing.\n"
	"\n"
	"  --port PORT  the daemon's port setting; default 2766\n"
	"  --json       print one JSON object\n"
	"\n"
	"Exits with 1 if it finds an error, and with 2 if it cannot look.\n";

static void print_mtu(const json_t *keys)
{
	printf("  QP MTU    up to %jd (%s)\n", number_of(keys, "max_qp_mtu"),
	       text_of(keys, "max_qp_mtu_reason"));
	if (number_of(keys, "max_qp_mtu_ipv6") != number_of(keys, "max_qp_mtu"))
		printf("            up to %jd over IPv6\n", number_of(keys, "max_qp_mtu_ipv6"));
}

static void print_modes(const json_t *keys)
{
	if (json_object_get(keys, "xdp_mode")) {
		printf("  XDP       %s (%s)\n", text_of(keys, "xdp_mode"),
		       text_of(keys, "xdp_mode_reason"));
		printf("  AF_XDP    %s (%s)\n", text_of(keys, "af_xdp_mode"),
		       text_of(keys, "af_xdp_mode_reason"));
		printf("  queues    %jd, of which %jd transmit; %jd MiB locked\n",
		       number_of(keys, "queues"), number_of(keys, "tx_queues"),
		       howmany(number_of(keys, "locked_bytes"), (intmax_t)MIB));
	}
	print_mtu(keys);
}

static void print_report(const json_t *report)
{
	const json_t *findings = json_object_get(report, "findings");
	const json_t *with_xdp = json_object_get(report, "with_xdp");
	const json_t *finding;
	size_t i;

	printf("%s: driver %s, link MTU %jd, Linux %s\n", text_of(report, "interface"),
	       text_of(report, "driver"), number_of(report, "link_mtu"), text_of(report, "kernel"));
	printf("mroced %s:\n", json_is_true(json_object_get(report, "running"))
				       ? "is running, and uses"
				       : "would use");
	printf("  datapath  %s (%s)\n", text_of(report, "datapath"),
	       text_of(report, "datapath_reason"));
	print_modes(report);
	if (with_xdp) {
		printf("With XDP it would use:\n");
		print_modes(with_xdp);
	}
	printf("\n%s", json_array_size(findings) ? "" : "Nothing is in the way.\n");
	json_array_foreach(findings, i, finding) {
		printf("%-8s %s\n", text_of(finding, "severity"), text_of(finding, "problem"));
		if (json_is_string(json_object_get(finding, "fix")))
			printf("         fix: %s\n", text_of(finding, "fix"));
	}
}

static json_t *describe(const struct facts *facts)
{
	struct outlook outlook = outlook_of(facts);
	const struct nic *nic = &facts->nic;
	json_t *report =
		json_pack("{s:o, s:o?, s:o, s:b}", "interface", json_line(facts->link.name),
			  "driver", *nic->driver ? json_line(nic->driver) : NULL, "kernel",
			  json_sprintf("%u.%u", nic->kernel >> 16, nic->kernel & UINT16_MAX),
			  "running", facts->served != NULL);

	json_object_update_new(report, outlook_describe(facts, &outlook));
	json_object_set_new(report, "findings", findings_list(facts, &outlook));
	return report;
}

static bool has_errors(const json_t *report)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(report, "findings"), i, finding) {
		if (!strcmp(text_of(finding, "severity"), "error"))
			return true;
	}
	return false;
}

static int examine(const char *ifname, uint16_t port, bool as_json)
{
	struct facts facts;
	int error = facts_gather(&facts, ifname, port);
	json_t *report = error ? NULL : describe(&facts);
	int status = has_errors(report) ? EXIT_FAILURE : EXIT_SUCCESS;

	facts_free(&facts);
	if (error)
		return cli_fail(EXIT_USAGE);
	if (as_json)
		print_json(report);
	else
		print_report(report);
	json_decref(report);
	return status;
}

static int check_words(int count, char **words)
{
	if (!count)
		return FAIL(EINVAL, "no interface was named; run mroce doctor IF");
	if (count > 1)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce doctor --help", words[1]);
	return 0;
}

int doctor_main(int argc, char **argv)
{
	static const struct option known[] = {
		{"port", required_argument, NULL, 'p'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	const struct quantity_range ports = {QUANTITY_COUNT, 1, UINT16_MAX};
	uint64_t port = MRC_UDP_PORT;
	bool as_json = false;

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'h') {
			fputs(help, stdout);
			return EXIT_SUCCESS;
		}
		if (option == 'j')
			as_json = true;
		else if (option == 'p' ? quantity_parse("--port", optarg, ports, &port)
				       : cli_bad_option("doctor", option, argv))
			return cli_fail(EXIT_USAGE);
	}
	if (check_words(argc - optind, argv + optind))
		return cli_fail(EXIT_USAGE);
	return examine(argv[optind], (uint16_t)port, as_json);
}
