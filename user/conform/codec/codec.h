/*
 * The packets of chapter 8, for the conformance kit. This shares nothing with include/proto, so
 * that one misreading of the specification cannot hide in both. It judges nothing: wrong packets
 * are encoded as they are given, and decoded as far as they go.
 */
#pragma once

#include "base/util.h"

#define CODEC_UDP_PORT 2766
#define CODEC_CRC_BYTES 4
#define CODEC_VECTOR_BYTES 32
#define CODEC_VECTOR_BITS 256
#define CODEC_MAX_VECTOR_BYTES 256

enum codec_opcode {
	CODEC_SEND = 0xc0,
	CODEC_SEND_IMMEDIATE = 0xc1,
	CODEC_WRITE_IMMEDIATE_LAST = 0xc2,
	CODEC_SEND_INVALIDATE = 0xc3,
	CODEC_SEND_LAST = 0xc4,
	CODEC_WRITE = 0xc6,
	CODEC_WRITE_IMMEDIATE = 0xc7,
	CODEC_READ = 0xcc,
	CODEC_READ_IMMEDIATE = 0xcd,
	CODEC_READ_RESPONSE = 0xcf,
	CODEC_RNR_CANCEL = 0xd0,
	CODEC_ACK = 0xd1,
	CODEC_ATOMIC_RESPONSE = 0xd2,
	CODEC_FETCH_ADD = 0xd4,
	CODEC_COMPARE_SWAP = 0xd5,
	CODEC_RELIABLE_CONTROL = 0xde,
	CODEC_CONTROL = 0xdf,
};

enum codec_status {
	CODEC_STATUS_ACK = 0x00,
	CODEC_STATUS_SACK = 0x01,
	CODEC_STATUS_HRNR = 0x20, /* plus the backoff code */
	CODEC_STATUS_BRNR = 0x40, /* likewise */
	CODEC_STATUS_NAK_FLOW = 0x60,
	CODEC_STATUS_NAK_INVALID = 0x61,
	CODEC_STATUS_NAK_ACCESS = 0x62,
	CODEC_STATUS_NAK_OPERATIONAL = 0x63,
};

#define CODEC_BACKOFF_MASK 0x1fu

enum codec_control_type {
	CODEC_ECHO_REQUEST,
	CODEC_ECHO_RESPONSE
};

/* Headers that never meet in a packet share a field where they mean the same by it. */
#define CODEC_FIELDS(X)                           \
	X(OPCODE, "opcode")                       \
	X(BASE_RESERVED, "base_reserved")         \
	X(VERSION, "version")                     \
	X(FLOW, "flow")                           \
	X(DEST_QP, "dest_qp")                     \
	X(SOURCE_QP, "source_qp")                 \
	X(FSN, "fsn")                             \
	X(UNA, "una")                             \
	X(TAG, "tag")                             \
	X(A, "a")                                 \
	X(R, "r")                                 \
	X(T, "t")                                 \
	X(DATA_RESERVED, "data_reserved")         \
	X(PAD, "pad")                             \
	X(POSN, "posn")                           \
	X(CSN, "csn")                             \
	X(MSN, "msn")                             \
	X(RATE, "rate")                           \
	X(TIMESTAMP, "timestamp")                 \
	X(ADDRESS, "address")                     \
	X(RKEY, "rkey")                           \
	X(LENGTH, "length")                       \
	X(IMMEDIATE, "immediate")                 \
	X(OPERAND, "operand")                     \
	X(COMPARE, "compare")                     \
	X(ORIGINAL, "original")                   \
	X(CE_RESERVED, "ce_reserved")             \
	X(CE, "ce")                               \
	X(CUMULATIVE, "cumulative")               \
	X(MAX, "max")                             \
	X(STATUS, "status")                       \
	X(STATUS_RESERVED, "status_reserved")     \
	X(CDMSN, "cdmsn")                         \
	X(PORTS, "ports")                         \
	X(RATE_RESERVED, "rate_reserved")         \
	X(ECHO, "echo")                           \
	X(FLOWS, "flows")                         \
	X(POSTED_CSN, "posted_csn")               \
	X(TYPE, "type")                           \
	X(ID, "id")                               \
	X(CONTROL_TIMESTAMP, "control_timestamp") \
	X(ECHO_TAG, "echo_tag")                   \
	X(ERROR_STATE, "error_state")             \
	X(ECHO_RESERVED, "echo_reserved")

