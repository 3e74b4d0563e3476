#include "daemon/sending.h"

#include <string.h>

#include "base/error.h"
#include "base/log.h"
#include "daemon/daemon.h"
#include "io/ethtool.h"

static const struct {
	const char *option;
	const char *key;
	const char *summary;
} names[] = {
	[TRANSMIT_AF_XDP] = {"af_xdp", "af_xdp", "sending by AF_XDP"},
	[TRANSMIT_MIXED] = {"auto", "mixed", "sending bursts by UDP"},
	[TRANSMIT_UDP] = {"udp", "udp", "sending by UDP"},
};

int sending_parse(const char *name, enum xdp_transmit *wanted)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (!strcmp(name, names[i].option)) {
			*wanted = (enum xdp_transmit)i;
			return 0;
		}
	}
	return FAIL(EINVAL, "--transmit takes auto, af_xdp or udp, not '%s'", name);
}

/*
 * No wire follows a veth or a macvlan, so a burst that it takes whole can reach generic XDP as one
 * frame. Native XDP on a veth's other end turns that offload off.
 */
static bool leaves_bursts_whole(const struct interface *interface)
{
	return interface->link.is_virtual &&
	       ethtool_has_feature(interface->name, "tx-udp-segmentation");
}

static struct sending choose(const struct interface *interface)
{
	enum xdp_transmit wanted = interface->daemon->datapath.modes.transmit;

	if (wanted != TRANSMIT_MIXED)
		return (struct sending){wanted, "--transmit asked for it"};
	if (xdp_port_is_zero_copy(&interface->port))
		return (struct sending){TRANSMIT_AF_XDP, "the driver has zero-copy"};
	if (leaves_bursts_whole(interface))
		return (struct sending){TRANSMIT_AF_XDP,
					"this virtual link would pass bursts on uncut; turn its "
					"tx-udp-segmentation off"};
	return (struct sending){TRANSMIT_MIXED, "bursts are faster by UDP than in copy mode"};
}

bool sending_has_bulk(const struct daemon *daemon)
{
	return daemon->datapath.kind == DATAPATH_XDP &&
	       daemon->datapath.modes.transmit != TRANSMIT_AF_XDP;
}

int sending_open(struct interface *interface)
{
	const struct daemon *daemon = interface->daemon;
	int error = sending_has_bulk(daemon) ? xdp_port_add_bulk(&interface->port, interface->index,
								 daemon->interface_count)
					     : 0;

	if (error)
		return error;
	interface->sending = choose(interface);
	xdp_port_set_transmit(&interface->port, interface->sending.way);
	return 0;
}

void sending_review(struct interface *interface)
{
	if (interface->daemon->datapath.kind != DATAPATH_XDP || interface->link.is_vlan ||
	    !port_is_open(&interface->port))
		return;

	enum xdp_transmit before = interface->sending.way;

	interface->sending = choose(interface);
	if (interface->sending.way == before)
		return;
	engine_lock(&interface->daemon->engine);
	xdp_port_set_transmit(&interface->port, interface->sending.way);
	engine_unlock(&interface->daemon->engine);
	log_line("%s: %s (%s)", interface->name, sending_summarize(interface),
		 interface->sending.reason);
}

static struct bulk_report read_report(const struct interface *interface)
{
	struct engine *engine = &interface->daemon->engine;

	engine_lock(engine);
	outlet_hold(&engine->outlet);
	struct bulk_report report = xdp_port_bulk_report(&interface->port);
	outlet_release(&engine->outlet);
	engine_unlock(engine);

	return report;
}

json_t *sending_describe(const struct interface *interface)
{
	struct sending sending = interface->sending;
	struct bulk_report report = {0};

	if (interface->parent)
		sending = (struct sending){TRANSMIT_AF_XDP, "its frames have a VLAN tag"};
	else
		report = read_report(interface);

	int error = sending.way == TRANSMIT_AF_XDP ? 0 : report.refusal;
	const char *refused = "a datagram";

	if (sending.way == TRANSMIT_MIXED && report.segmenting_error) {
		error = report.segmenting_error;
		refused = "UDP_SEGMENT";
	}
	return json_pack("{s:s, s:o, s:I, s:I, s:I}", "transmit",
			 names[error ? TRANSMIT_AF_XDP : sending.way].key, "transmit_reason",
			 error ? json_sprintf("the kernel refused %s: %s", refused, strerror(error))
			       : json_string(sending.reason),
			 "sent_by_udp", (json_int_t)report.frames_sent, "refused_by_udp",
			 (json_int_t)report.frames_returned, "source_sockets",
			 (json_int_t)report.source_sockets);
}

const char *sending_summarize(const struct interface *interface)
{
	return names[interface->parent ? TRANSMIT_AF_XDP : interface->sending.way].summary;
}
