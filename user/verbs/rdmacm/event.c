#include "verbs/rdmacm/event.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "verbs/rdmacm/id.h"

/* Or a server that listens and then calls daemon() would wait for ever, with no clue. */
static void warn_of_inherited_listener(const struct channel *channel)
{
	const struct id *id;

	LIST_FOREACH(id, &channel->device->ids, link) {
		if (id->state == ID_LISTENING && id->public.channel == &channel->public) {
			report_line(
				"a listener that was inherited through fork() gets no requests; "
				"listen after fork() or daemon()");
			return;
		}
	}
}

/* A forked child must not share the parent's count of events, but keeps the descriptor's number. */
static int make_own(struct channel *channel)
{
	struct device *device;
	struct mailbox fresh;

	if (!device_is_inherited(channel->device))
		return 0;
	warn_of_inherited_listener(channel);

	int fd = channel->mailbox.fd;
	int error = device_get(&device);

	error = error ? error : mailbox_open(&fresh);
	if (error)
		return error;
	if (fcntl(fresh.fd, F_SETFL, fcntl(fd, F_GETFL)) || dup3(fresh.fd, fd, O_CLOEXEC) < 0) {
		error = FAIL_ERRNO("cannot renew an inherited channel");
	} else {
		TAILQ_INIT(&channel->mailbox.letters);
		channel->device = device;
	}
	mailbox_close(&fresh);
	return error;
}

static int create_channel(struct channel **created)
{
	struct device *device;
	int error = device_get(&device);

	if (error)
		return error;

	struct channel *channel = calloc(1, sizeof(*channel));

	error = channel ? mailbox_open(&channel->mailbox) : FAIL(ENOMEM, "out of memory");
	if (error) {
		free(channel);
		return error;
	}
	channel->public.fd = channel->mailbox.fd;
	channel->device = device;
	channel->users = 1;
	*created = channel;
	return 0;
}

int channel_acquire(struct rdma_event_channel *wanted, struct channel **channel)
{
	if (!wanted)
		return create_channel(channel);
	*channel = channel_of(wanted);

	int error = make_own(*channel);

	if (!error)
		(*channel)->users++;
	return error;
}

void channel_release(struct channel *channel)
{
	if (--channel->users)
		return;
	mailbox_close(&channel->mailbox);
	free(channel);
}

static void lock_and_release(void *channel)
{
	mroce_verbs_lock();
	channel_release(channel);
	mroce_verbs_unlock();
}

struct event *event_allocate(void)
{
	struct event *event = calloc(1, sizeof(*event));

	if (event)
		event->is_allocated = true;
	else
		error_set("out of memory");
	return event;
}

struct event *event_prepare(struct event *event, struct id *id, enum rdma_cm_event_type type,
			    int status)
{
	event->public = (struct rdma_cm_event){.id = &id->public, .event = type, .status = status};
	event->owner = id;
	return event;
}

static struct mailbox *mailbox_of(const struct id *id)
{
	return &channel_of(id->public.channel)->mailbox;
}

void event_post(struct event *event)
{
	TAILQ_INSERT_TAIL(&event->owner->unread, event, link);
	mailbox_put(mailbox_of(event->owner), &event->letter);
	if (event->public.listen_id) {
		event->owner->unread_requests++;
		id_of(event->public.id)->unread_request = event;
	}
}

static void unlist(struct event *event)
{
	TAILQ_REMOVE(&event->owner->unread, event, link);
	if (event->public.listen_id) {
		event->owner->unread_requests--;
		id_of(event->public.id)->unread_request = NULL;
	}
}

static void free_event(struct event *event)
{
	if (event->is_allocated)
		free(event);
}

static void discard(struct event *event)
{
	if (event->public.listen_id)
		id_destroy(id_of(event->public.id));
	free_event(event);
}

void event_disown(const struct event *event)
{
	struct id *owner = event->owner;

	if (!--owner->unacked && owner->awaits_acks)
		sem_post(&owner->acked);
}

void event_ack(struct event *event)
{
	event_disown(event);
	free_event(event);
}

void event_drop(struct event *event)
{
	mailbox_remove(mailbox_of(event->owner), &event->letter);
	unlist(event);
	discard(event);
}

