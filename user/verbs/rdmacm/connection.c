#include "verbs/rdmacm/connection.h"

#include <fcntl.h>

#include "abi/control.h"
#include "base/address.h"
#include "base/clock.h"
#include "verbs/rdmacm/binding.h"
#include "verbs/rdmacm/carrier.h"
#include "verbs/rdmacm/queues.h"
#include "verbs/rdmacm/route.h"
#include "verbs/rdmacm/timer.h"

/* For the peer's program to answer, which may be busy. A silent host is given up much sooner. */
#define ANSWER_TIMEOUT_MS (5 * 60 * 1000)
#define MOST_RETRIES 7
#define REDIAL_TIME SECOND
/* For a program that has destroyed an id's QP to destroy the id too. */
#define TEARDOWN_TIME SECOND
#define DRAIN_TIME (200 * MILLISECOND)

static bool is_connecting(const struct id *id)
{
	return id->state == ID_CONNECTING || id->state == ID_ACCEPTED;
}

static bool has_connection(const struct id *id)
{
	return id->state == ID_RESPONDED || id->state == ID_CONNECTED;
}

static struct event *prepare_failure(struct id *id, enum rdma_cm_event_type type, int status)
{
	id->state = ID_ENDED;
	return event_prepare(&id->outcome, id, type, status);
}

void connection_lose(struct id *id, int error)
{
	if (is_connecting(id)) {
		event_post(prepare_failure(id, RDMA_CM_EVENT_CONNECT_ERROR, error));
	} else if (has_connection(id)) {
		id->state = ID_ENDED;
		event_post(event_prepare(&id->ending, id, RDMA_CM_EVENT_DISCONNECTED, 0));
	}
}

static void establish(struct id *id)
{
	id->state = ID_CONNECTED;
	event_post(event_prepare(&id->outcome, id, RDMA_CM_EVENT_ESTABLISHED, 0));
}

static void take_depths(struct id *id)
{
	id->responder_resources =
		MIN(id->peer.initiator_depth, id->device->max_responder_resources);
	id->initiator_depth = MIN(id->peer.responder_resources, id->device->max_initiator_depth);
}

static void on_connected(struct id *id, const struct mroce_event *news)
{
	struct greeting greeting;
	int error = greeting_read(&greeting, &news->private_data);

	if (!error) {
		id->peer = greeting;
		take_depths(id);
		error = route_take_connection(id, news);
	}
	error = error ? error : queues_make_ready(id);
	if (report("rdma_connect", error)) {
		connection_lose(id, error);
		carrier_end(id);
		return;
	}

	/* The id may have been given its QP only since rdma_connect(). */
	bool is_established = id->public.qp || !id->will_establish;

	if (is_established && id->will_establish)
		mroce_qp_confirm(id->carrier, NULL);
	id->state = is_established ? ID_CONNECTED : ID_RESPONDED;
	event_prepare(&id->outcome, id,
		      is_established ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE,
		      0);
	greeting_describe(&greeting, &news->private_data, &id->outcome);
	event_post(&id->outcome);
}

/* Returns an enum rejection. */
static uint8_t rejection_of(const struct mroce_event *news)
{
	struct greeting greeting;

	if (!greeting_read(&greeting, &news->private_data) && greeting.rejection)
		return greeting.rejection;
	return news->flags & MROCE_EVENT_WAS_REJECTED ? REJECTED_BY_PROGRAM : REJECTED_NO_LISTENER;
}

static struct event *prepare_rejection(struct id *id, uint8_t rejection)
{
	struct event *event = prepare_failure(id, RDMA_CM_EVENT_REJECTED, rejection);

	event->public.param.conn.private_data = event->private_data;
	return event;
}

static void on_rejected(struct id *id, const struct mroce_event *news, uint8_t rejection)
{
	struct event *event = prepare_rejection(id, rejection);
	struct greeting greeting;

	if (!greeting_read(&greeting, &news->private_data) && greeting.rejection)
		greeting_describe(&greeting, &news->private_data, event);
	if (id->public.qp)
		carrier_end(id);
	event_post(event);
}

