#include "verbs/rdmacm/binding.h"

#include <stdlib.h>

#include "abi/control.h"
#include "verbs/rdmacm/connection.h"
#include "verbs/rdmacm/route.h"

struct binding {
	LIST_ENTRY(binding) link;
	struct device *device;
	struct bridge_owner owner;
	struct mroce_listener *listener;
	__be16 port;
	LIST_HEAD(, id)
	ids; /* the bound ones, and requests, which the listener's end would reject */
};

static const struct sockaddr *source_of(const struct id *id)
{
	return &id->public.route.addr.src_addr;
}

/* Whether an id that is bound to `own` has `address`. */
static bool covers(const struct id *id, const struct sockaddr *own, const struct sockaddr *address)
{
	struct mroce_address own_ip = route_ip(own);
	struct mroce_address ip = route_ip(address);

	if (route_is_wildcard(own))
		return own->sa_family == address->sa_family ||
		       (own->sa_family == AF_INET6 && !id->is_family_only);
	if (route_is_loopback(own))
		return own->sa_family == address->sa_family && route_is_loopback(address);
	return !memcmp(&own_ip, &ip, sizeof(ip));
}

static int check_conflicts(const struct binding *binding, const struct id *id,
			   const struct sockaddr *address, bool can_share)
{
	const struct id *other;

	LIST_FOREACH(other, &binding->ids, binding_link) {
		if (other == id || other->state == ID_REQUESTED ||
		    (can_share && other->reuses_address && other->state != ID_LISTENING))
			continue;
		if (covers(id, address, source_of(other)) ||
		    covers(other, source_of(other), address))
			return FAIL(EADDRINUSE, "another id has port %u of that address",
				    be16toh(binding->port));
	}
	return 0;
}

static struct id *find_listener(const struct binding *binding, const struct sockaddr *address)
{
	struct id *id;

	LIST_FOREACH(id, &binding->ids, binding_link) {
		if (id->state == ID_LISTENING && covers(id, source_of(id), address))
			break;
	}
	return id;
}

static void join(struct id *id, struct binding *binding)
{
	id->binding = binding;
	LIST_INSERT_HEAD(&binding->ids, id, binding_link);
}

/* Returns zero or an enum rejection. */
static uint8_t offer(struct binding *binding, struct id *id, const struct mroce_event *request)
{
	if (greeting_read(&id->peer, &request->private_data))
		return REJECTED_NO_LISTENER;
	if (route_take_request(id, &request->path, binding->port))
		return REJECTED_NO_RESOURCES;

	struct id *listener = find_listener(binding, source_of(id));
	struct event *event = listener ? event_allocate() : NULL;

	if (!event)
		return listener ? REJECTED_NO_RESOURCES : REJECTED_NO_LISTENER;
	id->public.ps = listener->public.ps;
	id->public.qp_type = listener->public.qp_type;
	id->tos = id->path_record.traffic_class = listener->tos;
	id->ack_timeout = listener->ack_timeout;
	connection_take_request(id, request->request);
	join(id, binding);
	event_prepare(event, id, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	greeting_describe(&id->peer, &request->private_data, event);
	event->public.listen_id = &listener->public;
	event->owner = listener;
	event_post(event);
	return 0;
}

static void on_event(struct bridge_owner *owner, const struct mroce_event *event)
{
	if (event->type != MROCE_EVENT_CONNECT_REQUEST)
		return;

	struct binding *binding = CONTAINER_OF(owner, struct binding, owner);
	struct id *id = id_create(binding->device, RDMA_PS_TCP);
	uint8_t rejection = id ? offer(binding, id, event) : REJECTED_NO_RESOURCES;

	if (!rejection)
		return;
	connection_refuse(binding->device, event->request, rejection, NULL, 0);
	if (id)
		id_destroy(id);
}

static int join_new(struct id *id, __be16 port)
{
	struct device *device = id->device;
	struct binding *binding = calloc(1, sizeof(*binding));

	if (!binding)
		return FAIL(ENOMEM, "out of memory");

	/* A program's backlog counts only unread requests, so the daemon's cannot stand for it. */
	int error = from_mroce(
		mroce_listener_create(device->context, be16toh(port),
				      MROCE_OPTIONS(mroce_listener_options, .user = &binding->owner,
						    .backlog = MRC_MAX_BACKLOG),
				      &binding->listener));

	if (error) {
		free(binding);
		return error;
	}
	binding->device = device;
	binding->owner.on_event = on_event;
	binding->port = htobe16(mroce_listener_port(binding->listener));
	LIST_INSERT_HEAD(&device->bindings, binding, link);
	join(id, binding);
	return 0;
}

static int take_port(struct id *id, const struct sockaddr *address)
{
	struct binding *binding;

	LIST_FOREACH(binding, &id->device->bindings, link) {
		if (binding->port == route_port(address))
			break;
	}
	if (!binding)
		return join_new(id, route_port(address));

	int error = check_conflicts(binding, id, address, id->reuses_address);

	if (!error)
		join(id, binding);
	return error;
}

int binding_bind(struct id *id, const struct sockaddr *address)
{
	struct rdma_addr *ends = &id->public.route.addr;
	int error = route_check_address(address);

	error = error ? error : id_check_state(id, ID_NEW);
	if (error)
		return error;

	struct mroce_path path = {.local = route_ip(address)};
	bool names_port = !route_is_wildcard(address) && !route_is_loopback(address);

	if (names_port)
		error = device_find_port(id->device, &path.local, &path.port);
	error = error ? error : take_port(id, address);
	if (error)
		return error;
	route_copy_address(&ends->src_storage, address);
	route_set_port(&ends->src_addr, id->binding->port);
	if (names_port)
		route_take_path(id, &path);
	id->state = ID_BOUND;
	return 0;
}

void binding_leave(struct id *id)
{
	struct binding *binding = id->binding;

	if (!binding)
		return;
	id->binding = NULL;
	LIST_REMOVE(id, binding_link);
	if (!LIST_EMPTY(&binding->ids))
		return;
	mroce_listener_destroy(binding->listener);
	LIST_REMOVE(binding, link);
	free(binding);
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : binding_bind(id_of(id), addr));
}

static int start_listening(struct id *id)
{
	struct sockaddr_in any = {.sin_family = AF_INET};

	if (id->device->is_lost)
		return FAIL(ENODEV, "the daemon has gone");
	if (id->state == ID_LISTENING)
		return 0;

	int error = id->state == ID_NEW ? binding_bind(id, (struct sockaddr *)&any)
					: id_check_state(id, ID_BOUND);

	error = error ? error : check_conflicts(id->binding, id, source_of(id), false);
	if (!error)
		id->state = ID_LISTENING;
	return error;
}

int rdma_listen(struct rdma_cm_id *id, int backlog UNUSED)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : start_listening(id_of(id)));
}
