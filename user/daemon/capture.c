#include "daemon/capture.h"

#include <unistd.h>

#include "base/error.h"

static void set_tap(struct daemon *daemon, struct client *reader, struct tap *tap)
{
	daemon->capture_reader = reader;
	engine_lock(&daemon->engine);
	outlet_set_tap(&daemon->engine.outlet, tap);
	engine_unlock(&daemon->engine);
}

static bool is_well_formed(const struct mrc_capture_request *request)
{
	return request->filter.snap_length && request->filter.snap_length <= MRC_TAP_MAX_SNAP &&
	       is_power_of_two(request->ring_bytes) && request->ring_bytes >= MRC_TAP_MIN_RING &&
	       request->ring_bytes <= MRC_TAP_MAX_RING;
}

int capture_start(struct call *call)
{
	const struct mrc_capture_request *request = &call->request->capture;
	struct client *client = call->client;
	struct daemon *daemon = client->daemon;
	struct tap *tap;

	if (client->uid && client->uid != geteuid())
		return FAIL(EPERM, "frames hold every user's data and keys, so only root and the "
				   "daemon's user may capture; use sudo");
	if (daemon->capture_reader)
		return FAIL(EBUSY, "process %d is capturing already; stop it first",
			    daemon->capture_reader->pid);
	if (!is_well_formed(request))
		return FAIL(EINVAL, "the request for a capture is malformed");

	int error = tap_open(&daemon->maps, &request->filter, request->ring_bytes,
			     &call->descriptors, &tap);

	if (!error)
		set_tap(daemon, client, tap);
	return error;
}

void capture_end(struct client *client)
{
	struct daemon *daemon = client->daemon;
	struct tap *tap = daemon->engine.outlet.tap;

	if (daemon->capture_reader != client)
		return;
	set_tap(daemon, NULL, NULL);
	tap_close(tap);
}
