#include "lib/context.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/group.h"
#include "base/status.h"
#include "lib/memory.h"
#include "lib/qp.h"
#include "lib/remap.h"
#include "lib/sized.h"

#define HELLO_TIMEOUT_S 5
#define CHECK_INTERVAL (200 * MILLISECOND)
#define EXIT_TIMEOUT (1500 * MILLISECOND)

const char *mroce_version(void)
{
	return MROCE_VERSION;
}

const char *mroce_error_message(void)
{
	return error_message();
}

const char *mroce_status_message(uint32_t status)
{
	return status_message(status);
}

/*
 * A dying daemon's sockets close one by one, and XDP goes on until the last. The caller may take
 * the error to mean that its buffers are free, so that has to wait. It has a limit, since a daemon
 * that lives can hang up too. Callers hold locks, and poll() would be a cancellation point.
 */
static void await_exit(const struct mroce_context *context)
{
	struct pollfd ended = {.fd = context->exit_fd, .events = POLLIN};
	uint64_t deadline = clock_now() + EXIT_TIMEOUT;
	struct timespec left;

	while (ended.fd >= 0 &&
	       syscall(SYS_ppoll, &ended, 1, clock_until(deadline, &left), NULL, 0) < 0 &&
	       errno == EINTR)
		continue;
}

int context_lost_daemon(struct mroce_context *context)
{
	if (!mrc_load(&context->daemon_is_gone)) {
		await_exit(context);
		mrc_store(&context->daemon_is_gone, true);
	}
	return FAIL(EPIPE, "mroced has gone; start it again, and then this program");
}

static int read_response(struct mroce_context *context, int fd, struct mrc_response *response,
			 struct descriptors *descriptors)
{
	*response = (struct mrc_response){0};

	ssize_t length = channel_receive(fd, response, sizeof(*response), descriptors, 0);

	if (length == -EAGAIN)
		return FAIL(ETIMEDOUT, "mroced does not answer; check that it is not stopped");
	if (length == -EMFILE)
		return FAIL(EMFILE, "this program has too many open files; raise ulimit -n");
	if (length <= 0)
		return context_lost_daemon(context);
	response->message[sizeof(response->message) - 1] = '\0';
	return response->error ? FAIL(-response->error, "%s", response->message) : 0;
}

int context_await(struct mroce_context *context, int fd, struct mrc_response *response)
{
	return read_response(context, fd, response, NULL);
}

static int exchange(struct mroce_context *context, struct mrc_request *request,
		    const struct descriptors *given, struct mrc_response *response,
		    struct descriptors *taken)
{
	int error;

	request->version = MRC_CONTROL_VERSION;
	pthread_mutex_lock(&context->call_lock);
	error = channel_send(context->socket, request, sizeof(*request), given);
	if (error == -ETOOMANYREFS)
		error = FAIL(EMFILE,
			     "this user has too many descriptors in flight; raise ulimit -n");
	else
		error = error ? context_lost_daemon(context)
			      : read_response(context, context->socket, response, taken);
	pthread_mutex_unlock(&context->call_lock);
	return error;
}

int context_give(struct mroce_context *context, struct mrc_request *request, int fd)
{
	struct mrc_response response;

	return exchange(context, request, &(struct descriptors){{fd}, 1}, &response, NULL);
}

int context_call(struct mroce_context *context, struct mrc_request *request,
		 struct mrc_response *response, struct descriptors *descriptors, uint32_t count)
{
	int error = exchange(context, request, NULL, response, count ? descriptors : NULL);

	if (!error && count && descriptors->count != count) {
		descriptors_close(descriptors);
		return FAIL(EPROTO, "the socket is not served by a matching mroced");
	}
	return error;
}

int context_destroy_object(struct mroce_context *context, uint64_t id)
{
	struct mrc_request request = {.type = MRC_REQUEST_DESTROY, .object = id};
	struct mrc_response response;
	int error = context_call(context, &request, &response, NULL, 0);

	return error == -EPIPE ? 0 : error;
}

