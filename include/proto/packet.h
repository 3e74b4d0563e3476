/* A packet's fields in host order, and their conversion from and to the wire (§8). */
#pragma once

#include "proto/bits.h"
#include "proto/wire.h"

struct mrc_data_fields {
	uint16_t fsn;
	uint16_t una;
	uint16_t posn;
	uint16_t csn;
	uint16_t msn;
	uint8_t tag;
	uint8_t flags; /* enum mrc_data_flag */
	uint32_t pad;
	uint32_t rate_gbps;
	uint32_t timestamp;
	uint64_t address;
	uint32_t rkey;	    /* of the RETH, atomic header or IETH */
	uint32_t length;    /* of the whole message */
	uint32_t immediate; /* the wire's four bytes, not swapped (§8.4) */
	uint64_t operand;   /* swap or add; in a response, the original value */
	uint64_t compare;
};

struct mrc_ack_fields {
	uint8_t status; /* enum mrc_ack_status */
	uint8_t ce_count;
	uint8_t tag;
	uint16_t cumulative_fsn;
	uint16_t max_fsn;
	uint16_t cdmsn;
	uint16_t active_ports;
	uint16_t rate_gbps;
	uint32_t echo;
	/* Bit 0 is cumulative_fsn + 1. Bits that were not on the wire are zero. */
	struct mrc_bits delivered;
	struct mrc_bits refused;
};

struct mrc_rnr_cancel_fields {
	uint8_t flows;
	uint8_t tag;
	uint16_t posted_csn;
	uint16_t rate_gbps;
};

struct mrc_packet {
	uint8_t opcode; /* enum mrc_opcode */
	uint8_t version;
	uint16_t flow;
	uint32_t dest_qp;
	uint32_t source_qp;
	struct mrc_layout layout;
	uint32_t payload_length; /* without padding */
	union {
		struct mrc_data_fields data;
		struct mrc_ack_fields ack;
		struct mrc_rnr_cancel_fields rnr_cancel;
	};
};

MRC_INLINE bool mrc_is_brnr(uint32_t status)
{
	return (status & MRC_ACK_CLASS_MASK) == MRC_ACK_BRNR;
}

MRC_INLINE bool mrc_is_hrnr(uint32_t status)
{
	return (status & MRC_ACK_CLASS_MASK) == MRC_ACK_HRNR;
}

/* Whether an acknowledgment reports a flow's state, rather than naming one packet (table 8.5). */
MRC_INLINE bool mrc_reports_flow(uint32_t status)
{
	return status <= MRC_ACK_OUT_OF_ORDER || mrc_is_brnr(status);
}

MRC_INLINE uint64_t mrc_get64(const struct mrc_be64 *field)
{
	return (uint64_t)mrc_swap32(field->high) << 32 | mrc_swap32(field->low);
}

MRC_INLINE void mrc_put64(struct mrc_be64 *field, uint64_t value)
{
	field->high = mrc_swap32((uint32_t)(value >> 32));
	field->low = mrc_swap32((uint32_t)value);
}

/* Reads a vector of which `bytes` were on the wire; a word that is cut short counts as absent. */
MRC_INLINE void mrc_get_vector(struct mrc_bits *bits, const struct mrc_wire_vector *vector,
			       uint32_t bytes)
{
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++)
		bits->word[i] = (uint64_t)mrc_swap32(vector->word[2 * i + 1]) << 32 |
				mrc_swap32(vector->word[2 * i]);
	mrc_bits_keep_below(bits, bytes / 4 * 32);
}

MRC_INLINE void mrc_put_vector(struct mrc_wire_vector *vector, const struct mrc_bits *bits)
{
	for (uint32_t i = 0; i < MRC_WINDOW_WORDS; i++) {
		vector->word[2 * i] = mrc_swap32((uint32_t)bits->word[i]);
		vector->word[2 * i + 1] = mrc_swap32((uint32_t)(bits->word[i] >> 32));
	}
}

