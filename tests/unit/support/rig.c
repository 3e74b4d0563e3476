#include "rig.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Far more than any test needs, so that a livelock fails and does not hang. */
#define MAX_EVENTS 5000000

static void fix_settings(struct settings *settings)
{
	*settings = settings_defaults;
	settings->tx_flows = 1;
	settings->rx_flows = MRC_MAX_FLOWS;
	settings->burst = 16;
	settings->initial_flow_window = 16;
	settings->max_flow_window = 128;
	settings->window_increase = 1;
	settings->ce_decrease = FRACTION_ONE / 2;
	settings->loss_decrease = FRACTION_ONE;
	settings->initial_rtt = 2 * RIG_DELAY;
	settings->min_rto = RIG_RTO;
	settings->max_rto = 100 * MILLISECOND;
	settings->rto_offset = 0;
	settings->rto_burst = 1;
	settings->linear_timeouts = 2;
	settings->max_ack_age = 64;
	settings->retry_timeout = 3600 * SECOND;
	settings->rnr_timeout = 0;
	settings->rnr_backoff = 4;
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
		.ip_version = 6,
		.message_window = MRC_MESSAGE_WINDOW,
	};
	rig->now = SECOND;
	rig->deadline = rig->service_at = NEVER;
	link_init(&rig->link);
	rig->link.delay = RIG_DELAY;
	rig->jobs.responder = &rig->responder;
	host_init(&rig->requester, RIG_REQUESTER_QP, RIG_RESPONDER_QP);
	host_init(&rig->responder, RIG_RESPONDER_QP, RIG_REQUESTER_QP);
	sender_init(&rig->sender, &rig->settings, &rig->requester.counters, &rig->requester.qp);
	*state = rig;
	return heap_setup(state);
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;

	link_lose_all(&rig->link);
	sender_free(&rig->sender);
	munmap(rig, sizeof(*rig));
	return heap_teardown(state);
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
	const struct rig_terms *terms = &rig->terms;
	struct mrc_qp *requester = &rig->requester.qp;
	struct mrc_qp *responder = &rig->responder.qp;

	requester->mtu = responder->mtu = terms->mtu;
	requester->tx_flow_count = (uint16_t)rig->settings.tx_flows;
	responder->rx_flow_count = (uint16_t)rig->settings.rx_flows;
	rig->responder.config.rnr_backoff = (uint8_t)rig->settings.rnr_backoff;
	receiver_prepare_flows(responder);
	receiver_prepare_tag(&rig->responder.tag, terms->first_msn, terms->first_csn);
	stream_init(&rig->stream, &rig->settings, &rig->requester.tag, terms->first_msn,
		    terms->first_csn);
	sender_add_stream(&rig->sender, &rig->stream);
	assert_int_equal(sender_connect(&rig->sender, terms->message_window, terms->entropy), 0);
	for (uint32_t i = 0; terms->first_fsn && i < requester->tx_flow_count; i++)
		skip_to_fsn(&rig->sender.flows[i], &responder->rx_flows[i], terms->first_fsn);
	sender_start(&rig->sender);
	return rig;
}

static void wake_sender(struct rig *rig)
{
	rig->service_at = MIN(rig->service_at, rig->now);
}

struct message *rig_post_flawed(struct rig *rig, enum mroce_opcode opcode, uint32_t length,
				enum flaw flaw)
{
	struct mrc_send_entry work = jobs_add(&rig->jobs, opcode, length, flaw);
	struct message *message = stream_post(&rig->stream, &work);

	assert_non_null(message);
	if (!rig->terms.holds_receives)
		jobs_post_receives(&rig->jobs, 1);
	wake_sender(rig);
	return message;
}

struct message *rig_post(struct rig *rig, enum mroce_opcode opcode, uint32_t length)
{
	return rig_post_flawed(rig, opcode, length, FLAW_NONE);
}

void rig_post_many(struct rig *rig, enum mroce_opcode opcode, uint32_t length, uint32_t count)
{
	while (count--)
		rig_post(rig, opcode, length);
}

static struct mrc_envelope envelope_from(const struct rig *rig, uint16_t source_port)
{
	return (struct mrc_envelope){
		.source_port = source_port,
		.dest_port = MRC_UDP_PORT,
		.ip_version = rig->terms.ip_version,
		.traffic_class = MRC_ECN_ECT0,
	};
}

static void send_burst(struct rig *rig, const struct burst *burst)
{
	struct mrc_envelope envelope = envelope_from(rig, burst->source_port);
	_Alignas(2) uint8_t frame[DATAGRAM_MAX_FRAME];
	uint8_t payload[MRC_MAX_MTU];

	assert_in_range(burst->count, 1, rig->settings.burst);
	for (uint32_t i = 0; i < burst->count; i++) {
		const struct mrc_packet *packet = &burst->packets[i].packet;

		jobs_fill(payload, burst->packets[i].message->work.id,
			  packet->data.posn * rig->terms.mtu, packet->payload_length);

		uint32_t length = datagram_write_frame(frame, &envelope, packet, payload);
		struct sighting seen = link_send(&rig->link, frame, length, rig->now);

		if (rig->sent_count < RIG_LOG_CAPACITY)
			rig->sent[rig->sent_count] = seen;
		rig->sent_count++;
	}
}

static void complete_sends(struct rig *rig)
{
	struct mrc_completion_entry completion;

	while (stream_complete(&rig->stream, &completion))
		jobs_on_sent(&rig->jobs, &completion);
}