/* rdma_establish() says nothing, and rdma_reject() has a greeting. */
static void on_confirmed(struct id *id, const struct mroce_event *news)
{
	if (news->private_data.length)
		on_rejected(id, news, rejection_of(news));
	else
		establish(id);
}

static int dial(struct id *id)
{
	const struct mroce_private_data *message = &id->own_request;
	const struct rdma_addr *ends = &id->public.route.addr;
	struct mroce_path source = {.port = id->path.port, .local = route_ip(&ends->src_addr)};
	struct mrc_address peer = address_from_socket(&ends->dst_addr);

	return from_mroce(mroce_qp_connect(
		id->carrier, address_format(&peer).text, be16toh(rdma_get_dst_port(&id->public)),
		MROCE_OPTIONS(mroce_connect_options, .private_data = message->bytes,
			      .private_length = message->length, .timeout_ms = ANSWER_TIMEOUT_MS,
			      .flags = MROCE_CONNECT_NO_WAIT |
				       (id->will_establish ? MROCE_CONNECT_CONFIRM : 0),
			      .source = id->has_fixed_source ? &source : NULL),
		NULL));
}

static void redial(struct id *id)
{
	int error = id->state == ID_CONNECTING ? dial(id) : 0;

	if (!report("rdma_connect", error))
		return;
	connection_lose(id, error);
	if (!id->public.qp)
		carrier_release(id);
}

/*
 * A request that finds no listener is repeated for a while. perftest's client connects as soon as
 * it hears from a server that has yet to listen, and crashes if it is rejected. That is a race of
 * microseconds on a NIC, but here one lost acknowledgment or a busy CPU decides it.
 */
static bool redial_later(struct id *id)
{
	if (!id->redials_until)
		id->redials_until = clock_now() + REDIAL_TIME;
	return clock_now() < id->redials_until && timer_set(id, 0, redial);
}

static void on_unreachable(struct id *id, int error, const char *message)
{
	report_line("rdma_connect: %s", message);
	/* Here that means a host with no daemon, which on RoCE would not answer. */
	event_post(prepare_failure(id, RDMA_CM_EVENT_UNREACHABLE,
				   error == -ECONNREFUSED ? -EHOSTUNREACH : error));
}

static void on_failed(struct id *id, const struct mroce_event *news)
{
	if (!(news->flags & MROCE_EVENT_WAS_ANSWERED)) {
		on_unreachable(id, news->error, news->message);
	} else if (greeting_is_of_other_version(&news->private_data)) {
		int error = greeting_read(&(struct greeting){0}, &news->private_data);

		report("rdma_connect", error);
		connection_lose(id, error);
	} else if (news->error == -ECONNREFUSED) {
		if (rejection_of(news) == REJECTED_NO_LISTENER && redial_later(id))
			return;
		on_rejected(id, news, rejection_of(news));
	} else {
		report_line("rdma_connect: %s", news->message);
		connection_lose(id, news->error);
	}
	/* The program may try again with another id. */
	if (!id->public.qp)
		carrier_release(id);
}

static void lose_peer(struct id *id)
{
	connection_lose(id, -ENODEV);
}

/*
 * A program that polls for events gets time to take its last completions first. libfabric's RxM
 * hangs or crashes if it hears of the end before them, and a farewell brings both at once.
 */
static bool lose_peer_later(struct id *id)
{
	return has_connection(id) && fcntl(id->public.channel->fd, F_GETFL) & O_NONBLOCK &&
	       timer_set(id, DRAIN_TIME, lose_peer);
}

