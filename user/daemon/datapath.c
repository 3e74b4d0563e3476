#include "daemon/datapath.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "daemon/daemon.h"
#include "daemon/vlans.h"
#include "io/udp_port.h"
#include "io/xdp_port.h"

#define CLAIM_TRIES 3

static const char *const names[] = {
	[DATAPATH_AUTO] = "auto",
	[DATAPATH_XDP] = "xdp",
	[DATAPATH_UDP] = "udp",
};

const char *datapath_name(enum datapath_kind kind)
{
	return names[kind];
}

int datapath_parse(const char *name, enum datapath_kind *kind)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(names); i++) {
		if (!strcmp(name, names[i])) {
			*kind = (enum datapath_kind)i;
			return 0;
		}
	}
	return FAIL(EINVAL, "--datapath takes auto, xdp or udp, not '%s'", name);
}

static int check_is_ethernet(const struct interface *interface)
{
	return interface->link.is_ethernet
		       ? 0
		       : FAIL(EINVAL, "%s is not an Ethernet interface", interface->name);
}

static int check_vlans(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		if (interface->link.is_vlan && vlans_check(interface))
			return -EOPNOTSUPP;
	}
	return 0;
}

/* Returns -EINVAL or -EPERM, and leaves the cause without a cure; or -EOPNOTSUPP for a VLAN. */
static int check_xdp_is_possible(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon) {
		if (check_is_ethernet(interface))
			return -EINVAL;
	}
	if (!privilege_allows_xdp())
		return FAIL(EPERM, "XDP needs CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN and CAP_NET_RAW");
	if (!program_is_allowed())
		return FAIL(EPERM, "the kernel denies this process BPF, as in a user namespace");
	return check_vlans(daemon);
}

static int refuse_xdp(int obstacle)
{
	if (obstacle == -EOPNOTSUPP)
		return FAIL(EOPNOTSUPP, "%s; --datapath udp can serve it as it is",
			    error_message());
	return FAIL(-obstacle, "%s; %s, or use --datapath udp", error_message(),
		    obstacle == -EPERM ? "run mroced as root" : "name one that is");
}

static int choose(struct daemon *daemon, enum datapath_kind wanted)
{
	struct datapath *datapath = &daemon->datapath;
	int obstacle = wanted == DATAPATH_UDP ? 0 : check_xdp_is_possible(daemon);
	const char *reason = "--datapath asked for it";
	const struct modes *modes = &datapath->modes;

	if (obstacle && (wanted == DATAPATH_XDP || modes->is_strict || modes->xdp ||
			 modes->af_xdp || modes->transmit == TRANSMIT_AF_XDP))
		return refuse_xdp(obstacle);
	datapath->kind = wanted;
	if (wanted == DATAPATH_AUTO) {
		datapath->kind = obstacle ? DATAPATH_UDP : DATAPATH_XDP;
		reason = obstacle ? error_message() : "the interface and the privileges allow it";
	}
	snprintf(datapath->reason, sizeof(datapath->reason), "%s", reason);
	return 0;
}

/* Binding the queues fails if another daemon has them, so it comes before anything is replaced. */
static int claim_interface(struct daemon *daemon, struct interface *interface)
{
	const struct program *program = &daemon->datapath.program;
	struct attachment *attachment = &interface->attachment;
	int error = modes_attach(daemon, interface);

	error = error ? error : modes_bind(daemon, interface);
	error = error ? error : sending_open(interface);
	error = error ? error : program_replace_copy(program, attachment, interface->name);
	return error ? error : program_check_attached(program, interface->name, interface->index);
}

/* The program that is found may belong to a daemon that is just ending, and go with it. */
static int claim_interfaces(struct daemon *daemon, const char *object_path)
{
	struct program *program = &daemon->datapath.program;
	int error = 0;

	FOR_EACH_LINK(interface, daemon) {
		if (!error)
			error = vlans_borrows(interface)
					? vlans_find_parent(interface)
					: program_find(program, interface->name, interface->index);
	}
	if (!error && program->fd < 0)
		error = program_load_checked(program, object_path);
	FOR_EACH_LINK(interface, daemon) {
		if (!error && interface->link.is_up && !interface->parent)
			error = claim_interface(daemon, interface);
	}
	FOR_EACH_INTERFACE(interface, daemon) {
		if (!error && interface->link.is_up && interface->parent)
			error = vlans_open_port(interface);
	}
	return error ? error : program_claim(program);
}

