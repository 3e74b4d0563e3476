#include "peer.h"

#include <err.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

uint64_t peer_number(const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || value < least || value > most)
		errx(EXIT_FAILURE, "'%s' is not a number from %ju to %ju", text, (uintmax_t)least,
		     (uintmax_t)most);
	return value;
}

static struct addrinfo *resolve(const char *address, const char *port)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	struct addrinfo *found;

	peer_number(port, 1, UINT16_MAX);
	if (getaddrinfo(address, port, &hints, &found))
		errx(EXIT_FAILURE, "'%s' is not an IP address", address);
	return found;
}

static int open_socket(int family)
{
	const int on = 1;
	int fd = socket(family, SOCK_STREAM, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		err(EXIT_FAILURE, "cannot open a socket");
	return fd;
}

int peer_accept(const char *address, const char *port)
{
	struct addrinfo *local = resolve(address, port);
	int listener = open_socket(local->ai_family), fd;

	if (bind(listener, local->ai_addr, local->ai_addrlen) || listen(listener, 1))
		err(EXIT_FAILURE, "cannot listen on %s, port %s", address, port);
	freeaddrinfo(local);
	peer_limit_time(0);
	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot accept");
	close(listener);
	return fd;
}

int peer_connect(const char *address, const char *port)
{
	struct addrinfo *remote = resolve(address, port);
	int fd = open_socket(remote->ai_family);

	peer_limit_time(0);
	if (connect(fd, remote->ai_addr, remote->ai_addrlen))
		err(EXIT_FAILURE, "cannot connect to %s, port %s", address, port);
	freeaddrinfo(remote);
	return fd;
}

void peer_send(int fd, const void *data, size_t bytes)
{
	if (send(fd, data, bytes, MSG_NOSIGNAL) != (ssize_t)bytes)
		err(EXIT_FAILURE, "cannot send");
}

void peer_receive(int fd, void *data, size_t bytes)
{
	if (recv(fd, data, bytes, MSG_WAITALL) != (ssize_t)bytes)
		errx(EXIT_FAILURE, "the other end has gone");
}

static void give_up(int number)
{
	static const char message[] = "the other end took too long\n";

	(void)number;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

void peer_limit_time(uint64_t milliseconds)
{
	signal(SIGALRM, give_up);
	alarm((unsigned int)(milliseconds / 1000) + PATIENCE_S);
}
