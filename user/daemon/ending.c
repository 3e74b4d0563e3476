#include "daemon/ending.h"

#include <stdio.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/connection.h"

static uint32_t flags_for(uint8_t nak)
{
	if (nak == MRC_NAK_ACCESS)
		return MROCE_EVENT_REMOTE_ACCESS;
	return nak == MRC_NAK_INVALID ? MROCE_EVENT_INVALID_REQUEST : 0;
}

/* `nak` is what the peer's request drew, if that is what went wrong. */
static void tell(struct qp *qp, enum mroce_event_type type, uint32_t tag, uint8_t nak,
		 const char *what)
{
	struct mrc_event event = {
		.type = type,
		.tag = tag,
		.resets = qp->resets,
		.object = qp->object.id,
		.flags = flags_for(nak),
		.path = legs_describe(qp->legs),
	};
	struct address_text peer = address_format(legs_peer(qp->legs));

	if (type == MROCE_EVENT_TAG_ERROR || type == MROCE_EVENT_TAG_OVERFLOW)
		snprintf(event.message, sizeof(event.message), "tag %u of the connection to %s: %s",
			 tag, peer.text, what);
	else
		snprintf(event.message, sizeof(event.message), "connection to %s: %s", peer.text,
			 what);
	client_send_event(qp->object.client, &event);
}

static void tell_of_tag(struct qp *qp, struct qp_tag *tag)
{
	struct engine *engine = &qp_daemon(qp)->engine;

	engine_lock(engine);
	const char *failure = tag->core.failure;
	bool has_overflowed = tag->core.has_overflowed;
	uint8_t nak = tag_farewell(&tag->core).nak;
	engine_unlock(engine);

	if (has_overflowed && !tag->has_told_overflow)
		tell(qp, MROCE_EVENT_TAG_OVERFLOW, tag->setup.number, 0,
		     "a completion found its queue full, and is lost");
	if (failure && !tag->has_told_failure) {
		tell(qp, MROCE_EVENT_TAG_ERROR, tag->setup.number, nak, failure);
		if (!tag->core.has_peer_failed && qp->connection)
			connection_tell_tag_failed(qp->connection, &tag->core);
	}
	tag->has_told_overflow = has_overflowed;
	tag->has_told_failure = failure;
}

void ending_on_tag_report(void *context, uint32_t index)
{
	struct tag *tag = ((struct daemon *)context)->engine.device.tags[index];

	if (tag && !tag->is_discarded)
		tell_of_tag(CONTAINER_OF(tag->endpoint, struct qp, endpoint),
			    CONTAINER_OF(tag, struct qp_tag, core));
}

/* Returns why it has failed at this end, or NULL. */
static const char *flush(struct qp *qp)
{
	struct engine *engine = &qp_daemon(qp)->engine;

	keepalive_stop(qp);
	if (qp->legs)
		legs_stop_proving(qp->legs);
	engine_lock(engine);
	endpoint_end(&qp->endpoint);
	const char *failure = qp->endpoint.failure;
	engine_unlock(engine);

	return failure;
}

/* A failure at this end outranks `type`. */
void ending_by_peer(struct qp *qp, enum mroce_event_type type, const char *what)
{
	if (qp->state != MROCE_QP_CONNECTED)
		return;

	const char *failure = flush(qp);

	qp->state =
		!failure && type == MROCE_EVENT_DISCONNECTED ? MROCE_QP_CLOSED : MROCE_QP_FAILED;
	/* Its tags' news comes first. */
	mrc_pending_drain(&qp_daemon(qp)->engine.reports.tags, ending_on_tag_report, qp_daemon(qp));
	if (failure)
		tell(qp, MROCE_EVENT_QP_ERROR, qp->endpoint.failed_tag,
		     endpoint_failure_nak(&qp->endpoint), failure);
	else
		tell(qp, type, 0, 0, what);
}

void ending_take_farewells(struct qp *qp, const struct handshake *message)
{
	struct engine *engine = &qp_daemon(qp)->engine;

	engine_lock(engine);
	for (uint32_t i = 0; i < message->farewell_count; i++) {
		struct tag *tag = endpoint_tag(&qp->endpoint, message->farewells[i].tag);

		if (!tag)
			continue;
		tag->peer_farewell = message->farewells[i];
		tag->has_peer_farewell = true;
		if (message->type == HANDSHAKE_TAG_FAILED)
			tag_on_peer_failed(tag);
	}
	engine_unlock(engine);
}

void ending_on_qp_report(void *context, uint32_t index)
{
	struct engine *engine = &((struct daemon *)context)->engine;
	struct endpoint *endpoint = engine->device.endpoints[index];

	if (!endpoint)
		return;

	struct qp *qp = CONTAINER_OF(endpoint, struct qp, endpoint);

	/* The index may have gone to another QP since the report. */
	engine_lock(engine);
	bool has_ended = endpoint->has_ended;
	engine_unlock(engine);

	if (!has_ended || qp->state != MROCE_QP_CONNECTED)
		return;
	ending_by_peer(qp, MROCE_EVENT_QP_ERROR, "the QP failed");
	if (qp->connection)
		connection_close(qp->connection, REASON_QP_FAILED);
}

/* At its application's wish. */
static void close_qp(struct qp *qp)
{
	if (qp->state == MROCE_QP_CLOSED || qp->state == MROCE_QP_FAILED)
		return;
	qp->state = flush(qp) ? MROCE_QP_FAILED : MROCE_QP_CLOSED;
	if (qp->connection)
		connection_close(qp->connection, REASON_APPLICATION);
}

int ending_disconnect(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);

	if (!qp)
		return -EINVAL;
	if (!qp->legs)
		return FAIL(ENOTCONN, "the QP is not connected");
	close_qp(qp);
	return 0;
}

int ending_flush(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);

	if (!qp)
		return -EINVAL;
	close_qp(qp);
	return 0;
}

/* Ends a tag by tag_flush() or tag_discard(), and tells the peer. */
static void close_tag(struct qp *qp, struct qp_tag *tag, void (*end)(struct tag *tag))
{
	struct engine *engine = &qp_daemon(qp)->engine;

	engine_lock(engine);
	/* A discarded tag's own failure is not reported, so the peer hears of that here too. */
	bool is_news = !tag->core.is_closed ||
		       (tag->core.failure && !tag->has_told_failure && !tag->core.has_peer_failed);

	end(&tag->core);
	engine_unlock(engine);
	if (qp->endpoint.tag_count == 1)
		close_qp(qp);
	else if (is_news && qp->connection)
		connection_tell_tag_failed(qp->connection, &tag->core);
}

int ending_flush_tag(struct call *call)
{
	struct qp_tag *tag;
	struct qp *qp;
	int error = qp_find_tag(call, &qp, &tag);

	if (error)
		return error;
	if (!qp->legs)
		return FAIL(ENOTCONN, "the QP is not connected");
	close_tag(qp, tag, tag_flush);
	return 0;
}

int ending_destroy_tag(struct call *call)
{
	struct daemon *daemon = call->client->daemon;
	struct qp_tag *tag;
	struct qp *qp;
	int error = qp_find_tag(call, &qp, &tag);

	error = error ? error : qp_check_not_connecting(qp);
	if (error)
		return error;
	if (qp->state == MROCE_QP_NEW) {
		engine_lock(&daemon->engine);
		tag_uninit(&tag->core);
		engine_unlock(&daemon->engine);
		qp_free_tag(qp, tag);
		return 0;
	}
	close_tag(qp, tag, tag_discard);
	maps_quiesce(&daemon->maps);
	qp_tag_release_queues(tag);
	return 0;
}
