/*
 * probe ADDRESS [FIELD=NUMBER]...
 *
 * Sends one MetaRoCE packet from a plain UDP socket, and prints the replies that it was told to
 * expect as JSON. It shares no code with mroce, so the two cannot agree on a mistake.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/udp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <zlib.h>

#define HEADER_BYTES 32 /* the base header, and a METH or SAETH */
#define CRC_BYTES 4
#define CRC_RESIDUE 0x2144df1c
#define MAX_PAYLOAD 8192
#define REPLY_TIMEOUT_S 10

/* X(name, default): a Send Last that asks for an acknowledgment. */
#define FIELDS(X)                                                  \
	X(port, 2766)                                              \
	X(opcode, 0xc4)                                            \
	X(version, 0)                                              \
	X(flow, 0)                                                 \
	X(dest_qp, 2)                                              \
	X(source_qp, 3)                                            \
	X(fsn, 0)                                                  \
	X(msn, 0)                                                  \
	X(pad, 0)                                                  \
	X(payload, 64)                                             \
	X(cut, 0)	/* keep this many bytes before the mCRC */ \
	X(crc_error, 0) /* bits to flip in the mCRC */             \
	X(replies, 0)

#define DECLARE(name, value) static uint32_t name = value;
FIELDS(DECLARE)

static void assign(char *word)
{
	const char *key = strsep(&word, "=");
	uint32_t *field = NULL;

#define FIND(name, value) field = strcmp(key, #name) ? field : &(name);
	FIELDS(FIND)
	if (!field || !word)
		errx(EXIT_FAILURE, "'%s' is not FIELD=NUMBER", key);
	*field = (uint32_t)strtoul(word, NULL, 0);
}

static void put(uint8_t *bytes, size_t length, uint32_t value)
{
	for (; length--; value >>= 8)
		bytes[length] = (uint8_t)value;
}

static uint32_t get(const uint8_t *bytes, size_t length)
{
	uint32_t value = 0;

	while (length--)
		value = value << 8 | *bytes++;
	return value;
}

static size_t build(uint8_t *packet)
{
	uint32_t length = cut ? cut : HEADER_BYTES + payload;

	if (length > HEADER_BYTES + MAX_PAYLOAD)
		errx(EXIT_FAILURE, "the packet is too long");
	put(packet, 1, opcode);
	put(packet + 2, 2, version << 12 | flow);
	put(packet + 4, 4, dest_qp);
	put(packet + 8, 4, source_qp);
	put(packet + 12, 2, fsn);
	put(packet + 17, 1, 0x80 | pad);
	put(packet + 22, 2, msn);
	put(packet + length, CRC_BYTES,
	    __builtin_bswap32((uint32_t)crc32(0, packet, length) ^ crc_error));
	return length + CRC_BYTES;
}

static int dscp_of(const struct msghdr *message)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header)
		errx(EXIT_FAILURE, "the reply has no traffic class");
	if (header->cmsg_level == IPPROTO_IP)
		return *CMSG_DATA(header) >> 2;
	return *(const int *)CMSG_DATA(header) >> 2;
}

static void print_reply(int fd)
{
	uint8_t reply[256];
	_Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {.msg_iov = &(struct iovec){reply, sizeof(reply)},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	ssize_t length = recvmsg(fd, &message, 0);

	if (length < HEADER_BYTES + CRC_BYTES)
		errx(EXIT_FAILURE, "no whole reply came to port %u", port);
	printf("{\"crc_is_right\": %s, \"opcode\": %u, \"flow\": %u, \"dest_qp\": %u, "
	       "\"source_qp\": %u, \"cumulative_fsn\": %u, \"max_fsn\": %u, \"status\": %u, "
	       "\"cdmsn\": %u, \"dscp\": %d}\n",
	       crc32(0, reply, (uInt)length) == CRC_RESIDUE ? "true" : "false", get(reply, 1),
	       get(reply + 2, 2), get(reply + 4, 4), get(reply + 8, 4), get(reply + 14, 2),
	       get(reply + 16, 2), get(reply + 18, 1), get(reply + 20, 2), dscp_of(&message));
}

/* With no host, the address to listen on. */
static struct addrinfo *resolve(const char *host, int family)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_PASSIVE,
				 .ai_family = family,
				 .ai_socktype = SOCK_DGRAM};
	struct addrinfo *address;
	char service[16];

	snprintf(service, sizeof(service), "%u", port);
	if (getaddrinfo(host, service, &hints, &address))
		errx(EXIT_FAILURE, "the first argument is not an address");
	return address;
}

/* Not the socket that sends: a reply goes to the protocol's port, wherever the packet came from. */
static int listen_for_replies(int family)
{
	struct timeval timeout = {.tv_sec = REPLY_TIMEOUT_S};
	struct addrinfo *any = resolve(NULL, family);
	int fd = socket(family, SOCK_DGRAM, 0);
	int on = 1;

	/* The protocol allows a checksum of zero over IPv6 too. */
	setsockopt(fd, IPPROTO_UDP, UDP_NO_CHECK6_RX, &on, sizeof(on));
	if (family == AF_INET)
		setsockopt(fd, IPPROTO_IP, IP_RECVTOS, &on, sizeof(on));
	else
		setsockopt(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, &on, sizeof(on));
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    bind(fd, any->ai_addr, any->ai_addrlen))
		err(EXIT_FAILURE, "cannot listen on port %u", port);
	freeaddrinfo(any);
	return fd;
}

int main(int argc, char **argv)
{
	static uint8_t packet[HEADER_BYTES + MAX_PAYLOAD + CRC_BYTES];

	if (argc < 2)
		errx(EXIT_FAILURE, "usage: probe ADDRESS [FIELD=NUMBER]...");
	for (int i = 2; i < argc; i++)
		assign(argv[i]);

	struct addrinfo *peer = resolve(argv[1], AF_UNSPEC);
	int listener = replies ? listen_for_replies(peer->ai_family) : -1;
	int fd = socket(peer->ai_family, SOCK_DGRAM, 0);

	if (sendto(fd, packet, build(packet), 0, peer->ai_addr, peer->ai_addrlen) < 0)
		err(EXIT_FAILURE, "cannot send");
	freeaddrinfo(peer);
	while (replies--)
		print_reply(listener);
	return EXIT_SUCCESS;
}
