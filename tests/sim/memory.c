#include "memory.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <string.h>

#include "draw.h"
#include "report.h"
#include "scratch.h"

#define ARENA_BYTES GIB
#define MAPPED_BASE 0x7f0000000000
#define ORDINARY_BASE 0x550000000000
#define GUARD_BYTES 16
#define MAX_MISALIGNMENT 15
#define POISON 0xa5
#define DATA_OFFSETS (64 * KIB)
#define QUIESCE_INTERVAL (2 * MICROSECOND)

#define USUAL_ACCESS                                                                 \
	(MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE | MRC_ACCESS_REMOTE_READ | \
	 MRC_ACCESS_REMOTE_ATOMIC)

static uint8_t all_data[BUFFER_MAX_LENGTH + DATA_OFFSETS];

void memory_prepare_data(void)
{
	draw_seed(0);
	for (size_t i = 0; i < sizeof(all_data); i++)
		all_data[i] = (uint8_t)(POISON + draw_between(1, UINT8_MAX));
}

const uint8_t *memory_draw_data(void)
{
	return all_data + draw_below(DATA_OFFSETS);
}

static struct mrc_region *region_of(const struct memory *memory, uint32_t key)
{
	return tables_region(memory->process.host->tables, key);
}

static uint64_t base_of(bool is_ordinary)
{
	return is_ordinary ? ORDINARY_BASE : MAPPED_BASE;
}

static uint32_t add_region(struct memory *memory, bool is_ordinary, uint64_t address,
			   uint64_t length, uint32_t access)
{
	uint32_t key;

	do
		key = (uint32_t)draw_bits();
	while (!key || region_of(memory, key)->key);
	*region_of(memory, key) = (struct mrc_region){
		.key = key,
		.access = access,
		.domain = memory->domain,
		.piece = is_ordinary ? MRC_ORDINARY : memory->process.number,
		.address = address,
		.length = length,
		.offset = is_ordinary ? address : address - MAPPED_BASE,
	};
	return key;
}

static uint8_t *reach(struct process *process, uint64_t address, uint32_t length)
{
	const struct arena *arena = &CONTAINER_OF(process, struct memory, process)->arenas[true];
	uint64_t offset = address - ORDINARY_BASE;

	if (offset >= ARENA_BYTES && offset < 2 * ARENA_BYTES)
		return NULL;
	CHECK(offset < arena->used && offset + length <= arena->used,
	      "a copy names %#" PRIx64 ", which is in no buffer", address);
	return arena->start + offset;
}

void memory_init(struct memory *memory, struct host *host, uint32_t ordinary_percent)
{
	memory->arenas[false].start = scratch_mapping(ARENA_BYTES);
	memory->arenas[true].start = scratch_mapping(ARENA_BYTES);
	memory->process.reach = reach;
	host_add_process(host, &memory->process, memory->arenas[false].start);
	memory->domain = memory->process.number + 1;
	memory->ordinary_percent = ordinary_percent;
	for (uint32_t i = 0; i < ARRAY_LENGTH(memory->arenas); i++)
		memory->arenas[i].key =
			add_region(memory, i, base_of(i), ARENA_BYTES, USUAL_ACCESS);
}

static uint8_t *take(struct arena *arena, uint64_t bytes)
{
	uint8_t *start = arena->start + arena->used;

	arena->used += roundup(bytes, (uint64_t)MRC_CACHE_LINE);
	CHECK(arena->used <= ARENA_BYTES, "a client is out of memory");
	return start;
}

struct mrc_ring memory_take_ring(struct memory *memory, uint32_t depth, uint32_t entry_bytes)
{
	struct arena *arena = &memory->arenas[false];
	struct mrc_ring ring = {arena->used, memory->process.number, depth, entry_bytes};
	uint64_t bytes = mrc_ring_bytes(depth, entry_bytes);

	memset(take(arena, bytes), 0, bytes);
	return ring;
}

