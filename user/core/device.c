#include "core/device.h"

#include <string.h>

#include "base/address.h"
#include "core/echo.h"
#include "core/responder.h"
#include "core/space.h"
#include "core/starvation.h"
#include "core/transmit.h"

struct ringing {
	struct device *device;
	struct space *space;
};

static int judge_request(struct receiver *receiver, const struct mrc_qp *qp, bool is_next)
{
	struct device *device = CONTAINER_OF(receiver, struct device, receiver);

	return device->spare_response ? responder_judge(device->endpoints[qp->index], is_next)
				      : MRC_ACK_HRNR;
}

int device_init(struct device *device, const struct device_ops *ops,
		const struct settings *settings, const struct tables *tables)
{
	device->ops = ops;
	device->settings = settings;
	device->tables = tables;
	device->receiver = (struct receiver){
		.tables = tables, .counters = &device->counters, .judge_request = judge_request};
	device->ports = (struct port_status){.count = 1, .ready = UINT16_MAX};
	loopback_init(&device->loopback);
	TAILQ_INIT(&device->ready);
	TAILQ_INIT(&device->busy_spaces);
	return timers_init(&device->timers, MRC_MAX_QPS);
}

void device_free(struct device *device)
{
	loopback_free(&device->loopback);
	message_free(device->spare_response);
	timers_free(&device->timers);
}

void device_set_ports(struct device *device, const struct port_status *ports)
{
	const struct settings *settings = device->settings;
	struct mrc_config *config = device->tables->config;
	uint16_t active = ports->ready & (uint16_t)(mrc_bit(ports->count) - 1);
	uint64_t rate = settings->advertise_rate ? port_status_rate(ports, active) : 0;
	uint64_t most = howmany(settings->max_advertised_rate, GIGABIT);

	device->ports = *ports;
	config->sender_interval_ns = (uint32_t)settings->sender_interval;
	config->rate_offset_gbps = (uint16_t)howmany(settings->advertised_rate_offset, GIGABIT);
	config->max_rate_gbps = most ? (uint16_t)most : UINT16_MAX;
	mrc_store(&config->active_ports, active);
	mrc_store(&config->link_mbps, (uint32_t)howmany(rate, MEGABIT));
}

static bool is_looped(const struct mrc_envelope *envelope)
{
	return address_equals(&envelope->source, &envelope->dest);
}

static uint8_t *next_frame(struct device *device, const struct mrc_envelope *envelope,
			   uint32_t lane, uint32_t length)
{
	return is_looped(envelope) ? loopback_add(&device->loopback, length)
				   : device->ops->next_frame(device, lane, length);
}

static void commit(struct device *device, const struct mrc_envelope *envelope, uint32_t lane,
		   uint32_t length)
{
	if (!is_looped(envelope))
		device->ops->commit(device, lane, length);
}

bool device_send(struct device *device, const struct mrc_envelope *envelope, uint32_t lane,
		 const struct datagram *datagram)
{
	uint8_t *frame =
		next_frame(device, envelope, lane, datagram_frame_length(envelope, datagram));

	if (frame)
		commit(device, envelope, lane, datagram_write_frame(frame, envelope, datagram));
	else
		device->counters.tx_queue_stuck++;
	return frame;
}

bool device_lend(struct device *device, const struct mrc_envelope *envelope, uint32_t lane,
		 const struct datagram *datagram)
{
	return device->ops->lend && !is_looped(envelope) &&
	       device->ops->lend(device, lane, envelope, datagram);
}

struct mrc_envelope device_control_envelope(const struct device *device,
					    const struct next_hop *next_hop, uint16_t source_port)
{
	struct mrc_envelope envelope = next_hop->envelope;

	envelope.source_port = source_port;
	envelope.traffic_class = device->tables->config->ack_traffic_class;
	return envelope;
}

static void send_reply(struct device *device)
{
	const struct receiver *receiver = &device->receiver;
	const struct mrc_envelope *envelope = &receiver->arrival.reply_envelope;
	uint32_t lane = lane_of(device->ingress_port, envelope);
	uint8_t *frame = next_frame(device, envelope, lane, receiver_reply_length(receiver));

	if (frame)
		commit(device, envelope, lane, receiver_write_reply(receiver, frame));
	else
		device->counters.acks_unsent++;
}

static void tell_sender(struct device *device, struct endpoint *endpoint,
			const struct mrc_packet *packet)
{
	/* A QP that lingers has no sender. */
	if (!endpoint)
		return;
	if (packet->opcode == MRC_OP_RNR_CANCEL)
		sender_on_cancel(&endpoint->sender, packet, device->now);
	else
		sender_on_nak(&endpoint->sender, packet, device->now);
	endpoint_service(endpoint);
}

