#include "host.h"

#include "../sim/draw.h"
#include "../sim/scratch.h"
#include "fabric.h"
#include "memory.h"

#define FIRST_QP_NUMBER 0x100

struct host {
	uint32_t number;
	uint32_t qp_count;
	uint32_t port_seed;
	uint16_t entropy;
	bool is_in_round;
	struct event round;
	uint64_t stall_from; /* the current stall, or the next */
	uint64_t stall_until;
	struct port_owner port_owner;
	struct packet *open_packet; /* between next_frame() and commit() */
	struct queue completions;
	struct mrc_doorbell doorbell;
	struct space space;
	struct machine machine;
};

static const struct host_ops *programs;
static struct host *hosts;
static uint32_t queue_depth;

static struct host *host_of(struct device *device)
{
	return CONTAINER_OF(device, struct host, machine.device);
}

static struct qp *qp_at(const struct host *host, uint32_t index)
{
	return CONTAINER_OF(host->machine.device.endpoints[index], struct qp, endpoint);
}

static uint8_t *next_frame(struct device *device, uint32_t lane UNUSED, uint32_t length)
{
	return (host_of(device)->open_packet = packet_create(length))->frame;
}

static void commit(struct device *device, uint32_t lane, uint32_t length UNUSED)
{
	struct host *host = host_of(device);

	fabric_send(host->number, lane_port(lane), host->open_packet);
}

static void on_endpoint_failed(struct device *device, struct endpoint *endpoint)
{
	report_failure("a QP of host %u failed: %s", host_of(device)->number, endpoint->failure);
}

static void on_tag_trouble(struct device *device, struct tag *tag)
{
	report_failure("a tag of host %u failed: %s", host_of(device)->number, tag->failure);
}

static void on_echo_response(struct device *device, const struct echo *echo UNUSED)
{
	device->counters.drop_unexpected++;
}

static const struct device_ops device_ops = {
	.next_frame = next_frame,
	.commit = commit,
	.on_endpoint_failed = on_endpoint_failed,
	.on_tag_trouble = on_tag_trouble,
	.on_echo_response = on_echo_response,
};

/* As in the daemon, one full port stops them all: the device picks the port, not its owner. */
static bool can_transmit(const struct host *host)
{
	if (!device_can_transmit(&host->machine.device))
		return false;
	for (uint32_t plane = 0; plane < options.planes; plane++) {
		if (!link_has_room(fabric_port(host->number, plane)))
			return false;
	}
	return true;
}

static bool is_stalled(struct host *host)
{
	while (options.stall && host->stall_until <= events_now()) {
		host->stall_from =
			host->stall_until + to_picos(1 + draw_below(2 * options.stall_interval));
		host->stall_until = host->stall_from + to_picos(draw_scaled(options.stall));
	}
	return options.stall && host->stall_from <= events_now();
}

static void take_completions(struct host *host)
{
	struct mrc_completion_entry completion;

	while (queue_poll(&host->completions, &completion))
		programs->on_completion(qp_at(host, completion.qp_number - FIRST_QP_NUMBER),
					&completion);
}

/* The work of the daemon and its client, which takes no time. */
static void run_round(struct event *event)
{
	struct host *host = CONTAINER_OF(event, struct host, round);
	struct device *device = &host->machine.device;

	if (is_stalled(host)) {
		event_due_by(event, host->stall_until);
		return;
	}
	device->now = host_clock();
	host->is_in_round = true;
	device_take_news(device);
	device_run_timers(device);
	take_completions(host);
	device_take_doorbell(device, &host->space, &host->doorbell);
	while (can_transmit(host))
		device_transmit(device);
	host->is_in_round = false;
	event_due_by(event, machine_has_news(&host->machine)
				    ? events_now()
				    : when_host_clock_shows(device_deadline(device)));
}

/* Without a delay, all that happens at one instant still shares a round. */
static void wake(struct host *host)
{
	if (!host->is_in_round)
		event_due_in(&host->round,
			     options.wake ? to_picos(draw_below(options.wake + 1)) : 0);
}

