/* The addresses of the daemon's interfaces. */
#pragma once

#include "abi/maps.h"
#include "io/netlink.h"

struct daemon;
struct interface;

struct address_list {
	uint32_t count;
	/* An interface that goes down can lose addresses that it will get back. These follow the
	 * others. */
	uint32_t lapsed_count;
	struct link_address entries[MRC_MAX_ADDRESSES];
};

/* Reads them all again, and tells XDP. */
int addresses_refresh(struct daemon *daemon);

bool addresses_include(const struct interface *interface, const struct mrc_address *address);

/* The first interface that has the address, or NULL. */
struct interface *addresses_owner(struct daemon *daemon, const struct mrc_address *address);

/*
 * The interface's address of the same kind as `model` that is most like it, or NULL. One that has
 * lapsed will do while the interface is down.
 */
const struct link_address *addresses_pick(const struct interface *interface,
					  const struct mrc_address *model);

/* The same, for that very address. */
const struct link_address *addresses_find(const struct interface *interface,
					  const struct mrc_address *address);

/* Both are IPv4, or link-local, or other IPv6 addresses. */
bool addresses_are_alike(const struct mrc_address *a, const struct mrc_address *b);

bool addresses_share_subnet(const struct link_address *own, const struct mrc_address *other);
