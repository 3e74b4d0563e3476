/* Connections, listeners and events. */
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "lib/queue.h"
#include "lib/sized.h"

struct mroce_listener {
	struct handle handle;
	uint16_t port;
};

static int read_options(struct mrc_connect_request *request,
			const struct mroce_connect_options *options)
{
	struct mroce_connect_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (known.private_length > MROCE_MAX_PRIVATE_DATA)
		return FAIL(EINVAL, "private data can have %d bytes at most, not %u",
			    MROCE_MAX_PRIVATE_DATA, known.private_length);
	if (known.private_length && !known.private_data)
		return FAIL(EINVAL, "private_length is set, but private_data is NULL");
	if (known.private_length)
		memcpy(request->private_data.bytes, known.private_data, known.private_length);
	request->private_data.length = known.private_length;
	request->timeout_ms = known.timeout_ms;
	return 0;
}

/* The result comes on a socket of its own, so other threads can use the context meanwhile. */
static int try_address(struct mroce_qp *qp, struct mrc_request *request,
		       struct mrc_response *result)
{
	struct descriptors descriptors;
	int error = context_call(qp->handle.context, request, result, &descriptors, 1);

	if (error)
		return error;
	error = context_await(descriptors.fd[0], result);
	descriptors_close(&descriptors);
	return error;
}

int mroce_qp_connect(struct mroce_qp *qp, const char *host, uint16_t port,
		     const struct mroce_connect_options *options, struct mroce_private_data *answer)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_CONNECT, .object = qp->handle.id};
	struct mrc_response result = {0};
	struct addrinfo *addresses = NULL;
	int error = read_options(&request.connect, options);

	if (!error)
		error = address_resolve(host, &addresses);
	if (error)
		return error;
	request.connect.port = port;
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		request.connect.address = address_from_socket(address->ai_addr);
		error = try_address(qp, &request, &result);
		/* Any other address would only reach the same daemon. */
		if (!error || result.peer_answered)
			break;
	}
	freeaddrinfo(addresses);
	if (answer)
		*answer = result.private_data;
	if (!error)
		mrc_store(&qp->max_message, result.qp.max_message);
	return error;
}

int mroce_qp_accept(struct mroce_qp *qp, uint64_t request,
		    const struct mroce_connect_options *options)
{
	struct mrc_request accept = {
		.type = MRC_REQUEST_QP_ACCEPT, .object = qp->handle.id, .connect.request = request};
	struct mrc_response response;
	int error = read_options(&accept.connect, options);

	if (!error)
		error = context_call(qp->handle.context, &accept, &response, NULL, 0);
	if (!error)
		mrc_store(&qp->max_message, response.qp.max_message);
	return error;
}

int mroce_request_reject(struct mroce_context *context, uint64_t request,
			 const struct mroce_connect_options *options)
{
	struct mrc_request reject = {.type = MRC_REQUEST_REJECT, .connect.request = request};
	struct mrc_response response;
	int error = read_options(&reject.connect, options);

	return error ? error : context_call(context, &reject, &response, NULL, 0);
}

int mroce_qp_disconnect(struct mroce_qp *qp)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_DISCONNECT, .object = qp->handle.id};
	struct mrc_response response;

	return context_call(qp->handle.context, &request, &response, NULL, 0);
}

int mroce_listener_create(struct mroce_context *context, uint16_t port,
			  const struct mroce_listener_options *options,
			  struct mroce_listener **listener)
{
	struct mroce_listener_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;

	struct mroce_listener *self = handle_alloc(context, sizeof(*self));
	struct mrc_request request = {.type = MRC_REQUEST_LISTENER_CREATE,
				      .listener = {known.backlog, port}};
	struct mrc_response response;

	if (!self)
		return -ENOMEM;
	self->handle.user = known.user;
	error = handle_create(&self->handle, &request, &response, false);
	if (error) {
		handle_free(&self->handle);
		return error;
	}
	self->port = (uint16_t)response.number;
	*listener = self;
	return 0;
}

int mroce_listener_destroy(struct mroce_listener *listener)
{
	int error = listener ? context_destroy_object(listener->handle.context, listener->handle.id)
			     : 0;

	if (listener && !error)
		handle_free(&listener->handle);
	return error;
}

uint16_t mroce_listener_port(const struct mroce_listener *listener)
{
	return listener->port;
}

/* Returns false if the event's object has been destroyed. */
static bool deliver(struct mroce_context *context, const struct mrc_event *news,
		    struct mroce_event *event)
{
	struct mroce_event full = {
		.type = news->type, .private_data = news->private_data, .request = news->request};
	void *object = handle_find(context, news->object, &full.user);

	if (!object)
		return false;
	if (news->type == MROCE_EVENT_CQ_OVERFLOW) {
		full.cq = object;
	} else {
		if (news->type == MROCE_EVENT_CONNECT_REQUEST)
			full.listener = object;
		else
			full.qp = object;
		snprintf(full.peer, sizeof(full.peer), "%s", address_format(&news->peer).text);
	}
	memcpy(full.message, news->message, sizeof(full.message) - 1);
	sized_write(event, &full, sizeof(full));
	return true;
}

int mroce_event_wait(struct mroce_context *context, struct mroce_event *event, int timeout_ms)
{
	struct pollfd readable = {.fd = context->event_fd, .events = POLLIN};
	uint64_t deadline = clock_deadline(timeout_ms);
	int error = sized_check(event);

	while (!error) {
		struct mrc_event news;
		struct timespec left;
		ssize_t length =
			channel_receive(readable.fd, &news, sizeof(news), NULL, MSG_DONTWAIT);

		if (length == sizeof(news)) {
			if (deliver(context, &news, event))
				return 1;
		} else if (length != -EAGAIN) {
			error = context_lost_daemon();
		} else if (clock_now() >= deadline) {
			break;
		} else if (ppoll(&readable, 1, clock_until(deadline, &left), NULL) < 0) {
			error = FAIL_ERRNO("waiting for an event");
		}
	}
	return error;
}
