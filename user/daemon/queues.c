#include "daemon/queues.h"

#include <stdlib.h>

#include "base/error.h"

static struct ring_limits receive_limits(void)
{
	return (struct ring_limits){MRC_MAX_RING_DEPTH, mrc_receive_entry_bytes(1),
				    mrc_receive_entry_bytes(MRC_MAX_SEGMENTS)};
}

/* No tag uses it, and each was quiesced as it went, so XDP is not reading it. */
static void destroy_srq(struct object *object)
{
	struct shared_queue *srq = CONTAINER_OF(object, struct shared_queue, object);
	struct daemon *daemon = object->client->daemon;

	if (srq->is_added) {
		engine_lock(&daemon->engine);
		device_remove_srq(&daemon->engine.device, &srq->core);
		engine_unlock(&daemon->engine);
		ids_give_back(&daemon->srq_indices, srq->core.index);
	}
	ring_release(srq->piece, &srq->ring);
	free(srq);
}

static int set_up_srq(struct call *call, struct shared_queue *srq)
{
	struct client *client = call->client;
	struct daemon *daemon = client->daemon;
	struct ring_limits limits = receive_limits();
	uint32_t index;
	int error = ring_locate(client, &call->request->srq, &limits, &srq->ring, &srq->piece);

	if (error)
		return error;
	if (!ids_take(&daemon->srq_indices, MRC_MAX_SRQS, &index))
		return FAIL(ENOSPC,
			    "the daemon holds its limit of %d shared receive queues; destroy some",
			    MRC_MAX_SRQS);
	engine_lock(&daemon->engine);
	device_add_srq(&daemon->engine.device, &srq->core, &client->engine.space->core, index,
		       &srq->ring);
	engine_unlock(&daemon->engine);
	srq->is_added = true;
	call->response.doorbell_index = index;
	return 0;
}

int srq_create(struct call *call)
{
	struct shared_queue *srq = object_create(call, OBJECT_SRQ, sizeof(*srq), destroy_srq);

	if (!srq)
		return error_negate(errno);

	int error = set_up_srq(call, srq);

	if (error)
		object_destroy(&srq->object);
	return error;
}

/* Returns NULL with the message set. */
static void *hold(struct client *client, uint64_t id, enum object_kind kind)
{
	struct object *object = object_find(client, id, kind);

	if (object)
		object->users++;
	return object;
}

static void release(void *held)
{
	if (held)
		((struct object *)held)->users--;
}

static int hold_queues(struct client *client, const struct mrc_tag_request *request,
		       struct qp_tag *tag)
{
	struct ring_limits sends = {MRC_MAX_RING_DEPTH, mrc_send_entry_bytes(1, 0),
				    mrc_send_entry_bytes(MRC_MAX_SEGMENTS, MRC_MAX_INLINE)};
	struct ring_limits receives = receive_limits();

	tag->send_cq = hold(client, request->send_cq, OBJECT_CQ);
	tag->receive_cq = hold(client, request->receive_cq, OBJECT_CQ);
	tag->srq = request->srq ? hold(client, request->srq, OBJECT_SRQ) : NULL;
	if (!tag->send_cq || !tag->receive_cq || (request->srq && !tag->srq))
		return -EINVAL;
	if (tag->srq)
		receives.min_entry_bytes = receives.max_entry_bytes = tag->srq->ring.entry_bytes;

	int error =
		ring_locate(client, &request->sends, &sends, &tag->setup.sends, &tag->send_piece);

	return error ? error
		     : ring_locate(client, &request->receives, &receives, &tag->setup.receives,
				   &tag->receive_piece);
}

/* The daemon keeps a copy of each send request, until it completes. */
static uint64_t copy_bytes(const struct mrc_ring *sends)
{
	return sends->depth *
	       (sizeof(struct message) - sizeof(struct mrc_send_entry) + sends->entry_bytes);
}

static int set_up_tag(struct client *client, const struct mrc_tag_request *request,
		      struct qp_tag *tag)
{
	struct daemon *daemon = client->daemon;
	struct tag_setup *setup = &tag->setup;
	const char *objection = mrc_queue_flags_objection(request->flags);

	if (objection)
		return FAIL(EINVAL, "%s", objection);

	int error = hold_queues(client, request, tag);

	error = error ? error : bill_charge(&tag->bill, RESOURCE_TAGS, 1);
	error = error ? error : bill_charge(&tag->bill, RESOURCE_MEMORY, copy_bytes(&setup->sends));
	if (error)
		return error;
	setup->srq = tag->srq ? &tag->srq->core : NULL;
	setup->send_cq = tag->send_cq->ring.index;
	setup->receive_cq = tag->receive_cq->ring.index;
	setup->flags = request->flags;
	setup->number = (uint8_t)request->number;
	setup->has_sequence = request->has_sequence;
	setup->sequence = request->sequence;
	tag->has_index = ids_take(&daemon->tag_indices, MRC_MAX_ALL_TAGS, &setup->index);
	if (!tag->has_index)
		return FAIL(ENOSPC, "the daemon holds its limit of tags; destroy some QPs");
	return linger_claim_entry(daemon, &daemon->maps.tags, &tag->handle);
}

int qp_tag_create(struct client *client, const struct mrc_tag_request *request,
		  struct qp_tag **created)
{
	struct qp_tag *tag = calloc(1, sizeof(*tag));

	if (!tag)
		return FAIL(ENOMEM, "the daemon is out of memory");
	bill_open(&tag->bill, client->bill.user);

	int error = set_up_tag(client, request, tag);

	if (error)
		qp_tag_destroy(client->daemon, tag);
	else
		*created = tag;
	return error;
}

void qp_tag_release_queues(struct qp_tag *tag)
{
	ring_release(tag->send_piece, &tag->setup.sends);
	ring_release(tag->receive_piece, &tag->setup.receives);
	bill_refund(&tag->bill, RESOURCE_MEMORY, tag->bill.amount[RESOURCE_MEMORY]);
	release(tag->send_cq);
	release(tag->receive_cq);
	release(tag->srq);
	tag->send_piece = tag->receive_piece = NULL;
	tag->send_cq = tag->receive_cq = NULL;
	tag->srq = NULL;
}

void qp_tag_destroy(struct daemon *daemon, struct qp_tag *tag)
{
	maps_give_back_entry(&daemon->maps.tags, tag->handle);
	if (tag->has_index)
		ids_give_back(&daemon->tag_indices, tag->setup.index);
	qp_tag_release_queues(tag);
	bill_close(&tag->bill);
	free(tag);
}
