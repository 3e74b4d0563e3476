#include "io/netlink.h"

#include <libmnl/libmnl.h>
#include <linux/if_arp.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/error.h"

#define BUFFER_BYTES 32768
#define USABLE_NEIGHBOUR \
	(NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE)

union buffer {
	struct nlmsghdr header;
	uint8_t bytes[BUFFER_BYTES];
};

struct visitor {
	uint32_t ifindex;
	netlink_address_fn *visit;
	void *context;
};

struct notices {
	const struct netlink_listener *listener;
	struct netlink_changes changes;
};

struct route_query {
	const struct mrc_address *dest;
	const struct mrc_address *source; /* or NULL */
	uint32_t ifindex;		  /* or zero */
	uint32_t flags;
};

static int open_socket(struct mnl_socket **socket, int flags, uint32_t groups)
{
	*socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | flags);
	if (!*socket || mnl_socket_bind(*socket, groups, MNL_SOCKET_AUTOPID))
		return FAIL_ERRNO("cannot open a netlink socket");
	return 0;
}

int netlink_open(struct netlink *netlink)
{
	int error = open_socket(&netlink->queries, 0, 0);

	if (error)
		return error;
	return open_socket(&netlink->notices, SOCK_NONBLOCK,
			   RTMGRP_LINK | RTMGRP_NEIGH | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
				   RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
}

void netlink_close(struct netlink *netlink)
{
	if (netlink->queries)
		mnl_socket_close(netlink->queries);
	if (netlink->notices)
		mnl_socket_close(netlink->notices);
	*netlink = (struct netlink){0};
}

/* Starts a request, and returns its zeroed family header. */
static void *begin(union buffer *buffer, uint16_t type, uint16_t flags, size_t header_bytes)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);

	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(header, header_bytes);
}

/*
 * Sends a request that is a dump or asks for an acknowledgment, and reads the answers to its end.
 */
static int exchange(struct netlink *netlink, union buffer *buffer, mnl_cb_t on_message,
		    void *context)
{
	uint32_t sequence = buffer->header.nlmsg_seq = ++netlink->sequence;
	int result = MNL_CB_OK;

	if (mnl_socket_sendto(netlink->queries, buffer, buffer->header.nlmsg_len) < 0)
		result = MNL_CB_ERROR;
	while (result == MNL_CB_OK) {
		ssize_t length = mnl_socket_recvfrom(netlink->queries, buffer, sizeof(*buffer));

		if (length < 0)
			result = MNL_CB_ERROR;
		else if (buffer->header.nlmsg_seq == sequence) /* not left from a failed dump */
			result = mnl_cb_run(buffer, (size_t)length, sequence, 0, on_message,
					    context);
	}
	return result == MNL_CB_ERROR ? FAIL(errno, "%m") : 0;
}

static const struct nlattr *find_from(const struct nlattr *attribute, const char *end,
				      uint16_t type)
{
	for (; mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute)) {
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	}
	return NULL;
}

static const struct nlattr *find_attribute(const struct nlmsghdr *message, size_t header_bytes,
					   uint16_t type)
{
	return find_from(mnl_nlmsg_get_payload_offset(message, header_bytes),
			 mnl_nlmsg_get_payload_tail(message), type);
}

static const char *end_of(const struct nlattr *attribute)
{
	return (const char *)attribute + mnl_attr_get_len(attribute);
}

/* `nest` may be NULL. */
static const struct nlattr *find_nested(const struct nlattr *nest, uint16_t type)
{
	return nest ? find_from(mnl_attr_get_payload(nest), end_of(nest), type) : NULL;
}

/* Copies an attribute out if there is one, and it has exactly that size. */
static bool copy_payload(const struct nlattr *attribute, void *value, size_t bytes)
{
	if (!attribute || mnl_attr_get_payload_len(attribute) != bytes)
		return false;
	memcpy(value, mnl_attr_get_payload(attribute), bytes);
	return true;
}

static bool get_attribute(const struct nlmsghdr *message, size_t header_bytes, uint16_t type,
			  void *value, size_t bytes)
{
	return copy_payload(find_attribute(message, header_bytes, type), value, bytes);
}

/* `skip` is the size of what comes before the address in the attribute. */
static bool get_address(const struct nlmsghdr *message, size_t header_bytes, uint16_t type,
			size_t skip, struct mrc_address *address)
{
	const struct nlattr *attribute = find_attribute(message, header_bytes, type);

	if (attribute)
		*address =
			address_from_bytes((const uint8_t *)mnl_attr_get_payload(attribute) + skip,
					   mnl_attr_get_payload_len(attribute) - skip);
	return attribute;
}

