#include "rig.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Far more than any test needs, so that a livelock fails and does not hang. */
#define MAX_EVENTS 5000000

static void fix_settings(struct settings *settings)
{
	*settings = (struct settings){
		.tx_flows = 1,
		.rx_flows = MRC_MAX_FLOWS,
		.ack_dscp = 46,
		.burst = 16,
		.source_ports = 16384,
		.quiet_decrease = FRACTION_ONE,
		.fast_start_burst = 16,
		.max_flow_window = 128,
		.initial_window = MAX_WINDOW,
		.min_window = 1,
		.average_flow_window = 2,
		.window_increase = FRACTION_ONE,
		.rate_gain = FRACTION_ONE,
		.flow_window_floor = 2,
		.floor_by_limit = true,
		.undo_timeouts = true,
		.pause_for_timeouts = true,
		.stagger_timeouts = true,
		.sender_interval = MILLISECOND,
		.advertise_rate = true,
		.port_debounce = 5 * MILLISECOND,
		.port_probe_interval = 10 * MILLISECOND,
		.ce_decrease = FRACTION_ONE / 2,
		.loss_decrease = FRACTION_ONE,
		.initial_rtt = RIG_ROUND_TRIP,
		.min_rto = RIG_RTO,
		.max_rto = 100 * MILLISECOND,
		.rto_burst = 1,
		.linear_timeouts = 2,
		.max_ack_age = 64,
		.sack = true,
		.qp_rtt_gain = FRACTION_ONE / 8,
		.retry_timeout = 3600 * SECOND,
		.rnr_backoff = 4,
		.hrnr_backoff = 4,
		.max_reads = 64,
		.max_served_reads = 256,
		.remote_write = true,
		.remote_read = true,
		.remote_atomic = true,
		.send_last = true,
	};
}

