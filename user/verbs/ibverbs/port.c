#include "verbs/ibverbs/port.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include "verbs/ibverbs/async.h"

#define DEFAULT_PKEY 0xffff
#define MAX_MESSAGE_PACKETS 65536
#define PHYSICAL_DISABLED 3
#define PHYSICAL_LINK_UP 5
#define UNKNOWN_RATE (10 * GIGABIT)

/* ibv_devinfo calls this, and only a private header declares it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index,
		       int *type);
#define SYSFS_ROCE_V2 1

/* The codes for a link's width and speed, fastest first. */
static const struct link_kind {
	uint32_t gbps;
	uint8_t width;
	uint8_t speed;
} link_kinds[] = {
	{800, 4, 128}, {400, 2, 128}, {200, 2, 64}, {100, 2, 32}, {50, 1, 64},
	{40, 2, 4},    {25, 1, 32},   {10, 1, 4},   {5, 1, 2},	  {0, 1, 1},
};

static const struct link_kind *find_link_kind(uint64_t rate)
{
	const struct link_kind *kind = link_kinds;

	while (kind->gbps * GIGABIT > (rate ? rate : UNKNOWN_RATE))
		kind++;
	return kind;
}

static bool is_ipv4(const struct mroce_address *address)
{
	struct in6_addr copy;

	memcpy(&copy, address, sizeof(copy));
	return IN6_IS_ADDR_V4MAPPED(&copy);
}

static uint16_t own_lid(const struct mroce_port_info *info)
{
	const struct mroce_address *first = &info->addresses[0];

	if (!info->address_count || !is_ipv4(first))
		return 0;
	return (uint16_t)(first->bytes[14] << 8 | first->bytes[15]);
}

static bool is_on_link(const struct mroce_address *own, const struct mroce_address *peer)
{
	in_addr_t own_ip, peer_ip;
	struct ifaddrs *all;
	bool is_near = false;

	memcpy(&own_ip, &own->bytes[12], sizeof(own_ip));
	memcpy(&peer_ip, &peer->bytes[12], sizeof(peer_ip));
	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		const struct sockaddr_in *address = (struct sockaddr_in *)each->ifa_addr;
		const struct sockaddr_in *mask = (struct sockaddr_in *)each->ifa_netmask;

		if (address && mask && address->sin_family == AF_INET &&
		    address->sin_addr.s_addr == own_ip)
			is_near |= !((own_ip ^ peer_ip) & mask->sin_addr.s_addr);
	}
	freeifaddrs(all);
	return is_near;
}

int port_find_lid(const struct mroce_address *own, uint16_t lid, struct mroce_address *peer)
{
	*peer = *own;
	peer->bytes[14] = (uint8_t)(lid >> 8);
	peer->bytes[15] = (uint8_t)lid;
	if (!lid || !is_ipv4(own) || !is_on_link(own, peer))
		return FAIL(ENETUNREACH, "a LID can name only a host on this IPv4 subnet; have the "
					 "program use GIDs, as with -g 0");
	return 0;
}

static bool is_active(const struct mroce_port_info *info)
{
	return info->state == MROCE_PORT_READY && info->mtu;
}

int port_check(struct ibv_context *context, uint32_t port_num)
{
	uint32_t count = session_of(context)->ports[0].port_count;

	if (!port_num || port_num > count)
		return FAIL(EINVAL, "the device's ports are 1 to %u, not %u", count, port_num);
	return 0;
}

static int ask(struct session *session, uint32_t port, struct mroce_port_info *info)
{
	*info = (struct mroce_port_info){.size = sizeof(*info)};
	return from_mroce(mroce_port_query(session->mroce, port, info));
}

static int read_port(struct ibv_context *context, uint32_t port_num, struct mroce_port_info *info)
{
	int error = session_enter(context);

	error = error ? error : port_check(context, port_num);
	error = error ? error : ask(session_of(context), port_num - 1, info);
	mroce_verbs_unlock();
	return error;
}

int ports_survey(struct session *session)
{
	int error = ask(session, 0, &session->ports[0]);

	for (uint32_t port = 1; !error && port < session->ports[0].port_count; port++)
		error = ask(session, port, &session->ports[port]);
	return error;
}

void port_on_change(struct session *session, uint32_t port)
{
	struct mroce_port_info now;
	struct context *context;

	if (port >= MROCE_MAX_PORTS || ask(session, port, &now))
		return;

	const struct mroce_port_info *before = &session->ports[port];

	LIST_FOREACH(context, &session->contexts, link) {
		if (is_active(&now) != is_active(before))
			async_raise_for_port(context,
					     is_active(&now) ? IBV_EVENT_PORT_ACTIVE
							     : IBV_EVENT_PORT_ERR,
					     port + 1);
		if (now.address_count != before->address_count ||
		    memcmp(now.addresses, before->addresses,
			   now.address_count * sizeof(*now.addresses)) != 0)
			async_raise_for_port(context, IBV_EVENT_GID_CHANGE, port + 1);
		if (own_lid(&now) != own_lid(before))
			async_raise_for_port(context, IBV_EVENT_LID_CHANGE, port + 1);
	}
	session->ports[port] = now;
}

