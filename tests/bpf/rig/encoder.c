#include "encoder.h"

#include <string.h>
#include <zlib.h>

void put_big_endian(uint8_t *at, uint32_t bytes, uint64_t value)
{
	for (; bytes; value >>= 8)
		at[--bytes] = (uint8_t)value;
}

static void put16(uint8_t *at, int64_t value)
{
	put_big_endian(at, 2, (uint64_t)value);
}

static void put32(uint8_t *at, uint32_t value)
{
	put_big_endian(at, 4, value);
}

/* Figure 8.2. */
static void put_meth(uint8_t *datagram, const struct packet *packet)
{
	put16(datagram + 12, packet->fsn);
	put16(datagram + 14, packet->una);
	datagram[16] = (uint8_t)packet->tag;
	datagram[17] = (uint8_t)((packet->quiet ? 0 : 0x80) | (packet->retransmitted ? 0x40 : 0) |
				 (packet->sets_reserved ? 0x10 : 0) | packet->pad);
	put16(datagram + 18, packet->posn);
	put16(datagram + 20, packet->csn);
	put16(datagram + 22, packet->msn);
	put32(datagram + 24, packet->is_ending ? 0 : 100); /* desired Gb/s */
	put32(datagram + 28, packet->timestamp);
}

/* Figure 8.3. */
static void put_reth(uint8_t *datagram, const struct packet *packet)
{
	put_meth(datagram, packet);
	put_big_endian(datagram + 32, 8, (uint64_t)packet->at);
	put32(datagram + 40, packet->key);
	put32(datagram + 44, packet->length);
}

/* Figure 8.5. Returns the length, with the vectors that the status calls for. */
static uint32_t put_ack(uint8_t *datagram, const struct packet *packet)
{
	const struct ack *ack = &packet->ack;
	uint8_t reserved = packet->sets_reserved ? 0xff : 0;

	datagram[12] = (uint8_t)((reserved & 0xf0) | ack->ce);
	datagram[13] = (uint8_t)ack->tag;
	put16(datagram + 14, ack->cumulative);
	put16(datagram + 16, ack->max);
	datagram[18] = (uint8_t)ack->status;
	datagram[19] = datagram[24] = datagram[25] = reserved;
	put16(datagram + 20, ack->cdmsn);
	put16(datagram + 22, ack->ports);
	put16(datagram + 26, ack->rate);
	put32(datagram + 28, packet->timestamp);
	for (uint32_t i = 0; i < 8; i++) {
		put32(datagram + 32 + 4 * i, ack->delivered[i]);
		put32(datagram + 64 + 4 * i, ack->refused[i]);
	}
	if (STATUS_CLASS(ack->status) == STATUS_BRNR)
		return 96;
	return ack->status == STATUS_SACK ? 64 : 32;
}

/* Table 8.1. Returns the length of all headers; those that no test fills stay zero. */
static uint32_t put_extensions(uint8_t *datagram, const struct packet *packet)
{
	switch (packet->opcode) {
	case OP_SEND:
	case OP_SEND_LAST:
	case OP_READ_RESPONSE:
		put_meth(datagram, packet);
		return 32;
	case OP_SEND_IMMEDIATE:
	case OP_SEND_INVALIDATE:
		put_meth(datagram, packet);
		put32(datagram + 32,
		      packet->opcode == OP_SEND_IMMEDIATE ? packet->immediate : packet->key);
		return 36;
	case OP_ATOMIC_RESPONSE:
	case OP_RELIABLE_CONTROL:
		put_meth(datagram, packet);
		put_big_endian(datagram + 32, 8, packet->operand);
		return 40;
	case OP_WRITE:
	case OP_WRITE_IMMEDIATE:
	case OP_READ:
		put_reth(datagram, packet);
		return 48;
	case OP_WRITE_IMMEDIATE_LAST:
	case OP_READ_IMMEDIATE:
		put_reth(datagram, packet);
		put32(datagram + 48, packet->immediate);
		return 52;
	case OP_FETCH_ADD:
	case OP_COMPARE_SWAP:
		put_reth(datagram, packet);
		put_big_endian(datagram + 44, 8, packet->operand);
		put_big_endian(datagram + 52, 8, packet->compare);
		return 60;
	case OP_ACK:
		return put_ack(datagram, packet);
	case OP_RNR_CANCEL:
	case OP_CONTROL:
		return 20;
	default:
		return 12;
	}
}

