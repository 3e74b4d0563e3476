#include "daemon/listener.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/error.h"

#define DEFAULT_BACKLOG 128
#define FIRST_FREE_PORT 49152
#define KNOWN_FLAGS ((uint64_t)(MROCE_LISTENER_WITHDRAWALS | MROCE_LISTENER_OVERLAP))

struct listener {
	struct object object;
	LIST_ENTRY(listener) link;
	LIST_HEAD(, offer) offers;
	uint32_t offer_count;
	uint32_t backlog;
	uint16_t port;
	bool has_address;
	struct mrc_address address;
	uint64_t flags; /* enum mroce_listener_flag */
};

struct offer {
	LIST_ENTRY(offer) link;
	uint64_t id;
	struct listener *listener;
	struct connection *connection;
	struct qp_terms terms;
};

int private_data_check(const struct mroce_private_data *private_data)
{
	if (private_data->length > MROCE_MAX_PRIVATE_DATA)
		return FAIL(EINVAL, "private data can have %d bytes at most",
			    MROCE_MAX_PRIVATE_DATA);
	return 0;
}

static bool covers(const struct mrc_address *own, const struct mrc_address *address)
{
	return address_is_wildcard(own) ? address_is_ipv4(own) == address_is_ipv4(address)
					: address_equals(own, address);
}

static struct listener *find_listener(const struct connection *connection, uint32_t port)
{
	struct listener *listener;

	LIST_FOREACH(listener, &connection->daemon->listeners, link) {
		if (listener->port == port &&
		    (!listener->has_address ||
		     covers(&listener->address, &connection->destination)))
			break;
	}
	return listener;
}

static bool is_in_the_way(const struct listener *other, const struct call *call)
{
	const struct mrc_listener_request *request = &call->request->listener;

	if (other->port != request->port ||
	    (other->object.client == call->client &&
	     other->flags & request->flags & MROCE_LISTENER_OVERLAP))
		return false;
	return !other->has_address || !request->has_address ||
	       covers(&other->address, &request->address) ||
	       covers(&request->address, &other->address);
}

static int check_request(const struct call *call)
{
	const struct mrc_listener_request *request = &call->request->listener;
	struct daemon *daemon = call->client->daemon;
	const struct listener *other;

	if (request->backlog > MRC_MAX_BACKLOG)
		return FAIL(EINVAL, "a backlog can be %d at most", MRC_MAX_BACKLOG);
	if (request->flags & ~KNOWN_FLAGS)
		return FAIL(EINVAL, "the flags have a bit that this version does not know");
	if (request->has_address && !address_is_wildcard(&request->address) &&
	    !route_stays_here(daemon, &request->address))
		return FAIL(EADDRNOTAVAIL, "%s is not an address of %s; mroce port list shows them",
			    address_format(&request->address).text, interface_names(daemon).text);
	LIST_FOREACH(other, &daemon->listeners, link) {
		if (is_in_the_way(other, call))
			return FAIL(
				EADDRINUSE,
				"port %u has a listener already; stop it, or choose another port",
				request->port);
	}
	return 0;
}

static void destroy_listener(struct object *object)
{
	struct listener *listener = CONTAINER_OF(object, struct listener, object);

	for (struct offer *offer = LIST_FIRST(&listener->offers), *next; offer; offer = next) {
		next = LIST_NEXT(offer, link);
		connection_reject(offer->connection, REASON_NO_LISTENER, NULL);
	}
	LIST_REMOVE(listener, link);
	free(listener);
}

/* Returns zero if every one is taken. */
static uint16_t find_free_port(struct daemon *daemon)
{
	bool is_taken[UINT16_MAX + 1 - FIRST_FREE_PORT] = {0};
	uint32_t start = daemon_random();
	struct listener *listener;

	LIST_FOREACH(listener, &daemon->listeners, link) {
		if (listener->port >= FIRST_FREE_PORT)
			is_taken[listener->port - FIRST_FREE_PORT] = true;
	}
	for (uint32_t i = 0; i < ARRAY_LENGTH(is_taken); i++) {
		size_t offset = (start + i) % ARRAY_LENGTH(is_taken);

		if (!is_taken[offset])
			return (uint16_t)(FIRST_FREE_PORT + offset);
	}
	return 0;
}

