#include "daemon/port_info.h"

#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/route.h"

enum address_rank {
	RANK_IPV4,
	RANK_IPV6,
	RANK_LINK_LOCAL,
	RANKS,
};

static enum address_rank rank_of(const struct mrc_address *address)
{
	if (address_is_ipv4(address))
		return RANK_IPV4;
	return address_is_link_local(address) ? RANK_LINK_LOCAL : RANK_IPV6;
}

static void list_addresses(const struct address_list *list, struct mroce_port_info *info)
{
	for (uint32_t rank = 0; rank < RANKS; rank++) {
		for (uint32_t i = 0; i < list->count; i++) {
			const struct mrc_address *address = &list->entries[i].address;

			if (rank_of(address) == rank &&
			    info->address_count < ARRAY_LENGTH(info->addresses))
				info->addresses[info->address_count++] =
					mrc_address_to_api(address);
		}
	}
}

static enum mroce_port_state state_of(const struct interface *interface)
{
	if (!interface_is_live(interface))
		return MROCE_PORT_DOWN;
	return interface->is_drained ? MROCE_PORT_DRAINED : MROCE_PORT_READY;
}

static struct mroce_port_info describe(const struct interface *interface)
{
	struct mroce_port_info info = {
		.port_count = interface->daemon->interface_count,
		.state = state_of(interface),
		.ifindex = interface->index,
		.rate = interface_rate(interface),
	};

	snprintf(info.interface, sizeof(info.interface), "%s", interface->name);
	memcpy(info.mac, &interface->link.mac, sizeof(info.mac));
	list_addresses(&interface->addresses, &info);

	struct mrc_address first = mrc_address_from_api(&info.addresses[0]);

	info.mtu = interface_mtu(interface, !info.address_count || address_is_ipv4(&first) ? 4 : 6)
			   .mtu;
	return info;
}

int port_info_query(struct call *call)
{
	struct interface *interface;
	int error =
		interface_by_number(call->client->daemon, call->request->port_number, &interface);

	if (!error)
		call->response.port = describe(interface);
	return error;
}

int port_info_watch(struct call *call)
{
	call->client->watches_ports = true;
	return 0;
}

int port_info_find_path(struct call *call)
{
	struct route route;
	int error = route_survey(call->client->daemon, &call->request->peer, &route);

	if (!error)
		call->response.path = route_describe(&route);
	return error;
}

static void announce(const struct interface *interface)
{
	struct mrc_event event = {.type = MROCE_EVENT_PORT_CHANGED, .port = interface->number};
	struct client *client;

	snprintf(event.message, sizeof(event.message), "port %u (%s) has changed",
		 interface->number, interface->name);
	LIST_FOREACH(client, &interface->daemon->clients, link) {
		if (client->watches_ports && !client_has_queued(client, &event))
			client_send_event(client, &event);
	}
}

void port_info_announce(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		struct mroce_port_info info = describe(interface);

		if (memcmp(&info, &interface->announced, sizeof(info)) != 0)
			announce(interface);
		interface->announced = info;
	}
}