uint32_t datagram_seal(uint8_t *datagram, uint32_t length)
{
	uLong crc = crc32(0, datagram, length);

	for (uint32_t i = 0; i < 4; i++)
		datagram[length++] = (uint8_t)(crc >> 8 * i);
	return length;
}

uint32_t packet_encode(uint8_t *datagram, const struct packet *packet, const uint8_t *payload)
{
	memset(datagram, 0, 96);
	datagram[0] = (uint8_t)packet->opcode;
	datagram[1] = packet->sets_reserved ? 0xff : 0;
	put16(datagram + 2, packet->version << 12 | packet->flow);
	put32(datagram + 4, packet->dest_qp);
	put32(datagram + 8, packet->source_qp);

	uint32_t length = put_extensions(datagram, packet);

	if (packet->bytes)
		memcpy(datagram + length, payload, packet->bytes);
	length += packet->bytes;
	memset(datagram + length, 0, packet->pad);
	return datagram_seal(datagram, length + packet->pad - packet->cut);
}

void frame_set_checksum(struct frame *frame, uint32_t header_bytes)
{
	uint8_t *ip = frame->bytes + AT_IP;
	uint32_t sum = 0;

	if (frame->ip_version != 4)
		return;
	put16(ip + 10, 0);
	for (uint32_t i = 0; i < header_bytes; i += 2)
		sum += (uint32_t)ip[i] << 8 | ip[i + 1];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	put16(ip + 10, ~sum);
}

static void put_ipv4(uint8_t *ip, const struct route *route, uint32_t udp_length)
{
	ip[0] = 0x45;
	ip[1] = (uint8_t)route->traffic_class;
	put16(ip + 2, 20 + udp_length);
	put16(ip + 4, route->label);
	put16(ip + 6, 0x4000); /* don't fragment */
	ip[8] = (uint8_t)route->hop_limit;
	ip[9] = 17;
	memcpy(ip + 12, route->from->ipv4, 4);
	memcpy(ip + 16, route->to->ipv4, 4);
}

static void put_ipv6(uint8_t *ip, const struct route *route, uint32_t udp_length)
{
	put32(ip, 6u << 28 | route->traffic_class << 20 | route->label);
	put16(ip + 4, udp_length);
	ip[6] = 17;
	ip[7] = (uint8_t)route->hop_limit;
	memcpy(ip + 8, route->from->ipv6, 16);
	memcpy(ip + 24, route->to->ipv6, 16);
}

void frame_wrap(struct frame *frame, const struct route *route, const uint8_t *datagram,
		uint32_t length)
{
	frame->ip_version = route->ip_version;
	frame->length = frame_udp(frame) + 8 + length;

	uint8_t *udp = frame->bytes + frame_udp(frame);

	memcpy(frame->bytes, route->to->mac, 6);
	memcpy(frame->bytes + 6, route->from->mac, 6);
	put16(frame->bytes + 12, route->ip_version == 4 ? 0x0800 : 0x86dd);
	(route->ip_version == 4 ? put_ipv4 : put_ipv6)(frame->bytes + AT_IP, route, 8 + length);
	frame_set_checksum(frame, 20);
	put16(udp, route->source_port);
	put16(udp + 2, ROCE_PORT);
	put16(udp + 4, 8 + length);
	put16(udp + 6, 0);
	memcpy(udp + 8, datagram, length);
}

void frame_insert(struct frame *frame, uint32_t at, const uint8_t *bytes, uint32_t length)
{
	memmove(frame->bytes + at + length, frame->bytes + at, frame->length - at);
	memcpy(frame->bytes + at, bytes, length);
	frame->length += length;
}

void frame_add_tag(struct frame *frame, uint32_t tag)
{
	uint8_t bytes[4];

	put32(bytes, tag);
	if (tag)
		frame_insert(frame, 12, bytes, sizeof(bytes));
}