MRC_INLINE void mrc_decode_data(struct mrc_data_fields *data, const struct mrc_headers *wire,
				uint32_t headers)
{
	*data = (struct mrc_data_fields){
		.fsn = mrc_swap16(wire->meth.fsn),
		.una = mrc_swap16(wire->meth.una),
		.posn = mrc_swap16(wire->meth.posn),
		.csn = mrc_swap16(wire->meth.csn),
		.msn = mrc_swap16(wire->meth.msn),
		.tag = wire->meth.tag,
		.flags = wire->meth.flags_pad & MRC_FLAGS_MASK,
		.pad = wire->meth.flags_pad & MRC_PAD_MASK,
		.rate_gbps = mrc_swap32(wire->meth.rate),
		.timestamp = mrc_swap32(wire->meth.timestamp),
	};
	if (headers & MRC_HAS_RETH) {
		data->address = mrc_get64(&wire->reth.address);
		data->rkey = mrc_swap32(wire->reth.rkey);
		data->length = mrc_swap32(wire->reth.length);
		if (headers & MRC_HAS_IMMEDIATE)
			data->immediate = wire->immediate_after_reth;
	} else if (headers & MRC_HAS_IMMEDIATE) {
		data->immediate = wire->immediate;
	} else if (headers & MRC_HAS_IETH) {
		data->rkey = mrc_swap32(wire->invalidate_rkey);
	} else if (headers & MRC_HAS_ATOMIC) {
		data->address = mrc_get64(&wire->atomic.address);
		data->rkey = mrc_swap32(wire->atomic.rkey);
		data->operand = mrc_get64(&wire->atomic.operand);
		data->compare = mrc_get64(&wire->atomic.compare);
	} else if (headers & MRC_HAS_ATOMIC_ORIGINAL) {
		data->operand = mrc_get64(&wire->atomic_original);
	}
}

/* Takes only the vectors that the status calls for, and only as far as they were sent (§8.5). */
MRC_INLINE void mrc_decode_ack(struct mrc_ack_fields *ack, const struct mrc_headers *wire,
			       uint32_t vector_bytes)
{
	*ack = (struct mrc_ack_fields){
		.status = wire->saeth.status,
		.ce_count = wire->saeth.ce_count & MRC_MAX_CE_COUNT,
		.tag = wire->saeth.tag,
		.cumulative_fsn = mrc_swap16(wire->saeth.cumulative_fsn),
		.max_fsn = mrc_swap16(wire->saeth.max_fsn),
		.cdmsn = mrc_swap16(wire->saeth.cdmsn),
		.active_ports = mrc_swap16(wire->saeth.active_ports),
		.rate_gbps = mrc_swap16(wire->saeth.rate),
		.echo = mrc_swap32(wire->saeth.echo),
	};
	if (ack->status == MRC_ACK_OUT_OF_ORDER) {
		mrc_get_vector(&ack->delivered, &wire->delivered, vector_bytes);
	} else if (mrc_is_brnr(ack->status) && vector_bytes >= sizeof(wire->delivered)) {
		mrc_get_vector(&ack->delivered, &wire->delivered, vector_bytes);
		mrc_get_vector(&ack->refused, &wire->refused,
			       vector_bytes - (uint32_t)sizeof(wire->delivered));
	}
}

/*
 * Decodes a UDP payload of `length` bytes, mCRC included, that begins with `wire`. Returns false if
 * it is too short for its opcode and its padding.
 */
MRC_STEP int mrc_decode(struct mrc_packet *packet, const struct mrc_headers *wire, uint32_t length)
{
	if (MRC_MISSING(packet) || MRC_MISSING(wire))
		return false;

	struct mrc_layout layout = mrc_layout_of(wire->base.opcode);
	uint16_t version_flow = mrc_swap16(wire->base.version_flow);

	if (length < (uint32_t)layout.header_bytes + MRC_CRC_BYTES)
		return false;
	packet->opcode = wire->base.opcode;
	packet->version = (uint8_t)(version_flow >> 12);
	packet->flow = version_flow & MRC_FLOW_MASK;
	packet->dest_qp = mrc_swap32(wire->base.dest_qp);
	packet->source_qp = mrc_swap32(wire->base.source_qp);
	packet->layout = layout;
	packet->payload_length = length - layout.header_bytes - MRC_CRC_BYTES;

	if (layout.headers & MRC_HAS_METH) {
		mrc_decode_data(&packet->data, wire, layout.headers);
		if (packet->data.pad > packet->payload_length)
			return false;
		packet->payload_length -= packet->data.pad;
	} else if (layout.headers & MRC_HAS_SAETH) {
		mrc_decode_ack(&packet->ack, wire, packet->payload_length);
	} else if (layout.headers & MRC_HAS_RNR_CANCEL) {
		packet->rnr_cancel = (struct mrc_rnr_cancel_fields){
			.flows = wire->rnr_cancel.flows,
			.tag = wire->rnr_cancel.tag,
			.posted_csn = mrc_swap16(wire->rnr_cancel.posted_csn),
			.rate_gbps = mrc_swap16(wire->rnr_cancel.rate),
		};
	}
	return true;
}

