#include "verbs/rdmacm/route.h"

#include "abi/control.h"
#include "base/address.h"
#include "verbs/rdmacm/binding.h"

#define DEFAULT_PKEY 0xffff
#define HOP_LIMIT 64
#define SELECT_EXACTLY 2

int route_check_address(const struct sockaddr *address)
{
	return address && is_ip(address) ? 0 : FAIL(EINVAL, "an address must be IPv4 or IPv6");
}

void route_copy_address(struct sockaddr_storage *to, const struct sockaddr *address)
{
	memmove(to, address,
		address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
					      : sizeof(struct sockaddr_in6));
}

_Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
	       "both families have the port in one place");

__be16 route_port(const struct sockaddr *address)
{
	return ((const struct sockaddr_in *)address)->sin_port;
}

void route_set_port(struct sockaddr *address, __be16 port)
{
	((struct sockaddr_in *)address)->sin_port = port;
}

struct mroce_address route_ip(const struct sockaddr *address)
{
	struct mrc_address ip = address_from_socket(address);

	return mrc_address_to_api(&ip);
}

uint32_t route_scope(const struct sockaddr *address)
{
	struct mrc_address ip = address_from_socket(address);

	return address_is_link_local(&ip) ? ((const struct sockaddr_in6 *)address)->sin6_scope_id
					  : 0;
}

bool route_is_wildcard(const struct sockaddr *address)
{
	struct mrc_address ip = address_from_socket(address);

	return address_is_wildcard(&ip);
}

bool route_is_loopback(const struct sockaddr *address)
{
	struct mrc_address ip = address_from_socket(address);

	return address_is_loopback(&ip);
}

static void set_loopback(struct sockaddr *address, sa_family_t family, __be16 port)
{
	if (family == AF_INET)
		*(struct sockaddr_in *)address = (struct sockaddr_in){
			.sin_family = family, .sin_addr.s_addr = htobe32(INADDR_LOOPBACK)};
	else
		*(struct sockaddr_in6 *)address =
			(struct sockaddr_in6){.sin6_family = family, .sin6_addr = in6addr_loopback};
	route_set_port(address, port);
}

/* `ip` is one end of the id's path. */
static int set_address(const struct id *id, struct sockaddr *address,
		       const struct mroce_address *ip, __be16 port)
{
	struct mroce_port_info info = {.size = sizeof(info)};
	struct mrc_address own = mrc_address_from_api(ip);
	int error =
		address_is_link_local(&own)
			? from_mroce(mroce_port_query(id->device->context, id->path.port, &info))
			: 0;

	if (!error)
		address_to_socket((union socket_address *)address, &own, be16toh(port),
				  info.ifindex);
	return error;
}

void route_take_path(struct id *id, const struct mroce_path *path)
{
	struct rdma_ib_addr *gids = &id->public.route.addr.addr.ibaddr;

	id->path = *path;
	id->public.verbs = id->device->verbs;
	id->public.port_num = (uint8_t)(path->port + 1);
	if (!id->public.pd)
		id->public.pd = id->device->pd;
	memcpy(&gids->sgid, &path->local, sizeof(gids->sgid));
	memcpy(&gids->dgid, &path->peer, sizeof(gids->dgid));
	gids->pkey = htobe16(DEFAULT_PKEY);
}

/* An address that is in no entry gets the first, since the index decides nothing here. */
static uint8_t find_gid(const struct rdma_cm_id *id, int table_length)
{
	union ibv_gid gid;

	for (int i = 0; i < MIN(table_length, UINT8_MAX); i++) {
		if (!ibv_query_gid(id->verbs, id->port_num, i, &gid) &&
		    !memcmp(gid.raw, id->route.addr.addr.ibaddr.sgid.raw, sizeof(gid.raw)))
			return (uint8_t)i;
	}
	return 0;
}

static int make_path_record(struct id *id)
{
	struct rdma_route *route = &id->public.route;
	struct ibv_port_attr port;
	int error = from_verbs(ibv_query_port(id->public.verbs, id->public.port_num, &port),
			       "query the port");

	if (error)
		return error;
	id->gid_index = find_gid(&id->public, port.gid_tbl_len);
	id->path_record = (struct ibv_sa_path_rec){
		.dgid = route->addr.addr.ibaddr.dgid,
		.sgid = route->addr.addr.ibaddr.sgid,
		.hop_limit = HOP_LIMIT,
		.traffic_class = id->tos,
		.reversible = 1,
		.numb_path = 1,
		.pkey = route->addr.addr.ibaddr.pkey,
		.mtu_selector = SELECT_EXACTLY,
		.mtu = (uint8_t)port.active_mtu,
		.rate_selector = SELECT_EXACTLY,
		.rate = IBV_RATE_MAX,
		.packet_life_time_selector = SELECT_EXACTLY,
		.packet_life_time = (uint8_t)(MAX(id->ack_timeout, 1) - 1),
	};
	route->path_rec = &id->path_record;
	route->num_paths = 1;
	return 0;
}

