/* Spoiling a packet's fields, the bytes of its datagram, or its frame. */
#include "barrage.h"

#define HEADER_BYTES 64
#define CRC_BYTES 4
#define ETHERNET_BYTES 14

/* A value of that many bits which is a little off, off by a window or an MTU, extreme or random. */
static uint64_t spoil(uint64_t value, uint32_t bits)
{
	uint64_t sign = one_in(2) ? 1 : UINT64_MAX;

	switch (draw(8)) {
	case 0:
	case 1:
		value += sign;
		break;
	case 2:
		value += sign * (1 + draw(16));
		break;
	case 3:
		value += sign * ((256u << draw(8)) + draw(3) - 1);
		break;
	case 4:
		value ^= (uint64_t)1 << draw(bits);
		break;
	case 5:
		value = sign * draw(3);
		break;
	case 6:
		value = ((uint64_t)1 << draw(bits)) - draw(2);
		break;
	default:
		value = random_next(&random_state);
	}
	return value & lowest_bits(bits);
}

#define SPOIL(field, bits) ((field) = (typeof(field))spoil((uint64_t)(field), bits))

static void mutate_base(const struct victim *victim, struct packet *packet)
{
	switch (draw(6)) {
	case 0:
		packet->opcode = one_in(4) ? draw(256) : OP_SEND + draw(32);
		break;
	case 1:
		SPOIL(packet->version, 4);
		break;
	case 2:
		SPOIL(packet->flow, 12);
		break;
	case 3:
		SPOIL(packet->source_qp, 32);
		break;
	case 4:
		SPOIL(packet->dest_qp, 32);
		break;
	default:
		packet->dest_qp = victim->former_number;
		packet->source_qp = victim->former_peer_number;
	}
}

static void mutate_sequence(struct packet *packet)
{
	int32_t *numbers[] = {&packet->fsn, &packet->fsn, &packet->una, &packet->msn, &packet->csn};
	int32_t *number = numbers[draw(ARRAY_LENGTH(numbers))];

	if (one_in(6))
		SPOIL(packet->tag, 8);
	else
		SPOIL(*number, 16);
}

static void mutate_placement(struct packet *packet)
{
	switch (draw(7)) {
	case 0:
		SPOIL(packet->at, 64);
		break;
	case 1:
		SPOIL(packet->length, 32);
		break;
	case 2:
		SPOIL(packet->key, 32);
		break;
	case 3:
		packet->key = arena_draw_range(draw(MEMORY_KINDS), one_in(2)).key;
		break;
	case 4:
		SPOIL(packet->posn, 16);
		break;
	case 5:
		SPOIL(packet->pad, 4);
		break;
	default:
		SPOIL(packet->bytes, 13);
		packet->bytes = MIN(packet->bytes, MAX_PAYLOAD);
		packet->length = one_in(2) ? packet->bytes : packet->length;
	}
}

static void mutate_ack(struct ack *ack)
{
	int32_t *numbers[] = {&ack->cumulative, &ack->max, &ack->cdmsn};
	int32_t *number = numbers[draw(ARRAY_LENGTH(numbers))];

	switch (draw(6)) {
	case 0:
		SPOIL(ack->status, 8);
		break;
	case 1:
		SPOIL(ack->tag, 8);
		SPOIL(ack->ports, 16);
		SPOIL(ack->rate, 16);
		break;
	case 2:
		random_fill(&random_state, (uint8_t *)ack->delivered, sizeof(ack->delivered));
		random_fill(&random_state, (uint8_t *)ack->refused, sizeof(ack->refused));
		break;
	default:
		SPOIL(*number, 16);
	}
}

void mutate_packet(const struct victim *victim, struct packet *packet)
{
	do {
		if (one_in(4))
			mutate_base(victim, packet);
		else if (packet->opcode == OP_ACK)
			mutate_ack(&packet->ack);
		else if (one_in(2))
			mutate_sequence(packet);
		else
			mutate_placement(packet);
	} while (one_in(4));
	packet->sets_reserved = one_in(8);
}

uint32_t mutate_datagram(uint8_t *datagram, uint32_t length, uint32_t room)
{
	uint32_t body = length - CRC_BYTES;
	uint32_t longer = body + draw(room - length + 1);

	switch (draw(5)) {
	case 0:
		body = draw(MIN(body, 2 * HEADER_BYTES));
		break;
	case 1:
		random_fill(&random_state, datagram + body, longer - body);
		body = longer;
		break;
	case 2:
		body = draw(one_in(8) ? room - CRC_BYTES : 2 * HEADER_BYTES);
		random_fill(&random_state, datagram, body);
		break;
	default:
		for (uint32_t count = 1 + draw(4); count; count--)
			datagram[draw(MIN(body, HEADER_BYTES))] = (uint8_t)draw(256);
	}
	length = datagram_seal(datagram, body);
	if (one_in(6))
		datagram[draw(length)] ^= (uint8_t)(1 << draw(8));
	return one_in(16) ? draw(length) : length;
}

/* The source address stays, or the answers would fill the kernel's table of neighbours. */
void mutate_frame(struct frame *frame)
{
	uint32_t source = AT_IP + (frame->ip_version == 4 ? 12 : 8);
	uint32_t source_bytes = frame->ip_version == 4 ? 4 : 16;
	uint32_t at = draw(frame_udp(frame) + 8 - source_bytes);

	at += at >= source ? source_bytes : 0;
	if (one_in(4))
		frame->length = ETHERNET_BYTES + draw(frame->length - ETHERNET_BYTES);
	else
		SPOIL(frame->bytes[at], 8);
	if (!one_in(4))
		frame_set_checksum(frame, 20);
}
