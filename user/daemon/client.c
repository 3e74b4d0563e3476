#include "daemon/client.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "daemon/capture.h"
#include "daemon/husk.h"
#include "daemon/memory.h"
#include "io/wary.h"

struct queued_event {
	TAILQ_ENTRY(queued_event) link;
	struct mrc_event event;
};

static const char *const kind_names[OBJECT_KINDS] = {
	[OBJECT_LISTENER] = "listener",	  [OBJECT_QP] = "QP",
	[OBJECT_CQ] = "completion queue", [OBJECT_SRQ] = "shared receive queue",
	[OBJECT_REGION] = "region",	  [OBJECT_PIECE] = "memory",
};

int client_find_domain(const struct client *client, uint32_t own, uint32_t *domain)
{
	_Static_assert(IDS_CAPACITY <= (UINT32_MAX + 1ull) / MROCE_MAX_DOMAINS, "both fit a word");

	if (own >= MROCE_MAX_DOMAINS)
		return FAIL(EINVAL, "a domain is below %d, not %u", MROCE_MAX_DOMAINS, own);
	*domain = client->domain * MROCE_MAX_DOMAINS + own;
	return 0;
}

void call_pass(struct call *call, int fd)
{
	call->descriptors.fd[call->descriptors.count++] = fd;
}

void call_respond(struct call *call, int fd, int error)
{
	call->response.error = error;
	if (error) {
		snprintf(call->response.message, sizeof(call->response.message), "%s",
			 error_message());
		descriptors_close(&call->descriptors);
	}
	/*
	 * A client that does not read its responses is cut off, and then cleaned up like any other.
	 * Descriptors are not left to pile up either; see daemon/husk.h.
	 */
	if ((call->descriptors.count && socket_has_unread(fd)) ||
	    channel_send(fd, &call->response, sizeof(call->response), &call->descriptors))
		shutdown(fd, SHUT_RDWR);
	descriptors_close(&call->descriptors);
}

static void drop_event(struct client *client, struct queued_event *queued)
{
	TAILQ_REMOVE(&client->events, queued, link);
	bill_refund(&client->bill, RESOURCE_EVENTS, 1);
	free(queued);
}

static void drop_events(struct client *client)
{
	for (struct queued_event *queued = TAILQ_FIRST(&client->events), *next; queued;
	     queued = next) {
		next = TAILQ_NEXT(queued, link);
		drop_event(client, queued);
	}
}

/* The watch is edge-triggered. An event that fails for any reason but room has no reader. */
static void send_queued_events(struct watch *watch, uint32_t events UNUSED)
{
	struct client *client = CONTAINER_OF(watch, struct client, event_watch);

	for (struct queued_event *queued = TAILQ_FIRST(&client->events), *next; queued;
	     queued = next) {
		if (channel_send(watch->fd, &queued->event, sizeof(queued->event), NULL) == -EAGAIN)
			return;
		next = TAILQ_NEXT(queued, link);
		drop_event(client, queued);
	}
}

static int queue_event(struct client *client, const struct mrc_event *event)
{
	struct queued_event *queued = malloc(sizeof(*queued));
	int error = queued ? bill_charge(&client->bill, RESOURCE_EVENTS, 1)
			   : FAIL(ENOMEM, "the daemon is out of memory");

	if (error) {
		free(queued);
		return error;
	}
	queued->event = *event;
	TAILQ_INSERT_TAIL(&client->events, queued, link);
	return 0;
}

/* Only what has to wait is charged, so others' unread events cannot cut off a client that reads. */
void client_send_event(struct client *client, const struct mrc_event *event)
{
	send_queued_events(&client->event_watch, 0);
	if (TAILQ_EMPTY(&client->events) &&
	    channel_send(client->event_watch.fd, event, sizeof(*event), NULL) != -EAGAIN)
		return;
	if (client->is_cut_off || !queue_event(client, event))
		return;
	/* Better an error from every call than an event that never comes. */
	log_line("cutting off process %d: %s", client->pid, error_message());
	client->is_cut_off = true;
	shutdown(client->request_watch.fd, SHUT_RDWR);
}

