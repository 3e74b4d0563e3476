/*
 * The tests' own encoder, written from the figures of §8. It shares nothing with include/proto, so
 * that a misreading there cannot cancel out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FRAME_ROOM 8704
#define ROCE_PORT 2766

/* Table 8.1. */
enum opcode {
	OP_SEND = 0xc0,
	OP_SEND_IMMEDIATE = 0xc1,
	OP_WRITE_IMMEDIATE_LAST = 0xc2,
	OP_SEND_INVALIDATE = 0xc3,
	OP_SEND_LAST = 0xc4,
	OP_UNDEFINED = 0xc5,
	OP_WRITE = 0xc6,
	OP_WRITE_IMMEDIATE = 0xc7,
	OP_READ = 0xcc,
	OP_READ_IMMEDIATE = 0xcd,
	OP_READ_RESPONSE = 0xcf,
	OP_RNR_CANCEL = 0xd0,
	OP_ACK = 0xd1,
	OP_ATOMIC_RESPONSE = 0xd2,
	OP_FETCH_ADD = 0xd4,
	OP_COMPARE_SWAP = 0xd5,
	OP_RELIABLE_CONTROL = 0xde,
	OP_CONTROL = 0xdf,
};

/* Table 8.3. */
enum status {
	STATUS_ACK = 0x00,
	STATUS_SACK = 0x01,
	STATUS_HRNR = 0x20,
	STATUS_BRNR = 0x40,
	STATUS_BAD_FLOW = 0x60,
	STATUS_INVALID = 0x61,
	STATUS_ACCESS = 0x62,
	STATUS_OPERATIONAL = 0x63,
};

#define STATUS_CLASS(status) ((status)&0xe0)

/* Sequence numbers are wider than on the wire, so that -1 can stand for the one before 0. */
struct ack {
	uint32_t status;
	uint32_t ce;
	uint32_t tag;
	int32_t cumulative;
	int32_t max;
	int32_t cdmsn;
	uint32_t ports;
	uint32_t rate;
	uint32_t delivered[8]; /* the least significant bit of word 0 is cumulative + 1 */
	uint32_t refused[8];
};

struct packet {
	uint32_t opcode;
	uint32_t version;
	uint32_t flow;
	uint32_t dest_qp;
	uint32_t source_qp;
	uint32_t timestamp; /* or the echo */
	bool sets_reserved; /* every reserved bit is one */

	int32_t fsn;
	int32_t una;
	int32_t csn;
	int32_t msn;
	uint32_t posn;
	uint32_t tag;
	bool quiet; /* A is clear */
	bool retransmitted;
	bool is_ending; /* it desires no rate */
	int64_t at;	/* the RETH's address */
	uint32_t key;	/* of the RETH, atomic header or IETH */
	uint32_t length;
	uint32_t immediate; /* its most significant byte is sent first */
	uint64_t operand;   /* swap or add; in a response, the original value */
	uint64_t compare;

	struct ack ack;

	uint32_t bytes; /* of payload */
	uint32_t pad;	/* disclosed, and appended */
	uint32_t cut;	/* bytes left off the end, before the mCRC is added */
};

struct endpoint {
	uint8_t mac[6];
	uint8_t ipv4[4];
	uint8_t ipv6[16];
};

struct route {
	const struct endpoint *from;
	const struct endpoint *to;
	uint32_t ip_version;
	uint32_t traffic_class;
	uint32_t hop_limit;
	uint32_t label; /* the IPv4 identifier or the IPv6 flow label */
	uint32_t source_port;
};

struct frame {
	uint32_t ip_version;
	uint32_t length;
	uint8_t bytes[FRAME_ROOM];
};

/* Offsets in a frame. */
#define AT_IP 14
#define AT_UDP4 34
#define AT_UDP6 54

static inline uint32_t frame_udp(const struct frame *frame)
{
	return frame->ip_version == 4 ? AT_UDP4 : AT_UDP6;
}

static inline void vector_set(uint32_t *vector, int32_t bit)
{
	vector[bit / 32] |= 1u << bit % 32;
}

static inline bool is_send(uint32_t opcode)
{
	return opcode == OP_SEND || opcode == OP_SEND_LAST || opcode == OP_SEND_IMMEDIATE ||
	       opcode == OP_SEND_INVALIDATE;
}

static inline bool is_response(uint32_t opcode)
{
	return opcode == OP_READ_RESPONSE || opcode == OP_ATOMIC_RESPONSE;
}

static inline bool is_request(uint32_t opcode)
{
	return opcode == OP_READ || opcode == OP_READ_IMMEDIATE || opcode == OP_FETCH_ADD ||
	       opcode == OP_COMPARE_SWAP;
}

/* Stores the low `bytes` of `value`, most significant first. */
void put_big_endian(uint8_t *at, uint32_t bytes, uint64_t value);

/* Appends the mCRC to `length` bytes, and returns the new length. */
uint32_t datagram_seal(uint8_t *datagram, uint32_t length);

/* Writes a UDP payload, and returns its length. */
uint32_t packet_encode(uint8_t *datagram, const struct packet *packet, const uint8_t *payload);

void frame_wrap(struct frame *frame, const struct route *route, const uint8_t *datagram,
		uint32_t length);

/* Makes the IPv4 checksum right for the first `header_bytes`. Leaves IPv6 alone. */
void frame_set_checksum(struct frame *frame, uint32_t header_bytes);

void frame_insert(struct frame *frame, uint32_t at, const uint8_t *bytes, uint32_t length);

/* Puts a VLAN tag, unless it is zero, before any other. The offsets above then no longer hold. */
void frame_add_tag(struct frame *frame, uint32_t tag);
