/* Echoes. */
#include <poll.h>

#include "base/error.h"
#include "lib/host.h"
#include "lib/sized.h"

static int try_ping(struct mroce_context *context, struct mrc_request *request,
		    struct mrc_response *result)
{
	struct descriptors descriptors;
	int error = context_call(context, request, result, &descriptors, 1);

	if (error)
		return error;

	struct pollfd readable = {.fd = descriptors.fd[0], .events = POLLIN};

	/* Unlike the read that follows, this lets a signal end the wait. */
	if (poll(&readable, 1, -1) < 0)
		error = FAIL_ERRNO("waiting for an echo response");
	else
		error = context_await(context, readable.fd, result);
	descriptors_close(&descriptors);
	return error;
}

int mroce_ping(struct mroce_context *context, const char *host,
	       const struct mroce_ping_options *options, struct mroce_ping_reply *reply)
{
	struct mrc_request request = {.type = MRC_REQUEST_PING};
	struct host_call call = {&request, &request.ping.address, try_ping, host_has_route};
	struct mrc_response result;
	int error = sized_check(reply);

	if (!error)
		error = sized_read(&request.ping.options, sizeof(request.ping.options), options);
	if (error)
		return error;
	error = host_call(context, host, &call, &result);
	/* After a failure too, since `peer` says which address it was. */
	sized_write(reply, &result.ping, sizeof(result.ping));
	return error;
}
