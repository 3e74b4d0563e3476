/* Connections and listeners. */
#include <string.h>

#include "base/error.h"
#include "lib/host.h"
#include "lib/qp.h"
#include "lib/sized.h"

struct mroce_listener {
	struct handle handle;
	uint16_t port;
};

static int read_options(struct mrc_connect_request *request,
			const struct mroce_connect_options *options, uint64_t allowed_flags)
{
	struct mroce_connect_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;
	if (known.flags & ~allowed_flags)
		return FAIL(EINVAL, "the flags have a bit that this call does not know");
	if (known.private_length > MROCE_MAX_PRIVATE_DATA)
		return FAIL(EINVAL, "private data can have %d bytes at most, not %u",
			    MROCE_MAX_PRIVATE_DATA, known.private_length);
	if (known.private_length && !known.private_data)
		return FAIL(EINVAL, "private_length is set, but private_data is NULL");
	if (known.private_length)
		memcpy(request->private_data.bytes, known.private_data, known.private_length);
	request->private_data.length = known.private_length;
	request->timeout_ms = known.timeout_ms;
	request->flags = (uint32_t)known.flags;
	request->has_source = !!known.source;
	if (known.source)
		request->source = *known.source;
	return 0;
}

/* The result comes on a socket of its own, so other threads can use the context meanwhile. */
static int try_connect(struct mroce_context *context, struct mrc_request *request,
		       struct mrc_response *result)
{
	struct descriptors descriptors;
	int error = context_call(context, request, result, &descriptors, 1);

	if (error)
		return error;
	error = context_await(context, descriptors.fd[0], result);
	descriptors_close(&descriptors);
	return error;
}

static int try_begin(struct mroce_context *context, struct mrc_request *request,
		     struct mrc_response *response)
{
	return context_call(context, request, response, NULL, 0);
}

/* Any other address would only reach the same daemon, or find the QP ended. */
static bool is_settled(int error, const struct mrc_response *result)
{
	return result->peer_answered || error == -ECANCELED;
}

int mroce_qp_connect(struct mroce_qp *qp, const char *host, uint16_t port,
		     const struct mroce_connect_options *options, struct mroce_private_data *answer)
{
	struct mrc_request request = {
		.type = MRC_REQUEST_QP_CONNECT, .object = qp->handle.id, .connect.port = port};
	struct host_call call = {&request, &request.connect.address, try_connect, is_settled};
	struct mrc_response result = {0};
	int error = read_options(&request.connect, options,
				 MROCE_CONNECT_NO_WAIT | MROCE_CONNECT_CONFIRM);
	bool waits = !(request.connect.flags & MROCE_CONNECT_NO_WAIT);

	if (!waits) {
		call.attempt = try_begin;
		call.is_final = host_has_route;
	}
	if (!error)
		error = host_call(qp->handle.context, host, &call, &result);
	if (answer)
		*answer = result.private_data;
	if (!error && waits)
		mrc_store(&qp->max_message, result.qp.max_message);
	return error;
}

int mroce_qp_accept(struct mroce_qp *qp, uint64_t request,
		    const struct mroce_connect_options *options)
{
	struct mrc_request accept = {
		.type = MRC_REQUEST_QP_ACCEPT, .object = qp->handle.id, .connect.request = request};
	struct mrc_response response;
	int error = read_options(&accept.connect, options, MROCE_CONNECT_CONFIRM);

	if (!error)
		error = context_call(qp->handle.context, &accept, &response, NULL, 0);
	if (!error)
		mrc_store(&qp->max_message, response.qp.max_message);
	return error;
}

int mroce_qp_confirm(struct mroce_qp *qp, const struct mroce_connect_options *options)
{
	struct mrc_request request = {.type = MRC_REQUEST_QP_CONFIRM, .object = qp->handle.id};
	struct mrc_response response;
	int error = read_options(&request.connect, options, 0);

	return error ? error : context_call(qp->handle.context, &request, &response, NULL, 0);
}

int mroce_request_reject(struct mroce_context *context, uint64_t request,
			 const struct mroce_connect_options *options)
{
	struct mrc_request reject = {.type = MRC_REQUEST_REJECT, .connect.request = request};
	struct mrc_response response;
	int error = read_options(&reject.connect, options, 0);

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
				      .listener = {known.backlog, port, .flags = known.flags}};
	struct mrc_response response;

	if (!self)
		return -ENOMEM;
	self->handle.user = known.user;
	request.listener.has_address = !!known.address;
	if (known.address)
		request.listener.address = mrc_address_from_api(known.address);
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
