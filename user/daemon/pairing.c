#include "daemon/pairing.h"

#include "base/address.h"
#include "base/error.h"

static bool is_set(const struct mrc_address *address)
{
	return !address_equals(address, &(struct mrc_address){0});
}

void pairing_list_ports(const struct route *route, struct port_list *ports)
{
	const struct daemon *daemon = route->interface->daemon;

	*ports = (struct port_list){.count = daemon->interface_count,
				    .carrier = (uint8_t)route->interface->number};
	FOR_EACH_INTERFACE(interface, daemon) {
		const struct link_address *own = addresses_pick(interface, &route->local);

		if (own && interface_mtu(interface, address_is_ipv4(&route->local) ? 4 : 6).mtu)
			ports->addresses[interface->number] = own->address;
	}
}

static bool repeats_an_address(const struct port_list *ports)
{
	for (uint32_t i = 0; i < ports->count; i++) {
		for (uint32_t j = 0; j < i; j++) {
			if (is_set(&ports->addresses[i]) &&
			    address_equals(&ports->addresses[i], &ports->addresses[j]))
				return true;
		}
	}
	return false;
}

/* The routes rule out more: whatever is this host's, a group's or a whole subnet's. */
static bool could_be_a_port(const struct route *route, const struct mrc_address *address)
{
	return is_set(address) && addresses_are_alike(address, &route->peer) &&
	       !address_is_loopback(address) && !addresses_owner(route->interface->daemon, address);
}

static struct reach find_reach(const struct interface *interface, const struct link_address *own,
			       const struct mrc_address *peer)
{
	struct route_info route;
	struct route_match match;

	if (interface->link.is_up &&
	    !netlink_get_route_over(&interface->daemon->netlink, peer, &own->address,
				    interface->index, &route, &match)) {
		uint8_t kind = match.is_direct ? REACH_DIRECT : REACH_ROUTED;

		return match.is_unicast ? (struct reach){kind, match.prefix_length}
					: (struct reach){REACH_NONE, 0};
	}
	if (interface->link.has_carrier)
		return (struct reach){REACH_NONE, 0};
	/* Its routes may come back with its link. */
	return addresses_share_subnet(own, peer) ? (struct reach){REACH_DIRECT, own->prefix_length}
						 : (struct reach){REACH_UNKNOWN, 0};
}

static void survey_routes(const struct route *route, const struct port_list *peer,
			  struct wiring_survey *survey)
{
	FOR_EACH_INTERFACE(interface, route->interface->daemon) {
		const struct link_address *own = addresses_pick(interface, &route->local);

		for (uint32_t i = 0; own && i < peer->count; i++) {
			if (could_be_a_port(route, &peer->addresses[i]))
				survey->reach[interface->number][i] =
					find_reach(interface, own, &peer->addresses[i]);
		}
	}
}

static void add_pair(struct pairing_plan *plan, const struct route *route, uint8_t remote_port)
{
	struct mtu_choice mtu = route_mtu(route);

	if (plan->count && !mtu.mtu && !plan->is_exact)
		return;
	mtu_choice_limit(&plan->mtu, mtu.mtu, mtu.reason);
	plan->routes[plan->count] = *route;
	plan->remote_ports[plan->count++] = remote_port;
}

static void begin_plan(struct pairing_plan *plan, bool is_exact)
{
	plan->count = 0;
	plan->mtu = (struct mtu_choice){UINT32_MAX, NULL};
	plan->is_exact = is_exact;
}

static void find_route_mtu(struct route *route)
{
	struct mrc_address unused;

	if (route->interface->link.is_up)
		tcp_survey(&route->peer, route_service(route->interface, 0), &unused, &route->mtu);
}

void pairing_plan(const struct route *route, const struct port_list *peer,
		  struct pairing_plan *plan)
{
	struct daemon *daemon = route->interface->daemon;
	struct wiring_survey survey = {.first = {(uint8_t)route->interface->number, peer->carrier}};
	struct wire wires[MAX_PORT_PAIRS];
	struct port_list own;

	begin_plan(plan, false);
	add_pair(plan, route, peer->carrier);
	if (route_is_looped(route) || daemon->interface_count * peer->count <= 1)
		return;
	pairing_list_ports(route, &own);
	survey.is_ambiguous = repeats_an_address(&own) || repeats_an_address(peer) ||
			      address_is_link_local(&route->peer);
	survey_routes(route, peer, &survey);
	for (uint32_t i = 1, count = wiring_plan(daemon->wiring, &survey, wires); i < count; i++) {
		struct route other = {&daemon->interfaces[wires[i].local],
				      own.addresses[wires[i].local],
				      peer->addresses[wires[i].remote], UINT32_MAX};

		find_route_mtu(&other);
		add_pair(plan, &other, wires[i].remote);
	}
}

static int read_path(struct daemon *daemon, const struct mroce_path *path, struct route *route)
{
	*route = (struct route){NULL, mrc_address_from_api(&path->local),
				mrc_address_from_api(&path->peer), UINT32_MAX};

	int error = interface_by_number(daemon, path->port, &route->interface);

	if (error)
		return error;

	const struct link_address *own = addresses_find(route->interface, &route->local);
	struct address_text local = address_format(&route->local);
	struct address_text peer = address_format(&route->peer);

	if (!own)
		return FAIL(EADDRNOTAVAIL, "%s is not an address of %s; mroce port list shows them",
			    local.text, route->interface->name);
	if (address_is_ipv4(&route->local) != address_is_ipv4(&route->peer))
		return FAIL(EINVAL, "%s and %s are of different IP versions; give a path only one",
			    local.text, peer.text);
	if (address_is_loopback(&route->peer) || addresses_owner(daemon, &route->peer))
		return route_survey(daemon, &route->peer, route);
	if (!is_set(&route->peer) ||
	    find_reach(route->interface, own, &route->peer).kind == REACH_NONE)
		return FAIL(ENETUNREACH,
			    "there is no route to %s over %s; check the address, or add a route",
			    peer.text, route->interface->name);
	find_route_mtu(route);
	return 0;
}

/* All ways to this host are the same. */
static bool has_pair(const struct pairing_plan *plan, const struct route *route)
{
	for (const struct route *other = plan->routes; other < plan->routes + plan->count;
	     other++) {
		if (route_is_looped(route) || (other->interface == route->interface &&
					       address_equals(&other->local, &route->local) &&
					       address_equals(&other->peer, &route->peer)))
			return true;
	}
	return false;
}

int pairing_plan_exactly(struct daemon *daemon, const struct mroce_path *paths, uint32_t count,
			 struct pairing_plan *plan)
{
	_Static_assert(MROCE_MAX_PATHS <= MAX_PORT_PAIRS, "each path is a pair");

	bool has_live_one = false;

	begin_plan(plan, true);
	if (count > MROCE_MAX_PATHS)
		return FAIL(EINVAL, "a QP can have %d paths at most, not %u", MROCE_MAX_PATHS,
			    count);
	for (uint32_t i = 0; i < count; i++) {
		struct route route;
		int error = read_path(daemon, &paths[i], &route);

		if (error)
			return error;
		if (i && route_is_looped(&route) != route_is_looped(plan->routes))
			return FAIL(EINVAL, "some paths lead to this host and some to another; "
					    "give a QP one peer");
		has_live_one |= route_is_looped(&route) || interface_is_live(route.interface);
		if (!has_pair(plan, &route))
			add_pair(plan, &route, UNNUMBERED_PORT);
	}
	return has_live_one ? 0
			    : FAIL(ENETDOWN, "the port of every path is down; see mroce port list");
}
