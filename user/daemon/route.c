#include "daemon/route.h"

#include "base/address.h"
#include "base/error.h"

static struct route_choice only(struct interface *interface)
{
	return (struct route_choice){interface, 1u << interface->number};
}

/* Any will do, but rather one that is up, and not link-local. */
static int pick_own_address(struct daemon *daemon, struct mrc_address *peer,
			    struct route_choice *choice)
{
	uint32_t best = 0;

	FOR_EACH_INTERFACE(interface, daemon) {
		for (uint32_t i = 0; i < interface->addresses.count; i++) {
			const struct mrc_address *address =
				&interface->addresses.entries[i].address;
			uint32_t merit =
				1u + !address_is_link_local(address) +
				2u * (interface->link.is_up && port_is_open(&interface->port));

			if (merit > best) {
				best = merit;
				*peer = *address;
				*choice = only(interface);
			}
		}
	}
	return best ? 0
		    : FAIL(ENETUNREACH, "%s has no address; give it one",
			   interface_names(daemon).text);
}

static int choose_local(struct daemon *daemon, struct mrc_address *peer,
			struct route_choice *choice)
{
	struct interface *owner = addresses_owner(daemon, peer);

	if (owner) {
		*choice = only(owner);
		return 0;
	}
	if (!address_is_loopback(peer))
		return FAIL(ENETUNREACH,
			    "%s is this host's, but not on %s, which mroced serves; use localhost",
			    address_format(peer).text, interface_names(daemon).text);
	return pick_own_address(daemon, peer, choice);
}

/* The best is one that works, then one with the longest prefix, and then the kernel's favourite. */
static struct route_choice compare_routes(struct daemon *daemon, const struct mrc_address *peer,
					  const struct interface *favourite, uint8_t least_prefix)
{
	struct route_choice choice = {0};
	uint32_t best = 0;

	FOR_EACH_INTERFACE(interface, daemon) {
		const struct link_address *source = addresses_pick(interface, peer);
		struct route_info route;
		struct route_match match;

		if (!port_is_open(&interface->port) ||
		    netlink_get_route_over(&daemon->netlink, peer, source ? &source->address : NULL,
					   interface->index, &route, &match) ||
		    match.prefix_length < least_prefix)
			continue;

		uint32_t merit = (uint32_t)interface_is_live(interface) << 16 |
				 (match.prefix_length + 1u) << 2 |
				 (uint32_t)!interface->is_drained << 1 | (interface == favourite);

		choice.ports |= 1u << interface->number;
		if (merit > best) {
			best = merit;
			choice.best = interface;
		}
	}
	return choice;
}

bool route_stays_here(struct daemon *daemon, const struct mrc_address *address)
{
	return address_is_loopback(address) || addresses_owner(daemon, address);
}

int route_choose(struct daemon *daemon, struct mrc_address *peer, struct route_choice *choice)
{
	struct address_text text = address_format(peer);
	struct route_info route;
	struct route_match elsewhere = {0};
	char other[IF_NAMESIZE] = "?";

	if (route_stays_here(daemon, peer))
		return choose_local(daemon, peer, choice);

	bool has_route = !netlink_get_route(&daemon->netlink, peer, &route);
	struct interface *favourite = has_route ? interface_by_index(daemon, route.ifindex) : NULL;

	if (has_route && route.is_local)
		return choose_local(daemon, peer, choice);
	/* A default route is no way to a network that another interface is on. */
	if (has_route && !favourite)
		netlink_get_route_over(&daemon->netlink, peer, NULL, route.ifindex,
				       &(struct route_info){0}, &elsewhere);
	*choice = compare_routes(daemon, peer, favourite, elsewhere.prefix_length);
	if (!choice->best && favourite && !port_is_open(&favourite->port))
		return FAIL(
			ENETUNREACH,
			"%s is reached over %s, which mroced cannot use now; see mroce port list",
			text.text, favourite->name);
	if (!choice->best && favourite)
		*choice = only(favourite);
	if (choice->best)
		return 0;
	if (!has_route)
		return FAIL(ENETUNREACH,
			    "there is no route to %s; check the address, or add a route over %s",
			    text.text, interface_names(daemon).text);
	if_indextoname(route.ifindex, other);
	return FAIL(ENETUNREACH,
		    "%s is reached over %s, but mroced serves %s; use an address on that network",
		    text.text, other, interface_names(daemon).text);
}

int route_choose_from(struct daemon *daemon, const struct mroce_path *source,
		      struct mrc_address *peer, struct route_choice *choice)
{
	struct mrc_address local = mrc_address_from_api(&source->local);
	struct interface *interface;
	struct route_match match;
	int error = interface_by_number(daemon, source->port, &interface);

	if (error)
		return error;
	if (!address_is_loopback(&local) && !addresses_include(interface, &local))
		return FAIL(EADDRNOTAVAIL, "%s is not an address of %s; mroce port list shows them",
			    address_format(&local).text, interface->name);
	if (route_stays_here(daemon, peer))
		return choose_local(daemon, peer, choice);
	if (address_is_loopback(&local) || address_is_ipv4(&local) != address_is_ipv4(peer) ||
	    !port_is_open(&interface->port) ||
	    netlink_get_route_over(&daemon->netlink, peer, &local, interface->index,
				   &(struct route_info){0}, &match) ||
	    !match.is_unicast)
		return FAIL(
			ENETUNREACH,
			"there is no route from %s to %s over %s; use another source, or add one",
			address_format(&local).text, address_format(peer).text, interface->name);
	*choice = only(interface);
	return 0;
}

bool route_is_served(struct route *route)
{
	struct daemon *daemon = route->interface->daemon;

	if (addresses_owner(daemon, &route->peer))
		route->local = route->peer;
	return addresses_owner(daemon, &route->local);
}

bool route_is_looped(const struct route *route)
{
	return address_equals(&route->local, &route->peer);
}

struct mroce_path route_describe(const struct route *route)
{
	return (struct mroce_path){route->interface->number, mrc_address_to_api(&route->local),
				   mrc_address_to_api(&route->peer)};
}

struct tcp_service route_service(const struct interface *interface, uint64_t silence_limit)
{
	return (struct tcp_service){interface->index, (uint16_t)interface->daemon->settings.port,
				    silence_limit};
}

int route_survey(struct daemon *daemon, const struct mrc_address *peer, struct route *route)
{
	struct route_choice choice;

	route->peer = *peer;

	int error = route_choose(daemon, &route->peer, &choice);

	if (error)
		return error;
	route->interface = choice.best;
	if (tcp_survey(&route->peer, route_service(choice.best, 0), &route->local, &route->mtu) ||
	    !route_is_served(route))
		return FAIL(ENETUNREACH,
			    "%s has no address of its own from which to reach %s; give it one",
			    choice.best->name, address_format(&route->peer).text);
	return 0;
}

struct mtu_choice route_mtu(const struct route *route)
{
	uint32_t version = address_is_ipv4(&route->peer) ? 4 : 6;
	struct mtu_choice choice = {(uint32_t)route->interface->daemon->settings.max_mtu,
				    "the max_mtu setting"};

	if (route_is_looped(route))
		return choice;
	choice = interface_mtu(route->interface, version);
	mtu_choice_limit(&choice, datagram_largest_mtu(route->mtu, version), "the route's MTU");
	return choice;
}
