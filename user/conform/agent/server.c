#include "server.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device.h"
#include "session.h"

#define DEFAULT_PORT "2768"
#define MAX_CONNECTIONS 64
#define SILENCE_S 30
#define PROBE_INTERVAL_S 5
#define ACCEPT_PAUSE_US 10000

static atomic_int connections;

static bool is_port(const char *text)
{
	return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

static bool resolve(const char *host, const char *port, struct sockaddr_storage *address)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
	struct addrinfo *found;
	struct in_addr ipv4;

	if (!is_port(port) || (!strchr(host, ':') && inet_pton(AF_INET, host, &ipv4) != 1) ||
	    getaddrinfo(host, port, &hints, &found))
		return false;
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

bool server_parse_address(const char *text, struct sockaddr_storage *address)
{
	char host[NI_MAXHOST];

	if (snprintf(host, sizeof(host), "%s", text) >= (int)sizeof(host))
		return false;

	char *colon = strchr(host, ':');
	char *bracket = strchr(host, ']');

	if (*host == '[' && bracket && (!bracket[1] || bracket[1] == ':')) {
		*bracket = '\0';
		return resolve(host + 1, bracket[1] ? bracket + 2 : DEFAULT_PORT, address);
	}
	if (!colon || colon != strrchr(host, ':'))
		return resolve(host, DEFAULT_PORT, address);
	*colon = '\0';
	return resolve(host, colon + 1, address);
}

uint16_t server_port(const struct sockaddr_storage *address)
{
	return ntohs(address->ss_family == AF_INET6
			     ? ((const struct sockaddr_in6 *)address)->sin6_port
			     : ((const struct sockaddr_in *)address)->sin_port);
}

static int set_option(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value));
}

int server_listen(struct sockaddr_storage *address)
{
	bool is_ipv6 = address->ss_family == AF_INET6;
	socklen_t length = is_ipv6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
	int listener = socket(address->ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (listener < 0)
		return -1;
	if (set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    (is_ipv6 && set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
	    bind(listener, (struct sockaddr *)address, length) || listen(listener, SOMAXCONN) ||
	    getsockname(listener, (struct sockaddr *)address, &length)) {
		close(listener);
		return -1;
	}
	return listener;
}

/* A tester that vanishes, or stops reading, must not keep its objects for ever. */
static void tune(int socket)
{
	set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_INTERVAL_S);
	set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_INTERVAL_S);
	set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_S * 1000);
}

static void *serve(void *session)
{
	session_serve(session);
	free(session);
	connections--;
	return NULL;
}

static bool start_session(int socket, const struct sockaddr_storage *peer,
			  struct ibv_device *device)
{
	struct sockaddr_storage local = {0};
	socklen_t length = sizeof(local);
	pthread_t thread;

	if (getsockname(socket, (struct sockaddr *)&local, &length))
		return false;

	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return false;
	session->socket = socket;
	session->tester = gid_of_socket(peer);
	session->reached = gid_of_socket(&local);
	session->device = device;
	tune(socket);
	if (pthread_create(&thread, NULL, serve, session)) {
		free(session);
		return false;
	}
	pthread_detach(thread);
	return true;
}

static void turn_away(int socket)
{
	static const char answer[] = "error errno=EDQUOT the agent has too many connections\n";

	send(socket, answer, strlen(answer), MSG_NOSIGNAL | MSG_DONTWAIT);
	close(socket);
}

void server_run(int listener, struct ibv_device *device)
{
	for (;;) {
		struct sockaddr_storage peer = {0};
		socklen_t length = sizeof(peer);
		int socket = accept(listener, (struct sockaddr *)&peer, &length);

		if (socket < 0) {
			usleep(ACCEPT_PAUSE_US);
		} else if (++connections > MAX_CONNECTIONS ||
			   !start_session(socket, &peer, device)) {
			connections--;
			turn_away(socket);
		}
	}
}
