#include "daemon/cq.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

/* No QP uses it, and each was quiesced as it went, so XDP is not writing to it. */
static void destroy_cq(struct object *object)
{
	struct cq *cq = CONTAINER_OF(object, struct cq, object);
	struct daemon *daemon = object->client->daemon;

	if (cq->has_index) {
		engine_lock(&daemon->engine);
		daemon->engine.cqs[cq->index] = NULL;
		daemon->maps.tables.cqs[cq->index] = (struct mrc_cq){0};
		engine_unlock(&daemon->engine);
		ids_give_back(&daemon->cq_indices, cq->index);
	}
	close_fd(&cq->engine.wake_fd);
	ring_release(cq->piece, &cq->ring);
	free(cq);
}

static int set_up(struct call *call, struct cq *cq)
{
	const struct mrc_cq_request *request = &call->request->cq;
	struct daemon *daemon = call->client->daemon;
	int fds[2];
	int error = ring_locate(
		call->client,
		&(struct mrc_queue_request){request->ring, request->depth, MRC_CELL_BYTES},
		&(struct ring_limits){MROCE_MAX_CQ_DEPTH, MRC_CELL_BYTES, MRC_CELL_BYTES},
		&cq->ring, &cq->piece);

	if (error)
		return error;
	cq->has_index = ids_take(&daemon->cq_indices, MRC_MAX_CQS, &cq->index);
	if (!cq->has_index)
		return FAIL(ENOSPC,
			    "the daemon holds its limit of %d completion queues; destroy some",
			    MRC_MAX_CQS);
	if (request->can_wake) {
		error = channel_pair(fds);
		if (error)
			return error;
		cq->engine.wake_fd = fds[0];
		call_pass(call, fds[1]);
	}
	engine_lock(&daemon->engine);
	daemon->maps.tables.cqs[cq->index].ring = cq->ring;
	daemon->engine.cqs[cq->index] = &cq->engine;
	engine_unlock(&daemon->engine);
	return 0;
}

int cq_create(struct call *call)
{
	struct cq *cq = object_create(call, OBJECT_CQ, sizeof(*cq), destroy_cq);

	if (!cq)
		return -ENOMEM;
	cq->engine.wake_fd = -1;

	int error = set_up(call, cq);

	if (error)
		object_destroy(&cq->object);
	return error;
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
