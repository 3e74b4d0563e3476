/* MetaRoCE 1.0 as it is on the wire (§8). */
#pragma once

#include "proto/compiler.h"

#define MRC_UDP_PORT 2766
#define MRC_FIRST_ENTROPY_PORT 49152 /* §7.1 */

#define MRC_MIN_MTU 1024
#define MRC_MAX_MTU 8192
#define MRC_MAX_MESSAGE_PACKETS 65536

#define MRC_ATOMIC_BYTES 8

#define MRC_CRC_BYTES 4
/* The CRC-32 of any UDP payload that ends in its own mCRC. */
#define MRC_CRC_RESIDUE 0x2144df1cu

#define MRC_TRANSPORT_MASK 0xe0
#define MRC_TRANSPORT 0xc0

enum mrc_opcode {
	MRC_OP_SEND = 0xc0,
	MRC_OP_SEND_IMMEDIATE = 0xc1,
	MRC_OP_WRITE_IMMEDIATE_LAST = 0xc2,
	MRC_OP_SEND_INVALIDATE = 0xc3,
	MRC_OP_SEND_LAST = 0xc4,
	MRC_OP_WRITE = 0xc6,
	MRC_OP_WRITE_IMMEDIATE = 0xc7,
	MRC_OP_READ = 0xcc,
	MRC_OP_READ_IMMEDIATE = 0xcd,
	MRC_OP_READ_RESPONSE = 0xcf,
	MRC_OP_RNR_CANCEL = 0xd0,
	MRC_OP_ACK = 0xd1,
	MRC_OP_ATOMIC_RESPONSE = 0xd2,
	MRC_OP_FETCH_ADD = 0xd4,
	MRC_OP_COMPARE_SWAP = 0xd5,
	MRC_OP_RELIABLE_CONTROL = 0xde,
	MRC_OP_CONTROL = 0xdf,
};

/* §8.5.6. An RNR status carries its backoff code in the low five bits. */
enum mrc_ack_status {
	MRC_ACK_IN_ORDER = 0x00,
	MRC_ACK_OUT_OF_ORDER = 0x01,
	MRC_ACK_HRNR = 0x20,
	MRC_ACK_BRNR = 0x40,
	MRC_NAK_FLOW = 0x60,
	MRC_NAK_INVALID = 0x61,
	MRC_NAK_ACCESS = 0x62,
	MRC_NAK_OPERATIONAL = 0x63,
};

#define MRC_ACK_CLASS_MASK 0xe0
#define MRC_ACK_BACKOFF_MASK 0x1f
#define MRC_MAX_BACKOFF_CODE 15
#define MRC_MAX_CE_COUNT 15

/* The flags byte of a METH; its low four bits count the padding. */
enum mrc_data_flag {
	MRC_FLAG_ACK_REQUEST = 0x80,
	MRC_FLAG_RETRANSMIT = 0x40,
	MRC_FLAG_TIMEOUT = 0x20,
};

#define MRC_FLAGS_MASK 0xe0
#define MRC_PAD_MASK 0x0f
#define MRC_MAX_UNDISCLOSED_PAD 3 /* §5.2.5 */
#define MRC_FLOW_MASK 0x0fff

/* Headers are aligned to four bytes only, so a 64-bit field is two words. */
struct mrc_be64 {
	mrc_be32 high;
	mrc_be32 low;
};

struct mrc_base_header {
	uint8_t opcode;
	uint8_t reserved;
	mrc_be16 version_flow;
	mrc_be32 dest_qp;
	mrc_be32 source_qp;
};

struct mrc_meth {
	mrc_be16 fsn;
	mrc_be16 una;
	uint8_t tag;
	uint8_t flags_pad;
	mrc_be16 posn;
	mrc_be16 csn;
	mrc_be16 msn;
	mrc_be32 rate;
	mrc_be32 timestamp;
};

struct mrc_reth {
	struct mrc_be64 address;
	mrc_be32 rkey;
	mrc_be32 length;
};

struct mrc_atomic_header {
	struct mrc_be64 address;
	mrc_be32 rkey;
	struct mrc_be64 operand;
	struct mrc_be64 compare;
};

struct mrc_saeth {
	uint8_t ce_count;
	uint8_t tag;
	mrc_be16 cumulative_fsn;
	mrc_be16 max_fsn;
	uint8_t status;
	uint8_t reserved;
	mrc_be16 cdmsn;
	mrc_be16 active_ports;
	mrc_be16 reserved2;
	mrc_be16 rate;
	mrc_be32 echo;
};

struct mrc_wire_vector {
	mrc_be32 word[8];
};

struct mrc_rnr_cancel_header {
	uint8_t flows;
	uint8_t tag;
	mrc_be16 posted_csn;
	mrc_be16 reserved;
	mrc_be16 rate;
};

