#include "conform/capture/pcapng.h"

#include <inttypes.h>
#include <pcap/dlt.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "conform/capture/cache.h"

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define BLOCK_FRAMING 12 /* the type, and the length before and after the body */
#define LARGEST_BLOCK (16 * MIB)
#define LINKTYPE_RAW 101 /* the one supported link type whose DLT_ value differs */

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_OBSOLETE_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_ENHANCED_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
};

enum option_code {
	OPTION_END = 0,
	OPTION_TSRESOL = 9,
	OPTION_TSOFFSET = 14,
};

struct pcapng_interface {
	int link_type;
	uint32_t snap_length; /* 0 if it has none */
	uint64_t ticks_per_second;
	uint64_t offset; /* seconds, in two's complement */
};

static int damaged(const struct pcapng *reader, const char *why)
{
	if (!reader->has_section)
		return FAIL(EINVAL, "%s is not a pcap or pcapng file: %s", reader->name, why);
	return FAIL(EINVAL, "%s is damaged after frame %" PRIu64 ": %s", reader->name,
		    reader->frames, why);
}

static uint64_t number_at(const struct pcapng *reader, const uint8_t *bytes, uint32_t size)
{
	uint64_t number = 0;

	for (uint32_t i = 0; i < size; i++)
		number = number << 8 | bytes[reader->is_big_endian ? i : size - 1 - i];
	return number;
}

static uint32_t field_at(const struct pcapng *reader, uint32_t at, uint32_t size)
{
	return (uint32_t)number_at(reader, reader->body + at, size);
}

static int end_file(struct pcapng *reader, bool is_in_block)
{
	if (ferror(reader->file))
		return FAIL_ERRNO("cannot read %s", reader->name);
	if (!reader->has_section)
		return damaged(reader, "it ends within its first block");
	reader->ends_early = is_in_block;
	return 0;
}

/* Returns 1, or 0 at the end of the file. */
static int read_block(struct pcapng *reader)
{
	/* No block is shorter, and a section's byte order is needed to read its length. */
	uint8_t start[BLOCK_FRAMING];
	size_t count = fread(start, 1, sizeof(start), reader->file);

	if (count < sizeof(start))
		return end_file(reader, count);
	reader->type = (uint32_t)number_at(reader, start, 4);
	if (reader->type == BLOCK_SECTION) {
		reader->is_big_endian = start[8] == BYTE_ORDER_MAGIC >> 24;
		if (number_at(reader, start + 8, 4) != BYTE_ORDER_MAGIC)
			return damaged(reader, "a section header has no byte order");
	} else if (!reader->has_section) {
		return damaged(reader, "unknown file format");
	}

	uint32_t total = (uint32_t)number_at(reader, start + 4, 4);

	if (total < BLOCK_FRAMING || total % 4 || total > LARGEST_BLOCK)
		return damaged(reader, "a block's length is unaligned, too small or over 16 MiB");
	reader->length = total - BLOCK_FRAMING;
	free(reader->body);
	reader->body = memcpy(capture_allocate(1, reader->length + 4), start + 8, 4);
	if (fread(reader->body + 4, 1, reader->length, reader->file) < reader->length)
		return end_file(reader, true);
	if (field_at(reader, reader->length, 4) != total)
		return damaged(reader, "a block's two lengths differ");
	return 1;
}

static int take_section(struct pcapng *reader)
{
	if (reader->length < 16)
		return damaged(reader, "a section header is too short");
	if (field_at(reader, 4, 2) != 1)
		return damaged(reader, "a section's major version is not 1");
	reader->has_section = true;
	reader->interface_count = 0;
	return 0;
}

