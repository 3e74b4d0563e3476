/* Asynchronous events. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "objects.h"

#define TIMEOUT_MS 2000
#define ANY_TYPE (-1)

static const struct word types[] = {
	{"cq_err", IBV_EVENT_CQ_ERR},
	{"qp_fatal", IBV_EVENT_QP_FATAL},
	{"qp_req_err", IBV_EVENT_QP_REQ_ERR},
	{"qp_access_err", IBV_EVENT_QP_ACCESS_ERR},
	{"comm_est", IBV_EVENT_COMM_EST},
	{"sq_drained", IBV_EVENT_SQ_DRAINED},
	{"path_mig", IBV_EVENT_PATH_MIG},
	{"path_mig_err", IBV_EVENT_PATH_MIG_ERR},
	{"device_fatal", IBV_EVENT_DEVICE_FATAL},
	{"port_active", IBV_EVENT_PORT_ACTIVE},
	{"port_err", IBV_EVENT_PORT_ERR},
	{"lid_change", IBV_EVENT_LID_CHANGE},
	{"pkey_change", IBV_EVENT_PKEY_CHANGE},
	{"sm_change", IBV_EVENT_SM_CHANGE},
	{"srq_err", IBV_EVENT_SRQ_ERR},
	{"srq_limit_reached", IBV_EVENT_SRQ_LIMIT_REACHED},
	{"qp_last_wqe_reached", IBV_EVENT_QP_LAST_WQE_REACHED},
	{"client_reregister", IBV_EVENT_CLIENT_REREGISTER},
	{"gid_change", IBV_EVENT_GID_CHANGE},
	{0},
};

static const void *subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return event->element.cq;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return event->element.srq;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return event->element.qp;
	default:
		return NULL;
	}
}

/* Each is acknowledged at once, since destroying its object would wait for that. */
static void collect(struct session *session)
{
	struct ibv_async_event event;

	while (session->event_count < MAX_EVENTS &&
	       !ibv_get_async_event(session->context, &event)) {
		struct event *kept = &session->events[session->event_count++];

		kept->type = event.event_type;
		snprintf(kept->object, sizeof(kept->object), "%s",
			 object_name_of(session, subject_of(&event)));
		ibv_ack_async_event(&event);
	}
}

static bool answer_first(struct session *session, int type)
{
	collect(session);
	for (size_t i = 0; i < session->event_count; i++) {
		struct event *event = &session->events[i];

		if (type != ANY_TYPE && (int)event->type != type)
			continue;
		request_answer(&session->request, " type=%s object=%s",
			       word_name(types, (int)event->type), event->object);
		memmove(event, event + 1, (--session->event_count - i) * sizeof(*event));
		return true;
	}
	return false;
}

void command_event(struct session *session, struct request *request)
{
	int type = request_word(request, "type", ANY_TYPE, types);
	struct wait wait = wait_start(request, TIMEOUT_MS);

	if (!request_is_sound(request))
		return;
	while (!answer_first(session, type)) {
		if (!wait_more(session, &wait)) {
			request_answer(request, " type=none");
			return;
		}
	}
}
