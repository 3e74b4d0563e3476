#include "daemon/qp_stats.h"

#include <stdlib.h>

#include "base/address.h"
#include "daemon/connection.h"

/* The QPs in one part of a report, which bounds how long the engine and other clients wait. */
#define PART_QPS 32
#define PART_QPS_WITH_FLOWS 8

struct pair_snapshot {
	uint64_t packets_sent;
	enum pair_state state;
};

struct flow_snapshot {
	struct flow_totals totals;
	struct rtt rtt;
	uint32_t window;
	uint32_t in_flight;
	uint16_t source_port;
	uint16_t pair;
};

/* What the engine's lock guards, copied out so that the lock is not held while formatting. */
struct qp_snapshot {
	const struct qp *qp;
	uint64_t time;
	struct mroce_qp_info info;
	uint32_t window;
	uint32_t tags;
	struct rtt rtt;
	struct rtt_histogram rtt_histogram;
	uint32_t min_rtt;
	uint32_t active_flows;
	uint32_t window_cap; /* zero for none, as is the rate */
	uint64_t advertised_rate;
	uint32_t flow_count;
	struct flow_snapshot flows[MRC_MAX_FLOWS];
	struct pair_snapshot pairs[MAX_PORT_PAIRS];
};

struct received {
	uint64_t packets;
	uint64_t bytes;
	uint64_t marks;
};

static const char *const state_names[] = {
	[MROCE_QP_NEW] = "new",
	[MROCE_QP_CONNECTING] = "connecting",
	[MROCE_QP_CONNECTED] = "connected",
	[MROCE_QP_CLOSED] = "closed",
	[MROCE_QP_FAILED] = "failed",
};

static struct flow_snapshot snapshot_flow(const struct sender *sender, uint32_t number)
{
	const struct flow *flow = &sender->flows[number];

	return (struct flow_snapshot){
		.totals = flow->totals,
		.rtt = flow->rtt,
		.window = sender->window.flow[number],
		.in_flight = flow->in_flight,
		.source_port = flow->course.source_port,
		.pair = flow->course.pair,
	};
}

static void take_snapshot(struct qp_snapshot *snapshot)
{
	const struct qp *qp = snapshot->qp;
	const struct sender *sender = &qp->endpoint.sender;
	const struct pairs *pairs = &sender->steering.pairs;

	snapshot->time = qp->endpoint.device->now;
	snapshot->info = qp_info(qp);
	snapshot->window = sender->window.total;
	snapshot->tags = qp->endpoint.tag_count;
	snapshot->rtt = sender->rtt;
	snapshot->rtt_histogram = sender->rtt_histogram;
	snapshot->min_rtt = min_rtt_of(&sender->congestion.min_rtt);
	snapshot->active_flows = (uint32_t)__builtin_popcountll(sender->window.active);
	snapshot->window_cap = sender->window.limit < MAX_WINDOW ? sender->window.limit : 0;
	snapshot->advertised_rate = sender->congestion.target_rate;
	snapshot->flow_count = sender->flow_count;
	for (uint32_t i = 0; i < sender->flow_count; i++)
		snapshot->flows[i] = snapshot_flow(sender, i);
	for (uint32_t i = 0; i < pairs->count; i++)
		snapshot->pairs[i] = (struct pair_snapshot){pairs->pair[i].packets_sent,
							    pairs_state(pairs, i, snapshot->time)};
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
				  escape_name(path->interface->name).text, "port",
				  (json_int_t)path->interface->number, "address",
				  address_format(&envelope->source).text, "peer_port",
				  peer_port == UNNUMBERED_PORT ? NULL : json_integer(peer_port),
				  "peer", address_format(&envelope->dest).text, "state",
				  name_state(&legs->leg[i], snapshot->pairs[i].state),
				  "packets_sent", (json_int_t)snapshot->pairs[i].packets_sent));
	}
	return pairs;
}

static void add_sent(json_t *entry, const struct flow_totals *totals, uint32_t in_flight)
{
	set_number(entry, "in_flight", in_flight);
	set_number(entry, "packets_sent", totals->packets);
	set_number(entry, "bytes_sent", totals->bytes);
	set_number(entry, "retransmits", totals->retransmits);
	set_number(entry, "timeouts", totals->timeouts);
	set_number(entry, "marks", totals->marks);
}

static void add_received(json_t *entry, struct received received)
{
	set_number(entry, "packets_received", received.packets);
	set_number(entry, "bytes_received", received.bytes);
	set_number(entry, "marks_received", received.marks);
}

static struct received read_received(const struct qp *qp, uint32_t number)
{
	const struct mrc_rx_flow *flow = &qp->endpoint.shared->rx_flows[number];

	return (struct received){mrc_peek(&flow->packets), mrc_peek(&flow->bytes),
				 mrc_peek(&flow->marks)};
}

static void add_sums_of_flows(json_t *entry, const struct qp_snapshot *snapshot)
{
	struct flow_totals sent = {0};
	struct received received = {0};
	uint32_t in_flight = 0;

	for (uint32_t i = 0; i < snapshot->flow_count; i++) {
		const struct flow_snapshot *flow = &snapshot->flows[i];

		in_flight += flow->in_flight;
		sent.packets += flow->totals.packets;
		sent.bytes += flow->totals.bytes;
		sent.retransmits += flow->totals.retransmits;
		sent.timeouts += flow->totals.timeouts;
		sent.marks += flow->totals.marks;
	}
	for (uint32_t i = 0; i < snapshot->qp->endpoint.shared->rx_flow_count; i++) {
		struct received flow = read_received(snapshot->qp, i);

		received.packets += flow.packets;
		received.bytes += flow.bytes;
		received.marks += flow.marks;
	}
	add_sent(entry, &sent, in_flight);
	add_received(entry, received);
}