static bool is_poison(const uint8_t *bytes, uint32_t length)
{
	return !length || (bytes[0] == POISON && !memcmp(bytes, bytes + 1, length - 1));
}

static uint32_t crc_of(const struct buffer *buffer)
{
	return crc32_gzip_refl(0, buffer->bytes, buffer->segment.length);
}

static void check(const struct buffer *buffer)
{
	uint64_t address = buffer->segment.address;
	uint32_t length = buffer->segment.length;

	CHECK(is_poison(buffer->bytes - GUARD_BYTES, GUARD_BYTES) &&
		      is_poison(buffer->bytes + length, GUARD_BYTES),
	      "a guard of the buffer at %#" PRIx64 " was written", address);
	if (buffer->is_released)
		CHECK(is_poison(buffer->bytes, length),
		      "the buffer at %#" PRIx64 " was written after its completion", address);
	else if (buffer->is_sealed)
		CHECK(crc_of(buffer) == buffer->seal,
		      "the buffer at %#" PRIx64 " was written after its key had gone", address);
}

static void remove_own_region(struct buffer *buffer)
{
	if (buffer->own_key)
		*region_of(buffer->memory, buffer->own_key) = (struct mrc_region){0};
	buffer->own_key = 0;
}

void memory_free(struct memory *memory)
{
	for (struct buffer *buffer = memory->newest; buffer; buffer = buffer->older) {
		check(buffer);
		remove_own_region(buffer);
	}
	for (uint32_t i = 0; i < ARRAY_LENGTH(memory->arenas); i++)
		*region_of(memory, memory->arenas[i].key) = (struct mrc_region){0};
}

static struct buffer *take_block(struct memory *memory, bool is_ordinary, uint32_t length)
{
	struct arena *arena = &memory->arenas[is_ordinary];
	uint32_t bytes = round_up_to_power_of_two(length + 2 * GUARD_BYTES + MAX_MISALIGNMENT);
	uint8_t size_class = (uint8_t)__builtin_ctz(bytes);
	struct buffer *buffer = arena->released[size_class];

	if (buffer) {
		check(buffer);
		arena->released[size_class] = buffer->next;
		return buffer;
	}
	buffer = scratch_alloc(sizeof(*buffer));
	*buffer = (struct buffer){
		.older = memory->newest,
		.memory = memory,
		.block = take(arena, bytes),
		.size_class = size_class,
		.is_ordinary = is_ordinary,
	};
	return memory->newest = buffer;
}

static struct buffer *create_segment(struct memory *memory, uint32_t length, struct buffer *next)
{
	bool is_ordinary = draw_percent(memory->ordinary_percent);
	const struct arena *arena = &memory->arenas[is_ordinary];
	struct buffer *buffer = take_block(memory, is_ordinary, length);
	uint32_t misalignment = length == MRC_ATOMIC_BYTES ? 0 : draw_below(MAX_MISALIGNMENT + 1);

	buffer->next = next;
	buffer->is_released = false;
	buffer->bytes = buffer->block + GUARD_BYTES + misalignment;
	buffer->segment = (struct mrc_segment){base_of(is_ordinary) +
						       (uint64_t)(buffer->bytes - arena->start),
					       length, arena->key};
	memset(buffer->bytes - GUARD_BYTES, POISON, length + 2 * GUARD_BYTES);
	return buffer;
}

struct buffer *buffer_create(struct memory *memory, uint32_t length, uint32_t count)
{
	struct buffer *list = NULL;

	for (; length; count--) {
		uint32_t part =
			count > 1 ? draw_between(1, howmany(2 * length, count + 1)) : length;

		list = create_segment(memory, part, list);
		length -= part;
	}
	return list;
}

void buffer_release(struct buffer *list)
{
	if (list && list->is_kept)
		return;
	for (struct buffer *buffer = list, *next; buffer; buffer = next) {
		struct arena *arena = &buffer->memory->arenas[buffer->is_ordinary];

		next = buffer->next;
		check(buffer);
		memset(buffer->bytes, POISON, buffer->segment.length);
		buffer->is_released = true;
		if (buffer->is_flawed)
			continue;
		remove_own_region(buffer);
		buffer->next = arena->released[buffer->size_class];
		arena->released[buffer->size_class] = buffer;
	}
}

