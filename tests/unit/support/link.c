#include "link.h"

#include <stdlib.h>

void link_init(struct link *link)
{
	*link = (struct link){0};
	TAILQ_INIT(&link->frames);
}

static struct sighting observe(const uint8_t *bytes, uint32_t length, uint64_t now)
{
	struct sighting seen = {.time = now, .frame_length = length};
	struct mrc_headers headers = {0};
	int32_t udp_length = mrc_parse_frame(&seen.envelope, bytes, length);

	assert_in_range(udp_length, MRC_MIN_DATAGRAM, MRC_MAX_DATAGRAM);
	memcpy(&headers, bytes + length - udp_length, MIN((size_t)udp_length, sizeof(headers)));
	assert_true(mrc_decode(&seen.packet, &headers, (uint32_t)udp_length));
	return seen;
}

static void damage(struct link *link, const struct faults *faults, struct frame *frame,
		   struct mrc_envelope envelope)
{
	if (random_chance(&link->random, faults->mark)) {
		envelope.traffic_class |= MRC_ECN_CE;
		mrc_build_frame(frame->bytes, &envelope,
				frame->length - mrc_framing_bytes(envelope.ip_version));
	}
	if (random_chance(&link->random, faults->corrupt)) {
		/* The Ethernet header is spared: each hop writes it anew. */
		uint32_t bit = random_between(&link->random, 8 * sizeof(struct mrc_ethernet),
					      8 * frame->length - 1);

		frame->bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
	}
}

static void enqueue(struct link *link, struct frame *frame)
{
	struct frame *before = TAILQ_LAST(&link->frames, frames);

	while (before && before->due > frame->due)
		before = TAILQ_PREV(before, frames, link);
	if (before)
		TAILQ_INSERT_AFTER(&link->frames, before, frame, link);
	else
		TAILQ_INSERT_HEAD(&link->frames, frame, link);
}

enum frame_kind link_kind_of(const struct mrc_packet *packet, bool is_from_requester)
{
	if (packet->layout.headers & MRC_HAS_METH)
		return is_from_requester ? FRAME_DATA : FRAME_RESPONSE;
	if (packet->opcode == MRC_OP_ACK)
		return is_from_requester ? FRAME_RESPONSE_ACK : FRAME_ACK;
	return FRAME_CONTROL;
}

static bool is_cut(const struct link *link, const struct mrc_envelope *envelope)
{
	return link->dead_paths >> envelope->source_port % LINK_PATHS & 1 ||
	       link->dead_ports &
		       (mrc_bit(PORT_OF(envelope->source)) | mrc_bit(PORT_OF(envelope->dest)));
}

struct sighting link_send(struct link *link, bool is_from_requester, const uint8_t *bytes,
			  uint32_t length, uint64_t now)
{
	const struct faults *by_kind[] = {&link->data, &link->acks, &link->responses,
					  &link->response_acks, &link->controls};
	struct sighting seen = observe(bytes, length, now);
	enum frame_kind kind = link_kind_of(&seen.packet, is_from_requester);
	const struct faults *faults = by_kind[kind];
	uint32_t copies = random_chance(&link->random, faults->duplicate) ? 2 : 1;

	if (is_cut(link, &seen.envelope))
		return seen;
	for (uint32_t copy = 0; copy < copies; copy++) {
		if (random_chance(&link->random, faults->drop))
			continue;

		struct frame *frame = malloc(sizeof(*frame) + length);

		if (!frame)
			abort();
		*frame = (struct frame){
			.due = now +
			       (link->delay
				<< (link->slow_paths >> seen.envelope.source_port % LINK_PATHS &
				    1)),
			.kind = kind,
			.is_from_requester = is_from_requester,
			.port = PORT_OF(seen.envelope.dest),
			.packet = seen.packet,
			.length = length,
		};
		memcpy(frame->bytes, bytes, length);
		if (copy || random_chance(&link->random, faults->reorder))
			frame->due += random_between(&link->random, 0, faults->max_lateness);
		damage(link, faults, frame, seen.envelope);
		enqueue(link, frame);
	}
	return seen;
}

uint64_t link_next_due(const struct link *link)
{
	return TAILQ_EMPTY(&link->frames) ? NEVER : TAILQ_FIRST(&link->frames)->due;
}

static struct frame *take(struct link *link, struct frame *frame)
{
	if (frame)
		TAILQ_REMOVE(&link->frames, frame, link);
	return frame;
}

struct frame *link_take_first(struct link *link)
{
	return take(link, TAILQ_FIRST(&link->frames));
}

struct frame *link_take_data(struct link *link, enum frame_kind kind, uint16_t flow, uint16_t fsn)
{
	struct frame *frame = TAILQ_FIRST(&link->frames);

	while (frame && !(frame->kind == kind && frame->packet.flow == flow &&
			  frame->packet.data.fsn == fsn))
		frame = TAILQ_NEXT(frame, link);
	return take(link, frame);
}

struct frame *link_take_kind(struct link *link, enum frame_kind kind)
{
	struct frame *frame = TAILQ_FIRST(&link->frames);

	while (frame && frame->kind != kind)
		frame = TAILQ_NEXT(frame, link);
	return take(link, frame);
}

void link_lose(struct link *link, uint16_t flow, uint16_t fsn)
{
	struct frame *frame = link_take_data(link, FRAME_DATA, flow, fsn);

	assert_non_null(frame);
	free(frame);
}

void link_lose_all(struct link *link)
{
	for (struct frame *frame = TAILQ_FIRST(&link->frames), *next; frame; frame = next) {
		next = TAILQ_NEXT(frame, link);
		free(frame);
	}
	TAILQ_INIT(&link->frames);
}