/* The queues go last: a successor that gets them then sees which programs stayed. */
static void release_interfaces(struct daemon *daemon)
{
	FOR_EACH_LINK(interface, daemon)
		program_detach(&daemon->datapath.program, &interface->attachment);
	program_close(&daemon->datapath.program);
	FOR_EACH_LINK(interface, daemon)
		port_close(&interface->port);
}

static int register_port(const struct daemon *daemon, const struct interface *interface)
{
	return xdp_port_register(&interface->port, daemon->maps.fd[MAP_SOCKETS], interface->number);
}

/* The claim comes before the wipe: it fails if another daemon is using these maps. */
static int open_xdp(struct daemon *daemon, const char *object_path)
{
	struct datapath *datapath = &daemon->datapath;
	int error = claim_interfaces(daemon, object_path);

	for (uint32_t tries = 1; error == -EAGAIN && tries < CLAIM_TRIES; tries++) {
		release_interfaces(daemon);
		error = claim_interfaces(daemon, object_path);
	}
	if (!error)
		error = maps_open(&daemon->maps, &datapath->program);
	if (error)
		return error;
	datapath->has_adopted_maps = !datapath->program.object;
	if (datapath->has_adopted_maps)
		maps_wipe(&daemon->maps);
	FOR_EACH_LINK(interface, daemon)
		error = error ? error : register_port(daemon, interface);
	return error;
}

int datapath_open_port(struct daemon *daemon, struct interface *interface)
{
	if (daemon->datapath.kind == DATAPATH_UDP)
		return udp_port_open(&interface->port, interface->name, interface->index,
				     (uint16_t)daemon->settings.port, daemon->interface_count);
	if (vlans_borrows(interface))
		return vlans_open_port(interface);

	int error = check_is_ethernet(interface);

	error = error ? error : claim_interface(daemon, interface);
	return error ? error : register_port(daemon, interface);
}

void datapath_close_port(struct daemon *daemon, struct interface *interface)
{
	program_detach(&daemon->datapath.program, &interface->attachment);
	port_close(&interface->port);
	interface->binding = (struct binding){0};
	interface->parent = NULL;
}

bool datapath_is_outdated(const struct daemon *daemon, const struct interface *interface)
{
	return daemon->datapath.kind == DATAPATH_XDP && interface->index && interface->link.is_up &&
	       (vlans_borrows(interface) ? vlans_is_outdated(interface)
					 : modes_are_outdated(interface));
}

static int open_udp(struct daemon *daemon)
{
	int error = 0;

	FOR_EACH_INTERFACE(interface, daemon) {
		if (!error && interface->link.is_up)
			error = datapath_open_port(daemon, interface);
	}
	return error ? error : maps_open(&daemon->maps, NULL);
}

int datapath_open(struct daemon *daemon, enum datapath_kind wanted, const char *object_path)
{
	int error = choose(daemon, wanted);

	if (error)
		return error;
	daemon->datapath.program = PROGRAM_INIT;
	return daemon->datapath.kind == DATAPATH_XDP ? open_xdp(daemon, object_path)
						     : open_udp(daemon);
}

void datapath_close(struct daemon *daemon)
{
	/* An adopted program outlives the daemon, and would keep its clients' memory. */
	if (daemon->datapath.has_adopted_maps)
		maps_wipe(&daemon->maps);
	maps_close(&daemon->maps);
	if (daemon->datapath.kind != DATAPATH_AUTO)
		release_interfaces(daemon);
}

bool datapath_is_detached(const struct daemon *daemon, const struct interface *interface)
{
	const struct datapath *datapath = &daemon->datapath;

	return datapath->kind == DATAPATH_XDP && interface->attachment.ifindex &&
	       program_check_attached(&datapath->program, interface->name, interface->index) ==
		       -EAGAIN;
}

static struct udp_port_report read_udp_report(struct daemon *daemon,
					      const struct interface *interface)
{
	engine_lock(&daemon->engine);
	outlet_hold(&daemon->engine.outlet);
	struct udp_port_report report = udp_port_report(&interface->port);
	outlet_release(&daemon->engine.outlet);
	engine_unlock(&daemon->engine);

	return report;
}

