#include "daemon/refusal.h"

#include <string.h>

#include "base/address.h"
#include "base/error.h"
#include "core/datagram.h"

static uint32_t smallest_link_mtu(const struct connection *connection)
{
	return datagram_link_mtu(MRC_MIN_MTU, address_is_ipv4(&connection->route.peer) ? 4 : 6);
}

int refusal_from_socket(const struct connection *connection, int error)
{
	struct address_text peer = address_format(&connection->route.peer);
	uint32_t port = (uint32_t)connection->daemon->settings.port;

	if (error == -ECONNREFUSED)
		return FAIL(ECONNREFUSED,
			    "no daemon answers on TCP port %u of %s; start mroced there", port,
			    peer.text);
	if (error == -ETIMEDOUT && connection->state != CONNECTION_DIALLING)
		return FAIL(ETIMEDOUT,
			    "%s did not accept the connection in time; check that its "
			    "server and mroced are not stopped",
			    peer.text);
	if (error == -EPROTO)
		return FAIL(
			EPROTO,
			"cannot connect to TCP port %u of %s: %s; run the same mroce on both hosts",
			port, peer.text, error_message());
	if (connection->state != CONNECTION_DIALLING)
		return FAIL(ECONNREFUSED,
			    "%s hung up; check that the same mroced runs there, and try again",
			    peer.text);
	return FAIL(-error,
		    "cannot reach %s: %s; check the address and the link, and that TCP and "
		    "UDP port %u are let through",
		    peer.text, strerror(-error), port);
}

int refusal_from_peer(const struct connection *connection, uint8_t reason)
{
	struct address_text peer = address_format(&connection->route.peer);
	uint32_t port = connection->request->port;

	switch (reason) {
	case REASON_NO_LISTENER:
		return FAIL(ECONNREFUSED,
			    "nothing listens on port %u of %s; start the server there", port,
			    peer.text);
	case REASON_BUSY:
		return FAIL(ECONNREFUSED, "port %u of %s has too many requests waiting; try again",
			    port, peer.text);
	case REASON_UNSERVED_ADDRESS:
		return FAIL(EHOSTUNREACH,
			    "%s is not on an interface that its mroced serves; use an "
			    "address that is",
			    peer.text);
	case REASON_MTU:
		return FAIL(EMSGSIZE, "the link MTU of %s is too small; raise it to %u or more",
			    peer.text, smallest_link_mtu(connection));
	default:
		return FAIL(ECONNREFUSED, "the server on port %u of %s rejected the connection",
			    port, peer.text);
	}
}

int refusal_at_this_end(const struct connection *connection, uint8_t reason)
{
	const char *ifname = connection->route.interface->name;

	if (reason == REASON_MTU)
		return FAIL(EMSGSIZE,
			    "the MTU of %s or of the route is too small; raise it to %u or more",
			    ifname, smallest_link_mtu(connection));
	return FAIL(ENETUNREACH, "%s has no address of its own from which to reach %s; give it one",
		    ifname, address_format(&connection->route.peer).text);
}
