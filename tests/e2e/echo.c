/*
 * echo serve udp|tcp PORT
 * echo udp|tcp ADDRESS PORT BYTES...
 *
 * Ordinary traffic, through the kernel's sockets. The client sends one message of each length,
 * and succeeds if they all come back unchanged. Datagrams may be fragmented.
 */
#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_BYTES 65000
#define SERVER_SECONDS 300
#define CLIENT_SECONDS 30

static char sent[MAX_BYTES];
static char received[MAX_BYTES + 1];

static ssize_t must(ssize_t result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

static struct addrinfo *look_up(const char *protocol, const char *address, const char *port)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
				 .ai_socktype = strcmp(protocol, "tcp") ? SOCK_DGRAM : SOCK_STREAM};
	struct addrinfo *found;

	if (getaddrinfo(address, port, &hints, &found))
		errx(EXIT_FAILURE, "%s and %s are not an address and a port", address, port);
	return found;
}

static void serve_stream(int fd)
{
	for (ssize_t length; (length = recv(fd, received, sizeof(received), 0)) > 0;)
		must(send(fd, received, (size_t)length, 0), "send");
	close(fd);
}

static void serve_datagram(int fd)
{
	struct sockaddr_in6 from;
	socklen_t bytes = sizeof(from);
	ssize_t length =
		must(recvfrom(fd, received, sizeof(received), 0, &from, &bytes), "recvfrom");

	must(sendto(fd, received, (size_t)length, 0, &from, bytes), "sendto");
}

static void serve(const struct addrinfo *own)
{
	int fd = (int)must(socket(own->ai_family, own->ai_socktype, 0), "socket");

	must(bind(fd, own->ai_addr, own->ai_addrlen), "bind");
	if (own->ai_socktype == SOCK_STREAM)
		must(listen(fd, 1), "listen");
	warnx("serving");
	for (alarm(SERVER_SECONDS);;) {
		if (own->ai_socktype == SOCK_STREAM)
			serve_stream((int)must(accept(fd, NULL, NULL), "accept"));
		else
			serve_datagram(fd);
	}
}

static void exchange(int fd, int type, size_t bytes)
{
	if (!bytes || bytes > MAX_BYTES)
		errx(EXIT_FAILURE, "a message has 1 to %d bytes", MAX_BYTES);
	arc4random_buf(sent, bytes);
	must(send(fd, sent, bytes, 0), "send");

	ssize_t length = type == SOCK_STREAM ? recv(fd, received, bytes, MSG_WAITALL)
					     : recv(fd, received, sizeof(received), 0);

	if ((size_t)must(length, "recv") != bytes || memcmp(sent, received, bytes) != 0)
		errx(EXIT_FAILURE, "a message of %zu bytes came back changed", bytes);
}

static void ask(const struct addrinfo *peer, char **lengths)
{
	int fd = (int)must(socket(peer->ai_family, peer->ai_socktype, 0), "socket");

	alarm(CLIENT_SECONDS);
	must(connect(fd, peer->ai_addr, peer->ai_addrlen), "connect");
	for (; *lengths; lengths++)
		exchange(fd, peer->ai_socktype, strtoul(*lengths, NULL, 10));
}

int main(int argc, char **argv)
{
	if (argc < 4 || (argc == 4) != !strcmp(argv[1], "serve"))
		errx(EXIT_FAILURE,
		     "usage: echo serve udp|tcp PORT, or udp|tcp ADDRESS PORT BYTES...");

	struct addrinfo *end =
		argc == 4 ? look_up(argv[2], "::", argv[3]) : look_up(argv[1], argv[2], argv[3]);

	if (argc == 4)
		serve(end);
	else
		ask(end, argv + 4);
	freeaddrinfo(end);
	return 0;
}