static const char *explain_attachment(const struct attachment *attachment)
{
	if (attachment->has_replaced)
		return "in place of another copy";
	return attachment->found.id ? "adopted" : attachment->mode_reason;
}

struct datapath_text datapath_summarize(struct daemon *daemon, const struct interface *interface)
{
	const struct interface *link = interface->parent ? interface->parent : interface;
	const struct attachment *attachment = &link->attachment;
	uint32_t queues = port_fd_count(&link->port);
	struct datapath_text out;

	if (daemon->datapath.kind == DATAPATH_UDP)
		snprintf(
			out.text, sizeof(out.text), "receive buffer %ju KiB",
			(uintmax_t)(read_udp_report(daemon, interface).receive_buffer_bytes / KIB));
	else
		snprintf(out.text, sizeof(out.text),
			 "%s XDP%s%s (%s), AF_XDP in %s mode on %u queue%s (%s), %s",
			 attachment->is_generic ? "generic" : "native",
			 link == interface ? "" : " on ", link == interface ? "" : link->name,
			 explain_attachment(attachment),
			 xdp_port_is_zero_copy(&link->port) ? "zero-copy" : "copy", queues,
			 queues == 1 ? "" : "s", link->binding.mode_reason,
			 sending_summarize(interface));
	return out;
}

static json_t *describe_xdp(const struct daemon *daemon, const struct interface *interface)
{
	const struct program *program = &daemon->datapath.program;
	const struct attachment *attachment = &interface->attachment;
	bool is_zero_copy = xdp_port_is_zero_copy(&interface->port);

	return json_pack("{s:s, s:s, s:b, s:I, s:o*, s:s, s:s, s:I, s:I, s:I}", "xdp_mode",
			 attachment->is_generic ? "generic" : "native", "xdp_mode_reason",
			 attachment->mode_reason, "adopted", attachment->found.id == program->id,
			 "program_id", (json_int_t)program->id, "replaced_program_id",
			 attachment->has_replaced ? json_integer(attachment->found.id) : NULL,
			 "af_xdp_mode", is_zero_copy ? "zero-copy" : "copy", "af_xdp_mode_reason",
			 interface->binding.mode_reason, "queues",
			 (json_int_t)port_fd_count(&interface->port), "tx_queues",
			 (json_int_t)interface->binding.queues.tx, "locked_bytes",
			 (json_int_t)xdp_port_locked_bytes(&interface->port));
}

static json_t *explain_segmenting(const struct udp_port_report *report)
{
	if (report->segmenting_error)
		return json_sprintf("the kernel refused it on this route: %s",
				    strerror(report->segmenting_error));
	return json_string(report->is_segmenting ? "the kernel supports it"
						 : "the kernel lacks it");
}

static json_t *describe_udp(struct daemon *daemon, const struct interface *interface)
{
	struct udp_port_report report = read_udp_report(daemon, interface);

	return json_pack("{s:{s:b, s:o, s:b, s:I, s:I, s:I, s:I, s:I, s:I}}", "udp", "gso",
			 report.is_segmenting, "gso_reason", explain_segmenting(&report), "gro",
			 report.is_coalescing, "receive_buffer_bytes",
			 (json_int_t)report.receive_buffer_bytes, "source_sockets",
			 (json_int_t)report.source_sockets, "source_socket_limit",
			 (json_int_t)report.source_socket_limit, "sent_from_other_port",
			 (json_int_t)report.sent_from_other_port, "send_drops",
			 (json_int_t)report.send_drops, "receive_drops",
			 (json_int_t)report.receive_drops);
}

json_t *datapath_describe(struct daemon *daemon, const struct interface *interface)
{
	json_t *keys =
		daemon->datapath.kind == DATAPATH_UDP
			? describe_udp(daemon, interface)
			: describe_xdp(daemon, interface->parent ? interface->parent : interface);

	if (daemon->datapath.kind == DATAPATH_XDP)
		json_object_update_new(keys, sending_describe(interface));
	if (interface->link.is_vlan)
		json_object_set_new(keys, "vlan_id", json_integer(interface->link.vlan.id));
	return keys;
}