/* Callers hold locks, and poll() would be a cancellation point. */
int context_check_daemon(struct mroce_context *context)
{
	uint64_t now = clock_read(CLOCK_MONOTONIC_COARSE);
	struct pollfd hangup = {.fd = context->socket};

	if (now >= mrc_peek(&context->next_check)) {
		mrc_store(&context->next_check, now + CHECK_INTERVAL);
		if (syscall(SYS_ppoll, &hangup, 1, &(struct timespec){0}, NULL, 0) > 0)
			return context_lost_daemon(context);
	}
	return mrc_peek(&context->daemon_is_gone) ? context_lost_daemon(context) : 0;
}

void *handle_alloc(struct mroce_context *context, size_t bytes)
{
	struct handle *handle = calloc(1, bytes);

	if (handle)
		*handle = (struct handle){.context = context, .fd = -1};
	else
		error_set("out of memory");
	return handle;
}

int handle_create(struct handle *handle, struct mrc_request *request, struct mrc_response *response,
		  bool with_fd)
{
	struct mroce_context *context = handle->context;
	struct descriptors descriptors = {0};

	/* Held throughout, so that an event about the new object finds it. */
	pthread_mutex_lock(&context->handle_lock);
	response->object = 0;

	int error = context_call(context, request, response, &descriptors, with_fd);

	if (!error) {
		handle->id = response->object;
		handle->fd = with_fd ? descriptors.fd[0] : -1;
		error = registry_add(&context->handles, &handle->id);
	}
	if (!error)
		LIST_INSERT_HEAD(&context->handle_list, handle, link);
	else
		handle->id = 0;
	pthread_mutex_unlock(&context->handle_lock);
	/* The daemon made it, but it could not be taken in. */
	if (error && response->object && !response->error)
		context_destroy_object(context, response->object);
	return error;
}

void handle_free(struct handle *handle)
{
	struct mroce_context *context = handle->context;

	if (handle->id) {
		pthread_mutex_lock(&context->handle_lock);
		registry_remove(&context->handles, &handle->id);
		LIST_REMOVE(handle, link);
		pthread_mutex_unlock(&context->handle_lock);
	}
	close_fd(&handle->fd);
	free(handle);
}

void *handle_find(struct mroce_context *context, const struct mrc_event *event, void **user)
{
	pthread_mutex_lock(&context->handle_lock);

	uint64_t *key = registry_find(&context->handles, event->object);
	struct handle *handle = key ? CONTAINER_OF(key, struct handle, id) : NULL;

	if (handle && (int32_t)(event->resets - handle->resets) < 0)
		handle = NULL;
	if (handle)
		*user = handle->user;
	pthread_mutex_unlock(&context->handle_lock);
	return handle;
}

static void set_timeout(int fd, time_t seconds)
{
	struct timeval timeout = {.tv_sec = seconds};

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
}

static int explain_denial(const char *path)
{
	struct stat status;

	if (stat(path, &status) || !(status.st_mode & S_IWGRP))
		return FAIL(EACCES,
			    "not allowed to reach mroced at %s; ask for access to that path", path);

	struct group_text group = group_format(status.st_gid);

	return FAIL(EACCES,
		    "only the group %s may use mroced at %s; join it with: sudo usermod -aG %s "
		    "$USER, and log in again",
		    group.text, path, group.text);
}

static int dial(struct mroce_context *context, const char *path)
{
	struct sockaddr_un address;
	int error = channel_address(&address, path);

	if (error)
		return error;
	context->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (context->socket < 0)
		return FAIL_ERRNO("cannot make a socket");
	set_timeout(context->socket, HELLO_TIMEOUT_S);
	if (!connect(context->socket, (struct sockaddr *)&address, sizeof(address)))
		return 0;
	if (errno == EACCES)
		return explain_denial(path);
	return FAIL(errno, "no daemon at %s: %m; start mroced --iface IF, or set MROCE_SOCKET",
		    path);
}

/* A daemon that refuses a context hangs up at once, and leaves the reason. */
static int read_refusal(int fd)
{
	struct mrc_response response = {0};

	if (channel_receive(fd, &response, sizeof(response), NULL, MSG_DONTWAIT) <= 0 ||
	    !response.error)
		return -EPIPE;
	return FAIL(-response.error, "%.*s", (int)sizeof(response.message), response.message);
}

