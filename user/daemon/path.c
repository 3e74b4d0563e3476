#include "daemon/path.h"

#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "io/vlan.h"

#define RETRY_INTERVAL SECOND

static bool find_route(struct path *path, struct mrc_envelope *envelope)
{
	const struct interface *interface = path->interface;
	struct netlink *netlink = &interface->daemon->netlink;
	struct route_info route;
	struct route_match match;
	bool is_stale = false;

	if (address_equals(&envelope->source, &envelope->dest))
		return true;
	if (!port_is_open(&interface->port) ||
	    netlink_get_route_over(netlink, &envelope->dest, &envelope->source, interface->index,
				   &route, &match))
		return false;
	path->neighbour = route.next_hop;
	path->is_unicast = match.is_unicast;
	if (!port_needs_neighbours(&interface->port))
		return true;

	bool is_known = !netlink_get_neighbour(netlink, interface->index, &path->neighbour,
					       &envelope->dest_mac, &is_stale);

	/* The kernel never sees our packets, so it would not look by itself, at first or again. */
	if (!is_known || is_stale)
		netlink_solicit_neighbour(netlink, interface->index, &path->neighbour);
	return is_known;
}

static void set_retry(struct path *path, uint64_t interval)
{
	loop_set_alarm(&path->interface->daemon->loop, &path->retry,
		       interval == NEVER ? NEVER : clock_now() + interval);
}

static void refresh(struct path *path)
{
	struct next_hop *next_hop = &path->next_hop;
	struct path_follower *follower;

	next_hop->envelope.source_mac = path->interface->link.mac;
	next_hop->envelope.vlan =
		path->interface->parent ? vlan_tag(&path->interface->link.vlan, &next_hop->envelope)
					: (struct mrc_vlan_tag){0};
	next_hop->is_known = find_route(path, &next_hop->envelope);
	path->mtu = interface_mtu(path->interface, next_hop->envelope.ip_version).mtu;
	set_retry(path, next_hop->is_known ? NEVER : RETRY_INTERVAL);
	LIST_FOREACH(follower, &path->followers, link)
		follower->on_change(follower);
}

static void on_retry(struct alarm *alarm)
{
	refresh(CONTAINER_OF(alarm, struct path, retry));
}

static struct path *create(const struct route *route)
{
	struct daemon *daemon = route->interface->daemon;
	struct path *path = calloc(1, sizeof(*path));

	if (!path)
		return NULL;
	path->interface = route->interface;
	path->retry.on_due = on_retry;
	path->next_hop.port = (uint8_t)route->interface->number;
	path->next_hop.envelope = (struct mrc_envelope){
		.source = route->local,
		.dest = route->peer,
		.dest_port = (uint16_t)daemon->settings.port,
		.ip_version = address_is_ipv4(&route->peer) ? 4 : 6,
		.traffic_class = (uint8_t)(daemon->settings.data_dscp << 2 | MRC_ECN_ECT0),
	};
	LIST_INSERT_HEAD(&daemon->paths, path, link);
	refresh(path);
	return path;
}

static int create_for(const struct route *route, struct tenant *payer, struct path **created)
{
	struct bill bill = {0};

	if (payer)
		bill_open(&bill, payer);

	int error = payer ? bill_charge(&bill, RESOURCE_PATHS, 1) : 0;

	if (!error && !(*created = create(route)))
		error = FAIL(ENOMEM, "the daemon is out of memory");
	if (error)
		bill_close(&bill);
	else
		(*created)->bill = bill;
	return error;
}

int path_get(const struct route *route, struct tenant *payer, struct path **found)
{
	struct path *path;

	LIST_FOREACH(path, &route->interface->daemon->paths, link) {
		if (path->interface == route->interface &&
		    address_equals(&path->next_hop.envelope.dest, &route->peer) &&
		    address_equals(&path->next_hop.envelope.source, &route->local))
			break;
	}

	int error = path ? 0 : create_for(route, payer, &path);

	if (error)
		return error;
	path->users++;
	*found = path;
	return 0;
}

void path_put(struct path *path)
{
	if (!path || --path->users)
		return;
	set_retry(path, NEVER);
	bill_close(&path->bill);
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