/* Returns 0 if they do not fit 64 bits. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1, base = resolution & 0x80 ? 2 : 10;

	for (int i = 0; i < (resolution & 0x7f); i++) {
		if (__builtin_mul_overflow(ticks, base, &ticks))
			return 0;
	}
	return ticks;
}

static int take_options(const struct pcapng *reader, uint32_t at,
			struct pcapng_interface *interface)
{
	while (at < reader->length && field_at(reader, at, 2) != OPTION_END) {
		uint32_t code = field_at(reader, at, 2), size = field_at(reader, at + 2, 2);

		at += 4;
		if (size > reader->length - at || (code == OPTION_TSRESOL && size != 1) ||
		    (code == OPTION_TSOFFSET && size != 8))
			return damaged(reader, "an interface's option has a wrong length");
		if (code == OPTION_TSRESOL)
			interface->ticks_per_second = ticks_per_second(reader->body[at]);
		else if (code == OPTION_TSOFFSET)
			interface->offset = number_at(reader, reader->body + at, 8);
		at += size + -size % 4;
	}
	if (!interface->ticks_per_second)
		return damaged(reader, "an interface's time resolution is too fine");
	return 0;
}

static struct pcapng_interface *add_interface(struct pcapng *reader)
{
	struct pcapng_interface *old = reader->interfaces;

	if (reader->interface_count == reader->interface_room) {
		reader->interface_room = 2 * reader->interface_room + 1;
		reader->interfaces = capture_allocate(reader->interface_room, sizeof(*old));
		if (old)
			memcpy(reader->interfaces, old, reader->interface_count * sizeof(*old));
		free(old);
	}
	return &reader->interfaces[reader->interface_count++];
}

static int take_interface(struct pcapng *reader)
{
	if (reader->length < 8)
		return damaged(reader, "an interface's block is too short");

	struct pcapng_interface *interface = add_interface(reader);
	int link_type = (int)field_at(reader, 0, 2);

	*interface = (struct pcapng_interface){
		.link_type = link_type == LINKTYPE_RAW ? DLT_RAW : link_type,
		.snap_length = field_at(reader, 4, 4),
		.ticks_per_second = SECOND / MICROSECOND,
	};
	return take_options(reader, 8, interface);
}

static uint64_t time_of(const struct pcapng *reader, const struct pcapng_interface *interface)
{
	unsigned __int128 ticks = (uint64_t)field_at(reader, 4, 4) << 32 | field_at(reader, 8, 4);

	return (uint64_t)(ticks * SECOND / interface->ticks_per_second) +
	       interface->offset * SECOND;
}

/* Returns 1. In all three kinds of block, the length on the wire comes last before the frame. */
static int take_packet(struct pcapng *reader, struct pcapng_frame *frame)
{
	bool is_simple = reader->type == BLOCK_SIMPLE_PACKET;
	uint32_t header = is_simple ? 4 : 20;

	if (reader->length < header)
		return damaged(reader, "a packet's block is too short");

	uint32_t id_bytes = reader->type == BLOCK_OBSOLETE_PACKET ? 2 : 4;
	uint32_t id = is_simple ? 0 : field_at(reader, 0, id_bytes);

	if (id >= reader->interface_count)
		return damaged(reader, "a packet's interface has not been described");

	const struct pcapng_interface *interface = &reader->interfaces[id];
	uint32_t length = field_at(reader, header - 4, 4), captured = length;

	if (!is_simple) {
		captured = field_at(reader, 12, 4);
		reader->time = time_of(reader, interface);
	} else if (interface->snap_length) {
		captured = MIN(length, interface->snap_length);
	}
	if (captured > reader->length - header)
		return damaged(reader, "a packet is longer than its block");
	*frame = (struct pcapng_frame){interface->link_type, reader->time, reader->body + header,
				       captured, length};
	reader->frames++;
	return 1;
}

/* Returns whether the block has a frame. */
static int take_block(struct pcapng *reader, struct pcapng_frame *frame)
{
	switch (reader->type) {
	case BLOCK_SECTION:
		return take_section(reader);
	case BLOCK_INTERFACE:
		return take_interface(reader);
	case BLOCK_OBSOLETE_PACKET:
	case BLOCK_SIMPLE_PACKET:
	case BLOCK_ENHANCED_PACKET:
		return take_packet(reader, frame);
	default:
		return 0;
	}
}

int pcapng_next(struct pcapng *reader, struct pcapng_frame *frame)
{
	int result;

	while ((result = read_block(reader)) > 0) {
		result = take_block(reader, frame);
		if (result)
			break;
	}
	return result;
}

void pcapng_free(struct pcapng *reader)
{
	free(reader->interfaces);
	free(reader->body);
}