static int say_hello(struct mroce_context *context)
{
	struct mrc_request request = {.type = MRC_REQUEST_HELLO};
	struct mrc_response response;
	struct descriptors descriptors = {0};

	snprintf(request.process, sizeof(request.process), "%s", program_invocation_short_name);

	int error = context_call(context, &request, &response, &descriptors, 4);

	if (error == -EPIPE)
		return read_refusal(context->socket);
	if (error)
		return error;
	set_timeout(context->socket, 0);
	context->event_fd = descriptors.fd[0];
	context->doorbell_fd = descriptors.fd[2];
	context->exit_fd = descriptors.fd[3];

	void *doorbell = mmap(NULL, sizeof(*context->doorbell), PROT_READ | PROT_WRITE, MAP_SHARED,
			      descriptors.fd[1], 0);

	close_fd(&descriptors.fd[1]);
	if (doorbell == MAP_FAILED)
		return FAIL_ERRNO("cannot map the daemon's doorbell");
	context->doorbell = doorbell;
	return 0;
}

int mroce_context_open(const struct mroce_context_options *options, struct mroce_context **context)
{
	struct mroce_context_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (known.flags & ~(uint64_t)MROCE_CONTEXT_PORT_EVENTS)
		return FAIL(EINVAL, "the flags have a bit that this version does not know");

	struct mroce_context *self = malloc(sizeof(*self));

	if (!self)
		return FAIL(ENOMEM, "out of memory");
	*self = (struct mroce_context){
		.socket = -1,
		.event_fd = -1,
		.doorbell_fd = -1,
		.exit_fd = -1,
		.call_lock = PTHREAD_MUTEX_INITIALIZER,
		.handle_lock = PTHREAD_MUTEX_INITIALIZER,
		.space_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	heap_init(&self->heap, self);
	error = dial(self, known.socket_path ? known.socket_path : channel_default_path());
	if (!error)
		error = say_hello(self);
	if (!error && known.flags & MROCE_CONTEXT_PORT_EVENTS)
		error = context_call(self, &(struct mrc_request){.type = MRC_REQUEST_PORT_WATCH},
				     &(struct mrc_response){0}, NULL, 0);
	if (error)
		mroce_context_close(self);
	else
		*context = self;
	return error;
}

static void destroy_all(struct mroce_context *context, enum handle_kind kind)
{
	struct handle *handle;

	LIST_FOREACH(handle, &context->handle_list, link) {
		if (handle->kind == kind)
			context_destroy_object(context, handle->id);
	}
}

void mroce_context_close(struct mroce_context *context)
{
	struct mrc_request goodbye = {.version = MRC_CONTROL_VERSION, .type = MRC_REQUEST_GOODBYE};

	if (!context)
		return;
	/* Ordinary memory outlives the context. QPs go first, or peers would see access errors. */
	if (context->space_is_open) {
		destroy_all(context, HANDLE_QP);
		destroy_all(context, HANDLE_ORDINARY_REGION);
	}
	for (struct handle *handle = LIST_FIRST(&context->handle_list), *next; handle;
	     handle = next) {
		next = LIST_NEXT(handle, link);
		if (handle->kind == HANDLE_QP)
			qp_forget_tags(CONTAINER_OF(handle, struct mroce_qp, handle));
		else if (handle->kind == HANDLE_ORDINARY_REGION)
			mr_release_memory(handle);
		handle_free(handle);
	}
	remap_leave_heap(&context->heap);
	heap_free(&context->heap);
	/* There is nothing to wait for: what XDP may still write to is no longer mapped here. */
	channel_send(context->socket, &goodbye, sizeof(goodbye), NULL);
	if (context->doorbell)
		munmap(context->doorbell, sizeof(*context->doorbell));
	mroce_context_forget(context);
	free(context);
}

void mroce_context_forget(struct mroce_context *context)
{
	close_fd(&context->exit_fd);
	close_fd(&context->doorbell_fd);
	close_fd(&context->event_fd);
	close_fd(&context->socket);
}

int mroce_context_fd(const struct mroce_context *context)
{
	return context->event_fd;
}
