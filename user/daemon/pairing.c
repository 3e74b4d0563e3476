#include "daemon/pairing.h"

#include "base/address.h"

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

	if (plan->count && !mtu.mtu)
		return;
	mtu_choice_limit(&plan->mtu, mtu.mtu, mtu.reason);
	plan->routes[plan->count] = *route;
	plan->remote_ports[plan->count++] = remote_port;
}

void pairing_plan(const struct route *route, const struct port_list *peer,
		  struct pairing_plan *plan)
{
	struct daemon *daemon = route->interface->daemon;
	struct wiring_survey survey = {.first = {(uint8_t)route->interface->number, peer->carrier}};
	struct wire wires[MAX_PORT_PAIRS];
	struct port_list own;

	plan->count = 0;
	plan->mtu = (struct mtu_choice){UINT32_MAX, NULL};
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
		struct mrc_address unused;

		if (other.interface->link.is_up)
			tcp_survey(&other.peer, route_service(other.interface, 0), &unused,
				   &other.mtu);
		add_pair(plan, &other, wires[i].remote);
	}
}
