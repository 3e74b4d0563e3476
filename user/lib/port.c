/* Asking about the daemon's ports, and draining them. */
#include <string.h>

#include "base/error.h"
#include "lib/context.h"
#include "lib/sized.h"

int mroce_port_query(struct mroce_context *context, uint32_t port, struct mroce_port_info *info)
{
	struct mrc_request request = {.type = MRC_REQUEST_PORT_QUERY, .port_number = port};
	struct mrc_response response;
	int error = sized_check(info);

	if (!error)
		error = context_call(context, &request, &response, NULL, 0);
	if (!error)
		sized_write(info, &response.port, sizeof(response.port));
	return error;
}

int mroce_path_find(struct mroce_context *context, const struct mroce_address *peer,
		    struct mroce_path *path)
{
	struct mrc_request request = {.type = MRC_REQUEST_PATH_FIND,
				      .peer = mrc_address_from_api(peer)};
	struct mrc_response response;
	int error = context_call(context, &request, &response, NULL, 0);

	if (!error)
		*path = response.path;
	return error;
}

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