struct mrc_control_header {
	mrc_be16 type;
	mrc_be16 identifier;
	mrc_be32 timestamp;
};

enum mrc_control_type {
	MRC_CONTROL_ECHO,
	MRC_CONTROL_ECHO_RESPONSE,
};

struct mrc_echo_header {
	uint8_t tag;
	uint8_t state; /* table 8.6 */
	mrc_be16 flows;
	mrc_be16 reserved;
	mrc_be16 active_ports;
};

/* The front of a UDP payload: room for every header that any opcode has. */
struct mrc_headers {
	struct mrc_base_header base;
	union {
		struct {
			struct mrc_meth meth;
			union {
				struct {
					struct mrc_reth reth;
					uint32_t immediate_after_reth;
				};
				uint32_t immediate;
				mrc_be32 invalidate_rkey;
				struct mrc_atomic_header atomic;
				struct mrc_be64 atomic_original;
			};
		};
		struct {
			struct mrc_saeth saeth;
			struct mrc_wire_vector delivered;
			struct mrc_wire_vector refused;
		};
		struct mrc_rnr_cancel_header rnr_cancel;
		struct {
			struct mrc_control_header control;
			struct mrc_echo_header echo;
		};
	};
};

_Static_assert(sizeof(struct mrc_base_header) == 12, "figure 8.1");
_Static_assert(sizeof(struct mrc_meth) == 20, "figure 8.2");
_Static_assert(sizeof(struct mrc_reth) == 16, "figure 8.3");
_Static_assert(sizeof(struct mrc_saeth) == 20, "figure 8.5");
_Static_assert(sizeof(struct mrc_wire_vector) == 32, "figure 8.5");
_Static_assert(sizeof(struct mrc_rnr_cancel_header) == 8, "figure 8.6");
_Static_assert(sizeof(struct mrc_control_header) == 8, "figure 8.7");
_Static_assert(sizeof(struct mrc_echo_header) == 8, "figure 8.8");
_Static_assert(sizeof(struct mrc_atomic_header) == 28, "figure 8.9");
_Static_assert(sizeof(struct mrc_headers) == 96, "a BRNR has the longest headers");

/* What a UDP payload adds to the QP MTU at most: the last packet of a Write with immediate. */
#define MRC_DATA_OVERHEAD 56
#define MRC_MIN_DATAGRAM 16
#define MRC_MAX_DATAGRAM (MRC_MAX_MTU + MRC_DATA_OVERHEAD + MRC_PAD_MASK)

/* The headers that follow the base header, in wire order. */
enum mrc_header_kind {
	MRC_HAS_METH = 1 << 0,
	MRC_HAS_RETH = 1 << 1,
	MRC_HAS_IMMEDIATE = 1 << 2,
	MRC_HAS_IETH = 1 << 3,
	MRC_HAS_ATOMIC = 1 << 4,
	MRC_HAS_ATOMIC_ORIGINAL = 1 << 5,
	MRC_HAS_SAETH = 1 << 6,
	MRC_HAS_RNR_CANCEL = 1 << 7,
	MRC_HAS_CONTROL = 1 << 8,
};

#define MRC_SIZE_IF(kinds, kind, type) ((kinds) & (kind) ? sizeof(type) : 0)
#define MRC_HEADER_BYTES(kinds)                                                               \
	(sizeof(struct mrc_base_header) + MRC_SIZE_IF(kinds, MRC_HAS_METH, struct mrc_meth) + \
	 MRC_SIZE_IF(kinds, MRC_HAS_RETH, struct mrc_reth) +                                  \
	 MRC_SIZE_IF(kinds, MRC_HAS_IMMEDIATE | MRC_HAS_IETH, uint32_t) +                     \
	 MRC_SIZE_IF(kinds, MRC_HAS_ATOMIC, struct mrc_atomic_header) +                       \
	 MRC_SIZE_IF(kinds, MRC_HAS_ATOMIC_ORIGINAL, struct mrc_be64) +                       \
	 MRC_SIZE_IF(kinds, MRC_HAS_SAETH, struct mrc_saeth) +                                \
	 MRC_SIZE_IF(kinds, MRC_HAS_RNR_CANCEL, struct mrc_rnr_cancel_header) +               \
	 MRC_SIZE_IF(kinds, MRC_HAS_CONTROL, struct mrc_control_header))
#define MRC_LAYOUT(opcode, kinds) [(opcode)-MRC_TRANSPORT] = {kinds, MRC_HEADER_BYTES(kinds)}

struct mrc_layout {
	uint16_t headers; /* enum mrc_header_kind; none for an undefined opcode */
	uint16_t header_bytes;
};

