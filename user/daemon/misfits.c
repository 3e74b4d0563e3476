#include "daemon/misfits.h"

#include "base/address.h"
#include "daemon/qp.h"

/* A link that is down may be given its MTU back before it comes up. */
static bool is_too_narrow(const struct leg *leg)
{
	const struct path *path = leg->path;
	const struct mrc_envelope *envelope = &path->next_hop.envelope;

	return path->mtu < leg->legs->mtu && interface_is_live(path->interface) &&
	       !address_equals(&envelope->source, &envelope->dest);
}

static bool is_misfit(const struct qp *qp)
{
	if (qp->state != MROCE_QP_CONNECTED)
		return false;
	for (uint32_t i = 0; i < qp->legs->count; i++) {
		if (!is_too_narrow(&qp->legs->leg[i]))
			return false;
	}
	return true;
}

void misfits_fail(struct daemon *daemon)
{
	struct client *client;
	struct object *object;

	LIST_FOREACH(client, &daemon->clients, link) {
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_QP], link) {
			struct qp *qp = CONTAINER_OF(object, struct qp, object);

			if (!is_misfit(qp))
				continue;
			engine_lock(&daemon->engine);
			endpoint_fail(&qp->endpoint, 0,
				      "the link's MTU was lowered below what the QP needs; connect "
				      "again");
			engine_unlock(&daemon->engine);
		}
	}
}
