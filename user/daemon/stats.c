#include "daemon/stats.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/connection.h"

struct pair_snapshot {
	uint64_t packets_sent;
	enum pair_state state;
};

/* What the engine's lock guards, copied out so that the lock is not held while formatting. */
struct qp_snapshot {
	const struct qp *qp;
	struct mroce_qp_info info;
	uint32_t window;
	uint32_t tags;
	struct rtt rtt;
	uint32_t min_rtt;
	uint32_t active_flows;
	uint32_t window_cap; /* zero for none, as is the rate */
	uint64_t advertised_rate;
	struct pair_snapshot pairs[MAX_PORT_PAIRS];
};

static const char *const state_names[] = {
	[MROCE_QP_NEW] = "new",
	[MROCE_QP_CONNECTING] = "connecting",
	[MROCE_QP_CONNECTED] = "connected",
	[MROCE_QP_CLOSED] = "closed",
	[MROCE_QP_FAILED] = "failed",
};

static void set_number(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static json_t *describe_counters(const struct mrc_counters *kernel, const struct mrc_counters *host)
{
	json_t *counters = json_object();

#define SPLIT(name, help)                                    \
	set_number(counters, #name "_kernel", kernel->name); \
	set_number(counters, #name "_daemon", host->name);
#define TOTAL(name, help) set_number(counters, #name, kernel->name + host->name);
	MRC_COUNTERS(SPLIT, TOTAL)
#undef SPLIT
#undef TOTAL
	return counters;
}

static json_t *describe_settings(const struct settings *settings)
{
	json_t *values = json_object();

	for (size_t i = 0; i < settings_count; i++)
		json_object_set_new(values, settings_list[i].name,
				    json_string(settings_format(settings, &settings_list[i]).text));
	return values;
}

static const char *explain_rate(const struct interface *interface)
{
	if (interface->daemon->settings.link_rate)
		return "the link_rate setting";
	return interface->driver_rate ? "the driver says so"
				      : "the driver does not say; set link_rate";
}

static json_t *describe_interface(struct daemon *daemon, const struct interface *interface)
{
	struct mtu_choice mtu = interface_mtu(interface, 4);
	json_t *addresses = json_array();
	json_t *entry = json_pack(
		"{s:s, s:I, s:s, s:b, s:s*, s:o, s:I, s:s}", "name", interface->name, "port",
		(json_int_t)interface->number, "state", interface_state_name(interface), "drained",
		interface->is_drained, "failure", *interface->failure ? interface->failure : NULL,
		"addresses", json_incref(addresses), "rate", (json_int_t)interface_rate(interface),
		"rate_reason", explain_rate(interface));

	for (uint32_t i = 0; i < interface->addresses.count; i++)
		json_array_append_new(
			addresses,
			json_string(address_format(&interface->addresses.entries[i].address).text));
	json_decref(addresses);
	set_number(entry, "link_mtu", interface->link.mtu);
	set_number(entry, "max_qp_mtu", mtu.mtu);
	json_object_set_new(entry, "max_qp_mtu_reason", json_string(mtu.reason));
	set_number(entry, "max_qp_mtu_ipv6", interface_mtu(interface, 6).mtu);
	if (port_is_open(&interface->port))
		json_object_update_new(entry, datapath_describe(daemon, interface));
	return entry;
}

static json_t *describe_interfaces(struct daemon *daemon)
{
	json_t *interfaces = json_array();

	FOR_EACH_INTERFACE(interface, daemon)
		json_array_append_new(interfaces, describe_interface(daemon, interface));
	return interfaces;
}

static void take_snapshot(const struct qp *qp, struct qp_snapshot *snapshot)
{
	const struct sender *sender = &qp->endpoint.sender;
	const struct pairs *pairs = &sender->steering.pairs;

	snapshot->qp = qp;
	snapshot->info = qp_info(qp);
	snapshot->window = sender->window.total;
	snapshot->tags = qp->endpoint.tag_count;
	snapshot->rtt = sender->rtt;
	snapshot->min_rtt = min_rtt_of(&sender->congestion.min_rtt);
	snapshot->active_flows = (uint32_t)__builtin_popcountll(sender->window.active);
	snapshot->window_cap = sender->window.limit < MAX_WINDOW ? sender->window.limit : 0;
	snapshot->advertised_rate = sender->congestion.target_rate;
	for (uint32_t i = 0; i < pairs->count; i++)
		snapshot->pairs[i] =
			(struct pair_snapshot){pairs->pair[i].packets_sent,
					       pairs_state(pairs, i, qp->endpoint.device->now)};
}

static const char *name_state(const struct leg *leg, enum pair_state state)
{
	if (state != PAIR_NO_NEXT_HOP || !leg->path->next_hop.is_known)
		return pair_state_name(state);
	return leg_fits(leg) ? "unproved" : "MTU too small";
}

static json_t *describe_pairs(const struct qp_snapshot *snapshot)
{
	const struct legs *legs = snapshot->qp->legs;
	json_t *pairs = json_array();

	for (uint32_t i = 0; i < legs->count; i++) {
		const struct path *path = legs->leg[i].path;
		const struct mrc_envelope *envelope = &path->next_hop.envelope;
		uint8_t peer_port = legs->leg[i].remote_port;

		json_array_append_new(
			pairs,
			json_pack("{s:s, s:I, s:s, s:o?, s:s, s:s, s:I}", "interface",
				  path->interface->name, "port",
				  (json_int_t)path->interface->number, "address",
				  address_format(&envelope->source).text, "peer_port",
				  peer_port == UNNUMBERED_PORT ? NULL : json_integer(peer_port),
				  "peer", address_format(&envelope->dest).text, "state",
				  name_state(&legs->leg[i], snapshot->pairs[i].state),
				  "packets_sent", (json_int_t)snapshot->pairs[i].packets_sent));
	}
	return pairs;
}

static json_t *describe_qp(const struct qp_snapshot *snapshot)
{
	const struct qp *qp = snapshot->qp;
	json_t *entry = json_pack("{s:I, s:I, s:s}", "number", (json_int_t)qp->terms.number, "pid",
				  (json_int_t)qp->object.client->pid, "state",
				  state_names[snapshot->info.state]);

	json_object_set_new(entry, "profile", json_string(qp->profile->name));
	if (!qp->legs)
		return entry;
	json_object_set_new(entry, "peer", json_string(address_format(legs_peer(qp->legs)).text));
	set_number(entry, "peer_number", snapshot->info.peer_number);
	set_number(entry, "mtu", snapshot->info.mtu);
	json_object_set_new(entry, "mtu_reason", json_string(qp->mtu.reason));
	set_number(entry, "flows", snapshot->info.flows);
	set_number(entry, "active_flows", snapshot->active_flows);
	set_number(entry, "window", snapshot->window);
	set_number(entry, "window_cap", snapshot->window_cap);
	set_number(entry, "advertised_rate", snapshot->advertised_rate);
	set_number(entry, "min_rtt_ns", snapshot->min_rtt == UINT32_MAX ? 0 : snapshot->min_rtt);
	set_number(entry, "rtt_ns", snapshot->rtt.smoothed_ns);
	set_number(entry, "rtt_deviation_ns", snapshot->rtt.deviation_ns);
	set_number(entry, "tags", snapshot->tags);
	set_number(entry, "failed_tags", snapshot->info.failed_tags);
	set_number(entry, "max_reads", snapshot->info.max_reads);
	set_number(entry, "packets_sent", snapshot->info.packets_sent);
	set_number(entry, "retransmits", snapshot->info.retransmits);
	json_object_set_new(entry, "pairs", describe_pairs(snapshot));
	if (qp->connection && qp->connection->tether.lifeline)
		set_number(entry, "control_resumptions",
			   qp->connection->tether.lifeline->resumptions);
	return entry;
}

/* A QP's numbers are all it takes to send to it, so users see only their own QPs. */
static json_t *describe_qps(struct daemon *daemon, uid_t viewer, uint64_t *total)
{
	struct qp_snapshot *snapshots = calloc(MRC_MAX_QPS, sizeof(*snapshots));
	json_t *qps = snapshots ? json_array() : NULL;
	uint32_t count = 0;
	struct client *client;
	struct object *object;

	engine_lock(&daemon->engine);
	LIST_FOREACH(client, &daemon->clients, link) {
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_QP], link) {
			++*total;
			if (snapshots && (!viewer || viewer == client->uid))
				take_snapshot(CONTAINER_OF(object, struct qp, object),
					      &snapshots[count++]);
		}
	}
	engine_unlock(&daemon->engine);
	while (count)
		json_array_append_new(qps, describe_qp(&snapshots[--count]));
	free(snapshots);
	return qps;
}

static json_t *describe_use(const struct daemon *daemon, uint64_t qp_count)
{
	json_int_t clients = 0;
	json_int_t listeners = 0;
	const struct client *client;
	const struct object *object;

	LIST_FOREACH(client, &daemon->clients, link) {
		clients++;
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_LISTENER], link)
			listeners++;
	}
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", "clients", clients, "listeners", listeners,
			 "qps", (json_int_t)qp_count, "regions", (json_int_t)daemon->region_count,
			 "memory_bytes", (json_int_t)daemon->memory_bytes);
}