/* §6.1.1 */
static void check_window(const struct rig *rig)
{
	const struct window *window = &rig->sender.window;
	uint32_t sum = 0;

	for (uint32_t i = 0; i < window->flows; i++) {
		assert_in_range(window->flow[i], 1, rig->settings.max_flow_window);
		sum += window->flow[i];
	}
	assert_int_equal(window->total, sum);
}

uint32_t rig_service(struct rig *rig)
{
	uint32_t before = rig->sent_count;
	struct burst burst;

	if (rig->now >= rig->deadline)
		sender_on_deadline(&rig->sender, rig->now);
	else
		sender_harvest(&rig->sender, rig->now);
	complete_sends(rig);
	while (rig->now >= rig->busy_until && sender_next_burst(&rig->sender, rig->now, &burst)) {
		send_burst(rig, &burst);
		rig->busy_until = rig->now + burst.count * rig->packet_time;
	}
	complete_sends(rig);
	check_window(rig);
	rig->deadline = sender_deadline(&rig->sender, rig->now);
	rig->service_at = rig->now < rig->busy_until ? rig->busy_until : rig->deadline;
	return rig->sent_count - before;
}

static void take_frame(struct rig *rig, struct host *host, const uint8_t *bytes, uint32_t length)
{
	struct receiver *receiver = &host->receiver;
	enum mrc_verdict verdict = receiver_take(receiver, bytes, length, rig->now);
	_Alignas(2) uint8_t reply[RECEIVER_MAX_REPLY];

	assert_int_not_equal(verdict, MRC_BUSY);
	if (verdict == MRC_REPLY)
		rig->last_reply = link_send(&rig->link, reply,
					    receiver_write_reply(receiver, reply), rig->now);
	if (verdict == MRC_FOR_SENDER)
		sender_on_nak(&rig->sender, &receiver->arrival.packet, rig->now);
}

void rig_arrive(struct rig *rig, struct frame *frame)
{
	if (!frame) {
		fail_msg("%s", "that frame is not on the link");
		return;
	}
	take_frame(rig, frame->is_data ? &rig->responder : &rig->requester, frame->bytes,
		   frame->length);
	if (frame->is_data)
		jobs_poll(&rig->jobs);
	else
		wake_sender(rig);
	free(frame);
}

/* Runs the events up to time `end`, but stops once `packets` have been sent in all. */
static void run(struct rig *rig, uint64_t end, uint32_t packets)
{
	for (uint32_t events = 0; rig->sent_count < packets; events++) {
		uint64_t arrival = link_next_due(&rig->link);
		uint64_t next = MIN(arrival, MAX(rig->service_at, rig->busy_until));

		if (next == NEVER || next > end)
			return;
		if (events == MAX_EVENTS)
			fail_msg("livelock, with %u of %u jobs done", rig->jobs.sent,
				 rig->jobs.posted);
		rig->now = MAX(rig->now, next);
		if (next == arrival)
			rig_arrive(rig, link_take_first(&rig->link));
		else
			rig_service(rig);
	}
}

void rig_run_for(struct rig *rig, uint64_t duration)
{
	uint64_t end = rig->now + duration;

	run(rig, end, UINT32_MAX);
	rig->now = end;
}

const struct sighting *rig_run_to_next_packet(struct rig *rig)
{
	uint32_t index = rig->sent_count;

	run(rig, NEVER, index + 1);
	assert_true(index < MIN(rig->sent_count, RIG_LOG_CAPACITY));
	return &rig->sent[index];
}

void rig_settle(struct rig *rig)
{
	wake_sender(rig);
	run(rig, NEVER, UINT32_MAX);
}

void rig_finish(struct rig *rig)
{
	rig_settle(rig);
	jobs_expect_success(&rig->jobs, rig->jobs.posted);
	assert_int_equal(rig->responder.counters.rx_messages, rig->jobs.posted);
}

uint32_t rig_deliver(struct rig *rig, uint16_t flow, uint16_t fsn)
{
	struct frame *ack;

	rig->now += MICROSECOND;
	rig_arrive(rig, link_take_data(&rig->link, flow, fsn));
	while ((ack = link_take_ack(&rig->link)))
		rig_arrive(rig, ack);
	return rig_service(rig);
}

uint32_t rig_forge(struct rig *rig, uint16_t flow, const struct mrc_ack_fields *ack)
{
	struct mrc_packet packet = {
		.opcode = MRC_OP_ACK,
		.flow = flow,
		.dest_qp = RIG_REQUESTER_QP,
		.source_qp = RIG_RESPONDER_QP,
		.ack = *ack,
	};
	struct mrc_envelope envelope = envelope_from(rig, MRC_FIRST_ENTROPY_PORT);
	uint32_t framing = mrc_framing_bytes(envelope.ip_version);
	_Alignas(2) uint8_t frame[RECEIVER_MAX_REPLY];
	struct mrc_reply reply;
	uint32_t length = mrc_encode_ack(&reply.headers, &packet);

	reply.words[length / 4] = crc32_gzip_refl(0, (const uint8_t *)&reply, length);
	length += MRC_CRC_BYTES;
	mrc_build_frame(frame, &envelope, length);
	memcpy(frame + framing, &reply, length);
	rig->now += MICROSECOND;
	take_frame(rig, &rig->requester, frame, framing + length);
	return rig_service(rig);
}

struct mrc_ack_fields rig_nak_for(const struct rig *rig, uint32_t index, uint8_t status)
{
	const struct mrc_data_fields *data = rig_sent(rig, index);

	return (struct mrc_ack_fields){
		.status = status,
		.cumulative_fsn = data->fsn,
		.max_fsn = data->fsn,
		.cdmsn = data->msn,
		.echo = data->timestamp,
	};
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