void buffer_fill(struct buffer *list, const uint8_t *data)
{
	for (; list; data += list->segment.length, list = list->next)
		memcpy(list->bytes, data, list->segment.length);
}

void buffer_read(const struct buffer *list, uint8_t *data)
{
	for (; list; list = list->next)
		data = mempcpy(data, list->bytes, list->segment.length);
}

bool buffer_holds(const struct buffer *list, const uint8_t *data, uint32_t offset, uint32_t length)
{
	for (; list && length; data += list->segment.length, list = list->next) {
		if (offset >= list->segment.length) {
			offset -= list->segment.length;
			continue;
		}

		uint32_t part = MIN(length, list->segment.length - offset);

		if (memcmp(list->bytes + offset, data + offset, part) != 0)
			return false;
		length -= part;
		offset = 0;
	}
	return !length;
}

static bool is_data_or_poison(const uint8_t *bytes, const uint8_t *data, uint32_t length)
{
	if (!length || !memcmp(bytes, data, length) || is_poison(bytes, length))
		return true;
	for (uint32_t i = 0; i < length; i++) {
		if (bytes[i] != POISON && bytes[i] != data[i])
			return false;
	}
	return true;
}

bool buffer_holds_at_most(const struct buffer *list, const uint8_t *data, uint32_t length)
{
	for (; list; list = list->next) {
		uint32_t part = MIN(length, list->segment.length);

		if (!is_data_or_poison(list->bytes, data, part) ||
		    !is_poison(list->bytes + part, list->segment.length - part))
			return false;
		data += part;
		length -= part;
	}
	return true;
}

struct mrc_region *buffer_register(struct buffer *buffer)
{
	struct mrc_segment *segment = &buffer->segment;

	remove_own_region(buffer);
	segment->key = buffer->own_key =
		add_region(buffer->memory, buffer->is_ordinary, segment->address, segment->length,
			   USUAL_ACCESS | MRC_ACCESS_REMOTE_INVALIDATE);
	return region_of(buffer->memory, segment->key);
}

void buffer_seal(struct buffer *buffer)
{
	buffer->is_sealed = true;
	buffer->seal = crc_of(buffer);
}

static void deregister(struct event *event)
{
	struct buffer *buffer = CONTAINER_OF(event, struct buffer, deregistration);
	struct process *process = &buffer->memory->process;

	host_enter(process->host);
	if (!process_quiesce(process)) {
		event_due_in(event, QUIESCE_INTERVAL);
		return;
	}
	TRACE("the buffer at %#" PRIx64 " is deregistered", buffer->segment.address);
	remove_own_region(buffer);
	buffer_seal(buffer);
	totals->deregistrations += !buffer->is_released;
	space_pause(&process->space, false);
}

void buffer_spoil(struct buffer *buffer, enum flaw flaw, uint64_t longest_wait)
{
	struct mrc_region *region = buffer_register(buffer);

	buffer->is_flawed = true;
	if (flaw == FLAW_WRONG_KEY) {
		buffer->segment.key ^= MRC_RANDOM_SLOTS;
	} else if (flaw == FLAW_OTHER_DOMAIN) {
		region->domain++;
	} else if (flaw == FLAW_NO_RIGHT) {
		region->access = 0;
	} else if (flaw == FLAW_PAST_REGION) {
		region->length--;
	} else if (flaw == FLAW_UNMAPPED) {
		region->piece = MRC_ORDINARY;
		region->offset = ORDINARY_BASE + ARENA_BYTES;
	} else if (flaw == FLAW_DEREGISTERED) {
		buffer->deregistration.fire = deregister;
		event_due_in(&buffer->deregistration, draw_below(longest_wait));
	}
}
