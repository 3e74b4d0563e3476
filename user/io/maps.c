#include "io/maps.h"

#include <string.h>
#include <sys/mman.h>

#include "base/channel.h"
#include "base/error.h"
#include "io/maps_backend.h"

#define SHARED(NAME, name, pointer, bytes) [MAP_##NAME] = {name, bytes},
#define UNMAPPED(NAME, name) [MAP_##NAME] = {name, 0},
const struct map_info map_list[MAP_COUNT] = {SHARED_MAPS(SHARED) KERNEL_MAPS(UNMAPPED)};

void *maps_map_memory(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

int maps_open(struct maps *maps, const struct program *program)
{
	maps->backend = program ? &maps_in_kernel : &maps_in_plain_memory;
	for (uint32_t i = 0; i < MAP_COUNT; i++)
		maps->fd[i] = -1;

	int error = maps->backend->open(maps, program);

	if (error)
		return error;
#define POINT(NAME, name, pointer, bytes) maps->pointer = maps->memory[MAP_##NAME];
	SHARED_MAPS(POINT)
#undef POINT
	maps->qps = (struct growing_table){MAP_QPS, MAP_MORE_QPS, &maps->reach->more_qps,
					   &maps->tables.qps, .entry_bytes = sizeof(struct mrc_qp)};
	maps->tags =
		(struct growing_table){MAP_TAGS, MAP_MORE_TAGS, &maps->reach->more_tags,
				       &maps->tables.tags, .entry_bytes = sizeof(struct mrc_tag)};
	return 0;
}

static uint32_t chunk_entries(uint32_t chunk)
{
	return MIN((uint32_t)MRC_FIRST_CHUNK_ENTRIES << MIN(chunk, 16), MAX_CHUNK_ENTRIES);
}

void maps_forget_chunks(struct growing_table *table)
{
	for (uint32_t i = 1; table->chunks && i < MRC_MAX_CHUNKS; i++) {
		if (table->chunks->chunk[i])
			munmap(table->chunks->chunk[i], chunk_entries(i) * table->entry_bytes);
		table->chunks->chunk[i] = NULL;
	}
	table->used = (struct ids){0};
}

void maps_close(struct maps *maps)
{
	if (!maps->backend)
		return;
	maps_forget_chunks(&maps->qps);
	maps_forget_chunks(&maps->tags);
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		if (maps->memory[i])
			munmap(maps->memory[i], map_list[i].shared_bytes);
	}
	if (maps->backend->close)
		maps->backend->close(maps);
	memset(maps, 0, sizeof(*maps));
}

void maps_quiesce(struct maps *maps)
{
	if (maps->backend->quiesce)
		maps->backend->quiesce(maps);
}

int maps_read_counters(struct maps *maps, struct mrc_counters *sum)
{
	*sum = (struct mrc_counters){0};
	return maps->backend->add_counters ? maps->backend->add_counters(maps, sum) : 0;
}

int maps_take_entry(struct maps *maps, struct growing_table *table, mrc_handle *handle)
{
	uint32_t id;
	uint32_t chunk = 0;

	if (!ids_take(&table->used, MAX_TABLE_ENTRIES, &id))
		return FAIL(ENOSPC, "%s is full; destroy some QPs", map_list[table->first].name);

	uint32_t entry = id;

	while (entry >= chunk_entries(chunk))
		entry -= chunk_entries(chunk++);

	int error = table->chunks->chunk[chunk]
			    ? 0
			    : maps->backend->add_chunk(maps, table, chunk, chunk_entries(chunk));

	if (error)
		ids_give_back(&table->used, id);
	else
		*handle = mrc_make_handle(chunk, entry);
	return error;
}

void maps_give_back_entry(struct growing_table *table, mrc_handle handle)
{
	uint32_t id = mrc_handle_entry(handle);

	if (!handle)
		return;
	for (uint32_t chunk = 0; chunk < mrc_handle_chunk(handle); chunk++)
		id += chunk_entries(chunk);
	memset(chunk_list_entry(table->chunks, handle, table->entry_bytes), 0, table->entry_bytes);
	ids_give_back(&table->used, id);
}

int maps_create_piece(const struct maps *maps, uint32_t slot, uint64_t bytes,
		      struct piece_map *piece)
{
	*piece = (struct piece_map){.fd = -1, .bytes = bytes};
	return maps->backend->create_piece(maps, slot, piece);
}

void maps_doom_piece(struct maps *maps, uint32_t slot)
{
	mrc_fetch_or(&maps->doomed[slot / 64], mrc_bit(slot % 64));
}

static void withdraw_doomed(struct maps *maps)
{
	uint32_t slots[MRC_MAX_PIECES];
	uint32_t count = 0;

	for (uint64_t word = 0; word < ARRAY_LENGTH(maps->doomed); word++) {
		FOR_EACH_BIT(bit, mrc_exchange(&maps->doomed[word], 0))
			slots[count++] = (uint32_t)(64 * word + bit);
	}
	if (count && maps->backend->withdraw_pieces && !mrc_peek(&maps->is_closing))
		maps->backend->withdraw_pieces(maps, slots, count);
}

void maps_destroy_piece(struct maps *maps, struct piece_map *piece)
{
	withdraw_doomed(maps);
	close_fd(&piece->fd);
	if (piece->memory)
		munmap(piece->memory, piece->bytes);
	piece->memory = NULL;
}

int maps_set_addresses(const struct maps *maps, uint32_t port,
		       const struct mrc_local_address *addresses, uint32_t count)
{
	return maps->backend->set_addresses
		       ? maps->backend->set_addresses(maps, port, addresses, count)
		       : 0;
}
