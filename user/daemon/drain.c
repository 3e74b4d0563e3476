#include "daemon/drain.h"

#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/qp.h"

static int find_port(struct call *call, struct interface **found)
{
	const struct mrc_port_request *request = &call->request->port;

	if (call->client->uid && call->client->uid != geteuid())
		return FAIL(EPERM, "only root and the user who runs mroced may drain or enable a "
				   "port; ask one of them");
	if (!memchr(request->interface, 0, sizeof(request->interface)) ||
	    request->flags & ~(uint32_t)MROCE_DRAIN_FORCE)
		return FAIL(EINVAL, "the request for a port is malformed, or has an unknown flag");
	FOR_EACH_INTERFACE(interface, call->client->daemon) {
		*found = interface;
		if (!strcmp(interface->name, request->interface))
			return 0;
	}
	return FAIL(ENODEV, "mroced does not serve '%s'; mroce port list shows what it does",
		    request->interface);
}

/* Every interface gets a link-local address, so that one says little. */
static bool has_address(const struct interface *interface)
{
	for (uint32_t i = 0; i < interface->addresses.count; i++) {
		if (!address_is_link_local(&interface->addresses.entries[i].address))
			return true;
	}
	return false;
}

static bool has_stand_in(const struct interface *interface)
{
	FOR_EACH_INTERFACE(other, interface->daemon) {
		if (other != interface && interface_state(other) == INTERFACE_READY &&
		    (has_address(other) || !has_address(interface)))
			return true;
	}
	return false;
}

/* Needs the engine's lock. */
static bool depends_on(const struct qp *qp, const struct interface *interface)
{
	const struct pairs *pairs = &qp->endpoint.sender.steering.pairs;
	bool uses_it = false;

	if (qp->state != MROCE_QP_CONNECTED || pairs->is_looped)
		return false;
	for (uint32_t i = 0; i < pairs->count; i++) {
		enum pair_state state = pairs_state(pairs, i, qp->endpoint.device->now);

		if (qp->legs->leg[i].path->interface == interface)
			uses_it |= pairs_can_transmit(pairs, i);
		else if (state == PAIR_IN_USE || state == PAIR_SETTLING)
			return false;
	}
	return uses_it;
}

static uint32_t count_dependants(const struct interface *interface)
{
	struct daemon *daemon = interface->daemon;
	const struct client *client;
	struct object *object;
	uint32_t count = 0;

	engine_lock(&daemon->engine);
	LIST_FOREACH(client, &daemon->clients, link) {
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_QP], link)
			count += depends_on(CONTAINER_OF(object, struct qp, object), interface);
	}
	engine_unlock(&daemon->engine);
	return count;
}

int drain_begin(struct call *call)
{
	struct interface *interface;
	int error = find_port(call, &interface);

	if (error || interface->is_drained)
		return error;
	if (!has_stand_in(interface))
		return FAIL(EBUSY,
			    "no port but %s could carry the traffic; enable another or bring one "
			    "up first",
			    interface->name);

	uint32_t count =
		call->request->port.flags & MROCE_DRAIN_FORCE ? 0 : count_dependants(interface);

	if (count)
		return FAIL(EBUSY,
			    "%u QP%s no working port but %s, and would fail; close them first, or "
			    "use --force",
			    count, count == 1 ? " has" : "s have", interface->name);
	interface_drain(interface);
	return 0;
}

int drain_end(struct call *call)
{
	struct interface *interface;
	int error = find_port(call, &interface);

	return error ? error : interface_enable(interface);
}