int listener_create(struct call *call)
{
	const struct mrc_listener_request *request = &call->request->listener;
	struct daemon *daemon = call->client->daemon;
	uint16_t port = request->port ? request->port : find_free_port(daemon);
	int error = check_request(call);

	if (error)
		return error;
	if (!port)
		return FAIL(EADDRINUSE, "no port is free; destroy some listeners");

	struct listener *listener =
		object_create(call, OBJECT_LISTENER, sizeof(*listener), destroy_listener);

	if (!listener)
		return error_negate(errno);
	listener->port = port;
	listener->has_address = request->has_address;
	listener->address = request->address;
	listener->flags = request->flags;
	listener->backlog = request->backlog ? (uint32_t)request->backlog : DEFAULT_BACKLOG;
	LIST_INSERT_HEAD(&daemon->listeners, listener, link);
	call->response.number = port;
	return 0;
}

void listener_offer(struct connection *connection, const struct handshake *request)
{
	struct listener *listener = find_listener(connection, request->port);
	bool has_room = listener && listener->offer_count < listener->backlog &&
			!connection_charge(connection, listener->object.bill.user);
	struct offer *offer = has_room ? malloc(sizeof(*offer)) : NULL;

	if (!offer) {
		connection_reject(connection, listener ? REASON_BUSY : REASON_NO_LISTENER, NULL);
		return;
	}
	*offer = (struct offer){
		.id = ++connection->daemon->last_id,
		.listener = listener,
		.connection = connection,
		.terms = request->terms,
	};
	LIST_INSERT_HEAD(&listener->offers, offer, link);
	listener->offer_count++;
	connection->offer = offer;

	struct mrc_event event = {
		.type = MROCE_EVENT_CONNECT_REQUEST,
		.object = listener->object.id,
		.request = offer->id,
		.path = route_describe(&connection->route),
		.source = connection->source,
		.destination = connection->destination,
		.private_data = request->private_data,
	};

	snprintf(event.message, sizeof(event.message), "%s asks to connect to port %u",
		 address_format(&connection->route.peer).text, listener->port);
	client_send_event(listener->object.client, &event);
}

void offer_close(struct offer *offer)
{
	if (!offer)
		return;
	client_forget_events(offer->listener->object.client, offer->id);
	offer->connection->offer = NULL;
	offer->listener->offer_count--;
	LIST_REMOVE(offer, link);
	free(offer);
}

/* A request that is still queued goes unmentioned, so a client that reads nothing gets no more. */
void offer_withdraw(struct offer *offer)
{
	if (!offer)
		return;

	const struct listener *listener = offer->listener;
	struct mrc_event event = {
		.type = MROCE_EVENT_REQUEST_WITHDRAWN,
		.object = listener->object.id,
		.request = offer->id,
		.path = route_describe(&offer->connection->route),
	};
	bool was_sent = !client_forget_events(listener->object.client, offer->id);

	snprintf(event.message, sizeof(event.message), "%s no longer asks to connect to port %u",
		 address_format(&offer->connection->route.peer).text, listener->port);
	offer_close(offer);
	if (was_sent && listener->flags & MROCE_LISTENER_WITHDRAWALS)
		client_send_event(listener->object.client, &event);
}

static int find_offer(struct call *call, struct offer **offer)
{
	const struct mrc_connect_request *request = &call->request->connect;
	struct object *object;

	LIST_FOREACH(object, &call->client->objects_of_kind[OBJECT_LISTENER], link) {
		LIST_FOREACH(*offer, &CONTAINER_OF(object, struct listener, object)->offers, link) {
			if ((*offer)->id == request->request)
				return private_data_check(&request->private_data);
		}
	}
	return FAIL(ECONNABORTED,
		    "the connection request was answered already, or its sender gave up");
}

int listener_accept(struct call *call)
{
	struct offer *offer;
	struct qp *qp;
	int error = qp_find_new(call, &qp);

	error = error ? error : find_offer(call, &offer);
	error = error ? error
		      : connection_accept(offer->connection, qp, &offer->terms,
					  &call->request->connect);
	return error ? error : qp_query(call);
}

int listener_reject(struct call *call)
{
	struct offer *offer;
	int error = find_offer(call, &offer);

	if (!error)
		connection_reject(offer->connection, REASON_APPLICATION,
				  &call->request->connect.private_data);
	return error;
}
