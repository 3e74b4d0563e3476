#include "daemon/stats.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/address.h"
#include "base/error.h"
#include "daemon/qp.h"

/* What the engine's lock guards, copied out so that the lock is not held while formatting. */
struct qp_snapshot {
	const struct qp *qp;
	struct mroce_qp_info info;
	uint32_t window;
	uint32_t tags;
	struct rtt rtt;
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

static json_t *describe_interface(struct daemon *daemon)
{
	struct mtu_choice mtu = interface_mtu(daemon, 4);
	json_t *interface =
		json_pack("{s:s, s:I, s:I, s:s, s:I}", "name", daemon->interface.name, "link_mtu",
			  (json_int_t)daemon->interface.link.mtu, "max_qp_mtu", (json_int_t)mtu.mtu,
			  "max_qp_mtu_reason", mtu.reason, "max_qp_mtu_ipv6",
			  (json_int_t)interface_mtu(daemon, 6).mtu);

	json_object_update_new(interface, datapath_describe(daemon));
	return interface;
}

static struct qp_snapshot take_snapshot(const struct qp *qp)
{
	const struct endpoint *endpoint = &qp->endpoint;

	return (struct qp_snapshot){qp, qp_info(qp), endpoint->sender.window.total,
				    endpoint->tag_count, endpoint->sender.rtt};
}

static json_t *describe_qp(const struct qp_snapshot *snapshot)
{
	const struct qp *qp = snapshot->qp;
	json_t *entry = json_pack("{s:I, s:I, s:s}", "number", (json_int_t)qp->terms.number, "pid",
				  (json_int_t)qp->object.client->pid, "state",
				  state_names[snapshot->info.state]);

	if (!qp->path)
		return entry;
	json_object_set_new(entry, "peer",
			    json_string(address_format(&qp->path->next_hop.envelope.dest).text));
	set_number(entry, "peer_number", snapshot->info.peer_number);
	set_number(entry, "mtu", snapshot->info.mtu);
	json_object_set_new(entry, "mtu_reason", json_string(qp->mtu.reason));
	set_number(entry, "flows", snapshot->info.flows);
	set_number(entry, "window", snapshot->window);
	set_number(entry, "rtt_ns", snapshot->rtt.smoothed_ns);
	set_number(entry, "rtt_deviation_ns", snapshot->rtt.deviation_ns);
	set_number(entry, "tags", snapshot->tags);
	set_number(entry, "failed_tags", snapshot->info.failed_tags);
	set_number(entry, "max_reads", snapshot->info.max_reads);
	set_number(entry, "packets_sent", snapshot->info.packets_sent);
	set_number(entry, "retransmits", snapshot->info.retransmits);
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
				snapshots[count++] =
					take_snapshot(CONTAINER_OF(object, struct qp, object));
		}
	}
	engine_unlock(&daemon->engine);
	while (count)
		json_array_append_new(qps, describe_qp(&snapshots[--count]));
	free(snapshots);
	return qps;
}

static json_t *describe(struct daemon *daemon, uid_t viewer, const struct mrc_counters *kernel)
{
	uint64_t qp_count = 0;
	json_int_t clients = 0;
	json_t *qps = describe_qps(daemon, viewer, &qp_count);
	struct client *client;

	LIST_FOREACH(client, &daemon->clients, link)
		clients++;
	engine_lock(&daemon->engine);
	struct mrc_counters host = daemon->engine.device.counters;
	engine_unlock(&daemon->engine);

	return json_pack("{s:s, s:s, s:s, s:[o], s:{s:I, s:I, s:I, s:I}, s:o, s:o, s:o}", "version",
			 MROCE_VERSION, "datapath", datapath_name(daemon->datapath.kind),
			 "datapath_reason", daemon->datapath.reason, "interfaces",
			 describe_interface(daemon), "in_use", "clients", clients, "qps",
			 (json_int_t)qp_count, "regions", (json_int_t)daemon->region_count,
			 "memory_bytes", (json_int_t)daemon->memory_bytes, "qps", qps, "counters",
			 describe_counters(kernel, &host), "settings",
			 describe_settings(&daemon->settings));
}

int stats_report(struct call *call)
{
	struct mrc_counters kernel;
	int error = maps_read_counters(&call->client->daemon->maps, &kernel);

	if (error)
		return error;

	json_t *report = describe(call->client->daemon, call->client->uid, &kernel);
	char *text = json_dumps(report, JSON_INDENT(2));
	int fd = memfd_create("mroce-stats", MFD_CLOEXEC);

	call_pass(call, fd);
	if (!text || fd < 0 || dprintf(fd, "%s", text) < 0)
		error = FAIL(ENOMEM, "the daemon has no memory or descriptor left for its report");
	free(text);
	json_decref(report);
	return error;
}
