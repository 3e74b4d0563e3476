/* The synchronous calls that make an id ready in one step. */
#include <rdma/rdma_verbs.h>

#include "verbs/rdmacm/id.h"

#define RESOLVE_TIMEOUT_MS 2000

static void destroy_keeping_errno(struct rdma_cm_id *id)
{
	int code = errno;

	rdma_destroy_ep(id);
	errno = code;
}

static int set_up_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *address,
			  struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	if (rdma_bind_addr(id, address->ai_src_addr))
		return -1;
	if (pd)
		id->pd = pd;
	id_of(id)->has_qp_template = attr;
	if (attr)
		id_of(id)->qp_template = *attr;
	return 0;
}

static int set_up_active(struct rdma_cm_id *id, const struct rdma_addrinfo *address,
			 struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	if (rdma_resolve_addr(id, address->ai_src_addr, address->ai_dst_addr, RESOLVE_TIMEOUT_MS) ||
	    rdma_resolve_route(id, RESOLVE_TIMEOUT_MS))
		return -1;
	return attr ? rdma_create_qp(id, pd, attr) : 0;
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
		   struct ibv_qp_init_attr *qp_init_attr)
{
	enum ibv_qp_type type = res->ai_qp_type ? (enum ibv_qp_type)res->ai_qp_type : IBV_QPT_RC;
	struct rdma_cm_id *created;

	if (type != IBV_QPT_RC && type != IBV_QPT_DRIVER)
		return conclude(__func__, FAIL(EOPNOTSUPP, "MetaRoCE has only RC and DRIVER QPs"));
	if (rdma_create_id(NULL, &created, NULL, (enum rdma_port_space)res->ai_port_space))
		return -1;
	created->qp_type = type;
	if (qp_init_attr)
		qp_init_attr->qp_type = type;
	if (res->ai_flags & RAI_PASSIVE ? set_up_passive(created, res, pd, qp_init_attr)
					: set_up_active(created, res, pd, qp_init_attr)) {
		destroy_keeping_errno(created);
		return -1;
	}
	*id = created;
	return 0;
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
	if (id->qp)
		rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

/* The request's id gets the event, so that the listener can be destroyed before it is answered. */
static void give_to_request(struct rdma_cm_event *event)
{
	struct event *own = CONTAINER_OF(event, struct event, public);

	mroce_verbs_lock();
	event_disown(own);
	own->owner = id_of(event->id);
	own->owner->unacked++;
	event->id->event = event;
	mroce_verbs_unlock();
}

/* There is one such event, so each thread that it wakes leaves it for the next. */
static int pass_on_removal(struct rdma_cm_event *event)
{
	struct event *own = CONTAINER_OF(event, struct event, public);

	mroce_verbs_lock();
	event_disown(own);
	if (own->owner->state == ID_LISTENING)
		event_post(own);
	mroce_verbs_unlock();
	return FAIL(ENODEV, "the daemon has gone");
}

/* Several threads may wait, so the listener does not hold the event as other ids do. */
static int await_request(struct channel *channel, struct rdma_cm_id **request)
{
	struct rdma_cm_event *event;
	int error = channel_read(channel, &event);

	if (error)
		return error;
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return pass_on_removal(event);
	give_to_request(event);
	*request = event->id;
	return 0;
}

static int check_listener(const struct id *listener)
{
	int error = id_check_state(listener, ID_LISTENING);

	if (error)
		return error;
	if (!listener->is_synchronous)
		return FAIL(EINVAL, "the id has a channel; use rdma_get_cm_event()");
	return listener->device->is_lost ? FAIL(ENODEV, "the daemon has gone") : 0;
}

/* Another thread may destroy the listener once a request has come, so it is read only before. */
int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
	const struct id *listener = id_of(listen);
	int error = id_lock(listen);
	struct channel *channel = channel_of(listen->channel);
	struct ibv_qp_init_attr attr = listener->qp_template;
	bool wants_qp = listener->has_qp_template;
	struct ibv_pd *pd = listen->pd;
	struct rdma_cm_id *request;

	error = error ? error : check_listener(listener);
	mroce_verbs_unlock();
	error = error ? error : await_request(channel, &request);
	if (error)
		return conclude(__func__, error);
	if (wants_qp && rdma_create_qp(request, pd, &attr)) {
		destroy_keeping_errno(request);
		return -1;
	}
	*id = request;
	return 0;
}