/* Returns the address's length in bits. */
static uint8_t put_address(union buffer *buffer, uint16_t type, const struct mrc_address *address)
{
	size_t length;
	const void *bytes = address_bytes(address, &length);

	mnl_attr_put(&buffer->header, type, length, bytes);
	return (uint8_t)(8 * length);
}

static uint8_t family_of(const struct mrc_address *address)
{
	return address_is_ipv4(address) ? AF_INET : AF_INET6;
}

static void read_egress_map(const struct nlattr *map, struct vlan_info *vlan)
{
	struct ifla_vlan_qos_mapping mapping;

	for (const struct nlattr *entry = find_nested(map, IFLA_VLAN_QOS_MAPPING);
	     copy_payload(entry, &mapping, sizeof(mapping));
	     entry = find_from(mnl_attr_next(entry), end_of(map), IFLA_VLAN_QOS_MAPPING)) {
		if (mapping.from < VLAN_SOCKET_PRIORITIES)
			vlan->egress_priority[mapping.from] = (uint8_t)mapping.to;
	}
}

/* Returns whether the link is a VLAN device. */
static bool read_vlan(const struct nlmsghdr *message, struct vlan_info *vlan)
{
	const size_t header_bytes = sizeof(struct ifinfomsg);
	const struct nlattr *info = find_attribute(message, header_bytes, IFLA_LINKINFO);
	const struct nlattr *data = find_nested(info, IFLA_INFO_DATA);
	char kind[sizeof("vlan")];
	mrc_be16 protocol = 0;

	if (!copy_payload(find_nested(info, IFLA_INFO_KIND), kind, sizeof(kind)) ||
	    memcmp(kind, "vlan", sizeof(kind)) != 0)
		return false;
	if (!find_attribute(message, header_bytes, IFLA_LINK_NETNSID))
		get_attribute(message, header_bytes, IFLA_LINK, &vlan->parent,
			      sizeof(vlan->parent));
	copy_payload(find_nested(data, IFLA_VLAN_ID), &vlan->id, sizeof(vlan->id));
	copy_payload(find_nested(data, IFLA_VLAN_PROTOCOL), &protocol, sizeof(protocol));
	vlan->is_802_1q = mrc_swap16(protocol) == MRC_ETHERTYPE_VLAN;
	read_egress_map(find_nested(data, IFLA_VLAN_EGRESS_QOS), vlan);
	return true;
}

static int on_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *name = find_attribute(message, sizeof(*header), IFLA_IFNAME);
	struct link_info *link = context;

	if (name)
		snprintf(link->name, sizeof(link->name), "%s", mnl_attr_get_str(name));
	link->is_up = header->ifi_flags & IFF_UP;
	link->has_carrier = link->is_up && header->ifi_flags & IFF_LOWER_UP;
	link->is_ethernet = header->ifi_type == ARPHRD_ETHER &&
			    get_attribute(message, sizeof(*header), IFLA_ADDRESS, &link->mac,
					  sizeof(link->mac));
	get_attribute(message, sizeof(*header), IFLA_MTU, &link->mtu, sizeof(link->mtu));
	link->is_virtual = find_nested(find_attribute(message, sizeof(*header), IFLA_LINKINFO),
				       IFLA_INFO_KIND);
	link->is_vlan = read_vlan(message, &link->vlan);
	get_attribute(message, sizeof(*header), IFLA_MAX_MTU, &link->max_mtu,
		      sizeof(link->max_mtu));
	get_attribute(message, sizeof(*header), IFLA_MASTER, &link->master, sizeof(link->master));
	get_attribute(message, sizeof(*header), IFLA_LINK, &link->peer, sizeof(link->peer));
	if (!get_attribute(message, sizeof(*header), IFLA_LINK_NETNSID, &link->peer_namespace,
			   sizeof(link->peer_namespace)))
		link->peer_namespace = -1;
	return MNL_CB_OK;
}

static int get_link(struct netlink *netlink, int32_t namespace_id, uint32_t ifindex,
		    struct link_info *link)
{
	union buffer buffer;
	struct ifinfomsg *request = begin(&buffer, RTM_GETLINK, NLM_F_ACK, sizeof(*request));

	request->ifi_index = (int)ifindex;
	if (namespace_id >= 0)
		mnl_attr_put_u32(&buffer.header, IFLA_TARGET_NETNSID, (uint32_t)namespace_id);
	*link = (struct link_info){0};
	return exchange(netlink, &buffer, on_link, link);
}

int netlink_get_link(struct netlink *netlink, uint32_t ifindex, struct link_info *link)
{
	return get_link(netlink, -1, ifindex, link);
}

