/* Sends a set number of ECT datagrams to the discard port, from several source ports in turn. */
#include <err.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "control.h"

static const char usage[] = "usage: flood ADDRESS PORTS BYTES PACKETS PACKETS-A-SECOND\n";

enum {
	FIRST_PORT = 20000,
	MAX_PORTS = 512,
	MAX_BYTES = 16384,
	MAX_PACKETS = 100000000,
	BURST = 16, /* packets sent between two looks at the clock */
	NAP_US = 50,
	MAX_NAPS = 100000,
	NS_PER_S = 1000000000,
};

static int open_source(int family, int port)
{
	/* The port is at the same place in both families' addresses. */
	struct sockaddr_in6 any = {.sin6_family = (sa_family_t)family,
				   .sin6_port = htons((__u16)port)};
	int fd = must(socket(family, SOCK_DGRAM, 0), "open a socket"), ecn = IPTOS_ECN_ECT0;

	must(bind(fd, (struct sockaddr *)&any, sizeof(any)), "bind a source port");
	must(family == AF_INET ? setsockopt(fd, SOL_IP, IP_TOS, &ecn, sizeof(ecn))
			       : setsockopt(fd, SOL_IPV6, IPV6_TCLASS, &ecn, sizeof(ecn)),
	     "set ECT");
	return fd;
}

static void sleep_until(const struct timespec *start, __u64 later_ns)
{
	__u64 ns = (__u64)start->tv_nsec + later_ns;
	struct timespec due = {start->tv_sec + (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

/* The veth's ring drops what does not fit, and the switch may be emptying it on another CPU. */
static void await_taken(int fd)
{
	int bytes;

	for (int i = 0; i < MAX_NAPS; i++) {
		must(ioctl(fd, SIOCOUTQ, &bytes), "ask what is unsent");
		if (!bytes)
			return;
		usleep(NAP_US);
	}
	errx(EXIT_FAILURE, "the network does not take the packets");
}

int main(int argc, char **argv)
{
	static const char payload[MAX_BYTES];
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
	struct addrinfo *to;
	struct timespec start;
	int sources[MAX_PORTS] = {0};
	__u64 ports, bytes, packets, rate;

	if (argc != 6 || getaddrinfo(argv[1], "9", &hints, &to)) {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	ports = parse_number(argv[2], 1, MAX_PORTS);
	bytes = parse_number(argv[3], 0, MAX_BYTES);
	packets = parse_number(argv[4], 1, MAX_PACKETS);
	rate = parse_number(argv[5], 1, NS_PER_S);
	for (__u64 i = 0; i < ports; i++)
		sources[i] = open_source(to->ai_family, FIRST_PORT + (int)i);

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (__u64 i = 0, port = 0; i < packets; i++) {
		if (i % BURST == 0)
			sleep_until(&start, i * NS_PER_S / rate);
		if (sendto(sources[port], payload, bytes, 0, to->ai_addr, to->ai_addrlen) < 0)
			err(EXIT_FAILURE, "cannot send");
		if (i % BURST == BURST - 1 || i == packets - 1)
			await_taken(sources[port]);
		port = port + 1 < ports ? port + 1 : 0;
	}
	freeaddrinfo(to);
	return EXIT_SUCCESS;
}