bool client_has_queued(const struct client *client, const struct mrc_event *event)
{
	const struct queued_event *queued;

	TAILQ_FOREACH(queued, &client->events, link) {
		if (queued->event.type == event->type && queued->event.port == event->port)
			break;
	}
	return queued;
}

bool client_has_queued_about(const struct client *client, uint64_t id)
{
	const struct queued_event *queued;

	TAILQ_FOREACH(queued, &client->events, link) {
		if (queued->event.object == id)
			break;
	}
	return queued;
}

bool client_forget_events(struct client *client, uint64_t id)
{
	bool had_any = false;

	for (struct queued_event *queued = TAILQ_FIRST(&client->events), *next; queued;
	     queued = next) {
		next = TAILQ_NEXT(queued, link);
		if (queued->event.object == id || queued->event.request == id) {
			drop_event(client, queued);
			had_any = true;
		}
	}
	return had_any;
}

static int enrol(struct object *object)
{
	static const enum resource resources[] = {
		[OBJECT_LISTENER] = RESOURCE_LISTENERS, [OBJECT_QP] = RESOURCE_QPS,
		[OBJECT_SRQ] = RESOURCE_SRQS,		[OBJECT_CQ] = RESOURCE_CQS,
		[OBJECT_REGION] = RESOURCE_REGIONS,
	};
	/* A piece has been paid for since it was asked for. */
	int error = object->kind == OBJECT_PIECE
			    ? 0
			    : bill_charge(&object->bill, resources[object->kind], 1);

	if (!error && registry_add(&object->client->objects, &object->id))
		return FAIL(ENOMEM, "the daemon is out of memory");
	return error;
}

void *object_create(struct call *call, enum object_kind kind, size_t bytes,
		    void (*destroy)(struct object *object))
{
	struct client *client = call->client;
	struct object *object = calloc(1, bytes);

	if (!object) {
		error_set("the daemon is out of memory");
		return NULL;
	}
	*object = (struct object){
		.id = ++client->daemon->last_id,
		.client = client,
		.kind = kind,
		.destroy = destroy,
	};
	bill_open(&object->bill, client->bill.user);

	int error = enrol(object);

	if (error) {
		bill_close(&object->bill);
		free(object);
		errno = -error;
		return NULL;
	}
	LIST_INSERT_HEAD(&client->objects_of_kind[kind], object, link);
	call->response.object = object->id;
	return object;
}

void object_destroy(struct object *object)
{
	struct client *client = object->client;
	uint64_t id = object->id;

	registry_remove(&client->objects, &object->id);
	LIST_REMOVE(object, link);
	bill_close(&object->bill);
	object->destroy(object);
	client_forget_events(client, id);
}

static struct object *find_any(struct client *client, uint64_t id)
{
	uint64_t *key = registry_find(&client->objects, id);

	return key ? CONTAINER_OF(key, struct object, id) : NULL;
}

void *object_find(struct client *client, uint64_t id, enum object_kind kind)
{
	struct object *object = find_any(client, id);

	if (object && object->kind == kind)
		return object;
	error_set("the %s belongs to another context, or is gone", kind_names[kind]);
	return NULL;
}

int client_destroy_object(struct call *call)
{
	struct object *object = find_any(call->client, call->request->object);

	if (!object)
		return FAIL(EINVAL, "the object belongs to another context, or is gone");
	if (object->users)
		return FAIL(EBUSY, "the %s is in use; destroy what uses it first",
			    kind_names[object->kind]);
	object_destroy(object);
	return 0;
}

