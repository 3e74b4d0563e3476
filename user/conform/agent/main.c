/* mroce-conform-agent. Nothing in this folder may need more than libibverbs and libc. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "device.h"
#include "server.h"

#define AGENT_VERSION "0.1.0" /* that of mroce, whose header this cannot use */
#define EXIT_USAGE 2
#define SEE_HELP "; see mroce-conform-agent --help"

static const char help[] =
	"Usage: mroce-conform-agent --listen ADDRESS[:PORT] [--device NAME]\n"
	"\n"
	"Lets `mroce conform run`, on another host, test a MetaRoCE device through libibverbs.\n"
	"It asks for no password, so give it an address on a test network.\n"
	"\n"
	"  --listen ADDRESS[:PORT]  the only address to listen on, such as 10.0.0.1 or\n"
	"                           [fd00::1]:2768; the default port is 2768\n"
	"  --device NAME            by default the one with that address, or else the first\n"
	"  --help, --version\n";

struct options {
	const char *listen;
	const char *device;
};

static struct options read_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"listen", required_argument, NULL, 'l'},
		{"device", required_argument, NULL, 'd'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	struct options options = {0};

	for (int option; (option = getopt_long_only(argc, argv, ":h", known, NULL)) != -1;) {
		switch (option) {
		case 'l':
			options.listen = optarg;
			break;
		case 'd':
			options.device = optarg;
			break;
		case 'h':
			fputs(help, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			puts("mroce-conform-agent " AGENT_VERSION);
			exit(EXIT_SUCCESS);
		case ':':
			errx(EXIT_USAGE, "%s needs a value" SEE_HELP, argv[optind - 1]);
		default:
			errx(EXIT_USAGE, "unknown option %s" SEE_HELP, argv[optind - 1]);
		}
	}
	if (optind < argc)
		errx(EXIT_USAGE, "unexpected '%s'" SEE_HELP, argv[optind]);
	if (!options.listen)
		errx(EXIT_USAGE, "the agent has no default address; give --listen ADDRESS");
	return options;
}

/* Returns only if it cannot start, and has then said why. */
static void serve(const struct options *options, struct sockaddr_storage *address,
		  struct ibv_device **devices)
{
	union ibv_gid gid = gid_of_socket(address);
	struct ibv_device *device = device_choose(devices, options->device, &gid);

	if (!device) {
		warnx("there is no device '%s'; ibv_devices lists them", options->device);
		return;
	}

	int listener = server_listen(address);

	if (listener < 0) {
		warn("cannot listen on %s", options->listen);
		return;
	}
	printf(gid_is_ipv4(&gid) ? "listening on %s:%u\n" : "listening on [%s]:%u\n",
	       gid_format(&gid).text, server_port(address));
	fflush(stdout);
	server_run(listener, device);
}

int main(int argc, char **argv)
{
	struct options options = read_options(argc, argv);
	struct sockaddr_storage address = {0};

	if (!server_parse_address(options.listen, &address))
		errx(EXIT_USAGE,
		     "--listen takes an IP address, as in 10.0.0.1 or [fd00::1]:2768, not '%s'",
		     options.listen);

	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (devices && *devices)
		serve(&options, &address, devices);
	else
		warnx("there is no RDMA device; for mroce, run mroce conform agent");
	if (devices)
		ibv_free_device_list(devices);
	return EXIT_FAILURE;
}