static void on_room(struct port_owner *owner)
{
	struct host *host = CONTAINER_OF(owner, struct host, port_owner);

	if (can_transmit(host))
		wake(host);
}

/* Like XDP, this neither waits for the daemon nor stalls with it. */
static void receive(const struct packet *packet)
{
	struct host *host = &hosts[packet->dest];
	struct device *device = &host->machine.device;
	const struct mrc_arrival *arrival = &device->receiver.arrival;

	device->now = host_clock();
	device->ingress_port = packet->plane;
	device_take_frame(device, packet->frame, packet->length);
	if (arrival->is_delivered)
		programs->on_placed(qp_at(host, arrival->qp_index), &arrival->packet);
	if (machine_has_news(&host->machine) || can_transmit(host) ||
	    host->machine.cqs[0].produced != host->completions.index)
		wake(host);
	event_due_by(&host->round, when_host_clock_shows(device_deadline(device)));
}

static void on_links_changed(uint32_t number)
{
	struct device *device = &hosts[number].machine.device;
	struct port_status ports = {.count = (uint32_t)options.planes};

	for (uint32_t plane = 0; plane < options.planes; plane++) {
		ports.ready |= (uint16_t)(!fabric_port(number, plane)->is_down << plane);
		ports.rate[plane] =
			options.settings.link_rate ? options.settings.link_rate : options.rate;
	}
	device->now = host_clock();
	device_set_ports(device, &ports);
	wake(&hosts[number]);
}

static const struct fabric_ops fabric_ops = {receive, on_links_changed};

static void host_init(struct host *host, struct mrc_qp *qps, struct mrc_tag *tags,
		      uint32_t most_qps)
{
	host->number = (uint32_t)(host - hosts);
	host->port_seed = (uint32_t)draw_bits();
	host->entropy = (uint16_t)draw_bits();
	host->round.fire = run_round;
	host->port_owner.on_room = on_room;
	for (uint32_t plane = 0; plane < options.planes; plane++)
		fabric_port(host->number, plane)->owner = &host->port_owner;
	machine_init(&host->machine, &device_ops, &options.settings, qps, tags);
	memory_register(&host->machine.tables);
	space_init(&host->space, &host->machine.device);
	host->completions =
		memory_take_queue(2 * most_qps * queue_depth, sizeof(struct mrc_completion_entry));
	host->machine.cqs[0].ring = host->completions.ring;
	on_links_changed(host->number);
}

void hosts_init(const struct host_ops *ops, uint32_t most_qps, uint32_t depth)
{
	/* Only the pages that are touched take memory. */
	struct mrc_qp *qps = scratch_mapping(options.hosts * most_qps * sizeof(*qps));
	struct mrc_tag *tags = scratch_mapping(options.hosts * most_qps * sizeof(*tags));

	programs = ops;
	queue_depth = depth;
	hosts = scratch_mapping(options.hosts * sizeof(*hosts));
	memory_init();
	fabric_init(&fabric_ops);
	for (uint64_t i = 0; i < options.hosts; i++)
		host_init(&hosts[i], qps + i * most_qps, tags + i * most_qps, most_qps);
}

void hosts_free(void)
{
	for (struct host *host = hosts; host < hosts + options.hosts; host++) {
		for (uint32_t i = 0; i < host->qp_count; i++)
			endpoint_remove(&qp_at(host, i)->endpoint);
		space_free(&host->space);
		device_free(&host->machine.device);
	}
}

static struct qp *qp_create(struct host *host)
{
	struct qp *qp = scratch_alloc(sizeof(*qp) + options.planes * sizeof(struct next_hop));
	uint32_t index = host->qp_count++;
	mrc_handle handle = mrc_make_handle(0, index);
	struct mrc_qp *shared = tables_qp(&host->machine.tables, handle);