static int open_events(struct call *call)
{
	struct client *client = call->client;
	int fds[2];
	int error = channel_pair(fds);

	if (error)
		return error;
	call_pass(call, fds[1]);
	client->event_watch = (struct watch){fds[0], send_queued_events};
	return loop_add(&client->daemon->loop, &client->event_watch, EPOLLOUT | EPOLLET);
}

static int open_doorbell(struct call *call)
{
	struct engine_client *engine = &call->client->engine;
	int fd = memfd_create("mroce-doorbell", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	call_pass(call, fd);
	/* Sealed, or the client could shrink it and fault the daemon. */
	if (fd < 0 || ftruncate(fd, sizeof(*engine->doorbell)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return FAIL_ERRNO("the daemon cannot make a doorbell");

	void *memory =
		mmap(NULL, sizeof(*engine->doorbell), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return FAIL_ERRNO("the daemon cannot map a doorbell");
	engine->doorbell = memory;
	engine->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	fd = fcntl(engine->doorbell_fd, F_DUPFD_CLOEXEC, 0);
	call_pass(call, fd);
	return fd < 0 ? FAIL_ERRNO("the daemon cannot make an eventfd") : 0;
}

/*
 * Readable once the kernel has closed all that this process had, and so has stopped XDP. Where a
 * sandbox forbids a pidfd, it is readable at once.
 */
static int open_exit(struct call *call)
{
	int fd = (int)syscall(SYS_pidfd_open, getpid(), 0);

	if (fd < 0)
		fd = eventfd(1, EFD_CLOEXEC);
	call_pass(call, fd);
	return fd < 0 ? FAIL_ERRNO("the daemon cannot make a descriptor") : 0;
}

int client_hello(struct call *call)
{
	struct client *client = call->client;
	struct engine *engine = &client->daemon->engine;
	char process[MRC_NAME_BYTES] = "";

	if (client->event_watch.fd >= 0)
		return FAIL(EPROTO, "the context is open already");
	memcpy(process, call->request->process, sizeof(process) - 1);
	client->process = escape_name(process);

	int error = open_events(call);

	if (!error)
		error = open_doorbell(call);
	if (!error)
		error = open_exit(call);
	if (error)
		return error;
	engine_lock(engine);
	client->engine.space = copier_create_space(&engine->copier, client->uid);
	error = client->engine.space ? engine_add_client(engine, &client->engine)
				     : FAIL(ENOMEM, "the daemon is out of memory");
	engine_unlock(engine);
	return error;
}

void client_close(struct client *client)
{
	struct daemon *daemon = client->daemon;

	capture_end(client);
	/* No batch may finish once its endpoints are gone. */
	engine_lock(&daemon->engine);
	copier_abandon_space(client->engine.space);
	engine_unlock(&daemon->engine);
	/* First, or each object would search them all. */
	drop_events(client);
	for (uint32_t kind = 0; kind < OBJECT_KINDS; kind++) {
		for (struct object *object = LIST_FIRST(&client->objects_of_kind[kind]), *next;
		     object; object = next) {
			next = LIST_NEXT(object, link);
			object_destroy(object);
		}
	}
	piece_abandon(client->awaited_piece);
	husk_keep(daemon, client->request_watch.fd, &client->bill);
	bill_close(&client->bill);
	engine_lock(&daemon->engine);
	engine_remove_client(&daemon->engine, &client->engine);
	loop_forget(&daemon->loop, &client->request_watch);
	if (client->engine.space)
		copier_release_space(client->engine.space, client->request_watch.fd);
	else
		wary_close(client->request_watch.fd, client->uid);
	engine_unlock(&daemon->engine);
	if (client->engine.doorbell)
		munmap(client->engine.doorbell, sizeof(*client->engine.doorbell));
	close_fd(&client->engine.doorbell_fd);
	loop_remove(&daemon->loop, &client->event_watch);
	ids_give_back(&daemon->domains, client->domain);
	LIST_REMOVE(client, link);
	free(client);
}
