#include "daemon/stats.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "daemon/qp_stats.h"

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

static void add_traffic(json_t *entry, struct daemon *daemon, uint32_t port)
{
	engine_lock(&daemon->engine);
	struct mrc_traffic traffic = outlet_traffic(&daemon->engine.outlet, port);
	engine_unlock(&daemon->engine);

	maps_add_traffic(&daemon->maps, port, &traffic);
	set_number(entry, "frames_received", traffic.frames_received);
	set_number(entry, "bytes_received", traffic.bytes_received);
	set_number(entry, "frames_sent", traffic.frames_sent);
	set_number(entry, "bytes_sent", traffic.bytes_sent);
}

static json_t *describe_interface(struct daemon *daemon, const struct interface *interface)
{
	struct mtu_choice mtu = interface_mtu(interface, 4);
	json_t *addresses = json_array();
	json_t *entry = json_pack(
		"{s:s, s:I, s:s, s:b, s:s*, s:o, s:I, s:s}", "name",
		escape_name(interface->name).text, "port", (json_int_t)interface->number, "state",
		interface_state_name(interface), "drained", interface->is_drained, "failure",
		*interface->failure ? interface->failure : NULL, "addresses",
		json_incref(addresses), "rate", (json_int_t)interface_rate(interface),
		"rate_reason", explain_rate(interface));

	for (uint32_t i = 0; i < interface->addresses.count; i++)
		json_array_append_new(
			addresses,
			json_string(address_format(&interface->addresses.entries[i].address).text));
	json_decref(addresses);
	/* Under XDP a VLAN's frames pass through its parent's port, and count there. */
	if (interface->parent)
		json_object_set_new(entry, "parent",
				    json_string(escape_name(interface->parent->name).text));
	else
		add_traffic(entry, daemon, interface->number);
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

static json_t *describe_use(const struct daemon *daemon)
{
	json_int_t qps = 0;
	json_int_t clients = 0;
	json_int_t listeners = 0;
	const struct client *client;
	const struct object *object;

	LIST_FOREACH(client, &daemon->clients, link) {
		clients++;
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_LISTENER], link)
			listeners++;
		LIST_FOREACH(object, &client->objects_of_kind[OBJECT_QP], link)
			qps++;
	}
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", "clients", clients, "listeners", listeners,
			 "qps", qps, "regions", (json_int_t)daemon->region_count, "memory_bytes",
			 (json_int_t)daemon->memory_bytes);
}

static json_t *describe_threads(struct engine *engine)
{
	uint64_t frames[MAX_ENGINE_THREADS];
	uint32_t count = engine->placement.thread_count;
	json_t *threads = json_array();

	engine_lock(engine);
	for (uint32_t i = 0; i < count; i++)
		frames[i] = outlet_frames(&engine->outlet, i);

	uint64_t rests = engine->outlet.pressure.rests;

	engine_unlock(engine);
	for (uint32_t i = 0; i < count; i++) {
		int cpu = placement_cpu(&engine->placement, i);

		json_array_append_new(threads, json_pack("{s:o, s:I}", "cpu",
							 cpu < 0 ? json_null() : json_integer(cpu),
							 "frames_sent", (json_int_t)frames[i]));
	}
	if (engine->placement.has_spare)
		json_object_update_new(
			json_array_get(threads, count - 1),
			json_pack("{s:b, s:I}", "spare", true, "rests", (json_int_t)rests));
	return threads;
}

static json_t *describe(struct daemon *daemon, const struct mrc_counters *kernel)
{
	engine_lock(&daemon->engine);
	struct mrc_counters host = daemon->engine.device.counters;
	engine_unlock(&daemon->engine);

	host.quota_refusals = daemon->quotas.refusals;
	host.log_lines_suppressed = log_suppressed();

	json_t *report = json_pack(
		"{s:s, s:s, s:s, s:s, s:o, s:o, s:o, s:o}", "version", MROCE_VERSION, "datapath",
		datapath_name(daemon->datapath.kind), "datapath_reason", daemon->datapath.reason,
		"wiring", wiring_name(daemon->wiring), "interfaces", describe_interfaces(daemon),
		"in_use", describe_use(daemon), "counters", describe_counters(kernel, &host),
		"settings", describe_settings(&daemon->settings));

	json_object_set_new(report, "engine_threads", describe_threads(&daemon->engine));
	json_object_set_new(report, "capturing", json_boolean(daemon->capture_reader));
	set_number(report, "time_ns", clock_now());
	set_number(report, "lingering_qps", daemon->lingering.count);
	json_object_update_new(report, profiles_describe(daemon->profiles));
	return report;
}

static int lack_memory(void)
{
	return FAIL(ENOMEM, "the daemon has no memory or descriptor left for its report");
}

/* Everything that comes before the first QP. */
static int write_start(FILE *file, struct daemon *daemon, uid_t viewer)
{
	struct mrc_counters kernel;
	int error = maps_read_counters(&daemon->maps, &kernel);

	if (error)
		return error;

	json_t *report = describe(daemon, &kernel);

	json_object_update_new(report, quotas_describe(&daemon->quotas, viewer));
	fputs("{", file);
	error = json_dumpf(report, file, JSON_COMPACT | JSON_EMBED) ? lack_memory() : 0;
	fputs(",\"qps\":[", file);
	json_decref(report);
	return error;
}

/* A part that has a successor has a QP, so a comma is due before any QP of a later part. */
static int write_part(FILE *file, struct call *call)
{
	struct mrc_stats_request request = call->request->stats;
	bool is_first = !request.cursor;
	int error = is_first ? write_start(file, call->client->daemon, call->client->uid) : 0;
	json_t *qps = error ? NULL : qp_stats_next(call->client, &request);

	if (!qps)
		return error ? error : lack_memory();
	if (!is_first && json_array_size(qps))
		fputs(",", file);
	error = json_dumpf(qps, file, JSON_COMPACT | JSON_EMBED) ? lack_memory() : 0;
	json_decref(qps);
	if (!request.cursor)
		fputs("]}", file);
	call->response.number = request.cursor;
	return error;
}

int stats_report(struct call *call)
{
	if (call->request->stats.flags & ~(uint32_t)(MROCE_STATS_FLOWS | MROCE_STATS_NO_QPS))
		return FAIL(EINVAL, "the flags have a bit that this version does not know");

	char *text = NULL;
	size_t length = 0;
	FILE *file = open_memstream(&text, &length);

	if (!file)
		return lack_memory();

	int error = write_part(file, call);
	bool is_whole = !ferror(file);
	int fd = memfd_create("mroce-stats", MFD_CLOEXEC);

	call_pass(call, fd);
	if (fclose(file) || !is_whole || fd < 0 || write(fd, text, length) != (ssize_t)length)
		error = error ? error : lack_memory();
	free(text);
	return error;
}
