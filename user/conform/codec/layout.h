/* Which fields a packet has, in the order of the wire. */
#pragma once

#include "conform/codec/codec.h"

struct codec_slot {
	enum codec_field field;
	uint32_t bits;
	uint32_t offset; /* in bits, from the start of the base header */
};

struct codec_layout {
	struct codec_slot slots[CODEC_FIELD_COUNT];
	uint32_t count;
	uint32_t bytes;
};

/* An undefined opcode has only the base header. */
void codec_lay_out(const struct codec_packet *packet, struct codec_layout *layout);
