/* The clients' regions, and the checks that the device keeps to their rights. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

#include "world.h"

#define FILLER 0x5a
#define FIRST_KEY 0x5eed0100u
#define FIRST_ADDRESS 0x7f1200000000u
#define REMOTE_CHANGES (MRC_ACCESS_REMOTE_WRITE | MRC_ACCESS_REMOTE_ATOMIC)
#define ALL_RIGHTS                                                          \
	(MRC_ACCESS_LOCAL_WRITE | REMOTE_CHANGES | MRC_ACCESS_REMOTE_READ | \
	 MRC_ACCESS_REMOTE_INVALIDATE)

static const struct {
	uint32_t access;
	bool is_ordinary;
} kinds[REGIONS_EACH] = {
	{ALL_RIGHTS, false},
	{ALL_RIGHTS, true},
	{MRC_ACCESS_REMOTE_READ, false},
	{MRC_ACCESS_REMOTE_READ, true},
	{MRC_ACCESS_LOCAL_WRITE, false},
	{MRC_ACCESS_LOCAL_WRITE, true},
};

static void open_region(struct tables *tables, uint32_t domain, uint32_t kind)
{
	uint32_t piece = domain * REGIONS_EACH + kind;
	uint32_t access = kinds[kind].access;
	struct region *region = &world.clients[domain].regions[kind];
	struct mrc_segment whole = {FIRST_ADDRESS + piece * MIB, REGION_BYTES, FIRST_KEY + piece};
	bool is_reachable = domain < ACTIVE_CLIENTS && access != MRC_ACCESS_LOCAL_WRITE;

	region->bytes = tables->pieces[piece] = memset(malloc(REGION_BYTES), FILLER, REGION_BYTES);
	region->may_change = is_reachable && access & REMOTE_CHANGES;
	region->shared = tables_region(tables, whole.key);
	*region->shared = (struct mrc_region){
		.key = whole.key,
		.access = access,
		.domain = domain,
		.piece = kinds[kind].is_ordinary ? MRC_ORDINARY : piece,
		.address = whole.address,
		.length = REGION_BYTES,
		.offset = kinds[kind].is_ordinary ? whole.address : 0,
	};
	if (!is_reachable)
		ASAN_POISON_MEMORY_REGION(region->bytes, REGION_BYTES);
	world.clients[domain].buffers[kind] = whole;
	for (uint32_t i = 0; domain == ACTIVE_CLIENTS && i < ACTIVE_CLIENTS; i++)
		world.clients[i].buffers[REGIONS_EACH + kind] = whole;
}

void memory_open(struct tables *tables)
{
	for (uint32_t i = 0; i < CLIENTS * REGIONS_EACH; i++)
		open_region(tables, i / REGIONS_EACH, i % REGIONS_EACH);
}

void memory_close(void)
{
	for (uint32_t i = 0; i < CLIENTS * REGIONS_EACH; i++) {
		struct region *region = &world.clients[i / REGIONS_EACH].regions[i % REGIONS_EACH];
		uint8_t *bytes = region->bytes;

		ASAN_UNPOISON_MEMORY_REGION(bytes, REGION_BYTES);
		CHECK(region->may_change ||
		      (bytes[0] == FILLER && !memcmp(bytes, bytes + 1, REGION_BYTES - 1)));
		CHECK(i / REGIONS_EACH < ACTIVE_CLIENTS ||
		      region->shared->access == kinds[i % REGIONS_EACH].access);
		region->shared->key = 0;
		free(bytes);
	}
}

struct buffers client_buffers(const struct client *client)
{
	return (struct buffers){client->buffers, ARRAY_LENGTH(client->buffers)};
}

void client_expose(struct client *client, uint32_t key)
{
	for (struct region *region = client->regions; region < client->regions + REGIONS_EACH;
	     region++) {
		if (!key || region->shared->key != key)
			continue;
		ASAN_UNPOISON_MEMORY_REGION(region->bytes, REGION_BYTES);
		region->may_change |= region->shared->access & MRC_ACCESS_LOCAL_WRITE;
	}
}

void region_deregister(struct region *region)
{
	region->shared->key = 0;
	ASAN_POISON_MEMORY_REGION(region->bytes, REGION_BYTES);
}

static uint8_t *locate(const struct client *client, const struct copy *copy)
{
	uint64_t kind = (copy->address - client->buffers[0].address) / MIB;
	uint64_t offset = (copy->address - client->buffers[0].address) % MIB;

	CHECK(kind < REGIONS_EACH && kinds[kind].is_ordinary);
	CHECK(offset + copy->length <= REGION_BYTES);
	CHECK(copy->kind == COPY_FROM_CLIENT || client->regions[kind].may_change);
	return client->regions[kind].bytes + offset;
}

static void carry_out(const struct copy *copy, uint8_t *memory)
{
	struct atomic_operands *operands = (struct atomic_operands *)copy->bytes;

	if (copy->kind == COPY_FROM_CLIENT)
		memcpy(copy->bytes, memory, copy->length);
	else if (copy->kind == COPY_TO_CLIENT)
		memcpy(memory, copy->bytes, copy->length);
	else if (copy->kind == COPY_FETCH_ADD)
		operands->original = mrc_fetch_add((uint64_t *)memory, operands->operand);
	else
		operands->original =
			mrc_compare_swap((uint64_t *)memory, operands->compare, operands->operand);
}

void client_finish_batch(struct client *client, uint8_t failures)
{
	struct space *space = &client->space;

	if (!space->is_running)
		return;
	for (uint32_t i = 0; i < space->copy_count; i++) {
		uint8_t *memory = locate(client, &space->copies[i]);

		space->copies[i].has_failed = failures >> i % 8 & 1;
		if (!space->copies[i].has_failed)
			carry_out(&space->copies[i], memory);
	}
	space_finish(space);
}
