/*
 * Measures what a lab does to packets, without trusting the forwarder's counts: sends numbered
 * ECT packets out of one host's eth0 and compares, bit by bit, what arrives at the other's.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control.h"

static const char usage[] =
	"usage: probe FROM-NETNS TO-NETNS NEXT-HOP-MAC SOURCE DESTINATION HOPS BYTES PACKETS "
	"[QUIET-MS]\n";

enum {
	MIN_BYTES = 200, /* longer than the hosts' own chatter, which is told apart by length */
	MAX_BYTES = 16384,
	MAX_PACKETS = 1000000,
	BURST = 32, /* packets sent between two looks at the receiver */
	FIRST_TTL = 64,
	EXPERIMENTAL_PROTOCOL = 253,
};

struct stream {
	int family;
	struct in6_addr source, destination; /* an IPv4 address fills the first four bytes */
	uint8_t hops;			     /* routers on the way */
	size_t bytes;			     /* of each packet, from the IP header on */
};

union packet {
	struct iphdr ip4;
	struct ip6_hdr ip6;
	struct {
		uint8_t header[sizeof(struct ip6_hdr)];
		uint32_t number[3]; /* thrice, to outvote a flipped bit */
	};
	uint16_t words[MAX_BYTES / 2];
	uint8_t bytes[MAX_BYTES];
};

struct tally {
	uint32_t next; /* one past the highest number seen */
	unsigned int received, duplicated, reordered, marked;
	unsigned int corrupted;	      /* in exactly one bit */
	unsigned int mangled;	      /* in any other way */
	size_t first_flip, last_flip; /* the lowest and highest offsets that were corrupted */
};

static uint16_t ip4_checksum(const union packet *packet)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < sizeof(packet->ip4) / 2; i++)
		sum += packet->words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t) ~(sum + (sum >> 16));
}

static void build(union packet *packet, const struct stream *stream, uint32_t number, uint8_t ttl,
		  uint8_t ecn)
{
	memset(packet, 0xa5, stream->bytes);
	packet->number[0] = packet->number[1] = packet->number[2] = number;
	if (stream->family == AF_INET) {
		packet->ip4 = (struct iphdr){
			.version = 4,
			.ihl = sizeof(packet->ip4) / 4,
			.tos = ecn,
			.tot_len = htons((uint16_t)stream->bytes),
			.id = (uint16_t)(number * 40503), /* varies the checksum */
			.ttl = ttl,
			.protocol = EXPERIMENTAL_PROTOCOL,
			.saddr = stream->source.s6_addr32[0],
			.daddr = stream->destination.s6_addr32[0],
		};
		packet->ip4.check = ip4_checksum(packet);
	} else {
		packet->ip6.ip6_flow = htonl(6U << 28 | (uint32_t)ecn << 20);
		packet->ip6.ip6_plen = htons((uint16_t)(stream->bytes - sizeof(packet->ip6)));
		packet->ip6.ip6_nxt = EXPERIMENTAL_PROTOCOL;
		packet->ip6.ip6_hlim = ttl;
		packet->ip6.ip6_src = stream->source;
		packet->ip6.ip6_dst = stream->destination;
	}
}

/* Counts the bits that differ from the packet as it should arrive, and finds the last of them. */
static int flipped_bits(const union packet *packet, const struct stream *stream, uint32_t number,
			uint8_t ecn, size_t *offset)
{
	union packet expected;
	int bits = 0;

	build(&expected, stream, number, FIRST_TTL - stream->hops, ecn);
	for (size_t i = 0; i < stream->bytes; i++) {
		if (packet->bytes[i] != expected.bytes[i]) {
			bits += __builtin_popcount(packet->bytes[i] ^ expected.bytes[i]);
			*offset = i;
		}
	}
	return bits;
}

static void judge(const union packet *packet, const struct stream *stream, struct tally *tally)
{
	const uint32_t *copy = packet->number;
	uint32_t number = copy[0] == copy[1] ? copy[0] : copy[2];
	size_t offset = 0;
	int bits;

	if (number + 1 == tally->next) {
		tally->duplicated++;
		return;
	}
	tally->received++;
	if (number < tally->next)
		tally->reordered++;
	else
		tally->next = number + 1;

	if (!flipped_bits(packet, stream, number, IPTOS_ECN_CE, &offset)) {
		tally->marked++;
		return;
	}
	bits = flipped_bits(packet, stream, number, IPTOS_ECN_ECT0, &offset);
	if (bits == 1) {
		if (!tally->corrupted++ || offset < tally->first_flip)
			tally->first_flip = offset;
		if (offset > tally->last_flip)
			tally->last_flip = offset;
	} else if (bits) {
		tally->mangled++;
	}
}