/* Like the next, it leaves out the flows that have never been used. */
static json_t *describe_tx_flows(const struct qp_snapshot *snapshot)
{
	json_t *flows = json_array();

	for (uint32_t i = 0; i < snapshot->flow_count; i++) {
		const struct flow_snapshot *flow = &snapshot->flows[i];

		if (!flow->totals.packets && !flow->window)
			continue;

		json_t *entry = json_object();

		set_number(entry, "flow", i);
		set_number(entry, "source_port", flow->source_port);
		set_number(entry, "pair", flow->pair);
		set_number(entry, "window", flow->window);
		set_number(entry, "rtt_ns", flow->rtt.smoothed_ns);
		set_number(entry, "rtt_deviation_ns", flow->rtt.deviation_ns);
		add_sent(entry, &flow->totals, flow->in_flight);
		json_array_append_new(flows, entry);
	}
	return flows;
}

static json_t *describe_rx_flows(const struct qp *qp)
{
	json_t *flows = json_array();

	for (uint32_t i = 0; i < qp->endpoint.shared->rx_flow_count; i++) {
		struct received received = read_received(qp, i);

		if (!received.packets && !received.marks)
			continue;

		json_t *entry = json_object();

		set_number(entry, "flow", i);
		add_received(entry, received);
		json_array_append_new(flows, entry);
	}
	return flows;
}

static json_t *describe_histogram(const struct rtt_histogram *histogram)
{
	json_t *entry = json_object();

#define BUCKET(name, most) set_number(entry, #name, histogram->name);
	MRC_RTT_BUCKETS(BUCKET)
#undef BUCKET
	set_number(entry, "rtt_longer", histogram->rtt_longer);
	set_number(entry, "rtt_sum_us", histogram->rtt_sum_us);
	return entry;
}

static void add_connection(json_t *entry, const struct qp_snapshot *snapshot)
{
	const struct qp *qp = snapshot->qp;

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
	add_sums_of_flows(entry, snapshot);
	json_object_set_new(entry, "rtt_histogram", describe_histogram(&snapshot->rtt_histogram));
	json_object_set_new(entry, "pairs", describe_pairs(snapshot));
	if (qp->connection && qp->connection->tether.lifeline)
		set_number(entry, "control_resumptions",
			   qp->connection->tether.lifeline->resumptions);
}

static json_t *describe_qp(const struct qp_snapshot *snapshot, bool with_flows)
{
	const struct qp *qp = snapshot->qp;
	const struct client *client = qp->object.client;
	json_t *entry =
		json_pack("{s:I, s:I, s:I, s:I, s:s, s:s, s:s, s:I}", "number",
			  (json_int_t)qp->terms.number, "id", (json_int_t)qp->object.id, "uid",
			  (json_int_t)client->uid, "pid", (json_int_t)client->pid, "process",
			  client->process.text, "state", state_names[snapshot->info.state],
			  "profile", qp->profile->name, "time_ns", (json_int_t)snapshot->time);

	if (qp->legs)
		add_connection(entry, snapshot);
	if (qp->legs && with_flows) {
		json_object_set_new(entry, "tx_flows", describe_tx_flows(snapshot));
		json_object_set_new(entry, "rx_flows", describe_rx_flows(qp));
	}
	return entry;
}

/* A QP's numbers are all it takes to send to it, so users see only their own QPs. */
static const struct qp *find_next(const struct client *viewer, struct mrc_stats_request *request)
{
	while (request->cursor < MRC_MAX_QPS && !(request->flags & MROCE_STATS_NO_QPS)) {
		const struct endpoint *endpoint =
			viewer->daemon->engine.device.endpoints[request->cursor++];
		const struct qp *qp = endpoint ? CONTAINER_OF(endpoint, struct qp, endpoint) : NULL;

		if (qp && (!viewer->uid || viewer->uid == qp->object.client->uid) &&
		    (!request->qp || request->qp == qp->terms.number))
			return qp;
	}
	request->cursor = 0;
	return NULL;
}

json_t *qp_stats_next(const struct client *viewer, struct mrc_stats_request *request)
{
	bool with_flows = request->flags & MROCE_STATS_FLOWS;
	uint32_t most = with_flows ? PART_QPS_WITH_FLOWS : PART_QPS;
	struct qp_snapshot *snapshots = calloc(most, sizeof(*snapshots));
	json_t *qps = snapshots ? json_array() : NULL;
	uint32_t count = 0;

	while (qps && count < most && (snapshots[count].qp = find_next(viewer, request)))
		count++;
	if (count) {
		engine_lock(&viewer->daemon->engine);
		for (uint32_t i = 0; i < count; i++)
			take_snapshot(&snapshots[i]);
		engine_unlock(&viewer->daemon->engine);
	}
	for (uint32_t i = 0; qps && i < count; i++) {
		if (json_array_append_new(qps, describe_qp(&snapshots[i], with_flows))) {
			json_decref(qps);
			qps = NULL;
		}
	}
	free(snapshots);
	return qps;
}
