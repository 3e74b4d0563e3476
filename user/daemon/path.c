#include "daemon/path.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"

#define RETRY_INTERVAL SECOND

int path_check(struct daemon *daemon, const struct mrc_address *peer)
{
	const struct interface *interface = &daemon->interface;
	struct address_text text = address_format(peer);
	struct route_info route;
	char other[IF_NAMESIZE] = "?";

	if (netlink_get_route(&daemon->netlink, peer, NULL,
			      address_is_link_local(peer) ? interface->index : 0, &route))
		return FAIL(ENETUNREACH,
			    "there is no route to %s; check the address, or add a route over %s",
			    text.text, interface->name);
	if (route.is_local)
		return FAIL(ENETUNREACH,
			    "%s is this host, and a QP can only connect to another; "
			    "scripts/lab makes two hosts on one machine",
			    text.text);
	if (route.ifindex == interface->index)
		return 0;
	if_indextoname(route.ifindex, other);
	return FAIL(ENETUNREACH,
		    "%s is reached over %s, but mroced serves %s; use an address on that network",
		    text.text, other, interface->name);
}

static bool find_neighbour(struct path *path, struct mrc_envelope *envelope)
{
	struct daemon *daemon = path->daemon;
	uint32_t ifindex = daemon->interface.index;
	struct route_info route;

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