static void on_event(struct bridge_owner *owner, const struct mroce_event *event)
{
	struct id *id = CONTAINER_OF(owner, struct id, owner);
	bool has_peer_left =
		event->type == MROCE_EVENT_DISCONNECTED || event->type == MROCE_EVENT_PEER_LOST;

	if (event->type == MROCE_EVENT_CONNECTED && id->state == ID_CONNECTING)
		on_connected(id, event);
	else if (event->type == MROCE_EVENT_CONNECTED && id->state == ID_ACCEPTED)
		on_confirmed(id, event);
	else if (event->type == MROCE_EVENT_CONNECT_FAILED && id->state == ID_CONNECTING)
		on_failed(id, event);
	else if (has_peer_left && id->state == ID_ACCEPTED)
		on_rejected(id, event, REJECTED_BY_PROGRAM);
	else if (has_peer_left ? !lose_peer_later(id) : event->type == MROCE_EVENT_QP_ERROR)
		lose_peer(id);
}

static void abort_connection(struct id *id)
{
	connection_lose(id, -ECONNABORTED);
}

/*
 * On RoCE this has no event, and one now would have an event thread tear down what the caller is
 * tearing down. But a program that keeps the id waits for the peer's disconnection, which can no
 * longer reach it.
 */
static void on_qp_gone(struct bridge_owner *owner)
{
	struct id *id = CONTAINER_OF(owner, struct id, owner);

	id->claimed = NULL;
	id->carrier = NULL;
	if (id->state != ID_ENDED && !timer_set(id, TEARDOWN_TIME, abort_connection))
		abort_connection(id);
}

static void on_qp_flushed(struct bridge_owner *owner)
{
	abort_connection(CONTAINER_OF(owner, struct id, owner));
}

/* Replaces the largest depths by those that the id has. */
static int read_parameters(const struct id *id, const struct rdma_conn_param *given,
			   struct rdma_conn_param *wanted)
{
	const struct device *device = id->device;
	const struct ibv_qp *qp = id->public.qp;

	if (!given && !qp)
		return FAIL(EINVAL, "an id with no QP needs a conn_param, with a qp_num");
	*wanted = given ? *given
			: (struct rdma_conn_param){.responder_resources = RDMA_MAX_RESP_RES,
						   .initiator_depth = RDMA_MAX_INIT_DEPTH,
						   .retry_count = MOST_RETRIES,
						   .rnr_retry_count = MOST_RETRIES};
	if (wanted->responder_resources == RDMA_MAX_RESP_RES)
		wanted->responder_resources = id->responder_resources;
	if (wanted->initiator_depth == RDMA_MAX_INIT_DEPTH)
		wanted->initiator_depth = id->initiator_depth;
	if (wanted->responder_resources > device->max_responder_resources ||
	    wanted->initiator_depth > device->max_initiator_depth)
		return FAIL(EINVAL, "responder_resources can be %u at most, and initiator_depth %u",
			    device->max_responder_resources, device->max_initiator_depth);
	wanted->retry_count = MIN(wanted->retry_count, MOST_RETRIES);
	if (qp) {
		wanted->qp_num = qp->qp_num;
		wanted->srq = !!qp->srq;
	}
	return 0;
}

static struct greeting greeting_for(const struct id *id, const struct rdma_conn_param *wanted)
{
	const struct rdma_addr *ends = &id->public.route.addr;

	return (struct greeting){
		.flags = (wanted->srq ? GREETING_SRQ : 0) |
			 (wanted->flow_control ? GREETING_FLOW_CONTROL : 0) |
			 (id->will_establish ? GREETING_WILL_ESTABLISH : 0),
		.source_port = route_port(&ends->src_addr),
		.qp_number = htobe32(wanted->qp_num),
		.responder_resources = wanted->responder_resources,
		.initiator_depth = wanted->initiator_depth,
		.retry_count = wanted->retry_count,
		.rnr_retry_count = wanted->rnr_retry_count,
		.ece_vendor = htobe32(id->ece.vendor_id),
		.ece_options = htobe32(id->ece.options),
	};
}