/* Programs look the MTU up in tables that end at 4096, so 8192 is never reported. */
static enum ibv_mtu mtu_code(uint32_t bytes)
{
	return bytes >= 4096 ? IBV_MTU_4096 : bytes >= 2048 ? IBV_MTU_2048 : IBV_MTU_1024;
}

int port_query(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *port_attr,
	       size_t port_attr_len)
{
	struct mroce_port_info info;
	int error = read_port(context, port_num, &info);

	if (error)
		return report("ibv_query_port", error);

	const struct link_kind *kind = find_link_kind(info.rate);
	struct ibv_port_attr full = {
		.state = is_active(&info) ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = mtu_code(info.mtu),
		.gid_tbl_len = MROCE_MAX_PORT_ADDRESSES,
		.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = mtu_bytes(mtu_code(info.mtu)) * MAX_MESSAGE_PACKETS,
		.pkey_tbl_len = 1,
		.lid = own_lid(&info),
		.max_vl_num = 1,
		.active_width = kind->width,
		.active_speed = kind->speed,
		.phys_state = info.state == MROCE_PORT_DOWN ? PHYSICAL_DISABLED : PHYSICAL_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};

	copy_out(port_attr, port_attr_len, &full, sizeof(full));
	return 0;
}

/* The struct as it was when this symbol was made. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	return port_query(context, port_num, (struct ibv_port_attr *)port_attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

static struct ibv_gid_entry make_entry(const struct mroce_port_info *info, uint32_t port_num,
				       uint32_t index)
{
	struct ibv_gid_entry entry = {.gid_index = index,
				      .port_num = port_num,
				      .gid_type = IBV_GID_TYPE_ROCE_V2,
				      .ndev_ifindex = info->ifindex};

	memcpy(&entry.gid, &info->addresses[index], sizeof(entry.gid));
	return entry;
}

static int find_entry(struct ibv_context *context, uint32_t port_num, uint32_t index,
		      struct ibv_gid_entry *entry)
{
	struct mroce_port_info info;
	int error = read_port(context, port_num, &info);

	*entry = (struct ibv_gid_entry){0};
	if (error)
		return error;
	if (index >= info.address_count)
		return FAIL(index < MROCE_MAX_PORT_ADDRESSES ? ENODATA : EINVAL,
			    "%s has %u addresses, so port %u has no GID %u", info.interface,
			    info.address_count, port_num, index);
	*entry = make_entry(&info, port_num, index);
	return 0;
}

int port_find_gid(struct ibv_context *context, uint32_t port_num, uint32_t index,
		  struct mroce_address *gid)
{
	struct ibv_gid_entry entry;
	int error = find_entry(context, port_num, index, &entry);

	memcpy(gid, &entry.gid, sizeof(*gid));
	return error;
}

/* An empty entry reads as zeros. */
int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	int error = port_find_gid(context, port_num, (uint32_t)index, (struct mroce_address *)gid);

	return error != -ENODATA && report(__func__, error) ? -1 : 0;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type)
{
	union ibv_gid gid;

	*type = SYSFS_ROCE_V2;
	return ibv_query_gid(context, port_num, (int)index, &gid);
}

static int check_flags(uint32_t flags)
{
	return flags ? FAIL(EINVAL, "the flags must be zero") : 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	struct ibv_gid_entry full;
	int error = check_flags(flags);

	error = error ? error : find_entry(context, port_num, gid_index, &full);
	if (!error)
		copy_out(entry, entry_size, &full, sizeof(full));
	return error == -ENODATA ? ENODATA : report("ibv_query_gid_ex", error);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	struct mroce_port_info info = {.port_count = 1};
	int error = check_flags(flags);
	size_t count = 0;

	for (uint32_t port_num = 1; !error && port_num <= info.port_count; port_num++) {
		error = read_port(context, port_num, &info);
		if (!error && info.address_count > max_entries - count)
			error = FAIL(EINVAL, "the device has more than %zu GIDs", max_entries);
		for (uint32_t i = 0; !error && i < info.address_count; i++) {
			struct ibv_gid_entry entry = make_entry(&info, port_num, i);

			copy_out((uint8_t *)entries + count++ * entry_size, entry_size, &entry,
				 sizeof(entry));
		}
	}
	return error ? -report("ibv_query_gid_table", error) : (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	int error = session_enter(context);

	error = error ? error : port_check(context, port_num);
	if (!error && index)
		error = FAIL(EINVAL, "a port has only P_Key 0");
	if (!error)
		*pkey = DEFAULT_PKEY;
	return session_leave(__func__, error) ? -1 : 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	__be16 only = 0;

	if (ibv_query_pkey(context, port_num, 0, &only))
		return -1;
	if (pkey == only)
		return 0;
	errno = ENOENT;
	return -1;
}