void events_drop(struct id *id)
{
	for (struct event *event = TAILQ_FIRST(&id->unread), *next; event; event = next) {
		next = TAILQ_NEXT(event, link);
		event_drop(event);
	}
}

void events_move(struct id *id, struct channel *to)
{
	struct event *event;

	TAILQ_FOREACH(event, &id->unread, link) {
		mailbox_remove(mailbox_of(id), &event->letter);
		mailbox_put(&to->mailbox, &event->letter);
	}
}

void events_await_acks(struct id *id)
{
	id->awaits_acks = true;
	while (id->unacked) {
		mroce_verbs_unlock();
		sem_wait(&id->acked);
		mroce_verbs_lock();
	}
	id->awaits_acks = false;
}

/* A request's id takes after its listener as that is when the program first sees it. */
static int hand_over(struct event *event)
{
	struct id *owner = event->owner;
	int error = 0;

	unlist(event);
	if (event->public.listen_id) {
		event->public.id->context = owner->public.context;
		error = id_set_channel(id_of(event->public.id),
				       owner->is_synchronous ? NULL : owner->public.channel);
	}
	if (error)
		discard(event);
	else
		owner->unacked++;
	return error;
}

static int take_event(struct channel *channel, struct rdma_cm_event **taken)
{
	struct letter *letter;
	int error = mailbox_take(&channel->mailbox, &letter);

	if (error)
		return FAIL(-error, "no event came: %s", strerror(-error));

	struct event *event = CONTAINER_OF(letter, struct event, letter);

	error = hand_over(event);
	if (!error)
		*taken = &event->public;
	mroce_verbs_unlock();
	return error;
}

int channel_read(struct channel *channel, struct rdma_cm_event **event)
{
	struct channel *held;

	mroce_verbs_lock();

	int error = channel_acquire(&channel->public, &held);

	mroce_verbs_unlock();
	if (error)
		return error;
	pthread_cleanup_push(lock_and_release, held);
	error = take_event(held, event);
	pthread_cleanup_pop(true);
	return error;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct channel *channel = NULL;

	mroce_verbs_lock();
	return unlock_and_conclude(__func__, create_channel(&channel)) ? NULL : &channel->public;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	lock_and_release(channel_of(channel));
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	int error = event ? channel_read(channel_of(channel), event)
			  : FAIL(EINVAL, "there is nowhere to put the event");

	if (error != -EAGAIN)
		return conclude(__func__, error);
	errno = EAGAIN;
	return -1;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	if (!event)
		return conclude(__func__, FAIL(EINVAL, "there is no event"));
	mroce_verbs_lock();
	event_ack(CONTAINER_OF(event, struct event, public));
	mroce_verbs_unlock();
	return 0;
}

#define NAME(type) [type] = #type

const char *rdma_event_str(enum rdma_cm_event_type event)
{
	static const char *const names[] = {
		NAME(RDMA_CM_EVENT_ADDR_RESOLVED),   NAME(RDMA_CM_EVENT_ADDR_ERROR),
		NAME(RDMA_CM_EVENT_ROUTE_RESOLVED),  NAME(RDMA_CM_EVENT_ROUTE_ERROR),
		NAME(RDMA_CM_EVENT_CONNECT_REQUEST), NAME(RDMA_CM_EVENT_CONNECT_RESPONSE),
		NAME(RDMA_CM_EVENT_CONNECT_ERROR),   NAME(RDMA_CM_EVENT_UNREACHABLE),
		NAME(RDMA_CM_EVENT_REJECTED),	     NAME(RDMA_CM_EVENT_ESTABLISHED),
		NAME(RDMA_CM_EVENT_DISCONNECTED),    NAME(RDMA_CM_EVENT_DEVICE_REMOVAL),
		NAME(RDMA_CM_EVENT_MULTICAST_JOIN),  NAME(RDMA_CM_EVENT_MULTICAST_ERROR),
		NAME(RDMA_CM_EVENT_ADDR_CHANGE),     NAME(RDMA_CM_EVENT_TIMEWAIT_EXIT),
	};

	return (size_t)event < ARRAY_LENGTH(names) ? names[event] : "UNKNOWN EVENT";
}