/* What connecting and accepting share. Nothing has changed if it fails. */
static int prepare(struct id *id, const struct rdma_conn_param *given,
		   struct mroce_private_data *message)
{
	struct rdma_conn_param wanted = {0};
	int error = read_parameters(id, given, &wanted);

	if (error)
		return error;
	id->owner = (struct bridge_owner){on_event, on_qp_gone, on_qp_flushed};
	error = greeting_write(message, greeting_for(id, &wanted), wanted.private_data,
			       wanted.private_data_len);
	error = error ? error : carrier_take(id, wanted.qp_num);
	if (error)
		return error;
	id->responder_resources = wanted.responder_resources;
	id->initiator_depth = wanted.initiator_depth;
	if (id->state != ID_REQUESTED)
		id->retry_count = wanted.retry_count;
	return 0;
}

static int connect_id(struct id *id, const struct rdma_conn_param *given)
{
	int error = id_check_state(id, ID_ROUTE_RESOLVED);

	if (error)
		return error;
	id->responder_resources = id->device->max_responder_resources;
	id->initiator_depth = id->device->max_initiator_depth;
	id->will_establish = !id->public.qp;
	error = prepare(id, given, &id->own_request);
	if (error)
		return error;
	error = dial(id);
	if (error)
		carrier_release(id);
	else
		id->state = ID_CONNECTING;
	return error;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	int error = id_lock(id);

	return id_complete(__func__, id, error ? error : connect_id(id_of(id), conn_param));
}

/* The peer may have disconnected since, which the program cannot know. */
static bool has_ended_since_response(const struct id *id)
{
	return id->state == ID_ENDED && id->outcome.public.event == RDMA_CM_EVENT_CONNECT_RESPONSE;
}

/* A connection that has ended has an event on its way. */
static int confirm(const struct id *id, const struct mroce_private_data *message)
{
	int error = id->carrier ? mroce_qp_confirm(id->carrier,
						   MROCE_OPTIONS(mroce_connect_options,
								 .private_data = message->bytes,
								 .private_length = message->length))
				: 0;

	return error == -ENOTCONN ? 0 : from_mroce(error);
}

int rdma_establish(struct rdma_cm_id *id)
{
	struct id *self = id_of(id);
	int error = id_lock(id);

	if (error || has_ended_since_response(self))
		return unlock_and_conclude(__func__, error);
	error = id_check_state(self, ID_RESPONDED);
	error = error ? error : confirm(self, &(struct mroce_private_data){0});
	if (!error)
		self->state = ID_CONNECTED;
	return unlock_and_conclude(__func__, error);
}

void connection_take_request(struct id *id, uint64_t request)
{
	id->state = ID_REQUESTED;
	id->request = request;
	id->retry_count = id->peer.retry_count;
	take_depths(id);
}

void connection_note_withdrawal(struct id *id)
{
	id->was_withdrawn = true;
	binding_leave(id);
	event_post(prepare_rejection(id, REJECTED_GAVE_UP));
}

int connection_refuse(const struct device *device, uint64_t request, uint8_t rejection,
		      const void *private_data, uint8_t length)
{
	struct mroce_private_data message;
	int error = greeting_write(&message, (struct greeting){.rejection = rejection},
				   private_data, length);

	if (error)
		return error;
	error = mroce_request_reject(device->context, request,
				     MROCE_OPTIONS(mroce_connect_options,
						   .private_data = message.bytes,
						   .private_length = message.length));
	return error == -ECONNABORTED ? 0 : from_mroce(error);
}

static int reject_response(struct id *id, uint8_t rejection, const void *private_data,
			   uint8_t length)
{
	struct mroce_private_data message;
	int error = greeting_write(&message, (struct greeting){.rejection = rejection},
				   private_data, length);

	error = error ? error : confirm(id, &message);
	if (error)
		return error;
	id->state = ID_ENDED;
	carrier_end(id);
	return 0;
}

