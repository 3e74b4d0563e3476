/* Frames from a peer that knows the QP's state, and may stray from it in any field. */
#include <string.h>

#include "core/echo.h"
#include "world.h"

#define MAX_PAYLOAD (MRC_MAX_DATAGRAM + 64)

static _Alignas(2) uint8_t
	frame[MRC_FRAMING6_BYTES + sizeof(struct mrc_headers) + MAX_PAYLOAD + MRC_CRC_BYTES];

static uint16_t near16(struct input *body, uint32_t usual)
{
	return (uint16_t)input_near(body, usual);
}

static struct mrc_packet packet_to(const struct qp *qp, uint8_t opcode, struct input *body)
{
	return (struct mrc_packet){
		.opcode = opcode,
		.flow = near16(body, input_below(body, 4)),
		.dest_qp = qp->number,
		.source_qp = qp->peer->number,
	};
}

/* The choices that any packet has come last, so that a short step leaves them honest. */
static void send_to(const struct qp *qp, struct mrc_headers *headers, uint32_t header_length,
		    uint32_t payload_length, struct input *body)
{
	struct mrc_envelope envelope = qp->peer->next_hop.envelope;
	uint8_t *datagram = frame + mrc_framing_bytes(envelope.ip_version);

	envelope.traffic_class |= input_byte(body) & MRC_ECN_MASK;

	uint32_t length = (uint32_t)input_near(body, header_length + payload_length);

	length = MIN(length, header_length + MAX_PAYLOAD);
	headers->base.dest_qp = mrc_swap32((uint32_t)input_near(body, qp->number));
	headers->base.source_qp = mrc_swap32((uint32_t)input_near(body, qp->peer->number));
	headers->base.opcode = (uint8_t)input_near(body, headers->base.opcode);
	if (input_is_odd(body))
		envelope.source = envelope.dest;
	memset(datagram, 0xc3, length);
	memcpy(datagram, headers, header_length);
	wire_seal(frame, &envelope, length);
}

static uint32_t payload_of(const struct mrc_packet *packet)
{
	uint32_t offset = packet->data.posn * world.mtu;
	uint32_t opcode = packet->opcode;

	if (!mrc_is_send(opcode) && !mrc_is_write(opcode) && opcode != MRC_OP_READ_RESPONSE)
		return 0;
	return offset < packet->data.length ? MIN(packet->data.length - offset, world.mtu)
					    : world.mtu;
}

/* The MSN of one of the tag's latest requests, and if possible of one that awaits a response. */
static uint32_t find_asker(struct mrc_tag *tag, uint32_t skip)
{
	for (uint32_t back = 1 + skip; back <= 8; back++) {
		if (mrc_ticket_state(mrc_tag_answer(tag, tag->next_tx_msn - back)->ticket))
			return tag->next_tx_msn - back;
	}
	return tag->next_tx_msn - 1;
}

static void pick_message(struct mrc_packet *packet, struct mrc_tag *tag, struct input *body)
{
	struct mrc_data_fields *data = &packet->data;
	uint32_t ahead = input_below(body, 4);
	uint32_t msn = tag->cdmsn + 1 + ahead;

	data->length = pick_length(body);
	if (mrc_is_atomic(packet->opcode))
		data->length = MRC_ATOMIC_BYTES;
	if (mrc_is_response(packet->opcode)) {
		msn = find_asker(tag, ahead);
		data->length = (uint32_t)input_near(body, mrc_tag_answer(tag, msn)->length);
	}

	uint32_t packets = data->length && !mrc_is_read(packet->opcode)
				   ? (data->length - 1) / world.mtu + 1
				   : 1;

	data->posn = near16(body, input_byte(body) % packets);
	data->msn = near16(body, msn);
	data->csn = near16(body, tag->first_csn + tag->receives_done + ahead);
	data->tag = (uint8_t)input_near(body, tag->number);
}

void step_forge_data(struct input *body)
{
	static const uint8_t opcodes[] = {
		MRC_OP_SEND_LAST,
		MRC_OP_SEND,
		MRC_OP_SEND_IMMEDIATE,
		MRC_OP_SEND_INVALIDATE,
		MRC_OP_WRITE,
		MRC_OP_WRITE_IMMEDIATE,
		MRC_OP_READ,
		MRC_OP_WRITE_IMMEDIATE_LAST,
		MRC_OP_READ_IMMEDIATE,
		MRC_OP_READ_RESPONSE,
		MRC_OP_FETCH_ADD,
		MRC_OP_COMPARE_SWAP,
		MRC_OP_ATOMIC_RESPONSE,
		MRC_OP_RELIABLE_CONTROL,
	};
	struct qp *qp = pick_qp(body);
	struct qp_tag *tag = pick_tag(body, qp);
	struct mrc_packet packet = packet_to(qp, INPUT_PICK(body, opcodes), body);
	uint32_t next_fsn =
		qp->endpoint.shared->rx_flows[packet.flow % MRC_MAX_FLOWS].cumulative_fsn + 1u;
	struct mrc_headers headers = {0};

	pick_message(&packet, tag->core.shared, body);

	struct mrc_segment target =
		buffers_pick(client_buffers(qp->client), body, packet.data.length);
	uint32_t length = payload_of(&packet);

	packet.data.address = target.address;
	packet.data.rkey = target.key;
	packet.data.operand = 1;
	packet.data.fsn = near16(body, next_fsn);
	packet.data.una = near16(body, next_fsn);
	packet.data.flags = (input_byte(body) ^ MRC_FLAG_ACK_REQUEST) & MRC_FLAGS_MASK;
	packet.data.pad = input_near(body, -length % 4) & MRC_PAD_MASK;
	send_to(qp, &headers, mrc_encode_data(&headers, &packet), length + packet.data.pad, body);
}

