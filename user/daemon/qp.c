#include "daemon/qp.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/status.h"
#include "daemon/connection.h"
#include "daemon/service.h"

/* Verbs has 24 bits for a QP's number, and gives 0 and 1 a meaning. */
#define QP_NUMBER_MASK 0xffffff
#define FIRST_QP_NUMBER 2

static const struct {
	enum mroce_status receive_status; /* of the oldest receive */
	const char *message;
} faults[] = {
	[MRC_FAULT_NONE] = {MROCE_STATUS_FLUSHED, NULL},
	[MRC_FAULT_INVALID_REQUEST] = {MROCE_STATUS_FLUSHED, "the peer sent an invalid request"},
	[MRC_FAULT_REMOTE_ACCESS] =
		{MROCE_STATUS_FLUSHED,
		 "the peer's Write had a wrong key or range, or no right to write"},
	[MRC_FAULT_TOO_LONG] = {MROCE_STATUS_LOCAL_LENGTH,
				"the peer's Send was longer than the receive posted for it"},
	[MRC_FAULT_RECEIVE_ACCESS] = {MROCE_STATUS_LOCAL_PROTECTION,
				      "a receive had a wrong key or range, or no right to write"},
};

static struct daemon *daemon_of(const struct qp *qp)
{
	return qp->object.client->daemon;
}

/* Why the QP has failed at this end, or NULL if it has not. Needs the engine's lock. */
static const char *local_failure(struct qp *qp)
{
	const struct stream *stream = &qp->engine.tag.stream;
	enum mrc_fault fault = receiver_fault(qp->engine.tag.shared);

	if (fault)
		return faults[fault].message;
	if (qp->engine.saw_bad_opcode)
		return "the peer sent an opcode that MetaRoCE does not define";
	if (stream_has_failed(stream) && stream->failed_status != MROCE_STATUS_FLUSHED)
		return status_message(stream->failed_status);
	return NULL;
}

/* Takes no further packet. Duplicates are still acknowledged. Needs the engine's lock. */
static void stop_receiving(struct qp *qp)
{
	struct daemon *daemon = daemon_of(qp);

	mrc_store(&qp->engine.tag.shared->closed,
		  local_failure(qp) ? MRC_CLOSED_BY_FAILURE : MRC_CLOSED_IN_ORDER);
	maps_quiesce(&daemon->maps);
	receiver_advance(&daemon->engine.receiver, qp->engine.shared, qp->engine.tag.shared);
}

/* After stop_receiving(). */
static void close_connection(struct qp *qp, enum handshake_reason reason)
{
	struct mrc_tag *tag = qp->engine.tag.shared;
	enum mrc_fault fault = receiver_fault(tag);
	struct qp_farewell farewell = {(uint16_t)tag->cdmsn, fault ? receiver_nak_for(fault) : 0};

	if (qp->connection)
		connection_close(qp->connection, reason, &farewell);
}

/*
 * Completes all of the QP's work, and all that is posted from now on (§5.3.3). Returns what
 * local_failure() does.
 */
static const char *flush(struct qp *qp, const struct qp_farewell *farewell)
{
	struct engine *engine = &daemon_of(qp)->engine;
	struct engine_qp *self = &qp->engine;
	struct mrc_tag *tag = self->tag.shared;

	engine_lock(engine);
	stop_receiving(qp);
	sender_harvest(&self->sender, clock_now());
	if (farewell)
		sender_on_peer_closed(&self->sender, &self->tag.stream, farewell->cdmsn,
				      farewell->nak);
	sender_abort(&self->sender, MROCE_STATUS_FLUSHED);
	self->is_flushing = self->is_reported = true;
	/* A full barrier: the client posts a receive and then looks at this flag. */
	mrc_exchange(&tables_ring(engine->tables, &tag->receives)->armed.value, 1);
	receiver_flush(&engine->receiver, self->shared, tag,
		       (uint8_t)faults[receiver_fault(tag)].receive_status);
	service_work_queues(engine, self);

	const char *failure = local_failure(qp);

	engine_unlock(engine);
	return failure;
}

/* Flushes a connected QP and tells its client. A failure at this end outranks `type`. */
static void end(struct qp *qp, enum mroce_event_type type, const char *what,
		const struct qp_farewell *farewell)
{
	const char *failure = flush(qp, farewell);
	struct mrc_event event = {
		.type = failure ? MROCE_EVENT_QP_ERROR : type,
		.object = qp->object.id,
		.peer = qp->path->next_hop.envelope.dest,
	};

	qp->state = event.type == MROCE_EVENT_DISCONNECTED ? MROCE_QP_CLOSED : MROCE_QP_FAILED;
	snprintf(event.message, sizeof(event.message), "connection to %s: %s",
		 address_format(&event.peer).text, failure ? failure : what);
	client_send_event(qp->object.client, &event);
}

void qp_on_peer_gone(struct qp *qp, enum mroce_event_type type, const char *what,
		     const struct qp_farewell *farewell)
{
	if (qp->state == MROCE_QP_CONNECTED)
		end(qp, type, what, farewell);
}