enum codec_field {
#define X(id, name) FIELD_##id,
	CODEC_FIELDS(X)
#undef X
	CODEC_FIELD_COUNT
};

struct codec_vector {
	uint32_t length; /* bytes on the wire; 0 if absent */
	uint8_t bytes[CODEC_MAX_VECTOR_BYTES];
};

/* Zeroed, it needs only an opcode. The bytes that `payload` points to stay the caller's. */
struct codec_packet {
	uint64_t field[CODEC_FIELD_COUNT];
	struct codec_vector fsn_vector, rnr_vector;
	const uint8_t *payload; /* NULL encodes zeros */
	uint32_t payload_length;
	uint32_t padding_length; /* bytes appended, whatever the pad field says */
	uint8_t padding_byte;	 /* their value; decoded, the OR of them all */
	uint32_t crc_error;	 /* the mCRC on the wire XOR the right one */

	/* Only decoding sets these. */
	uint64_t decoded;	   /* a bit for each field that was there whole */
	uint32_t payload_captured; /* how much of `payload` can be read */
	bool is_short;		   /* the datagram has no room for its headers and mCRC */
	bool is_cut;		   /* the capture has only its beginning: the mCRC is unknown */
	bool has_excess_pad;	   /* the pad field is more than what follows the headers */
};

const char *codec_field_name(enum codec_field field);
bool codec_field_is_reserved(enum codec_field field);
/* These three return -1 for an unknown name. "hrnr" and "brnr" have backoff code 0. */
int codec_field_by_name(const char *name);
int codec_opcode_by_name(const char *name);
int codec_status_by_name(const char *name);
/* These two return NULL for a value that the specification does not define. */
const char *codec_opcode_name(uint64_t opcode);
const char *codec_status_name(uint64_t status);

/* The field's width under the packet's opcode and control type; 0 if it has no such field. */
uint32_t codec_field_bits(const struct codec_packet *packet, enum codec_field field);
uint32_t codec_header_bytes(const struct codec_packet *packet);

static inline bool codec_has(const struct codec_packet *packet, enum codec_field field)
{
	return packet->decoded >> field & 1;
}

/* Return -ENOENT if this packet has no such field, or -ERANGE if the value does not fit. */
int codec_set(struct codec_packet *packet, const char *name, uint64_t value);
int codec_get(const struct codec_packet *packet, const char *name, uint64_t *value);

/* Bit 0 is the cumulative FSN + 1. Bits past the vector's length read as zero. */
bool codec_vector_bit(const struct codec_vector *vector, uint32_t bit);
/* Leaves the length alone. `bit` is below 8 * CODEC_MAX_VECTOR_BYTES. */
void codec_vector_set(struct codec_vector *vector, uint32_t bit);

/* Pads the payload to a multiple of 4 bytes, and says so in the pad field. */
void codec_pad(struct codec_packet *packet);
uint32_t codec_crc(const uint8_t *bytes, size_t length);

/* Returns the UDP payload's length, or -EMSGSIZE. Values are cut to their fields' widths. */
int codec_encode(const struct codec_packet *packet, uint8_t *bytes, size_t size);
/* Decodes a UDP payload of `length` bytes, of which the first `captured` are at hand. */
void codec_decode(struct codec_packet *packet, const uint8_t *bytes, uint32_t captured,
		  uint32_t length);

#define CODEC_DESCRIPTION_SIZE 1024

/* One line, such as "ack flow=2 ... status=sack ... fsn_vector=104,110-112". Returns `text`. */
const char *codec_describe(const struct codec_packet *packet, char *text, size_t size);
