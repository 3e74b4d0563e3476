#include "daemon/cq.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "daemon/qp.h"

/* XDP is not writing to the ring. */
static void release_ring(struct daemon *daemon, const struct cq_ring *ring)
{
	if (ring->has_index) {
		engine_lock(&daemon->engine);
		daemon->engine.cqs[ring->index] = NULL;
		daemon->maps.tables.cqs[ring->index] = (struct mrc_cq){0};
		engine_unlock(&daemon->engine);
		ids_give_back(&daemon->cq_indices, ring->index);
	}
	ring_release(ring->piece, &ring->place);
}

/* No QP uses it, and each was quiesced as it went. */
static void destroy_cq(struct object *object)
{
	struct cq *cq = CONTAINER_OF(object, struct cq, object);

	release_ring(object->client->daemon, &cq->ring);
	close_fd(&cq->engine.wake_fd);
	free(cq);
}

/* After a failure the caller still releases it. */
static int claim_ring(struct call *call, struct cq_ring *ring)
{
	const struct mrc_cq_request *request = &call->request->cq;
	int error = ring_locate(
		call->client,
		&(struct mrc_queue_request){request->ring, request->depth, MRC_CELL_BYTES},
		&(struct ring_limits){MROCE_MAX_CQ_DEPTH, MRC_CELL_BYTES, MRC_CELL_BYTES},
		&ring->place, &ring->piece);

	if (error)
		return error;
	ring->has_index = ids_take(&call->client->daemon->cq_indices, MRC_MAX_CQS, &ring->index);
	if (!ring->has_index)
		return FAIL(ENOSPC,
			    "the daemon holds its limit of %d completion queues; destroy some",
			    MRC_MAX_CQS);
	return 0;
}

/* Needs the engine's lock. */
static void publish(struct daemon *daemon, struct cq *cq, uint32_t first_slot)
{
	daemon->maps.tables.cqs[cq->ring.index] =
		(struct mrc_cq){.ring = cq->ring.place, .produced = first_slot};
	daemon->engine.cqs[cq->ring.index] = &cq->engine;
}

static int set_up(struct call *call, struct cq *cq)
{
	struct daemon *daemon = call->client->daemon;
	int fds[2];
	int error = claim_ring(call, &cq->ring);

	if (error)
		return error;
	if (call->request->cq.can_wake) {
		error = bill_charge(&cq->object.bill, RESOURCE_DESCRIPTORS, 1);
		error = error ? error : channel_pair(fds);
		if (error)
			return error;
		cq->engine.wake_fd = fds[0];
		call_pass(call, fds[1]);
	}
	engine_lock(&daemon->engine);
	publish(daemon, cq, 0);
	engine_unlock(&daemon->engine);
	return 0;
}

int cq_create(struct call *call)
{
	struct cq *cq = object_create(call, OBJECT_CQ, sizeof(*cq), destroy_cq);

	if (!cq)
		return error_negate(errno);
	cq->engine.wake_fd = -1;

	int error = set_up(call, cq);

	if (error)
		object_destroy(&cq->object);
	return error;
}

/* Needs the engine's lock. */
static void redirect_tags(const struct cq *cq)
{
	struct object *object;
	struct qp_tag *tag;

	LIST_FOREACH(object, &cq->object.client->objects_of_kind[OBJECT_QP], link) {
		TAILQ_FOREACH(tag, &CONTAINER_OF(object, struct qp, object)->tags, link) {
			if (tag->send_cq == cq)
				tag->setup.send_cq = tag->core.setup.send_cq = cq->ring.index;
			if (tag->receive_cq != cq)
				continue;
			tag->setup.receive_cq = tag->core.setup.receive_cq = cq->ring.index;
			mrc_store(&tag->core.shared->receive_cq, cq->ring.index);
		}
	}
}

/* The new ring gets an index of its own, since XDP reads a ring's place with no lock. */
int cq_grow(struct call *call)
{
	struct cq *cq = object_find(call->client, call->request->object, OBJECT_CQ);
	struct daemon *daemon = call->client->daemon;
	struct cq_ring spare = {0};

	if (!cq)
		return -EINVAL;

	struct cq_ring old = cq->ring;
	int error = call->request->cq.depth > old.place.depth
			    ? claim_ring(call, &spare)
			    : FAIL(EINVAL, "the new ring is no deeper");

	if (error) {
		release_ring(daemon, &spare);
		return error;
	}
	engine_lock(&daemon->engine);
	cq->ring = spare;
	publish(daemon, cq, old.place.depth);
	redirect_tags(cq);
	engine_unlock(&daemon->engine);
	maps_quiesce(&daemon->maps);
	/* News of the old ring is passed on while its index still leads here. */
	engine_lock(&daemon->engine);
	engine_take_cq_news(&daemon->engine);
	if (mrc_load(&daemon->maps.tables.cqs[old.index].overflowed))
		mrc_store(&daemon->maps.tables.cqs[cq->ring.index].overflowed, 1);
	engine_unlock(&daemon->engine);
	mrc_pending_drain(&daemon->engine.reports.cqs, cq_on_report, daemon);
	release_ring(daemon, &old);
	return 0;
}

void cq_on_report(void *context, uint32_t index)
{
	struct daemon *daemon = context;
	struct mrc_cq *shared = &daemon->maps.tables.cqs[index];

	/* The index may have gone to another queue since the report. */
	if (!daemon->engine.cqs[index] || !mrc_load(&shared->overflowed))
		return;

	struct cq *cq = CONTAINER_OF(daemon->engine.cqs[index], struct cq, engine);
	struct mrc_event event = {.type = MROCE_EVENT_CQ_OVERFLOW, .object = cq->object.id};

	snprintf(event.message, sizeof(event.message),
		 "a completion queue of %u entries overflowed; make it deeper, or poll it sooner",
		 shared->ring.depth);
	client_send_event(cq->object.client, &event);
}