void qp_on_report(void *context, uint32_t index)
{
	struct engine *engine = &((struct daemon *)context)->engine;

	if (!engine->qps[index])
		return;

	struct qp *qp = CONTAINER_OF(engine->qps[index], struct qp, engine);

	/* The index may have gone to another QP since the report. */
	engine_lock(engine);
	bool is_reported = qp->engine.is_reported;
	engine_unlock(engine);

	if (!is_reported || qp->state != MROCE_QP_CONNECTED)
		return;
	end(qp, MROCE_EVENT_QP_ERROR, "the QP failed", NULL);
	close_connection(qp, REASON_QP_FAILED);
}

int qp_disconnect(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);

	if (!qp)
		return -EINVAL;
	if (!qp->path)
		return FAIL(ENOTCONN, "the QP is not connected");
	if (qp->state == MROCE_QP_CONNECTED) {
		qp->state = flush(qp, NULL) ? MROCE_QP_FAILED : MROCE_QP_CLOSED;
		close_connection(qp, REASON_APPLICATION);
	}
	return 0;
}

static void withdraw(struct qp *qp)
{
	struct daemon *daemon = daemon_of(qp);
	struct engine *engine = &daemon->engine;

	engine_lock(engine);
	mrc_store(&daemon->maps.tables.qp_index->by_number[qp->terms.number % MRC_RANDOM_SLOTS], 0);
	stop_receiving(qp);
	service_forget(engine, &qp->engine);
	engine->qps[qp->index] = NULL;
	engine_unlock(engine);
	close_connection(qp, qp->object.client->has_died ? REASON_EXITED : REASON_APPLICATION);
	sender_free(&qp->engine.sender);
}

static void release_cq(struct cq *cq)
{
	if (cq)
		cq->object.users--;
}

static void destroy_qp(struct object *object)
{
	struct qp *qp = CONTAINER_OF(object, struct qp, object);
	struct daemon *daemon = daemon_of(qp);

	if (qp->engine.shared)
		withdraw(qp);
	maps_give_back_entry(&daemon->maps.qps, qp->handle);
	maps_give_back_entry(&daemon->maps.tags, qp->tag_handle);
	if (qp->has_index)
		ids_give_back(&daemon->qp_indices, qp->index);
	path_put(qp->path);
	piece_release(qp->send_piece);
	piece_release(qp->receive_piece);
	release_cq(qp->send_cq);
	release_cq(qp->receive_cq);
	free(qp);
}

static int hold_cq(struct client *client, uint64_t id, struct cq **cq)
{
	*cq = object_find(client, id, OBJECT_CQ);
	if (!*cq)
		return -EINVAL;
	(*cq)->object.users++;
	return 0;
}

static int take_resources(struct qp *qp, const struct mrc_qp_request *request,
			  struct mrc_ring *receives)
{
	struct client *client = qp->object.client;
	struct maps *maps = &client->daemon->maps;
	int error = hold_cq(client, request->send_cq, &qp->send_cq);

	error = error ? error : hold_cq(client, request->receive_cq, &qp->receive_cq);
	error = error ? error
		      : ring_locate(client, &request->send_ring, request->send_depth,
				    MROCE_MAX_QUEUE_DEPTH, sizeof(struct mrc_send_entry),
				    &qp->engine.tag.send_ring, &qp->send_piece);
	error = error ? error
		      : ring_locate(client, &request->receive_ring, request->receive_depth,
				    MROCE_MAX_QUEUE_DEPTH, sizeof(struct mrc_receive_entry),
				    receives, &qp->receive_piece);
	if (error)
		return error;
	qp->has_index = ids_take(&client->daemon->qp_indices, MRC_MAX_QPS, &qp->index);
	if (!qp->has_index)
		return FAIL(ENOSPC, "the daemon holds its limit of %d QPs; destroy some",
			    MRC_MAX_QPS);
	error = maps_take_entry(maps, &maps->qps, &qp->handle);
	return error ? error : maps_take_entry(maps, &maps->tags, &qp->tag_handle);
}

static uint32_t draw_number(const struct tables *tables)
{
	for (;;) {
		uint32_t number = daemon_random() & QP_NUMBER_MASK;

		if (number >= FIRST_QP_NUMBER &&
		    !tables->qp_index->by_number[number % MRC_RANDOM_SLOTS])
			return number;
	}
}

