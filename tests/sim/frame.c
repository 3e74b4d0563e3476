#include "frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

struct frame *frame_create(uint32_t length)
{
	struct frame *frame = malloc(sizeof(*frame) + length);

	CHECK(frame, "the simulator is out of memory");
	*frame = (struct frame){.length = length};
	return frame;
}

struct mrc_envelope frame_envelope(const struct frame *frame)
{
	struct mrc_envelope envelope = {0};

	CHECK(mrc_parse_frame(&envelope, frame->bytes, frame->length) > 0,
	      "a host sent a frame that is no UDP datagram");
	return envelope;
}

const uint8_t *frame_decode(const struct frame *frame, struct mrc_packet *packet)
{
	struct mrc_envelope envelope = {0};
	struct mrc_headers headers = {0};
	int32_t length = mrc_parse_frame(&envelope, frame->bytes, frame->length);

	if (length <= 0)
		return NULL;

	const uint8_t *start = frame->bytes + mrc_framing_bytes(envelope.ip_version);

	memcpy(&headers, start, MIN((size_t)length, sizeof(headers)));
	if (!mrc_decode(packet, &headers, (uint32_t)length))
		return NULL;
	return start + packet->layout.header_bytes;
}

static void describe(const struct mrc_packet *packet, char *text, size_t room)
{
	const struct mrc_data_fields *data = &packet->data;
	const struct mrc_ack_fields *ack = &packet->ack;

	if (packet->layout.headers & MRC_HAS_METH)
		snprintf(text, room,
			 "op %02x tag %u fsn %u una %u msn %u csn %u posn %u bytes %u flags %02x",
			 packet->opcode, data->tag, data->fsn, data->una, data->msn, data->csn,
			 data->posn, packet->payload_length, data->flags);
	else if (packet->opcode == MRC_OP_ACK)
		snprintf(text, room,
			 "ack %02x tag %u cumulative %u max %u cdmsn %u delivered %" PRIx64
			 " refused %" PRIx64,
			 ack->status, ack->tag, ack->cumulative_fsn, ack->max_fsn, ack->cdmsn,
			 ack->delivered.word[0], ack->refused.word[0]);
	else if (packet->opcode == MRC_OP_RNR_CANCEL)
		snprintf(text, room, "cancel tag %u csn %u", packet->rnr_cancel.tag,
			 packet->rnr_cancel.posted_csn);
	else
		snprintf(text, room, "op %02x", packet->opcode);
}

void frame_trace(const struct frame *frame, const char *what)
{
	struct mrc_packet packet = {0};
	char text[160];

	if (!is_tracing || !frame_decode(frame, &packet))
		return;
	describe(&packet, text, sizeof(text));
	report_trace("%-7s qp %u>%u flow %u %s", what, packet.source_qp, packet.dest_qp,
		     packet.flow, text);
}