static void drain(int fd, const struct stream *stream, struct tally *tally, int quiet_ms)
{
	struct pollfd waiter = {.fd = fd, .events = POLLIN};
	union packet packet;

	/* The bound matters only if something else floods the lab. */
	for (int i = 0; i < MAX_PACKETS && poll(&waiter, 1, quiet_ms) > 0; i++)
		if (recv(fd, &packet, sizeof(packet), 0) == (ssize_t)stream->bytes)
			judge(&packet, stream, tally);
}

/* Enters a named namespace, opens a packet socket on its eth0, and fills in link->sll_ifindex. */
static int open_host(const char *name, struct sockaddr_ll *link)
{
	int folder = open("/run/netns", O_DIRECTORY), netns = openat(folder, name, O_RDONLY);
	int fd, room = 32 << 20;
	int in_flight = 32 << 10; /* bytes: fewer packets than the ring of a veth holds */

	if (netns < 0 || setns(netns, CLONE_NEWNET))
		err(EXIT_FAILURE, "cannot enter %s", name);
	close(netns);
	close(folder);

	link->sll_ifindex = (int)if_nametoindex("eth0");
	fd = socket(AF_PACKET, SOCK_DGRAM, 0);
	if (!link->sll_ifindex || fd < 0 || bind(fd, (struct sockaddr *)link, sizeof(*link)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &in_flight, sizeof(in_flight)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)))
		err(EXIT_FAILURE, "cannot open eth0 in %s", name);
	return fd;
}

static struct stream parse_stream(char **words)
{
	struct stream stream = {
		.family = strchr(words[0], ':') ? AF_INET6 : AF_INET,
		.hops = (uint8_t)parse_number(words[2], 0, FIRST_TTL),
		.bytes = parse_number(words[3], MIN_BYTES, MAX_BYTES),
	};

	if (inet_pton(stream.family, words[0], &stream.source) != 1 ||
	    inet_pton(stream.family, words[1], &stream.destination) != 1)
		errx(EXIT_FAILURE, "%s and %s are not addresses of one family", words[0], words[1]);
	return stream;
}

static void print_tally(const struct tally *tally)
{
	printf("{\"received\": %u, \"duplicated\": %u, \"reordered\": %u, \"marked\": %u, "
	       "\"corrupted\": %u, \"mangled\": %u, \"first_flip\": %zu, \"last_flip\": %zu}\n",
	       tally->received, tally->duplicated, tally->reordered, tally->marked,
	       tally->corrupted, tally->mangled, tally->first_flip, tally->last_flip);
}

int main(int argc, char **argv)
{
	struct sockaddr_ll link = {.sll_family = AF_PACKET, .sll_halen = ETH_ALEN};
	struct tally tally = {0};
	struct stream stream;
	union packet packet;
	unsigned long packets;
	int sender, receiver, quiet_ms;

	if (argc < 9 || argc > 10 || !ether_aton_r(argv[3], (struct ether_addr *)link.sll_addr)) {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	stream = parse_stream(argv + 4);
	packets = parse_number(argv[8], 1, MAX_PACKETS);
	quiet_ms = argc > 9 ? (int)parse_number(argv[9], 1, 10000) : 50;
	link.sll_protocol = htons(stream.family == AF_INET ? ETH_P_IP : ETH_P_IPV6);
	receiver = open_host(argv[2], &link);
	sender = open_host(argv[1], &link);

	for (uint32_t number = 0; number < packets; number++) {
		build(&packet, &stream, number, FIRST_TTL, IPTOS_ECN_ECT0);
		if (sendto(sender, &packet, stream.bytes, 0, (struct sockaddr *)&link,
			   sizeof(link)) < 0)
			err(EXIT_FAILURE, "cannot send");
		if (number % BURST == BURST - 1)
			drain(receiver, &stream, &tally, 0);
	}
	drain(receiver, &stream, &tally, quiet_ms);
	print_tally(&tally);
	return EXIT_SUCCESS;
}
