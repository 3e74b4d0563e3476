#include "verbs/rdmacm/binding.h"

#include <stdlib.h>

#include "abi/control.h"
#include "verbs/rdmacm/connection.h"
#include "verbs/rdmacm/route.h"

#define DEFAULT_BACKLOG 1024
/* Programs ask for 1, and still expect many clients at once. */
#define MIN_BACKLOG 128

struct binding {
	LIST_ENTRY(binding) link;
	struct device *device;
	struct bridge_owner owner;
	struct mroce_listener *listener;
	__be16 port;
	bool is_family_only;
	bool has_told_of_version;
	struct id *id;		  /* NULL once that has left */
	LIST_HEAD(, id) requests; /* unanswered ones, which the listener's end would reject */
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
	return !memcmp(&own_ip, &ip, sizeof(ip));
}

static int check_conflicts(const struct id *id, const struct sockaddr *address, bool can_share)
{
	const struct binding *binding;

	LIST_FOREACH(binding, &id->device->bindings, link) {
		const struct id *other = binding->id;

		if (binding->port != route_port(address) || !other || other == id ||
		    (can_share && other->reuses_address && other->state != ID_LISTENING))
			continue;
		if (covers(id, address, source_of(other)) ||
		    covers(other, source_of(other), address))
			return FAIL(EADDRINUSE, "another id has port %u of that address",
				    be16toh(binding->port));
	}
	return 0;
}

static struct id *find_listener(const struct device *device, const struct sockaddr *address)
{
	const struct binding *binding;

	LIST_FOREACH(binding, &device->bindings, link) {
		struct id *id = binding->id;

		if (binding->port == route_port(address) && id && id->state == ID_LISTENING &&
		    covers(id, source_of(id), address))
			return id;
	}
	return NULL;
}

/* Once, since the peer decides how often it calls. */
static void tell_of_version(struct binding *binding, const struct mroce_event *request)
{
	if (binding->has_told_of_version || !greeting_is_of_other_version(&request->private_data))
		return;
	report_line("rejected a request from %s: %s", request->peer, error_message());
	binding->has_told_of_version = true;
}

/* Returns zero or an enum rejection. */
static uint8_t offer(struct binding *binding, struct id *id, const struct mroce_event *request)
{
	if (greeting_read(&id->peer, &request->private_data)) {
		tell_of_version(binding, request);
		return REJECTED_NO_LISTENER;
	}
	if (route_take_request(id, request, binding->port))
		return REJECTED_NO_RESOURCES;

	struct id *listener = find_listener(id->device, source_of(id));
	bool has_room = listener && listener->unread_requests < listener->backlog;
	struct event *event = has_room ? event_allocate() : NULL;

	if (!event)
		return listener ? REJECTED_NO_RESOURCES : REJECTED_NO_LISTENER;
	id->public.ps = listener->public.ps;
	id->public.qp_type = listener->public.qp_type;
	id->tos = id->path_record.traffic_class = listener->tos;
	id->ack_timeout = listener->ack_timeout;
	connection_take_request(id, request->request);
	id->binding = binding;
	LIST_INSERT_HEAD(&binding->requests, id, binding_link);
	event_prepare(event, id, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	greeting_describe(&id->peer, &request->private_data, event);
	event->public.listen_id = &listener->public;
	event->owner = listener;
	event_post(event);
	return 0;
}

static void on_request(struct binding *binding, const struct mroce_event *request)
{
	struct id *id = id_create(binding->device, RDMA_PS_TCP);
	uint8_t rejection = id ? offer(binding, id, request) : REJECTED_NO_RESOURCES;

	if (!rejection)
		return;
	connection_refuse(binding->device, request->request, rejection, NULL, 0);
	if (id)
		id_destroy(id);
}

static void on_withdrawal(const struct binding *binding, uint64_t request)
{
	struct id *id;

	LIST_FOREACH(id, &binding->requests, binding_link) {
		if (id->request == request)
			break;
	}
	if (id && id->unread_request)
		event_drop(id->unread_request);
	else if (id)
		connection_note_withdrawal(id);
}

static void on_event(struct bridge_owner *owner, const struct mroce_event *event)
{
	struct binding *binding = CONTAINER_OF(owner, struct binding, owner);

	if (event->type == MROCE_EVENT_CONNECT_REQUEST)
		on_request(binding, event);
	else if (event->type == MROCE_EVENT_REQUEST_WITHDRAWN)
		on_withdrawal(binding, event->request);
}

/* It replaces any binding that the id had. */
static int take_port(struct id *id, const struct sockaddr *address)
{
	struct device *device = id->device;
	struct mroce_address ip = route_ip(address);
	bool is_everywhere =
		address->sa_family == AF_INET6 && route_is_wildcard(address) && !id->is_family_only;
	struct binding *binding = calloc(1, sizeof(*binding));

	if (!binding)
		return FAIL(ENOMEM, "out of memory");

	/* A program's backlog counts only unread requests, so the daemon's cannot stand for it. */
	int error = from_mroce(mroce_listener_create(
		device->context, be16toh(route_port(address)),
		MROCE_OPTIONS(mroce_listener_options, .user = &binding->owner,
			      .backlog = MRC_MAX_BACKLOG, .address = is_everywhere ? NULL : &ip,
			      .flags = MROCE_LISTENER_WITHDRAWALS | MROCE_LISTENER_OVERLAP),
		&binding->listener));

	if (error) {
		free(binding);
		return error;
	}
	binding_leave(id);
	binding->device = device;
	binding->owner.on_event = on_event;
	binding->port = htobe16(mroce_listener_port(binding->listener));
	binding->is_family_only = id->is_family_only;
	binding->id = id;
	id->binding = binding;
	LIST_INSERT_HEAD(&device->bindings, binding, link);
	return 0;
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
		error = device_find_port(id->device, &path.local, route_scope(address), &path.port);
	error = error ? error : check_conflicts(id, address, id->reuses_address);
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
	if (binding->id == id)
		binding->id = NULL;
	else
		LIST_REMOVE(id, binding_link);
	if (binding->id || !LIST_EMPTY(&binding->requests))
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

static int start_listening(struct id *id, int backlog)
{
	struct sockaddr_in any = {.sin_family = AF_INET};

	if (id->device->is_lost)
		return FAIL(ENODEV, "the daemon has gone");
	id->backlog = backlog > 0 ? (uint32_t)MAX(backlog, MIN_BACKLOG) : DEFAULT_BACKLOG;
	if (id->state == ID_LISTENING)
		return 0;

	int error = id->state == ID_NEW ? binding_bind(id, (struct sockaddr *)&any)
					: id_check_state(id, ID_BOUND);

	error = error ? error : check_conflicts(id, source_of(id), false);
	if (!error && id->binding->is_family_only != id->is_family_only)
		error = take_port(id, source_of(id));
	if (!error)
		id->state = ID_LISTENING;
	return error;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	int error = id_lock(id);

	return unlock_and_conclude(__func__, error ? error : start_listening(id_of(id), backlog));
}
