/* What the kernel knows of links, addresses, routes and neighbours. */
#pragma once

#include <net/if.h>

#include "base/util.h"
#include "proto/frame.h"

struct netlink {
	struct mnl_socket *queries;
	struct mnl_socket *notices;
	uint32_t sequence;
};

/* The priorities that Linux gives packets by their type of service are below this. */
#define VLAN_SOCKET_PRIORITIES 8

struct vlan_info {
	uint32_t parent; /* its index, or zero if it is in another network namespace */
	uint16_t id;
	bool is_802_1q;
	uint8_t egress_priority[VLAN_SOCKET_PRIORITIES];
};

struct link_info {
	char name[IF_NAMESIZE];
	uint32_t mtu;
	struct mrc_mac mac;
	bool is_ethernet;
	bool is_up;
	bool has_carrier;
	bool is_virtual; /* of a kind that ip link can add */
	bool is_vlan;
	struct vlan_info vlan;
	uint32_t max_mtu;
	uint32_t master;	/* the index of its bond or bridge, or zero */
	uint32_t peer;		/* of a veth's other end */
	int32_t peer_namespace; /* the ID of that end's, or -1 for this one */
};

struct route_info {
	uint32_t ifindex;
	struct mrc_address next_hop; /* the gateway, or the destination itself */
	bool is_local;
};

/* The entry of a routing table that a lookup ends at. */
struct route_match {
	uint8_t prefix_length;
	bool is_unicast; /* and not to this host */
	bool is_direct;	 /* it has no gateway */
};

struct link_address {
	struct mrc_address address;
	uint8_t prefix_length;
};

struct netlink_changes {
	bool links;
	bool addresses;
	bool routes;
};

struct netlink_listener {
	bool (*is_followed)(void *context, uint32_t ifindex);
	void (*on_neighbour)(void *context, const struct mrc_address *address);
	void *context;
};

typedef void netlink_address_fn(void *context, const struct link_address *address);

int netlink_open(struct netlink *netlink);
void netlink_close(struct netlink *netlink);

int netlink_get_link(struct netlink *netlink, uint32_t ifindex, struct link_info *link);

/* In another network namespace, it needs CAP_NET_ADMIN. */
int netlink_get_peer(struct netlink *netlink, const struct link_info *link, struct link_info *peer);

/* The ID by which this network namespace knows that of a descriptor, or -1. */
int32_t netlink_namespace_id(struct netlink *netlink, int fd);

int netlink_list_addresses(struct netlink *netlink, uint32_t ifindex, netlink_address_fn *visit,
			   void *context);

/* The route that the kernel prefers. */
int netlink_get_route(struct netlink *netlink, const struct mrc_address *dest,
		      struct route_info *route);

/*
 * The route out of one interface, even if another has a better one. `source` and `match`
 * may be NULL. Errors: any, if there is none.
 */
int netlink_get_route_over(struct netlink *netlink, const struct mrc_address *dest,
			   const struct mrc_address *source, uint32_t ifindex,
			   struct route_info *route, struct route_match *match);

/* Errors: -EHOSTUNREACH if the kernel has no valid entry. */
int netlink_get_neighbour(struct netlink *netlink, uint32_t ifindex,
			  const struct mrc_address *address, struct mrc_mac *mac, bool *is_stale);

/* Has the kernel find a neighbour; a notice follows. */
int netlink_solicit_neighbour(struct netlink *netlink, uint32_t ifindex,
			      const struct mrc_address *address);

/*
 * Has the kernel test an entry that it learnt by itself and still trusts. If no answer comes, the
 * entry fails, and a notice follows.
 */
int netlink_probe_neighbour(struct netlink *netlink, uint32_t ifindex,
			    const struct mrc_address *address);

/* Readable when there are notices. */
int netlink_notice_fd(const struct netlink *netlink);

/*
 * Reads the notices that concern the interfaces that are followed, and calls `on_neighbour` for
 * each neighbour that has changed. If some were lost, everything counts as changed.
 */
struct netlink_changes netlink_read_notices(struct netlink *netlink,
					    const struct netlink_listener *listener);