static void act_on(struct device *device, enum mrc_verdict verdict)
{
	const struct mrc_arrival *arrival = &device->receiver.arrival;
	const struct mrc_packet *packet = &arrival->packet;

	if (verdict == MRC_REPLY)
		send_reply(device);
	else if (verdict == MRC_FOR_SENDER)
		tell_sender(device, device->endpoints[arrival->qp_index], packet);
	if (arrival->is_delivered && (mrc_is_read(packet->opcode) || mrc_is_atomic(packet->opcode)))
		responder_take(endpoint_tag(device->endpoints[arrival->qp_index], packet->data.tag),
			       packet);
}

void device_take_frame(struct device *device, const uint8_t *frame, uint32_t length)
{
	struct receiver *receiver = &device->receiver;
	enum mrc_verdict verdict;

	if (!device->spare_response)
		device->spare_response = message_create(sizeof(struct mrc_segment));
	while ((verdict = receiver_take(receiver, frame, length, device->now)) == MRC_BUSY)
		cpu_relax();
	if (verdict != MRC_FOR_DAEMON)
		act_on(device, verdict);
	else if (receiver->arrival.packet.opcode == MRC_OP_CONTROL)
		echo_take(device);
	else
		space_add_frame(device->endpoints[receiver->arrival.qp_index], frame,
				receiver->arrival.udp_offset + receiver->arrival.udp_length);
}

enum mrc_verdict device_retake_frame(struct device *device, const uint8_t *frame, uint32_t length,
				     enum ordinary_parts parts_state)
{
	enum mrc_verdict verdict;

	while ((verdict = receiver_retake(&device->receiver, frame, length, device->now,
					  parts_state)) == MRC_BUSY)
		cpu_relax();
	act_on(device, verdict);
	return verdict;
}

static void on_looped(void *context, const uint8_t *frame, uint32_t length)
{
	device_take_frame(context, frame, length);
}

bool device_take_looped(struct device *device)
{
	return loopback_drain(&device->loopback, on_looped, device);
}

static void on_qp_news(void *context, uint32_t index)
{
	struct device *device = context;

	if (device->endpoints[index])
		endpoint_service(device->endpoints[index]);
}

static void on_tag_news(void *context, uint32_t index)
{
	struct device *device = context;

	if (device->tags[index])
		tag_take_news(device->tags[index]);
}

bool device_take_news(struct device *device)
{
	struct mrc_bell *bell = device->tables->bell;
	bool had_qp_news = mrc_pending_drain(&bell->qps, on_qp_news, device);

	return mrc_pending_drain(&bell->tags, on_tag_news, device) || had_qp_news;
}

static void on_tag_doorbell(void *context, uint32_t index)
{
	const struct ringing *ringing = context;
	struct tag *tag = ringing->device->tags[index];

	if (tag && tag->endpoint->space == ringing->space)
		tag_take_work(tag);
}

static void on_srq_doorbell(void *context, uint32_t index)
{
	const struct ringing *ringing = context;
	struct srq *srq = index < MRC_MAX_SRQS ? ringing->device->srqs[index] : NULL;

	if (srq && srq->space == ringing->space)
		starvation_review_srq(ringing->device, srq);
}

bool device_take_doorbell(struct device *device, struct space *space, struct mrc_doorbell *doorbell)
{
	struct ringing ringing = {device, space};
	bool had_work = mrc_pending_drain(&doorbell->tags, on_tag_doorbell, &ringing);

	return mrc_pending_drain(&doorbell->srqs, on_srq_doorbell, &ringing) || had_work;
}

void device_run_timers(struct device *device)
{
	for (struct timer *timer; (timer = timers_pop(&device->timers, device->now));)
		endpoint_on_deadline(CONTAINER_OF(timer, struct endpoint, timer));
}

uint32_t device_transmit(struct device *device)
{
	return device_can_transmit(device) ? transmit_turn(TAILQ_FIRST(&device->ready)) : 0;
}

uint64_t device_deadline(const struct device *device)
{
	if (!loopback_is_empty(&device->loopback) || !TAILQ_EMPTY(&device->busy_spaces))
		return device->now;
	return timers_next(&device->timers);
}

void device_add_srq(struct device *device, struct srq *srq, struct space *space, uint32_t index,
		    const struct mrc_ring *ring)
{
	*srq = (struct srq){.space = space, .index = index};
	TAILQ_INIT(&srq->starved);
	device->tables->srqs[index] = (struct mrc_srq){.ring = *ring};
	device->srqs[index] = srq;
}

void device_remove_srq(struct device *device, struct srq *srq)
{
	device->srqs[srq->index] = NULL;
	memset(&device->tables->srqs[srq->index], 0, sizeof(struct mrc_srq));
}