static void publish(struct qp *qp, const struct mrc_ring *receives)
{
	struct daemon *daemon = daemon_of(qp);
	struct tables *tables = &daemon->maps.tables;
	struct engine_qp *self = &qp->engine;
	struct mrc_qp *shared = tables_qp(tables, qp->handle);
	struct mrc_tag *tag = tables_tag(tables, qp->tag_handle);

	/* Random starts keep an old connection's packets out, and make wraps an everyday thing. */
	qp->terms = (struct qp_terms){
		.number = draw_number(tables),
		.rx_flows = (uint16_t)daemon->settings.rx_flows,
		.message_window = MRC_MESSAGE_WINDOW,
		.first_msn = (uint16_t)daemon_random(),
		.first_csn = (uint16_t)daemon_random(),
	};
	tag->receives = *receives;
	tag->receive_cq = qp->receive_cq->index;
	shared->number = qp->terms.number;
	shared->index = qp->index;
	shared->domain = qp->object.client->domain;
	shared->tags[0] = qp->tag_handle;
	shared->state = MRC_QP_CREATED;
	self->client = &qp->object.client->engine;
	self->shared = shared;
	self->tag.shared = tag;
	self->tag.send_cq = qp->send_cq->index;
	sender_init(&self->sender, &daemon->settings, &daemon->engine.counters, shared);
	stream_init(&self->tag.stream, &daemon->settings, tag, qp->terms.first_msn,
		    qp->terms.first_csn);
	sender_add_stream(&self->sender, &self->tag.stream);

	engine_lock(&daemon->engine);
	daemon->engine.qps[qp->index] = self;
	mrc_store(&tables->qp_index->by_number[shared->number % MRC_RANDOM_SLOTS], qp->handle);
	engine_unlock(&daemon->engine);
}

int qp_create(struct call *call)
{
	const struct mrc_qp_request *request = &call->request->qp;
	struct mrc_ring receives = {0};

	if (request->flows > MRC_MAX_FLOWS)
		return FAIL(EINVAL, "a QP can have %d flows at most, not %u", MRC_MAX_FLOWS,
			    request->flows);
	if (request->max_mtu && settings_check_mtu("a QP's MTU", request->max_mtu))
		return -EINVAL;

	struct qp *qp = object_create(call, OBJECT_QP, sizeof(*qp), destroy_qp);

	if (!qp)
		return -ENOMEM;

	int error = take_resources(qp, request, &receives);

	if (error) {
		object_destroy(&qp->object);
		return error;
	}
	qp->mtu = (struct mtu_choice){request->max_mtu ? request->max_mtu : MRC_MAX_MTU,
				      "the application's choice"};
	qp->wanted_flows =
		request->flows ? request->flows : (uint32_t)daemon_of(qp)->settings.tx_flows;
	publish(qp, &receives);
	call->response.number = qp->terms.number;
	call->response.doorbell_index = qp->index;
	return 0;
}

int qp_find_new(struct call *call, struct qp **found)
{
	*found = object_find(call->client, call->request->object, OBJECT_QP);
	if (!*found)
		return -EINVAL;
	if ((*found)->state != MROCE_QP_NEW)
		return FAIL(EISCONN, "a QP can be connected only once; create another");
	return 0;
}

int qp_connect(struct qp *qp, const struct mrc_address *local, const struct mrc_address *peer,
	       const struct qp_terms *peer_terms, struct mtu_choice mtu)
{
	struct daemon *daemon = daemon_of(qp);
	struct mrc_qp *shared = qp->engine.shared;
	struct path *path;
	int error = path_get(daemon, local, peer, &path);

	if (error)
		return error;
	engine_lock(&daemon->engine);
	shared->peer_number = peer_terms->number;
	shared->mtu = mtu.mtu;
	shared->rx_flow_count = qp->terms.rx_flows;
	shared->tx_flow_count = (uint16_t)MIN(qp->wanted_flows, peer_terms->rx_flows);
	shared->exact_sends = true;
	receiver_prepare_flows(shared);
	receiver_prepare_tag(qp->engine.tag.shared, peer_terms->first_msn, peer_terms->first_csn);
	error = sender_connect(&qp->engine.sender, peer_terms->message_window, daemon->entropy);
	if (!error) {
		qp->engine.next_hop = &path->next_hop;
		mrc_store(&shared->state, MRC_QP_READY);
	}
	engine_unlock(&daemon->engine);
	if (error) {
		path_put(path);
		return error;
	}
	daemon->entropy += shared->tx_flow_count;
	qp->path = path;
	qp->mtu = mtu;
	qp->state = MROCE_QP_CONNECTED;
	return 0;
}

void qp_start(struct qp *qp)
{
	struct engine *engine = &daemon_of(qp)->engine;

	engine_lock(engine);
	sender_start(&qp->engine.sender);
	service_work_queues(engine, &qp->engine);
	engine_unlock(engine);
}

struct mroce_qp_info qp_info(const struct qp *qp)
{
	const struct mrc_qp *shared = qp->engine.shared;

	return (struct mroce_qp_info){
		.state = qp->state,
		.peer_number = shared->peer_number,
		.mtu = shared->mtu,
		.flows = qp->engine.sender.window.flows,
		.max_message = (uint64_t)shared->mtu * MRC_MAX_MESSAGE_PACKETS,
		.packets_sent = qp->engine.sender.packets_sent,
		.retransmits = qp->engine.sender.retransmits,
	};
}

int qp_query(struct call *call)
{
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);

	if (!qp)
		return -EINVAL;
	engine_lock(&daemon_of(qp)->engine);
	call->response.qp = qp_info(qp);
	engine_unlock(&daemon_of(qp)->engine);
	return 0;
}
