#include "verbs/ibverbs/async.h"

#include <stdlib.h>

#include "verbs/ibverbs/cq.h"
#include "verbs/ibverbs/qp.h"
#include "verbs/ibverbs/srq.h"

struct async_event {
	struct letter letter;
	struct object *object;
	struct ibv_async_event event;
};

static struct async_event *event_of(struct letter *letter)
{
	return CONTAINER_OF(letter, struct async_event, letter);
}

/* Drops the object's events: all of them, or those that equal `model`, which is about a port. */
static void drop(struct context *context, const struct object *object,
		 const struct ibv_async_event *model)
{
	for (struct letter *letter = TAILQ_FIRST(&context->events.letters), *next; letter;
	     letter = next) {
		struct async_event *unread = event_of(letter);

		next = TAILQ_NEXT(letter, link);
		if (unread->object != object ||
		    (model && (unread->event.event_type != model->event_type ||
			       unread->event.element.port_num != model->element.port_num)))
			continue;
		mailbox_remove(&context->events, letter);
		free(unread);
	}
}

static void put(struct context *context, struct object *object, struct ibv_async_event event)
{
	struct async_event *queued = malloc(sizeof(*queued));

	if (!queued) {
		report_line("out of memory, so an event is lost: %s",
			    ibv_event_type_str(event.event_type));
		return;
	}
	*queued = (struct async_event){.object = object, .event = event};
	mailbox_put(&context->events, &queued->letter);
}

void async_raise(struct object *object, enum ibv_event_type type, void *element)
{
	if (!object->is_going)
		put(object->context, object,
		    (struct ibv_async_event){.element.qp = element, .event_type = type});
}

void async_raise_for_port(struct context *context, enum ibv_event_type type, uint32_t port_num)
{
	struct ibv_async_event event = {.element.port_num = (int)port_num, .event_type = type};

	drop(context, NULL, &event);
	put(context, NULL, event);
}

void async_forget(struct context *context, const struct object *object)
{
	drop(context, object, NULL);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct letter *letter;

	if (report(__func__, session_check(context)))
		return -1;

	int error = mailbox_take(&context_of(context)->events, &letter);

	if (error) {
		errno = -error;
		return -1;
	}

	struct async_event *taken = event_of(letter);

	if (taken->object)
		object_note_event(taken->object);
	mroce_verbs_unlock();
	*event = taken->event;
	free(taken);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		object_acknowledge(&cq_of(event->element.cq)->object, 1);
		break;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		object_acknowledge(&srq_of(event->element.srq)->object, 1);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		object_acknowledge(&qp_of(event->element.qp)->object, 1);
		break;
	default:
		break;
	}
}
