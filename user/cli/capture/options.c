#include "cli/capture/options.h"

#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/fields.h"

#define DEFAULT_RING_BYTES (16 * MIB)

const char capture_help[] =
	"Usage: mroce capture [-w FILE] [OPTIONS]\n"
	"\n"
	"Writes the MetaRoCE frames that this host sends and receives as a pcap, until it is\n"
	"interrupted. Only root and the daemon's user may capture.\n"
	"\n"
	"  -w, --write FILE    default -, which is standard output\n"
	"  -c, --count N       stop after that many frames\n"
	"  -s, --snap BYTES    keep that much of each frame; default all, and 160 has the headers\n"
	"  --seconds S         stop after that long\n"
	"  --qp N              only frames to or from the QP with that number\n"
	"  --peer HOST         only frames to or from that address\n"
	"  -i, --iface IF      only frames on that interface\n"
	"  --buffer BYTES      for XDP's frames, and again for the daemon's; default 16M\n";

static int parse_bytes(const char *name, uint64_t least, uint64_t most, uint32_t *bytes)
{
	uint64_t value = 0;
	int error = quantity_parse(name, optarg,
				   (struct quantity_range){QUANTITY_BYTES, least, most}, &value);

	*bytes = (uint32_t)value;
	return error;
}

static int take_option(struct capture_choices *options, int option, char **argv)
{
	struct mrc_capture_request *request = &options->request;

	switch (option) {
	case 'w':
		options->path = optarg;
		return 0;
	case 'i':
		options->interface = optarg;
		return 0;
	case 'p':
		options->peer = optarg;
		return 0;
	case 'h':
		options->wants_help = true;
		return 0;
	case 'c':
		return quantity_parse("--count", optarg,
				      (struct quantity_range){QUANTITY_COUNT, 1, INT64_MAX},
				      &options->count);
	case 't':
		return quantity_parse("--seconds", optarg,
				      (struct quantity_range){QUANTITY_SECONDS, MILLISECOND,
							      SECOND * 86400 * 365},
				      &options->duration);
	case 's':
		return parse_bytes("--snap", 0, GIB, &request->filter.snap_length);
	case 'b':
		return parse_bytes("--buffer", MRC_TAP_MIN_RING, MRC_TAP_MAX_RING,
				   &request->ring_bytes);
	case 'q':
		return parse_qp_number(optarg, &request->filter.qp);
	default:
		return cli_bad_option("capture", option, argv);
	}
}

int capture_parse_options(struct capture_choices *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"write", required_argument, NULL, 'w'}, {"count", required_argument, NULL, 'c'},
		{"snap", required_argument, NULL, 's'},	 {"seconds", required_argument, NULL, 't'},
		{"qp", required_argument, NULL, 'q'},	 {"peer", required_argument, NULL, 'p'},
		{"iface", required_argument, NULL, 'i'}, {"buffer", required_argument, NULL, 'b'},
		{"help", no_argument, NULL, 'h'},	 {0},
	};
	uint32_t *snap_length = &options->request.filter.snap_length;

	*options = (struct capture_choices){.request.ring_bytes = DEFAULT_RING_BYTES, .path = "-"};
	for (int option; (option = getopt_long(argc, argv, ":w:c:s:i:h", known, NULL)) != -1;) {
		if (take_option(options, option, argv))
			return -EINVAL;
	}
	/* As with tcpdump, zero asks for all. */
	if (!*snap_length || *snap_length > MRC_TAP_MAX_SNAP)
		*snap_length = MRC_TAP_MAX_SNAP;
	options->request.ring_bytes = round_up_to_power_of_two(options->request.ring_bytes);
	if (optind < argc)
		return FAIL(EINVAL, "unexpected argument '%s'; see mroce capture --help",
			    argv[optind]);
	if (!options->wants_help && !strcmp(options->path, "-") && isatty(STDOUT_FILENO))
		return FAIL(EINVAL, "a pcap is not for a terminal; give -w FILE, or pipe it to "
				    "tshark -r -");
	return 0;
}

static int resolve_peer(struct mrc_tap_filter *filter, const char *host)
{
	struct addrinfo *addresses;
	int error = address_resolve(host, &addresses);

	if (error)
		return error;
	filter->has_peer = true;
	filter->peer = address_from_socket(addresses->ai_addr);
	freeaddrinfo(addresses);
	return 0;
}

static int resolve_interface(struct mrc_tap_filter *filter, const json_t *stats, const char *name)
{
	const json_t *interface;
	size_t i;

	json_array_foreach(json_object_get(stats, "interfaces"), i, interface) {
		if (strcmp(text_of(interface, "name"), escape_name(name).text) != 0)
			continue;
		filter->ports = 1u << number_of(interface, "port");
	}
	return filter->ports
		       ? 0
		       : FAIL(ENODEV, "the daemon does not serve %s; see mroce port list", name);
}

int capture_resolve_options(struct capture_choices *options)
{
	struct mroce_stats_options wanted = {.size = sizeof(wanted), .flags = MROCE_STATS_NO_QPS};
	struct mrc_tap_filter *filter = &options->request.filter;
	json_t *stats;
	int error = stats_fetch(&wanted, &stats);

	if (!error && options->interface)
		error = resolve_interface(filter, stats, options->interface);
	if (!error && options->peer)
		error = resolve_peer(filter, options->peer);
	json_decref(stats);
	return error;
}
