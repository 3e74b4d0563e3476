#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "conform/capture/capture.h"
#include "conform/capture/report.h"

#define EXIT_VIOLATION 1
#define EXIT_TROUBLE 2

static const char help[] =
	"Usage: mroce conform capture FILE [OPTIONS]\n"
	"\n"
	"Checks a pcap or pcapng file, or - for standard input, against the rules of §9.2, and\n"
	"summarises each connection. Exits with 1 after a violation, and 2 if it cannot check.\n"
	"\n"
	"  --port N             MetaRoCE's UDP port (default 2766)\n"
	"  --link-gbps N        the fastest host's link rate, to check rates against\n"
	"  --exclusive-atomics  nothing else changes a word between two atomics of one tag\n"
	"  --json               print one JSON object\n"
	"  --list               print the rules instead\n";

struct request {
	struct capture_options options;
	const char *path;
	bool json, list, help;
};

/* Returns the number. */
static int read_number(const char *option, const char *text)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (*end || !number || number > UINT16_MAX)
		return FAIL(EINVAL, "%s takes a number from 1 to 65535, not '%s'", option, text);
	return (int)number;
}

static int read_option(int option, char **argv, struct request *request)
{
	int number = 0;

	switch (option) {
	case 'p':
		number = read_number("--port", optarg);
		request->options.port = (uint16_t)number;
		break;
	case 'g':
		number = read_number("--link-gbps", optarg);
		request->options.link_gbps = (uint32_t)number;
		break;
	case 'x':
		request->options.exclusive_atomics = true;
		break;
	case 'j':
		request->json = true;
		break;
	case 'l':
		request->list = true;
		break;
	case 'h':
		request->help = true;
		break;
	default:
		return FAIL(EINVAL, "%s '%s'; see mroce conform capture --help",
			    option == ':' ? "no value follows" : "unknown option",
			    argv[optind - 1]);
	}
	return MIN(number, 0);
}

static int read_request(int argc, char **argv, struct request *request)
{
	static const struct option known[] = {
		{"port", required_argument, NULL, 'p'},
		{"link-gbps", required_argument, NULL, 'g'},
		{"exclusive-atomics", no_argument, NULL, 'x'},
		{"json", no_argument, NULL, 'j'},
		{"list", no_argument, NULL, 'l'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		if (read_option(option, argv, request))
			return -EINVAL;
	}
	if (request->help || request->list)
		return 0;
	if (optind != argc - 1)
		return FAIL(EINVAL, "give one capture file, or - for standard input");
	request->path = argv[optind];
	return 0;
}

static int trouble(void)
{
	fprintf(stderr, "mroce: %s\n", error_message());
	return EXIT_TROUBLE;
}

static int status_of(const struct checker *checker)
{
	if (checker->failure_count)
		return EXIT_VIOLATION;
	if (checker->verdicts[RULE_WELL_FORMED].held)
		return EXIT_SUCCESS;
	if (checker->packets)
		error_set("nothing to check: every packet is cut within its headers; capture 160 "
			  "bytes or more");
	else
		error_set("nothing to check: no MetaRoCE packet goes to UDP port %u; see --port",
			  checker->options.port);
	fflush(stdout);
	return trouble();
}

static int check_file(const struct request *request)
{
	bool is_input = !strcmp(request->path, "-");
	FILE *file = is_input ? stdin : fopen(request->path, "re");
	struct checker checker;
	int status;

	if (!file) {
		error_set("cannot open %s: %m", request->path);
		return trouble();
	}
	checker_start(&checker, &request->options);
	if (checker_read(&checker, file, is_input ? "standard input" : request->path)) {
		status = trouble();
	} else {
		capture_print_report(&checker, request->json);
		status = status_of(&checker);
	}
	checker_free(&checker);
	return status;
}

int conform_capture_main(int argc, char **argv)
{
	struct request request = {.options.port = CODEC_UDP_PORT};

	if (read_request(argc, argv, &request))
		return trouble();
	if (request.path)
		return check_file(&request);
	if (request.help)
		fputs(help, stdout);
	else
		capture_print_rules(request.json);
	return EXIT_SUCCESS;
}