	shared->number = FIRST_QP_NUMBER + index;
	shared->index = index;
	shared->domain = MEMORY_DOMAIN;
	qp->host = host;
	qp->sends = memory_take_queue(queue_depth, mrc_send_entry_bytes(1, 0));
	qp->receives = memory_take_queue(queue_depth, mrc_receive_entry_bytes(0));
	endpoint_init(&qp->endpoint, &host->machine.device, &host->space, handle,
		      &options.settings);
	tag_init(&qp->tag, &qp->endpoint, handle,
		 &(struct tag_setup){
			 .sends = qp->sends.ring, .receives = qp->receives.ring, .index = index});
	return qp;
}

/* On the terms that two daemons would agree. */
static void qp_connect(struct qp *qp, const struct qp *peer)
{
	const struct settings *settings = &options.settings;
	struct port_pair pairs[MRC_MAX_PORTS];
	struct endpoint_terms terms = {
		.peer_number = peer->endpoint.shared->number,
		.mtu = (uint32_t)options.mtu,
		.tx_flows = (uint16_t)MIN(settings->tx_flows, settings->rx_flows),
		.rx_flows = (uint16_t)settings->rx_flows,
		.entropy = qp->host->entropy,
		.port_seed = qp->host->port_seed,
		.limits = {MRC_MESSAGE_WINDOW, (uint32_t)settings->max_served_reads},
		.exact_sends = true,
		.answers_echoes = true,
		.has_farewell = true,
	};

	for (uint32_t plane = 0; plane < options.planes; plane++) {
		qp->next_hops[plane] = (struct next_hop){
			.envelope = fabric_envelope(qp->host->number, peer->host->number, plane),
			.port = (uint8_t)plane,
			.is_known = true,
		};
		pairs[plane] = (struct port_pair){.next_hop = &qp->next_hops[plane],
						  .remote_port = (uint8_t)plane};
	}
	qp->host->entropy += terms.tx_flows;
	CHECK(!endpoint_connect(&qp->endpoint, &terms, pairs, (uint32_t)options.planes),
	      "the simulator is out of memory");
	endpoint_start(&qp->endpoint);
}

void hosts_connect(uint32_t first, uint32_t second, struct qp *ends[2])
{
	ends[0] = qp_create(&hosts[first]);
	ends[1] = qp_create(&hosts[second]);
	qp_connect(ends[0], ends[1]);
	qp_connect(ends[1], ends[0]);
}

struct mrc_counters hosts_counters(void)
{
	struct mrc_counters sum = {0};

	for (const struct host *host = hosts; host < hosts + options.hosts; host++) {
#define ADD_COUNTER(name, help) sum.name += host->machine.device.counters.name;
		MRC_COUNTERS(ADD_COUNTER, ADD_COUNTER)
	}
	return sum;
}

static void ring(struct qp *qp)
{
	struct mrc_doorbell *doorbell = &qp->host->doorbell;

	mrc_pending_add(&doorbell->tags, qp->tag.setup.index, &doorbell->sleeping);
	wake(qp->host);
}

void qp_post_write(struct qp *qp, const struct mrc_segment *source, bool has_immediate)
{
	struct mrc_send_entry *entry = queue_entry(&qp->sends, qp->sends.index);

	*entry = (struct mrc_send_entry){
		.remote_address = MEMORY_TARGET_ADDRESS,
		.remote_key = MEMORY_TARGET_KEY,
		.work = {.id = qp->sends.index,
			 .length = source->length,
			 .segment_count = 1,
			 .opcode = has_immediate ? MROCE_OP_WRITE_IMMEDIATE : MROCE_OP_WRITE},
	};
	*(struct mrc_segment *)(entry + 1) = *source;
	queue_advance(&qp->sends);
	ring(qp);
}

void qp_post_receive(struct qp *qp)
{
	struct mrc_work *work = queue_entry(&qp->receives, qp->receives.index);

	*work = (struct mrc_work){.id = qp->receives.index};
	queue_advance(&qp->receives);
	if (qp->receives.header->armed.value)
		ring(qp);
}
