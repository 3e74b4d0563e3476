#include "daemon/addresses.h"

#include <arpa/inet.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/daemon.h"
#include "daemon/vlans.h"

/* A list that changes while it is read has to be read again. */
#define LIST_TRIES 5
#define IPV4_MAPPED_BITS 96

bool addresses_are_alike(const struct mrc_address *a, const struct mrc_address *b)
{
	return address_is_ipv4(a) == address_is_ipv4(b) &&
	       address_is_link_local(a) == address_is_link_local(b);
}

static uint32_t common_bits(const struct mrc_address *a, const struct mrc_address *b)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(a->word); i++, bits += 16) {
		uint32_t difference = ntohs(a->word[i] ^ b->word[i]);

		if (difference)
			return bits + (uint32_t)__builtin_clz(difference << 16);
	}
	return bits;
}

bool addresses_share_subnet(const struct link_address *own, const struct mrc_address *other)
{
	return common_bits(&own->address, other) >=
	       own->prefix_length + (address_is_ipv4(other) ? IPV4_MAPPED_BITS : 0u);
}

static const struct link_address *pick(const struct address_list *list, uint32_t count,
				       const struct mrc_address *model)
{
	const struct link_address *best = NULL;

	for (const struct link_address *entry = list->entries; entry < list->entries + count;
	     entry++) {
		if (addresses_are_alike(&entry->address, model) &&
		    (!best ||
		     common_bits(&entry->address, model) > common_bits(&best->address, model)))
			best = entry;
	}
	return best;
}

const struct link_address *addresses_pick(const struct interface *interface,
					  const struct mrc_address *model)
{
	const struct address_list *list = &interface->addresses;

	return pick(list, list->count + (interface->link.has_carrier ? 0 : list->lapsed_count),
		    model);
}

const struct link_address *addresses_find(const struct interface *interface,
					  const struct mrc_address *address)
{
	const struct link_address *best = addresses_pick(interface, address);

	return best && address_equals(&best->address, address) ? best : NULL;
}

bool addresses_include(const struct interface *interface, const struct mrc_address *address)
{
	for (uint32_t i = 0; i < interface->addresses.count; i++) {
		if (address_equals(&interface->addresses.entries[i].address, address))
			return true;
	}
	return false;
}

struct interface *addresses_owner(struct daemon *daemon, const struct mrc_address *address)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		if (addresses_include(interface, address))
			return interface;
	}
	return NULL;
}

static void add_address(void *context, const struct link_address *address)
{
	struct address_list *list = context;

	if (list->count < ARRAY_LENGTH(list->entries))
		list->entries[list->count++] = *address;
}

static int read_addresses(struct interface *interface)
{
	struct address_list *old = &interface->addresses;
	struct address_list new = {0};
	int error = interface->index ? -EINTR : 0;

	for (uint32_t tries = 0; error == -EINTR && tries < LIST_TRIES; tries++) {
		new.count = 0;
		error = netlink_list_addresses(&interface->daemon->netlink, interface->index,
					       add_address, &new);
	}
	if (error)
		return FAIL(-error, "cannot list the addresses of %s: %s", interface->name,
			    error_message());
	for (uint32_t i = 0; i < old->count + old->lapsed_count; i++) {
		if (new.count + new.lapsed_count < ARRAY_LENGTH(new.entries) &&
		    !pick(&new, new.count, &old->entries[i].address))
			new.entries[new.count + new.lapsed_count++] = old->entries[i];
	}
	*old = new;
	return 0;
}

struct key_list {
	uint32_t count;
	struct mrc_local_address keys[MRC_MAX_ADDRESSES];
};

/*
 * Linux answers ARP for any of its addresses on any interface, so frames for one port can come in
 * by another. With `is_lenient` they are taken there, as a socket would, unless the VLANs differ.
 */
static int add_keys(struct key_list *list, const struct interface *interface, uint32_t ifindex,
		    bool is_lenient)
{
	FOR_EACH_INTERFACE(owner, interface->daemon) {
		bool is_alike = is_lenient && owner->link.vlan.id == interface->link.vlan.id;

		for (uint32_t i = 0; i < owner->addresses.count; i++) {
			const struct mrc_address *address = &owner->addresses.entries[i].address;

			if (owner != interface && (!is_alike || address_is_link_local(address)))
				continue;
			if (list->count == ARRAY_LENGTH(list->keys))
				return FAIL(E2BIG, "mroced takes %d addresses in all; remove some",
					    MRC_MAX_ADDRESSES);
			list->keys[list->count++] = (struct mrc_local_address){
				ifindex, *address, interface->link.mac, interface->link.vlan.id};
		}
	}
	return 0;
}

/* A parent still gets the frames of a VLAN that is down. */
static bool receives_through(const struct interface *interface, const struct interface *link)
{
	if (!vlans_borrows(interface))
		return interface == link && link->index;
	return interface->parent == link && interface->link.is_up && port_is_open(&interface->port);
}

static int publish(const struct interface *link, bool is_lenient)
{
	struct key_list list = {0};
	int error = 0;

	FOR_EACH_INTERFACE(interface, link->daemon) {
		if (!error && receives_through(interface, link))
			error = add_keys(&list, interface, link->index, is_lenient);
	}
	return error ? error
		     : maps_set_addresses(&link->daemon->maps, link->number, list.keys, list.count);
}

int addresses_refresh(struct daemon *daemon)
{
	uint32_t total = 0;
	int error = 0;

	FOR_EACH_INTERFACE(interface, daemon) {
		error = error ? error : read_addresses(interface);
		total += interface->addresses.count;
	}
	FOR_EACH_LINK(interface, daemon) {
		int result =
			publish(interface, total * daemon->interface_count <= MRC_MAX_ADDRESSES);

		error = error ? error : result;
	}
	return error;
}
