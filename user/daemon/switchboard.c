#include "daemon/switchboard.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"

/* Where several ports have a route to the peer, each gets this long to reach it. */
#define DIAL_TURN (1200 * MILLISECOND)

static struct tcp_service service_of(const struct interface *interface)
{
	return route_service(interface, connection_silence_limit(&interface->daemon->settings));
}

static int dial(struct connection *connection)
{
	uint32_t ports = connection->dial_ports;
	uint64_t turn_ends = ports & (ports - 1) ? clock_now() + DIAL_TURN : NEVER;

	loop_set_alarm(&connection->daemon->loop, &connection->alarm,
		       MIN(turn_ends, connection->deadline));
	return tether_dial(&connection->tether, connection->is_bound ? &connection->source : NULL,
			   &connection->route.peer, service_of(connection->route.interface));
}

int switchboard_dial_elsewhere(struct connection *connection, int error)
{
	struct interface **interface = &connection->route.interface;

	while (error && clock_now() < connection->deadline) {
		uint32_t bit = 1u << (*interface)->number;

		if (error != -ETIMEDOUT)
			connection->dial_ports &= ~bit;

		uint32_t others = connection->dial_ports & ~bit;
		uint32_t later = others & ~(bit - 1);

		if (!others)
			break;
		*interface = &connection->daemon->interfaces[__builtin_ctz(later ? later : others)];
		error = dial(connection);
	}
	return error;
}

int switchboard_dial(struct connection *connection)
{
	return switchboard_dial_elsewhere(connection, dial(connection));
}

static void on_accept(void *interface, int fd)
{
	connection_take(interface, fd);
}

int switchboard_listen(struct interface *interface)
{
	struct daemon *daemon = interface->daemon;
	uint16_t port = (uint16_t)daemon->settings.port;

	for (uint32_t i = 0; i < ARRAY_LENGTH(interface->peer_acceptors); i++) {
		int fd = tcp_bind(i ? 6 : 4, service_of(interface));

		if (fd == -EAFNOSUPPORT)
			continue;
		if (fd < 0)
			return FAIL(
				-fd,
				"cannot listen on TCP port %u of %s: %s; stop what uses it, or set "
				"another port on every host",
				port, interface->name, strerror(-fd));

		int error = acceptor_open(&interface->peer_acceptors[i], &daemon->loop, fd,
					  on_accept, interface);

		if (error)
			return error;
	}
	return 0;
}

void switchboard_stop_listening(struct interface *interface)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(interface->peer_acceptors); i++)
		acceptor_close(&interface->peer_acceptors[i]);
}
