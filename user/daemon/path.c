#include "daemon/path.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "io/tcp.h"

#define RETRY_INTERVAL SECOND

struct own_address {
	struct mrc_address address;
	bool is_found;
};

static bool is_own(struct daemon *daemon, const struct mrc_address *address)
{
	return maps_has_address(&daemon->maps,
				&(struct mrc_local_address){daemon->interface.index, *address});
}

static void pick_address(void *context, const struct mrc_address *address)
{
	struct own_address *own = context;

	if (!own->is_found ||
	    (address_is_link_local(&own->address) && !address_is_link_local(address)))
		*own = (struct own_address){*address, true};
}

static int check_local(struct daemon *daemon, struct mrc_address *peer)
{
	const struct interface *interface = &daemon->interface;
	struct own_address own = {0};

	if (is_own(daemon, peer))
		return 0;
	if (!address_is_loopback(peer))
		return FAIL(ENETUNREACH,
			    "%s is this host's, but not on %s, which mroced serves; use localhost",
			    address_format(peer).text, interface->name);
	netlink_list_addresses(&daemon->netlink, interface->index, pick_address, &own);
	if (!own.is_found)
		return FAIL(ENETUNREACH, "%s has no address; give it one", interface->name);
	*peer = own.address;
	return 0;
}

int path_check(struct daemon *daemon, struct mrc_address *peer)
{
	const struct interface *interface = &daemon->interface;
	struct address_text text = address_format(peer);
	struct route_info route;
	char other[IF_NAMESIZE] = "?";

	if (address_is_loopback(peer) || is_own(daemon, peer))
		return check_local(daemon, peer);
	if (netlink_get_route(&daemon->netlink, peer, NULL,
			      address_is_link_local(peer) ? interface->index : 0, &route))
		return FAIL(ENETUNREACH,
			    "there is no route to %s; check the address, or add a route over %s",
			    text.text, interface->name);
	if (route.is_local)
		return check_local(daemon, peer);
	if (route.ifindex == interface->index)
		return 0;
	if_indextoname(route.ifindex, other);
	return FAIL(ENETUNREACH,
		    "%s is reached over %s, but mroced serves %s; use an address on that network",
		    text.text, other, interface->name);
}

bool path_is_served(struct daemon *daemon, struct route *route)
{
	if (is_own(daemon, &route->peer))
		route->local = route->peer;
	return is_own(daemon, &route->local);
}

int path_survey(struct daemon *daemon, const struct mrc_address *peer, struct route *route)
{
	struct tcp_service service = {daemon->interface.index, (uint16_t)daemon->settings.port, 0};

	route->peer = *peer;

	int error = path_check(daemon, &route->peer);

	if (error)
		return error;
	if (tcp_survey(&route->peer, service, &route->local, &route->mtu) ||
	    !path_is_served(daemon, route))
		return FAIL(ENETUNREACH,
			    "%s has no address of its own from which to reach %s; give it one",
			    daemon->interface.name, address_format(&route->peer).text);
	return 0;
}

struct mtu_choice path_mtu_choice(const struct daemon *daemon, const struct route *route)
{
	uint32_t version = address_is_ipv4(&route->peer) ? 4 : 6;
	struct mtu_choice choice = {(uint32_t)daemon->settings.max_mtu, "the max_mtu setting"};

	if (address_equals(&route->local, &route->peer))
		return choice;
	choice = interface_mtu(daemon, version);
	mtu_choice_limit(&choice, datagram_largest_mtu(route->mtu, version), "the route's MTU");
	return choice;
}

static bool find_neighbour(struct path *path, struct mrc_envelope *envelope)
{
	struct daemon *daemon = path->daemon;
	uint32_t ifindex = daemon->interface.index;
	struct route_info route;

	if (address_equals(&envelope->source, &envelope->dest))
		return true;
	if (netlink_get_route(&daemon->netlink, &envelope->dest, &envelope->source, ifindex,
			      &route) ||
	    route.ifindex != ifindex)
		return false;
	path->neighbour = route.next_hop;
	if (!netlink_get_neighbour(&daemon->netlink, ifindex, &path->neighbour,
				   &envelope->dest_mac))
		return true;
	/* The kernel never sees our packets, so it would not look by itself. */
	netlink_solicit_neighbour(&daemon->netlink, ifindex, &path->neighbour);
	return false;
}

static void refresh(struct path *path)
{
	struct daemon *daemon = path->daemon;
	struct next_hop next_hop = path->next_hop;

	next_hop.envelope.source_mac = daemon->interface.link.mac;
	next_hop.is_known =
		!port_needs_neighbours(&daemon->port) || find_neighbour(path, &next_hop.envelope);
	loop_set_alarm(&daemon->loop, &path->retry,
		       next_hop.is_known ? NEVER : clock_now() + RETRY_INTERVAL);
	engine_lock(&daemon->engine);
	path->next_hop = next_hop;
	engine_unlock(&daemon->engine);
}

static void on_retry(struct alarm *alarm)
{
	refresh(CONTAINER_OF(alarm, struct path, retry));
}

int path_get(struct daemon *daemon, const struct mrc_address *local, const struct mrc_address *peer,
	     struct path **found)
{
	struct path *path;

	LIST_FOREACH(path, &daemon->paths, link) {
		if (address_equals(&path->next_hop.envelope.dest, peer) &&
		    address_equals(&path->next_hop.envelope.source, local))
			break;
	}
	if (!path) {
		path = calloc(1, sizeof(*path));
		if (!path)
			return FAIL(ENOMEM, "the daemon is out of memory");
		path->daemon = daemon;
		path->retry.on_due = on_retry;
		path->next_hop.envelope = (struct mrc_envelope){
			.source = *local,
			.dest = *peer,
			.dest_port = (uint16_t)daemon->settings.port,
			.ip_version = address_is_ipv4(peer) ? 4 : 6,
			.traffic_class = (uint8_t)(daemon->settings.data_dscp << 2 | MRC_ECN_ECT0),
		};
		LIST_INSERT_HEAD(&daemon->paths, path, link);
		refresh(path);
	}
	path->users++;
	*found = path;
	return 0;
}

void path_put(struct path *path)
{
	if (!path || --path->users)
		return;
	loop_set_alarm(&path->daemon->loop, &path->retry, NEVER);
	LIST_REMOVE(path, link);
	free(path);
}

void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour)
{
	struct path *path;

	LIST_FOREACH(path, &daemon->paths, link) {
		if (!neighbour || address_equals(&path->neighbour, neighbour))
			refresh(path);
	}
}
