#include "daemon/path.h"

#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"

#define RETRY_INTERVAL SECOND
/* It doubles, up to RETRY_INTERVAL. */
#define FIRST_PROOF_INTERVAL (4 * MILLISECOND)

static bool find_route(struct path *path, struct mrc_envelope *envelope)
{
	const struct interface *interface = path->interface;
	struct netlink *netlink = &interface->daemon->netlink;
	struct route_info route;

	if (address_equals(&envelope->source, &envelope->dest))
		return true;
	if (!port_is_open(&interface->port) ||
	    netlink_get_route_over(netlink, &envelope->dest, &envelope->source, interface->index,
				   &route, NULL))
		return false;
	path->neighbour = route.next_hop;
	if (!port_needs_neighbours(&interface->port) ||
	    !netlink_get_neighbour(netlink, interface->index, &path->neighbour,
				   &envelope->dest_mac))
		return true;
	/* The kernel never sees our packets, so it would not look by itself. */
	netlink_solicit_neighbour(netlink, interface->index, &path->neighbour);
	return false;
}

static void set_retry(struct path *path, uint64_t interval)
{
	loop_set_alarm(&path->interface->daemon->loop, &path->retry,
		       interval == NEVER ? NEVER : clock_now() + interval);
}

/* Each echo takes another source port, in case only some ways through the network are broken. */
static void ask_for_proof(struct path *path)
{
	struct engine *engine = &path->interface->daemon->engine;
	struct next_hop next_hop = path->next_hop;

	next_hop.is_known = true;
	engine_lock(engine);
	path->proof.request.flow = (uint16_t)(daemon_random() % MRC_MAX_FLOWS);
	engine_send_ping(engine, &path->proof, &next_hop);
	engine_unlock(engine);
	set_retry(path, path->proof_interval);
	path->proof_interval = MIN(2 * path->proof_interval, RETRY_INTERVAL);
}

/* Returns whether it has just got its route. */
static bool update(struct path *path)
{
	struct engine *engine = &path->interface->daemon->engine;
	struct next_hop next_hop = path->next_hop;
	bool had_route = path->has_route;

	next_hop.envelope.source_mac = path->interface->link.mac;
	path->has_route = find_route(path, &next_hop.envelope);
	next_hop.is_known = path->has_route && path->is_proved;
	if (next_hop.is_known != path->next_hop.is_known ||
	    memcmp(&next_hop.envelope, &path->next_hop.envelope, sizeof(next_hop.envelope)) != 0) {
		engine_lock(engine);
		path->next_hop = next_hop;
		engine_unlock(engine);
	}
	if (!path->has_route || path->is_proved)
		set_retry(path, path->has_route ? NEVER : RETRY_INTERVAL);
	return path->has_route && !had_route;
}

static void refresh(struct path *path)
{
	if (!update(path) || path->is_proved)
		return;
	path->proof_interval = FIRST_PROOF_INTERVAL;
	ask_for_proof(path);
}

static void on_retry(struct alarm *alarm)
{
	struct path *path = CONTAINER_OF(alarm, struct path, retry);

	if (path->has_route)
		ask_for_proof(path);
	else
		refresh(path);
}

static void end_proof(struct path *path)
{
	struct engine *engine = &path->interface->daemon->engine;

	engine_lock(engine);
	LIST_REMOVE(&path->proof, link);
	engine_unlock(engine);
	path->is_proved = true;
}

/* Only one who sees the echo can know these 48 bits. */
static void begin_proof(struct path *path)
{
	struct daemon *daemon = path->interface->daemon;

	path->proof.request = (struct echo){
		.identifier = (uint16_t)daemon_random(),
		.timestamp = daemon_random(),
		.flows = (uint16_t)daemon->settings.tx_flows,
		.payload = (const uint8_t *)"",
	};
	engine_lock(&daemon->engine);
	LIST_INSERT_HEAD(&daemon->engine.proofs, &path->proof, link);
	engine_unlock(&daemon->engine);
}

static struct path *create(const struct route *route, bool is_proved)
{
	struct daemon *daemon = route->interface->daemon;
	struct path *path = calloc(1, sizeof(*path));

	if (!path)
		return NULL;
	path->interface = route->interface;
	path->is_proved = is_proved;
	path->retry.on_due = on_retry;
	path->next_hop.port = (uint8_t)route->interface->number;
	path->next_hop.envelope = (struct mrc_envelope){
		.source = route->local,
		.dest = route->peer,
		.dest_port = (uint16_t)daemon->settings.port,
		.ip_version = address_is_ipv4(&route->peer) ? 4 : 6,
		.traffic_class = (uint8_t)(daemon->settings.data_dscp << 2 | MRC_ECN_ECT0),
	};
	LIST_INSERT_HEAD(&daemon->paths, path, link);
	daemon->path_count++;
	if (!is_proved)
		begin_proof(path);
	refresh(path);
	return path;
}

int path_get(const struct route *route, bool is_proved, struct path **found)
{
	struct path *path;

	LIST_FOREACH(path, &route->interface->daemon->paths, link) {
		if (path->interface == route->interface &&
		    address_equals(&path->next_hop.envelope.dest, &route->peer) &&
		    address_equals(&path->next_hop.envelope.source, &route->local))
			break;
	}
	path = path ? path : create(route, is_proved);
	if (!path)
		return FAIL(ENOMEM, "the daemon is out of memory");
	if (is_proved && !path->is_proved) {
		end_proof(path);
		refresh(path);
	}
	path->users++;
	*found = path;
	return 0;
}

void path_put(struct path *path)
{
	if (!path || --path->users)
		return;
	if (!path->is_proved)
		end_proof(path);
	set_retry(path, NEVER);
	path->interface->daemon->path_count--;
	LIST_REMOVE(path, link);
	free(path);
}

void paths_refresh(struct daemon *daemon, const struct mrc_address *neighbour)
{
	struct path *path;

	LIST_FOREACH(path, &daemon->paths, link) {
		if (!neighbour || address_equals(&path->neighbour, neighbour))
			refresh(path);
	}
}

void paths_take_proofs(struct daemon *daemon)
{
	for (struct engine_ping *proof = LIST_FIRST(&daemon->engine.proofs), *next; proof;
	     proof = next) {
		struct path *path = CONTAINER_OF(proof, struct path, proof);

		next = LIST_NEXT(proof, link);
		if (mrc_peek(&proof->is_answered)) {
			end_proof(path);
			refresh(path);
		}
	}
}
