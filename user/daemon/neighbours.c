#include "daemon/neighbours.h"

#include "daemon/qp.h"

#define SUSPICIOUS_SILENCE (250 * MILLISECOND)

static bool is_silent(const struct sender *sender)
{
	FOR_EACH_BIT(number, sender->window.busy) {
		if (sender->flows[number].silence >= SUSPICIOUS_SILENCE)
			return true;
	}
	return false;
}

static void doubt_silent_paths(struct daemon *daemon)
{
	struct client *client;
	struct object *object;

	LIST_FOREACH(client, &daemon->clients, link) {
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_QP], link) {
			struct qp *qp = CONTAINER_OF(object, struct qp, object);

			if (qp->state != MROCE_QP_CONNECTED || !is_silent(&qp->endpoint.sender))
				continue;
			for (uint32_t i = 0; i < qp->legs->count; i++)
				qp->legs->leg[i].path->is_doubted = true;
		}
	}
}

void neighbours_check(struct daemon *daemon)
{
	const struct engine *engine = &daemon->engine;
	struct path *path;

	if (LIST_EMPTY(&daemon->paths))
		return;
	engine_lock(&daemon->engine);
	if (engine->device.counters.timeouts != daemon->timeouts_checked)
		doubt_silent_paths(daemon);
	daemon->timeouts_checked = engine->device.counters.timeouts;
	engine_unlock(&daemon->engine);
	LIST_FOREACH(path, &daemon->paths, link) {
		if (path->is_doubted)
			netlink_probe_neighbour(&daemon->netlink, path->interface->index,
						&path->neighbour);
		path->is_doubted = false;
	}
}
