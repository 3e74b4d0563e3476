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

/* The tap sees a VLAN's frames as those of its parent. */
static struct mrc_tap_filter follow_vlan(const struct daemon *daemon, struct mrc_tap_filter filter)
{
	FOR_EACH_INTERFACE(vlan, daemon) {
		if (vlan->parent && filter.ports == 1u << vlan->number) {
			filter.ports = 1u << vlan->parent->number;
			filter.vlan_id = vlan->link.vlan.id;
			break;
		}
	}
	return filter;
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

	struct mrc_tap_filter filter = follow_vlan(daemon, request->filter);
	int error = tap_open(&daemon->maps, &filter, request->ring_bytes, &call->descriptors, &tap);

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
