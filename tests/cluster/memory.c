#include "memory.h"

#include <string.h>

#include "../sim/draw.h"
#include "../sim/scratch.h"
#include "options.h"

#define PIECE_BYTES (16 * GIB)
#define SOURCE_ADDRESS 0x7f0000000000
#define SOURCE_OFFSETS (64 * KIB)

static uint8_t *piece;
static uint64_t used;
static uint64_t source;
static uint64_t target;

static uint64_t take(uint64_t bytes)
{
	uint64_t offset = used;

	used += roundup(bytes, (uint64_t)MRC_CACHE_LINE);
	CHECK(used <= PIECE_BYTES, "the queues do not fit in memory; lower --depth");
	return offset;
}

void memory_init(void)
{
	piece = scratch_mapping(PIECE_BYTES);
	source = take(options.message + SOURCE_OFFSETS);
	target = take(options.message);
	/* No byte is zero, which is what the target holds between packets. */
	for (uint64_t i = 0; i < options.message + SOURCE_OFFSETS; i++)
		piece[source + i] = (uint8_t)(1 + draw_scramble(i) % UINT8_MAX);
}

void memory_register(struct tables *tables)
{
	tables->pieces[0] = piece;
	*tables_region(tables, MEMORY_SOURCE_KEY) = (struct mrc_region){
		.key = MEMORY_SOURCE_KEY,
		.domain = MEMORY_DOMAIN,
		.address = SOURCE_ADDRESS,
		.length = options.message + SOURCE_OFFSETS,
		.offset = source,
	};
	*tables_region(tables, MEMORY_TARGET_KEY) = (struct mrc_region){
		.key = MEMORY_TARGET_KEY,
		.access = MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE,
		.domain = MEMORY_DOMAIN,
		.address = MEMORY_TARGET_ADDRESS,
		.length = options.message,
		.offset = target,
	};
}

struct queue memory_take_queue(uint32_t depth, uint32_t entry_bytes)
{
	struct mrc_ring ring = {.depth = round_up_to_power_of_two(depth),
				.entry_bytes = entry_bytes};

	ring.offset = take(mrc_ring_bytes(ring.depth, entry_bytes));
	return (struct queue){.ring = ring,
			      .header = (struct mrc_ring_header *)(piece + ring.offset)};
}

static uint64_t offset_of(uint64_t name)
{
	return draw_scramble(name) % SOURCE_OFFSETS;
}

struct mrc_segment memory_source(uint64_t name, uint32_t length)
{
	return (struct mrc_segment){SOURCE_ADDRESS + offset_of(name), length, MEMORY_SOURCE_KEY};
}

bool memory_take_target(uint64_t name, uint32_t offset, uint32_t length)
{
	uint8_t *landed = piece + target + offset;
	bool is_exact = !memcmp(landed, piece + source + offset_of(name) + offset, length);

	memset(landed, 0, length);
	return is_exact;
}