int rig_setup(void **state)
{
	struct rig *rig = mmap(NULL, sizeof(*rig), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (rig == MAP_FAILED)
		return -1;
	fix_settings(&rig->settings);
	rig->terms = (struct rig_terms){
		.mtu = RIG_MTU,
		.tags = 1,
		.limits = {MRC_MESSAGE_WINDOW, UINT32_MAX},
		.exact_sends = true,
	};
	rig->now = SECOND;
	rig->deadline = rig->service_at = NEVER;
	rig->sender = &rig->requester.endpoint.sender;
	link_init(&rig->link);
	rig->link.delay = RIG_DELAY;
	rig->jobs.requester = rig->reverse_jobs.responder = &rig->requester;
	rig->jobs.responder = rig->reverse_jobs.requester = &rig->responder;
	*state = rig;
	return heap_setup(state);
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	link_lose_all(&rig->link);
	host_free(&rig->requester);
	host_free(&rig->responder);
	munmap(rig, sizeof(*rig));
	return heap_teardown(state);
}

static void log_packet(struct sighting *log, uint32_t *count, const struct sighting *seen)
{
	if (*count < RIG_LOG_CAPACITY)
		log[*count] = *seen;
	++*count;
}

static void on_frame(void *context, struct host *host, uint32_t length)
{
	struct rig *rig = context;
	bool is_requester = host == &rig->requester;
	struct sighting seen = link_send(&rig->link, is_requester, host->frame, length, rig->now);
	enum frame_kind kind = link_kind_of(&seen.packet, is_requester);

	assert_int_equal(lane_port(host->lane), PORT_OF(seen.envelope.source));
	if (kind == FRAME_DATA)
		log_packet(rig->sent, &rig->sent_count, &seen);
	else if (kind == FRAME_RESPONSE)
		log_packet(rig->responses, &rig->response_count, &seen);
	else if (kind == FRAME_ACK)
		rig->last_reply = seen;
	else if (kind == FRAME_RESPONSE_ACK)
		rig->last_response_reply = seen;
	else
		rig->last_control = seen;
}

static struct mrc_address address_of(uint32_t qp_number)
{
	return (struct mrc_address){{mrc_swap16(0xfd00), 0, 0, 0, 0, 0, 0, (uint16_t)qp_number}};
}

static uint32_t peer_of(const struct rig *rig, uint32_t qp_number)
{
	if (rig->terms.is_looped)
		return qp_number;
	return qp_number == RIG_REQUESTER_QP ? RIG_RESPONDER_QP : RIG_REQUESTER_QP;
}

static void start_host(struct rig *rig, struct host *host, uint32_t qp_number)
{
	host_init(host, &rig->settings, qp_number);
	host->device.now = rig->now;
	host->on_frame = on_frame;
	host->context = rig;
	host->next_hop.is_known = true;
	host->next_hop.envelope = (struct mrc_envelope){
		.source = address_of(qp_number),
		.dest = address_of(peer_of(rig, qp_number)),
		.source_port = MRC_FIRST_ENTROPY_PORT,
		.dest_port = MRC_UDP_PORT,
		.ip_version = 6,
		.traffic_class = MRC_ECN_ECT0,
	};
	for (uint8_t tag = 0; tag < rig->terms.tags; tag++)
		host_add_tag(host, tag, rig->terms.queue_flags, rig->terms.uses_srq);
}

/* Pair i of n joins port i to port i, and pair n + i joins it to port i + 1, and so on. */
static uint32_t wire(const struct rig *rig, struct host *host, struct port_pair *pairs)
{
	uint32_t ports = MAX(rig->terms.ports, 1u);
	uint32_t count = rig->terms.is_meshed ? ports * ports : ports;

	pairs[0] = (struct port_pair){&host->next_hop, 0};
	for (uint32_t i = 1; i < count; i++) {
		struct next_hop *hop = &host->further_hops[i - 1];

		*hop = host->next_hop;
		pairs[i] = (struct port_pair){hop, (uint8_t)((i + i / ports) % ports)};
		hop->port = (uint8_t)(i % ports);
		PORT_OF(hop->envelope.source) = hop->port;
		PORT_OF(hop->envelope.dest) = pairs[i].remote_port;
	}
	return count;
}

void rig_set_ports(struct rig *rig, struct host *host, uint16_t ready, uint64_t rate)
{
	device_set_ports(
		&host->device,
		&(struct port_status){MAX(rig->terms.ports, 1u), ready, {rate, rate, rate, rate}});
}

int rig_connect_host(struct rig *rig, struct host *host)
{
	const struct rig_terms *terms = &rig->terms;
	struct endpoint_terms agreed = {
		.peer_number = peer_of(rig, host->qp.number),
		.mtu = terms->mtu,
		.tx_flows = (uint16_t)rig->settings.tx_flows,
		.rx_flows = (uint16_t)rig->settings.rx_flows,
		.entropy = terms->entropy,
		.limits = terms->limits,
		.sequence = {terms->first_msn, terms->first_csn, terms->first_msn,
			     terms->first_csn},
		.exact_sends = terms->exact_sends,
		.port_seed = terms->port_seed,
		.answers_echoes = terms->answers_echoes,
	};
	struct port_pair pairs[HOST_MAX_PORTS * HOST_MAX_PORTS];

	return endpoint_connect(&host->endpoint, &agreed, pairs, wire(rig, host, pairs));
}

static void skip_to_fsn(struct flow *flow, struct mrc_rx_flow *peer, uint16_t fsn)
{
	struct mrc_acked *acked = &flow->shared->acked;

	flow->una = flow->cur = flow->nxt = flow->lost_before = flow->acked_una = fsn;
	flow->shared->snd_nxt = acked->snd_una = acked->lost_before = fsn;
	flow->cumulative_fsn = acked->cumulative_fsn = peer->cumulative_fsn = (uint16_t)(fsn - 1);
}

struct rig *rig_connect(struct rig *rig)
{
	start_host(rig, &rig->requester, RIG_REQUESTER_QP);
	start_host(rig, &rig->responder, RIG_RESPONDER_QP);
	if (rig->terms.is_looped)
		rig->jobs.responder = rig->reverse_jobs.requester = &rig->requester;
	assert_int_equal(rig_connect_host(rig, &rig->requester), 0);
	endpoint_start(&rig->requester.endpoint);
	if (rig->terms.holds_responder)
		return rig;
	assert_int_equal(rig_connect_host(rig, &rig->responder), 0);
	endpoint_start(&rig->responder.endpoint);
	for (uint32_t i = 0; rig->terms.first_fsn && i < rig->sender->flow_count; i++)
		skip_to_fsn(&rig->sender->flows[i], &rig->responder.qp.rx_flows[i],
			    rig->terms.first_fsn);
	return rig;
}

struct rig *rig_connect_spread(struct rig *rig)
{
	rig->settings.tx_flows = 8;
	rig->settings.burst = 1;
	return rig_connect(rig);
}

static struct host *at_now(const struct rig *rig, struct host *host)
{
	host->device.now = rig->now;
	return host;
}

static void poll_jobs(struct rig *rig)
{
	jobs_poll(&rig->jobs);
	jobs_poll(&rig->reverse_jobs);
}

static void wake_requester(struct rig *rig)
{
	rig->service_at = MIN(rig->service_at, rig->now);
}

uint32_t rig_post_job(struct rig *rig, struct job job)
{
	struct host *host = at_now(rig, &rig->requester);

	job.lacks_receive |= rig->terms.holds_receives;

	uint32_t id = jobs_post(&rig->jobs, job);

	device_take_doorbell(&host->device, &host->space, &host->doorbell);
	wake_requester(rig);
	return id;
}

uint32_t rig_post(struct rig *rig, enum mroce_opcode opcode, uint32_t length)
{
	return RIG_POST(rig, opcode, length);
}

void rig_post_many(struct rig *rig, enum mroce_opcode opcode, uint32_t length, uint32_t count)
{
	while (count--)
		rig_post(rig, opcode, length);
}

/* §6.1.1 */
static void check_window(const struct rig *rig)
{
	const struct window *window = &rig->sender->window;
	uint32_t sum = 0;

	for (uint32_t i = 0; i < window->flows; i++) {
		assert_in_range(window->flow[i], 0, rig->settings.max_flow_window);
		sum += window->flow[i];
	}
	assert_int_equal(window->total, sum);
	assert_true(sum || !window->flows || rig->sender->congestion.fast_start.is_on);
}

static void service_responder(struct rig *rig)
{
	host_service(at_now(rig, &rig->responder));
	poll_jobs(rig);
}

uint32_t rig_service(struct rig *rig)
{
	uint32_t before = rig->sent_count;

	host_service(at_now(rig, &rig->requester));
	service_responder(rig);
	check_window(rig);
	rig->deadline = sender_deadline(rig->sender, rig->now);
	rig->service_at = device_deadline(&rig->requester.device);
	return rig->sent_count - before;
}

void rig_arrive(struct rig *rig, struct frame *frame)
{
	if (!frame) {
		fail_msg("%s", "that frame is not on the link");
		return;
	}

	struct host *host = frame->is_from_requester ? &rig->responder : &rig->requester;

	host->device.ingress_port = frame->port;
	device_take_frame(&at_now(rig, host)->device, frame->bytes, frame->length);
	free(frame);
	if (host == &rig->responder)
		service_responder(rig);
	else
		wake_requester(rig);
}

/* Runs the events up to time `end`, but stops once `*count` has reached `limit`. */
static void run(struct rig *rig, uint64_t end, const uint32_t *count, uint32_t limit)
{
	service_responder(rig);
	wake_requester(rig);
	for (uint32_t events = 0; *count < limit; events++) {
		uint64_t arrival = link_next_due(&rig->link);
		uint64_t timer = device_deadline(&rig->responder.device);
		uint64_t turn = MAX(rig->service_at, rig->busy_until);
		uint64_t next = MIN(arrival, MIN(timer, turn));

		if (next == NEVER || next > end)
			return;
		if (events == MAX_EVENTS)
			fail_msg("livelock, with %u of %u jobs done", rig->jobs.sent,
				 rig->jobs.posted);
		rig->now = MAX(rig->now, next);
		if (next == arrival)
			rig_arrive(rig, link_take_first(&rig->link));
		else if (next == timer)
			service_responder(rig);
		else
			rig_service(rig);
	}
}

void rig_run_for(struct rig *rig, uint64_t duration)
{
	uint64_t end = rig->now + duration;

	run(rig, end, &rig->sent_count, UINT32_MAX);
	rig->now = end;
}

static uint32_t run_to_next(struct rig *rig, const uint32_t *count)
{
	uint32_t index = *count;

	run(rig, NEVER, count, index + 1);
	assert_true(index < MIN(*count, RIG_LOG_CAPACITY));
	return index;
}

const struct sighting *rig_run_to_next_packet(struct rig *rig)
{
	return &rig->sent[run_to_next(rig, &rig->sent_count)];
}

const struct sighting *rig_run_to_next_response(struct rig *rig)
{
	return &rig->responses[run_to_next(rig, &rig->response_count)];
}

void rig_settle(struct rig *rig)
{
	run(rig, NEVER, &rig->sent_count, UINT32_MAX);
}

void rig_finish(struct rig *rig)
{
	rig_settle(rig);
	jobs_expect_success(&rig->jobs, rig->jobs.posted);
	assert_int_equal(rig->jobs.responder->counters->rx_messages, rig->jobs.posted);
}

const struct mrc_data_fields *rig_sent(const struct rig *rig, uint32_t index)
{
	assert_true(index < MIN(rig->sent_count, RIG_LOG_CAPACITY));
	return &rig->sent[index].packet.data;
}

uint32_t rig_times_sent(const struct rig *rig, uint16_t flow, uint16_t fsn)
{
	uint32_t times = 0;

	for (uint32_t i = 0; i < rig->sent_count; i++)
		times += rig_sent(rig, i)->fsn == fsn && rig->sent[i].packet.flow == flow;
	return times;
}