static int reject_id(struct id *id, uint8_t rejection, const void *private_data, uint8_t length)
{
	if (id->was_withdrawn || has_ended_since_response(id))
		return 0;
	if (id->state == ID_RESPONDED)
		return reject_response(id, rejection, private_data, length);

	int error = id_check_state(id, ID_REQUESTED);

	error = error ? error
		      : connection_refuse(id->device, id->request, rejection, private_data, length);
	if (error)
		return error;
	id->state = ID_ENDED;
	binding_leave(id);
	return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	int error = id_lock(id);

	error = error ? error
		      : reject_id(id_of(id), REJECTED_BY_PROGRAM, private_data, private_data_len);
	return unlock_and_conclude(__func__, error);
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	int error = id_lock(id);

	error = error ? error : reject_id(id_of(id), REJECTED_ECE, private_data, private_data_len);
	return unlock_and_conclude(__func__, error);
}

/* Even one that carries no connection. It fails, to no harm, on a QP that is in RESET. */
static void flush_qp(const struct id *id)
{
	if (id->public.qp)
		ibv_modify_qp(id->public.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR},
			      IBV_QP_STATE);
}

static int accept_request(struct id *id, const struct rdma_conn_param *given)
{
	bool waits = id->peer.flags & GREETING_WILL_ESTABLISH;
	struct mroce_private_data message;
	int error = prepare(id, given, &message);

	if (error)
		return error;
	error = queues_make_ready(id);
	if (!error)
		error = from_mroce(mroce_qp_accept(
			id->carrier, id->request,
			MROCE_OPTIONS(mroce_connect_options, .private_data = message.bytes,
				      .private_length = message.length,
				      .flags = waits ? MROCE_CONNECT_CONFIRM : 0)));
	if (error) {
		flush_qp(id);
		carrier_release(id);
		return error;
	}
	binding_leave(id);
	if (waits)
		id->state = ID_ACCEPTED;
	else
		establish(id);
	return 0;
}

/* Servers exit if accepting fails, so the news that the peer has given up is left to the event. */
static int accept_id(struct id *id, const struct rdma_conn_param *given)
{
	if (id->was_withdrawn && !TAILQ_EMPTY(&id->unread)) {
		flush_qp(id);
		return 0;
	}

	int error = id_check_state(id, ID_REQUESTED);

	error = error ? error : accept_request(id, given);
	if (error != -ECONNABORTED)
		return error;
	connection_note_withdrawal(id);
	return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	int error = id_lock(id);

	return id_complete(__func__, id, error ? error : accept_id(id_of(id), conn_param));
}

int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
	int error = id_lock(id);

	if (!error && event != IBV_EVENT_COMM_EST)
		error = FAIL(EINVAL, "only IBV_EVENT_COMM_EST can be notified");
	if (!error && id_of(id)->state == ID_ACCEPTED) {
		establish(id_of(id));
		return unlock_and_conclude(__func__, 0);
	}
	error = error ? error : id_check_state(id_of(id), ID_CONNECTED);
	return unlock_and_conclude(
		__func__, error ? error : FAIL(EISCONN, "the connection is established already"));
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	struct id *self = id_of(id);
	int error = id_lock(id);

	if (!error && !self->carrier)
		flush_qp(self);
	if (!error && self->state < ID_REQUESTED)
		error = id_check_state(self, ID_CONNECTED);
	if (error)
		return unlock_and_conclude(__func__, error);
	abort_connection(self);
	carrier_end(self);
	/* A synchronous id may have had that event, and any other is for another call. */
	if (TAILQ_FIRST(&self->unread) != &self->ending)
		return unlock_and_conclude(__func__, 0);
	return id_complete(__func__, id, 0);
}

void connection_abandon(struct id *id)
{
	bool is_live = is_connecting(id) || has_connection(id);

	if (id->state == ID_REQUESTED)
		connection_refuse(id->device, id->request, REJECTED_BY_PROGRAM, NULL, 0);
	id->state = ID_ENDED;
	if (is_live)
		carrier_end(id);
	carrier_release(id);
}
