#include "verbs/rdmacm/connection.h"

#include "abi/control.h"
#include "base/address.h"
#include "verbs/rdmacm/binding.h"
#include "verbs/rdmacm/carrier.h"
#include "verbs/rdmacm/queues.h"
#include "verbs/rdmacm/redial.h"
#include "verbs/rdmacm/route.h"

/* For the peer's program to answer, which may be busy. A silent host is given up much sooner. */
#define ANSWER_TIMEOUT_MS (5 * 60 * 1000)
#define MOST_RETRIES 7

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
	if (id->state == ID_CONNECTING) {
		event_post(prepare_failure(id, RDMA_CM_EVENT_CONNECT_ERROR, error));
	} else if (has_connection(id)) {
		id->state = ID_ENDED;
		event_post(event_prepare(&id->ending, id, RDMA_CM_EVENT_DISCONNECTED, 0));
	}
}

static void take_depths(struct id *id)
{
	id->responder_resources =
		MIN(id->peer.initiator_depth, id->device->max_responder_resources);
	id->initiator_depth = MIN(id->peer.responder_resources, id->device->max_initiator_depth);
}

static void on_connected(struct id *id, const struct mroce_event *news)
{
	bool has_qp = id->public.qp;
	struct greeting greeting;
	int error = greeting_read(&greeting, &news->private_data);

	if (!error) {
		id->peer = greeting;
		take_depths(id);
		error = queues_make_ready(id);
	}
	if (report("rdma_connect", error)) {
		carrier_end(id);
		connection_lose(id, error);
		return;
	}
	id->state = has_qp ? ID_CONNECTED : ID_RESPONDED;
	event_prepare(&id->outcome, id,
		      has_qp ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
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

static void on_rejected(struct id *id, const struct mroce_event *news)
{
	struct event *event = prepare_failure(id, RDMA_CM_EVENT_REJECTED, rejection_of(news));
	struct greeting greeting;

	event->public.param.conn.private_data = event->private_data;
	if (!greeting_read(&greeting, &news->private_data) && greeting.rejection)
		greeting_describe(&greeting, &news->private_data, event);
	if (id->public.qp)
		carrier_end(id);
	event_post(event);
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
	} else if (news->error == -ECONNREFUSED) {
		if (rejection_of(news) == REJECTED_NO_LISTENER && redial_later(id))
			return;
		on_rejected(id, news);
	} else {
		report_line("rdma_connect: %s", news->message);
		connection_lose(id, news->error);
	}
	/* The program may try again with another id. */
	if (!id->public.qp)
		carrier_release(id);
}

static void on_event(struct bridge_owner *owner, const struct mroce_event *event)
{
	struct id *id = CONTAINER_OF(owner, struct id, owner);

	if (event->type == MROCE_EVENT_CONNECTED && id->state == ID_CONNECTING)
		on_connected(id, event);
	else if (event->type == MROCE_EVENT_CONNECT_FAILED && id->state == ID_CONNECTING)
		on_failed(id, event);
	else if (event->type == MROCE_EVENT_DISCONNECTED || event->type == MROCE_EVENT_PEER_LOST ||
		 event->type == MROCE_EVENT_QP_ERROR)
		connection_lose(id, -ENODEV);
}

static void on_qp_gone(struct bridge_owner *owner)
{
	struct id *id = CONTAINER_OF(owner, struct id, owner);

	id->claimed = NULL;
	id->carrier = NULL;
	connection_lose(id, -ECONNABORTED);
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
	struct greeting greeting = {
		.flags = (wanted->srq ? GREETING_SRQ : 0) |
			 (wanted->flow_control ? GREETING_FLOW_CONTROL : 0),
		.source_port = route_port(&ends->src_addr),
		.qp_number = htobe32(wanted->qp_num),
		.responder_resources = wanted->responder_resources,
		.initiator_depth = wanted->initiator_depth,
		.retry_count = wanted->retry_count,
		.rnr_retry_count = wanted->rnr_retry_count,
		.ece_vendor = htobe32(id->ece.vendor_id),
		.ece_options = htobe32(id->ece.options),
	};

	if (route_is_loopback(&ends->dst_addr))
		greeting.flags |= ends->dst_addr.sa_family == AF_INET ? GREETING_LOOPBACK_4
								      : GREETING_LOOPBACK_6;
	return greeting;
}

/* What connecting and accepting share. Nothing has changed if it fails. */
static int prepare(struct id *id, const struct rdma_conn_param *given,
		   struct mroce_private_data *message)
{
	struct rdma_conn_param wanted;
	int error = read_parameters(id, given, &wanted);

	if (error)
		return error;
	id->owner = (struct bridge_owner){on_event, on_qp_gone};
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

static int dial(struct id *id)
{
	const struct mroce_private_data *message = &id->own_request;
	struct mrc_address peer = mrc_address_from_api(&id->path.peer);

	return from_mroce(mroce_qp_connect(
		id->carrier, address_format(&peer).text, be16toh(rdma_get_dst_port(&id->public)),
		MROCE_OPTIONS(mroce_connect_options, .private_data = message->bytes,
			      .private_length = message->length, .timeout_ms = ANSWER_TIMEOUT_MS,
			      .flags = MROCE_CONNECT_NO_WAIT),
		NULL));
}

void connection_dial_again(struct id *id)
{
	int error = dial(id);

	if (!report("rdma_connect", error))
		return;
	connection_lose(id, error);
	if (!id->public.qp)
		carrier_release(id);
}

static int connect_id(struct id *id, const struct rdma_conn_param *given)
{
	int error = id_check_state(id, ID_ROUTE_RESOLVED);

	if (error)
		return error;
	id->responder_resources = id->device->max_responder_resources;
	id->initiator_depth = id->device->max_initiator_depth;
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

int rdma_establish(struct rdma_cm_id *id)
{
	struct id *self = id_of(id);
	int error = id_lock(id);

	/* The peer does not wait for this call, and so may have disconnected already. */
	if (error || (self->state == ID_ENDED &&
		      self->outcome.public.event == RDMA_CM_EVENT_CONNECT_RESPONSE))
		return unlock_and_conclude(__func__, error);
	error = id_check_state(self, ID_RESPONDED);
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

static int reject_id(struct id *id, uint8_t rejection, const void *private_data, uint8_t length)
{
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

static int accept_id(struct id *id, const struct rdma_conn_param *given)
{
	struct mroce_private_data message;
	int error = id_check_state(id, ID_REQUESTED);

	error = error ? error : prepare(id, given, &message);
	if (error)
		return error;
	error = queues_make_ready(id);
	if (!error)
		error = from_mroce(mroce_qp_accept(
			id->carrier, id->request,
			MROCE_OPTIONS(mroce_connect_options, .private_data = message.bytes,
				      .private_length = message.length)));
	if (error) {
		if (id->public.qp)
			carrier_end(id);
		carrier_release(id);
		return error;
	}
	id->state = ID_CONNECTED;
	binding_leave(id);
	event_post(event_prepare(&id->outcome, id, RDMA_CM_EVENT_ESTABLISHED, 0));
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
	error = error ? error : id_check_state(id_of(id), ID_CONNECTED);
	return unlock_and_conclude(
		__func__, error ? error : FAIL(EISCONN, "the connection is established already"));
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	struct id *self = id_of(id);
	int error = id_lock(id);

	if (!error && self->state < ID_CONNECTING)
		error = id_check_state(self, ID_CONNECTED);
	if (error)
		return unlock_and_conclude(__func__, error);
	carrier_end(self);
	connection_lose(self, -ECONNABORTED);
	/* There is only one event, which a synchronous id may have had. */
	if (TAILQ_EMPTY(&self->unread))
		return unlock_and_conclude(__func__, 0);
	return id_complete(__func__, id, 0);
}

void connection_abandon(struct id *id)
{
	if (id->state == ID_REQUESTED)
		connection_refuse(id->device, id->request, REJECTED_BY_PROGRAM, NULL, 0);
	if (id->state == ID_CONNECTING || has_connection(id))
		carrier_end(id);
	carrier_release(id);
	id->state = ID_ENDED;
}