int netlink_get_peer(struct netlink *netlink, const struct link_info *link, struct link_info *peer)
{
	return get_link(netlink, link->peer_namespace, link->peer, peer);
}

static int on_namespace(const struct nlmsghdr *message, void *id)
{
	get_attribute(message, sizeof(struct rtgenmsg), NETNSA_NSID, id, sizeof(int32_t));
	return MNL_CB_OK;
}

int32_t netlink_namespace_id(struct netlink *netlink, int fd)
{
	union buffer buffer;
	int32_t id = -1;

	begin(&buffer, RTM_GETNSID, NLM_F_ACK, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(&buffer.header, NETNSA_FD, (uint32_t)fd);
	exchange(netlink, &buffer, on_namespace, &id);
	return id;
}

static int on_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct visitor *visitor = context;
	struct link_address found = {.prefix_length = header->ifa_prefixlen};

	if (header->ifa_index != visitor->ifindex ||
	    (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return MNL_CB_OK;
	/* With both, IFA_ADDRESS is the other end of a point-to-point link. */
	if (get_address(message, sizeof(*header), IFA_LOCAL, 0, &found.address) ||
	    get_address(message, sizeof(*header), IFA_ADDRESS, 0, &found.address))
		visitor->visit(visitor->context, &found);
	return MNL_CB_OK;
}

int netlink_list_addresses(struct netlink *netlink, uint32_t ifindex, netlink_address_fn *visit,
			   void *context)
{
	struct visitor visitor = {.ifindex = ifindex, .visit = visit, .context = context};
	union buffer buffer;

	begin(&buffer, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	return exchange(netlink, &buffer, on_address, &visitor);
}

static int on_route(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	struct route_info *route = context;

	route->is_local = header->rtm_type == RTN_LOCAL;
	get_attribute(message, sizeof(*header), RTA_OIF, &route->ifindex, sizeof(route->ifindex));
	/* RTA_VIA is a gateway of the other family, as in fabrics that run BGP unnumbered. */
	if (!get_address(message, sizeof(*header), RTA_GATEWAY, 0, &route->next_hop))
		get_address(message, sizeof(*header), RTA_VIA, sizeof(struct rtvia),
			    &route->next_hop);
	return MNL_CB_OK;
}

static int on_match(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	struct route_match *match = context;

	match->prefix_length = header->rtm_dst_len;
	match->is_unicast = header->rtm_type == RTN_UNICAST;
	return MNL_CB_OK;
}

static int ask_route(struct netlink *netlink, struct route_query query, mnl_cb_t on_message,
		     void *context)
{
	union buffer buffer;
	struct rtmsg *request = begin(&buffer, RTM_GETROUTE, NLM_F_ACK, sizeof(*request));

	request->rtm_family = family_of(query.dest);
	request->rtm_flags = query.flags;
	request->rtm_dst_len = put_address(&buffer, RTA_DST, query.dest);
	if (query.source)
		request->rtm_src_len = put_address(&buffer, RTA_SRC, query.source);
	if (query.ifindex)
		mnl_attr_put_u32(&buffer.header, RTA_OIF, query.ifindex);
	return exchange(netlink, &buffer, on_message, context);
}

static int find_route(struct netlink *netlink, struct route_query query, struct route_info *route)
{
	*route = (struct route_info){.next_hop = *query.dest};

	int error = ask_route(netlink, query, on_route, route);

	if (!error && query.ifindex && route->ifindex != query.ifindex)
		return FAIL(ENETUNREACH, "the route is over another interface");
	return error;
}

int netlink_get_route(struct netlink *netlink, const struct mrc_address *dest,
		      struct route_info *route)
{
	return find_route(netlink, (struct route_query){.dest = dest}, route);
}

int netlink_get_route_over(struct netlink *netlink, const struct mrc_address *dest,
			   const struct mrc_address *source, uint32_t ifindex,
			   struct route_info *route, struct route_match *match)
{
	struct route_query query = {dest, source, ifindex, 0};
	struct route_match unwanted;
	int error = find_route(netlink, query, route);

	/* Given a source, IPv6 takes the interface only as a wish. */
	if (error && source && !address_is_ipv4(dest)) {
		query.source = NULL;
		error = find_route(netlink, query, route);
	}
	if (error)
		return error;
	match = match ? match : &unwanted;
	match->is_direct = address_equals(&route->next_hop, dest);
	/* Where IPv4 has no route it supposes that the address is on the link, but has no entry to
	 * show. */
	query.flags = RTM_F_FIB_MATCH;
	return ask_route(netlink, query, on_match, match);
}

static struct ndmsg *begin_neighbour(union buffer *buffer, uint16_t type, uint16_t flags,
				     uint32_t ifindex, const struct mrc_address *address)
{
	struct ndmsg *request = begin(buffer, type, NLM_F_ACK | flags, sizeof(*request));

	request->ndm_family = family_of(address);
	request->ndm_ifindex = (int)ifindex;
	put_address(buffer, NDA_DST, address);
	return request;
}

struct neighbour {
	struct mrc_mac mac;
	bool is_usable;
	bool is_stale;
	bool may_be_probed;
};

static int on_neighbour_entry(const struct nlmsghdr *message, void *context)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	struct neighbour *neighbour = context;

	neighbour->is_stale = header->ndm_state & NUD_STALE;
	/* A change of state would clear the flags of an entry that some other program keeps. */
	neighbour->may_be_probed = header->ndm_state & (NUD_REACHABLE | NUD_STALE | NUD_DELAY) &&
				   !(header->ndm_flags & NTF_EXT_LEARNED) &&
				   !find_attribute(message, sizeof(*header), NDA_FLAGS_EXT);
	neighbour->is_usable = header->ndm_state & USABLE_NEIGHBOUR &&
			       get_attribute(message, sizeof(*header), NDA_LLADDR, &neighbour->mac,
					     sizeof(neighbour->mac));
	return MNL_CB_OK;
}

int netlink_get_neighbour(struct netlink *netlink, uint32_t ifindex,
			  const struct mrc_address *address, struct mrc_mac *mac, bool *is_stale)
{
	struct neighbour neighbour = {0};
	union buffer buffer;

	begin_neighbour(&buffer, RTM_GETNEIGH, 0, ifindex, address);
	if (exchange(netlink, &buffer, on_neighbour_entry, &neighbour) || !neighbour.is_usable)
		return FAIL(EHOSTUNREACH, "the neighbour %s is not known",
			    address_format(address).text);
	*mac = neighbour.mac;
	*is_stale = neighbour.is_stale;
	return 0;
}

int netlink_solicit_neighbour(struct netlink *netlink, uint32_t ifindex,
			      const struct mrc_address *address)
{
	union buffer buffer;

	begin_neighbour(&buffer, RTM_NEWNEIGH, NLM_F_CREATE, ifindex, address)->ndm_flags = NTF_USE;
	return exchange(netlink, &buffer, NULL, NULL);
}

int netlink_probe_neighbour(struct netlink *netlink, uint32_t ifindex,
			    const struct mrc_address *address)
{
	struct neighbour neighbour = {0};
	union buffer buffer;

	begin_neighbour(&buffer, RTM_GETNEIGH, 0, ifindex, address);

	int error = exchange(netlink, &buffer, on_neighbour_entry, &neighbour);

	if (error || !neighbour.may_be_probed)
		return error;
	begin_neighbour(&buffer, RTM_NEWNEIGH, 0, ifindex, address)->ndm_state = NUD_PROBE;
	return exchange(netlink, &buffer, NULL, NULL);
}

int netlink_notice_fd(const struct netlink *netlink)
{
	return mnl_socket_get_fd(netlink->notices);
}

static int on_notice(const struct nlmsghdr *message, void *context)
{
	const void *payload = mnl_nlmsg_get_payload(message);
	const struct ifinfomsg *link = payload;
	const struct ifaddrmsg *address = payload;
	const struct ndmsg *neighbour = payload;
	struct notices *notices = context;
	const struct netlink_listener *listener = notices->listener;
	struct mrc_address neighbour_address;

	switch (message->nlmsg_type) {
	case RTM_NEWLINK:
	case RTM_DELLINK:
		notices->changes.links |=
			listener->is_followed(listener->context, (uint32_t)link->ifi_index);
		break;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		notices->changes.addresses |=
			listener->is_followed(listener->context, address->ifa_index);
		break;
	case RTM_NEWNEIGH:
	case RTM_DELNEIGH:
		if (listener->is_followed(listener->context, (uint32_t)neighbour->ndm_ifindex) &&
		    get_address(message, sizeof(*neighbour), NDA_DST, 0, &neighbour_address))
			listener->on_neighbour(listener->context, &neighbour_address);
		break;
	default:
		notices->changes.routes = true;
	}
	return MNL_CB_OK;
}

struct netlink_changes netlink_read_notices(struct netlink *netlink,
					    const struct netlink_listener *listener)
{
	struct notices notices = {.listener = listener};
	union buffer buffer;
	ssize_t length;

	while ((length = mnl_socket_recvfrom(netlink->notices, &buffer, sizeof(buffer))) > 0)
		mnl_cb_run(&buffer, (size_t)length, 0, 0, on_notice, &notices);
	return errno == EAGAIN ? notices.changes : (struct netlink_changes){true, true, true};
}