static json_t *describe_threads(struct engine *engine)
{
	uint64_t frames[MAX_ENGINE_THREADS];
	uint32_t count = engine->placement.thread_count;
	json_t *threads = json_array();

	engine_lock(engine);
	for (uint32_t i = 0; i < count; i++)
		frames[i] = outlet_frames(&engine->outlet, i);
	engine_unlock(engine);
	for (uint32_t i = 0; i < count; i++) {
		int cpu = placement_cpu(&engine->placement, i);

		json_array_append_new(threads, json_pack("{s:o, s:I}", "cpu",
							 cpu < 0 ? json_null() : json_integer(cpu),
							 "frames_sent", (json_int_t)frames[i]));
	}
	return threads;
}

static json_t *describe(struct daemon *daemon, uid_t viewer, const struct mrc_counters *kernel)
{
	uint64_t qp_count = 0;
	json_t *qps = describe_qps(daemon, viewer, &qp_count);

	engine_lock(&daemon->engine);
	struct mrc_counters host = daemon->engine.device.counters;
	engine_unlock(&daemon->engine);

	return json_pack(
		"{s:s, s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "version", MROCE_VERSION,
		"datapath", datapath_name(daemon->datapath.kind), "datapath_reason",
		daemon->datapath.reason, "wiring", wiring_name(daemon->wiring), "interfaces",
		describe_interfaces(daemon), "engine_threads", describe_threads(&daemon->engine),
		"in_use", describe_use(daemon, qp_count), "qps", qps, "counters",
		describe_counters(kernel, &host), "settings", describe_settings(&daemon->settings));
}

int stats_report(struct call *call)
{
	struct mrc_counters kernel;
	int error = maps_read_counters(&call->client->daemon->maps, &kernel);

	if (error)
		return error;

	json_t *report = describe(call->client->daemon, call->client->uid, &kernel);

	set_number(report, "lingering_qps", call->client->daemon->lingering.count);
	json_object_update_new(report, profiles_describe(call->client->daemon->profiles));

	char *text = json_dumps(report, JSON_INDENT(2));
	int fd = memfd_create("mroce-stats", MFD_CLOEXEC);

	call_pass(call, fd);
	if (!text || fd < 0 || dprintf(fd, "%s", text) < 0)
		error = FAIL(ENOMEM, "the daemon has no memory or descriptor left for its report");
	free(text);
	json_decref(report);
	return error;
}
