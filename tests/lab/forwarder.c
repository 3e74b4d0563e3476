/*
 * Loads and controls the lab's forwarder, inside the namespace that holds its ports. Nothing is
 * pinned: the ports keep the programs alive, and the maps are found again through them.
 */
#include <err.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "control.h"
#include "forwarder.h"

static const char usage[] = "usage: forwarder wire|gateway OBJECT PORT PORT\n"
			    "       forwarder set PORT [FAULT PERCENT]...\n"
			    "       forwarder stats PORT\n";

static const char *const count_names[LAB_COUNTS] = {
	[LAB_FORWARDED] = "forwarded", [LAB_DROPPED] = "dropped", [LAB_DUPLICATED] = "duplicated",
	[LAB_CORRUPTED] = "corrupted", [LAB_MARKED] = "marked",	  [LAB_REFUSED] = "refused",
};

static int port_index(const char *name)
{
	unsigned int ifindex = if_nametoindex(name);

	if (!ifindex)
		err(EXIT_FAILURE, "cannot find %s", name);
	if (ifindex >= LAB_MAX_IFINDEX)
		errx(EXIT_FAILURE, "%s needs an interface index below %d", name, LAB_MAX_IFINDEX);
	return (int)ifindex;
}

static void read_mac(const char *name, __u8 mac[ETH_ALEN])
{
	struct ifreq request = {0};
	int fd = must(socket(AF_INET, SOCK_DGRAM, 0), "open a socket");

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	must(ioctl(fd, SIOCGIFHWADDR, &request), "read a port's MAC address");
	memcpy(mac, request.ifr_hwaddr.sa_data, ETH_ALEN);
	close(fd);
}

static void attach_port(const struct bpf_object *object, const char *name, const char *peer,
			bool routed)
{
	int ifindex = port_index(name);
	int ports = must(bpf_object__find_map_fd_by_name(object, "lab_ports"), "find lab_ports");
	struct lab_port port = {.peer = (__u32)port_index(peer), .routed = routed};

	read_mac(name, port.mac);
	must(bpf_map_update_elem(ports, &ifindex, &port, BPF_ANY), "describe a port");
	attach_ingress(ifindex, program_fd(object, "lab_duplicate"));
	must(bpf_xdp_attach(ifindex, program_fd(object, "lab_forward"), XDP_FLAGS_DRV_MODE, NULL),
	     "attach to XDP");
}

static void attach(const char *path, const char *first, const char *second, bool routed)
{
	struct bpf_object *object = load_object(path);

	attach_port(object, first, second, routed);
	attach_port(object, second, first, routed);
	bpf_object__close(object);
}

/* Opens a map of the XDP program that is attached to a port. */
static int open_map(int ifindex, const char *name)
{
	__u32 id = 0;

	must(bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &id), "query a port");
	return open_program_map(id, name);
}

/* `words` holds pairs of a fault and a percentage, and ends with NULL. */
static void set_faults(int ifindex, char **words)
{
	int ports = open_map(ifindex, "lab_ports");
	struct lab_port port;

	must(bpf_map_lookup_elem(ports, &ifindex, &port), "read a port's faults");
	for (; *words; words += 2)
		port.threshold[parse_fault(words[0])] = parse_threshold(words[1]);
	port.faulty = false;
	for (int fault = 0; fault < LAB_FAULTS; fault++)
		port.faulty |= port.threshold[fault] != 0;
	must(bpf_map_update_elem(ports, &ifindex, &port, BPF_ANY), "set a port's faults");
	close(ports);
}

static void print_stats(int ifindex)
{
	int map = open_map(ifindex, "lab_counts");
	int cpus = must(libbpf_num_possible_cpus(), "count the CPUs");
	struct lab_counts *counts = calloc((size_t)cpus, sizeof(*counts));
	__u32 key = 0;

	if (!counts)
		err(EXIT_FAILURE, "cannot hold the counts");
	must(bpf_map_lookup_elem(map, &key, counts), "read the counts");
	for (int what = 0; what < LAB_COUNTS; what++) {
		unsigned long long total = 0;

		for (int cpu = 0; cpu < cpus; cpu++)
			total += counts[cpu].frames[what];
		printf("%s\"%s\": %llu", what ? ", " : "{", count_names[what], total);
	}
	puts("}");
	free(counts);
	close(map);
}

int main(int argc, char **argv)
{
	if (argc == 5 && strcmp(argv[1], "wire") == 0) {
		attach(argv[2], argv[3], argv[4], false);
	} else if (argc == 5 && strcmp(argv[1], "gateway") == 0) {
		attach(argv[2], argv[3], argv[4], true);
	} else if (argc >= 3 && argc % 2 == 1 && strcmp(argv[1], "set") == 0) {
		set_faults(port_index(argv[2]), argv + 3);
	} else if (argc == 3 && strcmp(argv[1], "stats") == 0) {
		print_stats(port_index(argv[2]));
	} else {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
