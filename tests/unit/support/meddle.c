/* The part of the rig that moves single packets by hand. */
#include <stdlib.h>

#include "rig.h"

static uint32_t answer_and_service(struct rig *rig, enum frame_kind answers)
{
	for (struct frame *frame; (frame = link_take_kind(&rig->link, answers));)
		rig_arrive(rig, frame);
	return rig_service(rig);
}

uint32_t rig_deliver(struct rig *rig, uint16_t flow, uint16_t fsn)
{
	rig->now += MICROSECOND;
	rig_arrive(rig, link_take_data(&rig->link, FRAME_DATA, flow, fsn));
	return answer_and_service(rig, FRAME_ACK);
}

uint32_t rig_deliver_response(struct rig *rig, uint16_t flow, uint16_t fsn)
{
	rig->now += MICROSECOND;
	rig_arrive(rig, link_take_data(&rig->link, FRAME_RESPONSE, flow, fsn));
	return answer_and_service(rig, FRAME_RESPONSE_ACK);
}

uint32_t rig_inject_datagram(struct rig *rig, struct host *to, const struct datagram *datagram)
{
	bool is_from_requester = to == &rig->responder;
	const struct host *from = is_from_requester ? &rig->requester : &rig->responder;
	struct frame *frame = calloc(1, sizeof(*frame) + DATAGRAM_MAX_FRAME);

	if (!frame)
		abort();
	frame->is_from_requester = is_from_requester;
	frame->length = datagram_write_frame(frame->bytes, &from->next_hop.envelope, datagram);
	rig->now += MICROSECOND;
	rig_arrive(rig, frame);
	return answer_and_service(rig, is_from_requester ? FRAME_ACK : FRAME_RESPONSE_ACK);
}

uint32_t rig_inject(struct rig *rig, const struct held *held)
{
	const struct mrc_packet *packet = &held->packet;
	struct mrc_headers headers = {0};
	struct datagram datagram = {.headers = &headers};

	if (packet->opcode == MRC_OP_RNR_CANCEL)
		datagram.header_length = mrc_encode_rnr_cancel(&headers, packet);
	else
		datagram = datagram_of_data(&headers, packet, held->payload);
	return rig_inject_datagram(
		rig, packet->dest_qp == RIG_REQUESTER_QP ? &rig->requester : &rig->responder,
		&datagram);
}

uint32_t rig_forge(struct rig *rig, uint16_t flow, const struct mrc_ack_fields *ack)
{
	struct mrc_packet packet = endpoint_packet(&rig->responder.endpoint, MRC_OP_ACK, flow);
	struct mrc_headers headers;
	struct datagram datagram = {.headers = &headers};

	packet.ack = *ack;
	datagram.header_length = mrc_encode_ack(&headers, &packet);
	return rig_inject_datagram(rig, &rig->requester, &datagram);
}

struct held rig_hold(struct rig *rig, enum frame_kind kind, uint16_t flow, uint16_t fsn)
{
	struct frame *frame = link_take_data(&rig->link, kind, flow, fsn);
	struct held held = {0};

	if (!frame) {
		fail_msg("%s", "that frame is not on the link");
		return held;
	}
	held.packet = frame->packet;
	assert_true(held.packet.payload_length <= RIG_MTU);
	/* What a test adds to the payload then shows in memory. */
	memset(held.payload, 0xee, sizeof(held.payload));
	memcpy(held.payload, frame->bytes + MRC_FRAMING6_BYTES + held.packet.layout.header_bytes,
	       held.packet.payload_length);
	free(frame);
	return held;
}

struct mrc_ack_fields rig_nak_for(const struct rig *rig, uint32_t index, uint8_t status)
{
	const struct mrc_data_fields *data = rig_sent(rig, index);

	return (struct mrc_ack_fields){
		.status = status,
		.tag = data->tag,
		.cumulative_fsn = data->fsn,
		.max_fsn = data->fsn,
		.cdmsn = data->msn,
		.echo = data->timestamp,
	};
}