MRC_INLINE void mrc_encode_base(struct mrc_headers *wire, const struct mrc_packet *packet)
{
	wire->base = (struct mrc_base_header){
		.opcode = packet->opcode,
		.version_flow = mrc_swap16(packet->flow),
		.dest_qp = mrc_swap32(packet->dest_qp),
		.source_qp = mrc_swap32(packet->source_qp),
	};
}

/* Writes the headers of a data packet, and returns their length. */
MRC_INLINE uint32_t mrc_encode_data(struct mrc_headers *wire, const struct mrc_packet *packet)
{
	const struct mrc_data_fields *data = &packet->data;
	struct mrc_layout layout = mrc_layout_of(packet->opcode);

	mrc_encode_base(wire, packet);
	wire->meth = (struct mrc_meth){
		.fsn = mrc_swap16(data->fsn),
		.una = mrc_swap16(data->una),
		.tag = data->tag,
		.flags_pad = (uint8_t)(data->flags | data->pad),
		.posn = mrc_swap16(data->posn),
		.csn = mrc_swap16(data->csn),
		.msn = mrc_swap16(data->msn),
		.rate = mrc_swap32(data->rate_gbps),
		.timestamp = mrc_swap32(data->timestamp),
	};
	if (layout.headers & MRC_HAS_RETH) {
		mrc_put64(&wire->reth.address, data->address);
		wire->reth.rkey = mrc_swap32(data->rkey);
		wire->reth.length = mrc_swap32(data->length);
		if (layout.headers & MRC_HAS_IMMEDIATE)
			wire->immediate_after_reth = data->immediate;
	} else if (layout.headers & MRC_HAS_IMMEDIATE) {
		wire->immediate = data->immediate;
	} else if (layout.headers & MRC_HAS_IETH) {
		wire->invalidate_rkey = mrc_swap32(data->rkey);
	} else if (layout.headers & MRC_HAS_ATOMIC) {
		mrc_put64(&wire->atomic.address, data->address);
		wire->atomic.rkey = mrc_swap32(data->rkey);
		mrc_put64(&wire->atomic.operand, data->operand);
		mrc_put64(&wire->atomic.compare, data->compare);
	} else if (layout.headers & MRC_HAS_ATOMIC_ORIGINAL) {
		mrc_put64(&wire->atomic_original, data->operand);
	}
	return layout.header_bytes;
}

MRC_INLINE uint32_t mrc_encode_rnr_cancel(struct mrc_headers *wire, const struct mrc_packet *packet)
{
	mrc_encode_base(wire, packet);
	wire->rnr_cancel = (struct mrc_rnr_cancel_header){
		.flows = packet->rnr_cancel.flows,
		.tag = packet->rnr_cancel.tag,
		.posted_csn = mrc_swap16(packet->rnr_cancel.posted_csn),
		.rate = mrc_swap16(packet->rnr_cancel.rate_gbps),
	};
	return MRC_HEADER_BYTES(MRC_HAS_RNR_CANCEL);
}

/* Writes an acknowledgment with the whole vectors that its status calls for; returns its length. */
MRC_INLINE uint32_t mrc_encode_ack(struct mrc_headers *wire, const struct mrc_packet *packet)
{
	const struct mrc_ack_fields *ack = &packet->ack;

	mrc_encode_base(wire, packet);
	wire->saeth = (struct mrc_saeth){
		.ce_count = ack->ce_count,
		.tag = ack->tag,
		.cumulative_fsn = mrc_swap16(ack->cumulative_fsn),
		.max_fsn = mrc_swap16(ack->max_fsn),
		.status = ack->status,
		.cdmsn = mrc_swap16(ack->cdmsn),
		.active_ports = mrc_swap16(ack->active_ports),
		.rate = mrc_swap16(ack->rate_gbps),
		.echo = mrc_swap32(ack->echo),
	};
	if (ack->status != MRC_ACK_OUT_OF_ORDER && !mrc_is_brnr(ack->status))
		return offsetof(struct mrc_headers, delivered);
	mrc_put_vector(&wire->delivered, &ack->delivered);
	if (ack->status == MRC_ACK_OUT_OF_ORDER)
		return offsetof(struct mrc_headers, refused);
	mrc_put_vector(&wire->refused, &ack->refused);
	return sizeof(*wire);
}