/* Table 8.1. */
static const struct mrc_layout mrc_layouts[32] = {
	MRC_LAYOUT(MRC_OP_SEND, MRC_HAS_METH),
	MRC_LAYOUT(MRC_OP_SEND_IMMEDIATE, MRC_HAS_METH | MRC_HAS_IMMEDIATE),
	MRC_LAYOUT(MRC_OP_WRITE_IMMEDIATE_LAST, MRC_HAS_METH | MRC_HAS_RETH | MRC_HAS_IMMEDIATE),
	MRC_LAYOUT(MRC_OP_SEND_INVALIDATE, MRC_HAS_METH | MRC_HAS_IETH),
	MRC_LAYOUT(MRC_OP_SEND_LAST, MRC_HAS_METH),
	MRC_LAYOUT(MRC_OP_WRITE, MRC_HAS_METH | MRC_HAS_RETH),
	MRC_LAYOUT(MRC_OP_WRITE_IMMEDIATE, MRC_HAS_METH | MRC_HAS_RETH),
	MRC_LAYOUT(MRC_OP_READ, MRC_HAS_METH | MRC_HAS_RETH),
	MRC_LAYOUT(MRC_OP_READ_IMMEDIATE, MRC_HAS_METH | MRC_HAS_RETH | MRC_HAS_IMMEDIATE),
	MRC_LAYOUT(MRC_OP_READ_RESPONSE, MRC_HAS_METH),
	MRC_LAYOUT(MRC_OP_RNR_CANCEL, MRC_HAS_RNR_CANCEL),
	MRC_LAYOUT(MRC_OP_ACK, MRC_HAS_SAETH),
	MRC_LAYOUT(MRC_OP_ATOMIC_RESPONSE, MRC_HAS_METH | MRC_HAS_ATOMIC_ORIGINAL),
	MRC_LAYOUT(MRC_OP_FETCH_ADD, MRC_HAS_METH | MRC_HAS_ATOMIC),
	MRC_LAYOUT(MRC_OP_COMPARE_SWAP, MRC_HAS_METH | MRC_HAS_ATOMIC),
	MRC_LAYOUT(MRC_OP_RELIABLE_CONTROL, MRC_HAS_METH | MRC_HAS_CONTROL),
	MRC_LAYOUT(MRC_OP_CONTROL, MRC_HAS_CONTROL),
};

MRC_INLINE struct mrc_layout mrc_layout_of(uint64_t opcode)
{
	struct mrc_layout layout = {0, sizeof(struct mrc_base_header)};

	if ((opcode & MRC_TRANSPORT_MASK) != MRC_TRANSPORT)
		return layout;
	MRC_OPAQUE(opcode);
	return mrc_layouts[opcode % 32].headers ? mrc_layouts[opcode % 32] : layout;
}

/* A set of opcodes is a word with these bits. */
#define MRC_OPCODE_BIT(opcode) (1u << (opcode) % 32)

MRC_INLINE bool mrc_is_send(uint32_t opcode)
{
	return MRC_OPCODE_BIT(opcode) &
	       (MRC_OPCODE_BIT(MRC_OP_SEND) | MRC_OPCODE_BIT(MRC_OP_SEND_LAST) |
		MRC_OPCODE_BIT(MRC_OP_SEND_IMMEDIATE) | MRC_OPCODE_BIT(MRC_OP_SEND_INVALIDATE));
}

MRC_INLINE bool mrc_is_write(uint32_t opcode)
{
	return MRC_OPCODE_BIT(opcode) &
	       (MRC_OPCODE_BIT(MRC_OP_WRITE) | MRC_OPCODE_BIT(MRC_OP_WRITE_IMMEDIATE) |
		MRC_OPCODE_BIT(MRC_OP_WRITE_IMMEDIATE_LAST));
}

MRC_INLINE bool mrc_is_read(uint32_t opcode)
{
	return opcode == MRC_OP_READ || opcode == MRC_OP_READ_IMMEDIATE;
}

MRC_INLINE bool mrc_is_atomic(uint32_t opcode)
{
	return opcode == MRC_OP_FETCH_ADD || opcode == MRC_OP_COMPARE_SWAP;
}

MRC_INLINE bool mrc_is_response(uint32_t opcode)
{
	return opcode == MRC_OP_READ_RESPONSE || opcode == MRC_OP_ATOMIC_RESPONSE;
}

MRC_INLINE bool mrc_takes_receive(uint32_t opcode)
{
	return mrc_is_send(opcode) ||
	       MRC_OPCODE_BIT(opcode) & (MRC_OPCODE_BIT(MRC_OP_WRITE_IMMEDIATE) |
					 MRC_OPCODE_BIT(MRC_OP_WRITE_IMMEDIATE_LAST) |
					 MRC_OPCODE_BIT(MRC_OP_READ_IMMEDIATE));
}

/* Table 8.4. Reserved codes get the longest backoff. */
MRC_INLINE uint64_t mrc_backoff_ns(uint32_t code)
{
	return code ? (uint64_t)5000 << mrc_min(code, MRC_MAX_BACKOFF_CODE) : 0;
}
