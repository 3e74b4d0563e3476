/* Draining the daemon's ports. */
#include <string.h>

#include "base/error.h"
#include "lib/context.h"

static int call(struct mroce_context *context, enum mrc_request_type type, const char *interface,
		uint32_t flags)
{
	struct mrc_request request = {.type = type, .port.flags = flags};
	struct mrc_response response;

	if (!interface ||
	    !memccpy(request.port.interface, interface, 0, sizeof(request.port.interface)))
		return FAIL(ENODEV, "that is not an interface's name; mroce port list shows them");
	return context_call(context, &request, &response, NULL, 0);
}

int mroce_port_drain(struct mroce_context *context, const char *interface, uint32_t flags)
{
	return call(context, MRC_REQUEST_PORT_DRAIN, interface, flags);
}

int mroce_port_enable(struct mroce_context *context, const char *interface)
{
	return call(context, MRC_REQUEST_PORT_ENABLE, interface, 0);
}
