#include "daemon/drain.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"

static int change(struct call *call, int (*apply)(struct interface *interface))
{
	struct daemon *daemon = call->client->daemon;
	const char *name = call->request->interface;

	if (call->client->uid && call->client->uid != geteuid())
		return FAIL(EPERM, "only root and the user who runs mroced may drain or enable a "
				   "port; ask one of them");
	if (!memchr(name, 0, sizeof(call->request->interface)))
		return FAIL(EINVAL, "the request for a port is malformed");
	FOR_EACH_INTERFACE(interface, daemon) {
		if (!strcmp(interface->name, name))
			return apply(interface);
	}
	return FAIL(ENODEV, "mroced does not serve '%s'; mroce port list shows what it does", name);
}

int drain_begin(struct call *call)
{
	return change(call, interface_drain);
}

int drain_end(struct call *call)
{
	return change(call, interface_enable);
}