static void pick_vector(struct mrc_bits *bits, struct input *body)
{
	bits->word[0] = input_byte(body);
	for (uint32_t i = 1; input_is_odd(body) && i < MRC_WINDOW_WORDS; i++)
		bits->word[i] = UINT64_MAX;
}

static uint16_t unsettled(const struct mrc_tx_flow *flow)
{
	return (uint16_t)(flow->snd_nxt - flow->acked.snd_una);
}

/* The first flow from `start` that has packets in flight, if any has. */
static uint16_t find_busy_flow(const struct mrc_qp *qp, uint16_t start)
{
	for (uint16_t flow = start; flow < qp->tx_flow_count; flow++) {
		if (unsettled(&qp->tx_flows[flow]))
			return flow;
	}
	return start;
}

static uint16_t pick_sent_fsn(const struct mrc_tx_flow *flow, struct input *body)
{
	return near16(body, flow->snd_nxt - 1 - input_byte(body) % (unsettled(flow) + 1u));
}

void step_forge_ack(struct input *body)
{
	static const uint8_t statuses[] = {
		MRC_ACK_IN_ORDER, MRC_ACK_OUT_OF_ORDER, MRC_ACK_BRNR,
		MRC_ACK_BRNR + 4, MRC_ACK_HRNR + 1,	MRC_NAK_FLOW,
		MRC_NAK_INVALID,  MRC_NAK_ACCESS,	MRC_NAK_OPERATIONAL,
	};
	struct qp *qp = pick_qp(body);
	const struct mrc_tag *tag = pick_tag(body, qp)->core.shared;
	struct mrc_packet packet = packet_to(qp, MRC_OP_ACK, body);

	packet.flow = find_busy_flow(qp->endpoint.shared, packet.flow);

	const struct mrc_tx_flow *flow =
		&qp->endpoint.shared->tx_flows[packet.flow % MRC_MAX_FLOWS];
	struct mrc_ack_fields *ack = &packet.ack;
	struct mrc_headers headers = {0};

	ack->status = (uint8_t)input_near(body, INPUT_PICK(body, statuses));
	ack->cumulative_fsn = pick_sent_fsn(flow, body);
	ack->max_fsn = pick_sent_fsn(flow, body);
	ack->cdmsn = near16(body, tag->next_tx_msn - 1 - input_below(body, 4));
	pick_vector(&ack->delivered, body);
	pick_vector(&ack->refused, body);
	ack->tag = (uint8_t)input_near(body, tag->number);
	ack->ce_count = input_byte(body);
	ack->rate_gbps = near16(body, input_byte(body));
	ack->active_ports = near16(body, 0);
	ack->echo = (uint32_t)input_near(body, world.device.now -
						       (input_is_odd(body) ? input_time(body) : 0));
	send_to(qp, &headers, mrc_encode_ack(&headers, &packet), 0, body);
}

void step_forge_cancel(struct input *body)
{
	struct qp *qp = pick_qp(body);
	const struct mrc_tag *tag = pick_tag(body, qp)->core.shared;
	struct mrc_packet packet = packet_to(qp, MRC_OP_RNR_CANCEL, body);
	struct mrc_headers headers = {0};

	packet.rnr_cancel.posted_csn = near16(body, tag->first_csn + input_below(body, 8));
	packet.rnr_cancel.tag = (uint8_t)input_near(body, tag->number);
	packet.rnr_cancel.flows = input_byte(body);
	packet.rnr_cancel.rate_gbps = near16(body, 0);
	send_to(qp, &headers, mrc_encode_rnr_cancel(&headers, &packet), 0, body);
}

void step_forge_echo(struct input *body)
{
	struct qp *qp = pick_qp(body);
	struct mrc_packet packet = packet_to(qp, MRC_OP_CONTROL, body);
	struct mrc_headers headers = {0};

	mrc_encode_base(&headers, &packet);
	headers.control.type = mrc_swap16((uint16_t)input_below(body, 3));
	headers.echo.tag = input_byte(body);
	send_to(qp, &headers, ECHO_HEADER_BYTES, pick_length(body), body);
}

/* The input's own bytes: as a whole frame, or as what follows a right base header. */
void step_forge_raw(struct input *body)
{
	struct mrc_headers headers = {0};
	uint8_t opcode = input_byte(body);
	struct qp *qp = pick_qp(body);
	uint32_t length = (uint32_t)body->left;

	if (opcode < MRC_TRANSPORT) {
		wire_inject(body->bytes, length);
		return;
	}

	struct mrc_packet packet = packet_to(qp, opcode, body);

	mrc_encode_base(&headers, &packet);
	input_fill(body, &headers.meth, length);
	send_to(qp, &headers, (uint32_t)sizeof(headers.base) + length, 0, body);
}