int route_take_request(struct id *id, const struct mroce_event *request, __be16 port)
{
	struct rdma_addr *ends = &id->public.route.addr;

	route_take_path(id, &request->path);

	int error = set_address(id, &ends->src_addr, &request->destination, port);

	error = error ? error
		      : set_address(id, &ends->dst_addr, &request->source, id->peer.source_port);
	return error ? error : make_path_record(id);
}

int route_take_connection(struct id *id, const struct mroce_event *connected)
{
	struct sockaddr *source = &id->public.route.addr.src_addr;
	struct mroce_address ip = route_ip(source);

	if (id->has_fixed_source ||
	    (!memcmp(&ip, &connected->source, sizeof(ip)) && id->path.port == connected->path.port))
		return 0;
	route_take_path(id, &connected->path);

	int error = set_address(id, source, &connected->source, route_port(source));

	return error ? error : make_path_record(id);
}

static int keep_to_link(const struct id *id, uint32_t scope, struct mroce_path *path)
{
	int error = device_find_link(id->device, scope, path);

	if (!error && id->public.verbs && path->port != id->path.port)
		return FAIL(ENETUNREACH,
			    "the id is bound to another interface than the peer's scope");
	return error;
}

/* An id that is bound to one of the daemon's addresses keeps that. */
static int find_path(struct id *id)
{
	struct sockaddr *source = &id->public.route.addr.src_addr;
	const struct sockaddr *destination = &id->public.route.addr.dst_addr;
	struct mroce_address peer = route_ip(destination);
	uint32_t scope = route_scope(destination);
	struct mroce_path path = {.peer = peer};
	int error = scope ? keep_to_link(id, scope, &path)
			  : from_mroce(mroce_path_find(id->device->context, &peer, &path));

	if (error)
		return error;
	if (id->public.verbs) {
		path.port = id->path.port;
		path.local = id->path.local;
	} else if (route_is_loopback(source) && !route_is_loopback(destination)) {
		return FAIL(ENETUNREACH, "an id that is bound to a loopback address stays on that");
	}
	route_take_path(id, &path);
	id->has_fixed_source = scope || !route_is_wildcard(source);
	if (!route_is_wildcard(source))
		return 0;
	if (!route_is_loopback(destination))
		return set_address(id, source, &path.local, route_port(source));
	set_loopback(source, destination->sa_family, route_port(source));
	return 0;
}

static int bind_source(struct id *id, const struct sockaddr *source, sa_family_t family)
{
	union socket_address any = {.v6.sin6_family = family};

	if (id->state != ID_NEW)
		source = &id->public.route.addr.src_addr;
	else if (!source || source->sa_family == AF_UNSPEC)
		source = &any.any;
	if (source->sa_family != family)
		return FAIL(EINVAL, "the source and the destination are of different families");
	return id->state == ID_NEW ? binding_bind(id, source) : id_check_state(id, ID_BOUND);
}

static int resolve_address(struct id *id, const struct sockaddr *source,
			   const struct sockaddr *destination)
{
	struct rdma_addr *ends = &id->public.route.addr;
	int error = route_check_address(destination);

	error = error ? error : bind_source(id, source, destination->sa_family);
	if (error)
		return error;

	struct event *event = event_allocate();

	if (!event)
		return -ENOMEM;
	route_copy_address(&ends->dst_storage, destination);
	if (route_is_wildcard(destination))
		set_loopback(&ends->dst_addr, destination->sa_family, route_port(destination));
	error = find_path(id);
	report("rdma_resolve_addr", error);
	if (!error)
		id->state = ID_ADDRESS_RESOLVED;
	event_post(event_prepare(
		event, id, error ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED, error));
	return 0;
}

/* Nothing is sent, so there is nothing to time. */
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms UNUSED)
{
	int error = id_lock(id);

	return id_complete(__func__, id,
			   error ? error : resolve_address(id_of(id), src_addr, dst_addr));
}

static int resolve_route(struct id *id)
{
	int error = id_check_state(id, ID_ADDRESS_RESOLVED);

	error = error ? error : make_path_record(id);
	if (error)
		return error;

	struct event *event = event_allocate();

	if (!event)
		return -ENOMEM;
	id->state = ID_ROUTE_RESOLVED;
	event_post(event_prepare(event, id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0));
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms UNUSED)
{
	int error = id_lock(id);

	return id_complete(__func__, id, error ? error : resolve_route(id_of(id)));
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return route_port(&id->route.addr.src_addr);
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return route_port(&id->route.addr.dst_addr);
}
