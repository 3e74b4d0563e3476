#include "io/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"

/* Chunks double in size up to this. */
#define MAX_CHUNK_ENTRIES 256

static const struct {
	const char *name;
	size_t shared_bytes; /* zero unless it is mapped */
} map_list[MAP_COUNT] = {
	[MAP_CONFIG] = {"mroce_config", sizeof(struct mrc_config)},
	[MAP_REACH] = {"mroce_reach", sizeof(struct mrc_reach)},
	[MAP_BELL] = {"mroce_bell", sizeof(struct mrc_bell)},
	[MAP_QP_INDEX] = {"mroce_qp_index", sizeof(struct mrc_qp_index)},
	[MAP_REGIONS] = {"mroce_regions", MRC_RANDOM_SLOTS * sizeof(struct mrc_region)},
	[MAP_CQS] = {"mroce_cqs", MRC_MAX_CQS * sizeof(struct mrc_cq)},
	[MAP_QPS] = {"mroce_qps", MRC_FIRST_CHUNK_ENTRIES * sizeof(struct mrc_qp)},
	[MAP_TAGS] = {"mroce_tags", MRC_FIRST_CHUNK_ENTRIES * sizeof(struct mrc_tag)},
	[MAP_MORE_QPS] = {"mroce_more_qps", 0},
	[MAP_MORE_TAGS] = {"mroce_more_tags", 0},
	[MAP_PIECES] = {"mroce_pieces", 0},
	[MAP_COUNTERS] = {"mroce_counters", 0},
	[MAP_CPU] = {"mroce_cpu", 0},
	[MAP_ADDRESSES] = {"mroce_addresses", 0},
	[MAP_SOCKETS] = {"mroce_sockets", 0},
	[MAP_WAKE] = {"mroce_wake", 0},
};

static void *map_memory(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int open_all(struct maps *maps, const struct program *program)
{
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		maps->fd[i] = program_open_map(program, map_list[i].name);
		if (maps->fd[i] < 0)
			return maps->fd[i];
		maps->open_count++;
		if (map_list[i].shared_bytes &&
		    !(maps->memory[i] = map_memory(maps->fd[i], map_list[i].shared_bytes)))
			return FAIL_ERRNO("cannot map %s", map_list[i].name);
	}
	return 0;
}

int maps_open(struct maps *maps, const struct program *program)
{
	struct tables *tables = &maps->tables;
	int cpus = libbpf_num_possible_cpus();

	if (cpus < 0)
		return FAIL(-cpus, "cannot count the CPUs; mount /sys");

	int error = open_all(maps, program);

	if (error)
		return error;
	maps->reach = maps->memory[MAP_REACH];
	tables->config = maps->memory[MAP_CONFIG];
	tables->bell = maps->memory[MAP_BELL];
	tables->qp_index = maps->memory[MAP_QP_INDEX];
	tables->regions = maps->memory[MAP_REGIONS];
	tables->cqs = maps->memory[MAP_CQS];
	tables->qps.chunk[0] = maps->memory[MAP_QPS];
	tables->tags.chunk[0] = maps->memory[MAP_TAGS];
	maps->qps = (struct growing_table){MAP_QPS, MAP_MORE_QPS, &maps->reach->more_qps,
					   &tables->qps, .entry_bytes = sizeof(struct mrc_qp)};
	maps->tags = (struct growing_table){MAP_TAGS, MAP_MORE_TAGS, &maps->reach->more_tags,
					    &tables->tags, .entry_bytes = sizeof(struct mrc_tag)};
	maps->cpus = (uint32_t)cpus;
	maps->cpu_states = calloc(maps->cpus, sizeof(*maps->cpu_states));
	maps->cpu_counters = calloc(maps->cpus, sizeof(*maps->cpu_counters));
	maps->gates = calloc(maps->cpus, sizeof(*maps->gates));
	if (!maps->cpu_states || !maps->cpu_counters || !maps->gates)
		return FAIL(ENOMEM, "out of memory");
	return 0;
}

static uint32_t chunk_entries(uint32_t chunk)
{
	return MIN((uint32_t)MRC_FIRST_CHUNK_ENTRIES << MIN(chunk, 16), MAX_CHUNK_ENTRIES);
}

static void forget_chunks(struct growing_table *table)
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
	forget_chunks(&maps->qps);
	forget_chunks(&maps->tags);
	for (uint32_t i = 0; i < maps->open_count; i++) {
		if (maps->memory[i])
			munmap(maps->memory[i], map_list[i].shared_bytes);
		close(maps->fd[i]);
	}
	free(maps->cpu_states);
	free(maps->cpu_counters);
	free(maps->gates);
	memset(maps, 0, sizeof(*maps));
}

static void remove_inner_maps(int outer_fd, uint32_t slots)
{
	for (uint32_t slot = 0; slot < slots; slot++)
		bpf_map_delete_elem(outer_fd, &slot);
}

void maps_wipe(struct maps *maps)
{
	uint32_t key = 0;

	*maps->tables.config = (struct mrc_config){0};
	memset(maps->tables.qp_index, 0, sizeof(*maps->tables.qp_index));
	maps_quiesce(maps);
	remove_inner_maps(maps->fd[MAP_MORE_QPS], maps->reach->more_qps);
	remove_inner_maps(maps->fd[MAP_MORE_TAGS], maps->reach->more_tags);
	remove_inner_maps(maps->fd[MAP_PIECES], maps->reach->pieces);
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		if (maps->memory[i])
			memset(maps->memory[i], 0, map_list[i].shared_bytes);
	}
	forget_chunks(&maps->qps);
	forget_chunks(&maps->tags);
	maps_set_addresses(maps, 0, NULL, 0);
	memset(maps->cpu_counters, 0, maps->cpus * sizeof(*maps->cpu_counters));
	bpf_map_update_elem(maps->fd[MAP_COUNTERS], &key, maps->cpu_counters, BPF_ANY);
}

/* The only failure is a passing lack of kernel memory, and going on without would be unsafe. */
static void read_cpu_states(struct maps *maps)
{
	uint32_t key = 0;

	while (bpf_map_lookup_elem(maps->fd[MAP_CPU], &key, maps->cpu_states))
		usleep(1000);
}

void maps_quiesce(struct maps *maps)
{
	__sync_synchronize();
	read_cpu_states(maps);
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++)
		maps->gates[cpu] = maps->cpu_states[cpu].gate;
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++) {
		while (maps->gates[cpu] & 1 && maps->cpu_states[cpu].gate == maps->gates[cpu])
			read_cpu_states(maps);
	}
	__sync_synchronize();
}

int maps_read_counters(struct maps *maps, struct mrc_counters *sum)
{
	uint32_t key = 0;

	if (bpf_map_lookup_elem(maps->fd[MAP_COUNTERS], &key, maps->cpu_counters))
		return FAIL_ERRNO("cannot read the kernel's counters");
	*sum = (struct mrc_counters){0};
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++) {
#define ADD(name, help) sum->name += maps->cpu_counters[cpu].name;
		MRC_COUNTERS(ADD, ADD)
#undef ADD
	}
	return 0;
}

/* Maps a new array and puts it in an outer map. Mapping first keeps a client from freezing it. */
static int install_array(int fd, uint64_t bytes, int outer_fd, uint32_t slot, uint32_t *reach,
			 uint8_t **memory)
{
	uint8_t *mapped = fd < 0 ? NULL : map_memory(fd, bytes);

	*reach = MAX(*reach, slot + 1);
	if (mapped && !bpf_map_update_elem(outer_fd, &slot, &fd, BPF_ANY)) {
		*memory = mapped;
		return 0;
	}

	int error =
		FAIL_ERRNO("cannot allocate %ju KiB of kernel memory", (uintmax_t)(bytes / KIB));

	if (mapped)
		munmap(mapped, bytes);
	return error;
}

/* A chunk gets the name and types of the first, so that bpftool dumps them all alike. */
static int add_chunk(struct maps *maps, struct growing_table *table, uint32_t chunk)
{
	struct bpf_map_info first = {0};
	uint32_t length = sizeof(first);

	if (bpf_obj_get_info_by_fd(maps->fd[table->first], &first, &length))
		return FAIL_ERRNO("cannot query %s", map_list[table->first].name);

	int btf_fd = bpf_btf_get_fd_by_id(first.btf_id);
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

	if (btf_fd >= 0) {
		options.btf_fd = (uint32_t)btf_fd;
		options.btf_key_type_id = first.btf_key_type_id;
		options.btf_value_type_id = first.btf_value_type_id;
	}

	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, first.name, first.key_size, first.value_size,
				chunk_entries(chunk), &options);
	int error =
		install_array(fd, chunk_entries(chunk) * table->entry_bytes, maps->fd[table->more],
			      chunk, table->reach, &table->chunks->chunk[chunk]);

	close_fd(&fd);
	close_fd(&btf_fd);
	return error;
}

int maps_take_entry(struct maps *maps, struct growing_table *table, mrc_handle *handle)
{
	uint32_t id;
	uint32_t chunk = 0;

	if (!ids_take(&table->used, (MRC_MAX_CHUNKS - 8) * MAX_CHUNK_ENTRIES, &id))
		return FAIL(ENOSPC, "%s is full; destroy some QPs", map_list[table->first].name);

	uint32_t entry = id;

	while (entry >= chunk_entries(chunk))
		entry -= chunk_entries(chunk++);

	int error = table->chunks->chunk[chunk] ? 0 : add_chunk(maps, table, chunk);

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
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

	/* Not named mroce_*: those are the maps that people dump. */
	*piece = (struct piece_map){.bytes = bytes};
	piece->fd =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "client_memory", sizeof(uint32_t),
			       MRC_ELEMENT_BYTES, (uint32_t)(bytes / MRC_ELEMENT_BYTES), &options);

	int error = install_array(piece->fd, bytes, maps->fd[MAP_PIECES], slot,
				  &maps->reach->pieces, &piece->memory);
	struct bpf_map_info info = {0};
	uint32_t length = sizeof(info);

	if (error)
		close_fd(&piece->fd);
	else if (!bpf_obj_get_info_by_fd(piece->fd, &info, &length))
		piece->id = info.id;
	return error;
}

void maps_destroy_piece(const struct maps *maps, uint32_t slot, struct piece_map *piece)
{
	close_fd(&piece->fd);
	if (!piece->memory)
		return;
	bpf_map_delete_elem(maps->fd[MAP_PIECES], &slot);
	munmap(piece->memory, piece->bytes);
	piece->memory = NULL;
}

static bool is_listed(const struct mrc_local_address *address,
		      const struct mrc_local_address *addresses, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		if (!memcmp(address, &addresses[i], sizeof(*address)))
			return true;
	}
	return false;
}

int maps_set_addresses(const struct maps *maps, uint32_t port,
		       const struct mrc_local_address *addresses, uint32_t count)
{
	int fd = maps->fd[MAP_ADDRESSES];
	struct mrc_local_address key;
	struct mrc_local_address next;

	for (bool has_next = !bpf_map_get_next_key(fd, NULL, &next); has_next;) {
		key = next;
		has_next = !bpf_map_get_next_key(fd, &key, &next);
		if (!is_listed(&key, addresses, count))
			bpf_map_delete_elem(fd, &key);
	}
	for (uint32_t i = 0; i < count; i++) {
		if (bpf_map_update_elem(fd, &addresses[i], &port, BPF_NOEXIST) && errno != EEXIST)
			return FAIL_ERRNO("cannot tell XDP of an address");
	}
	return 0;
}

bool maps_has_address(const struct maps *maps, const struct mrc_local_address *address)
{
	uint32_t port;

	return !bpf_map_lookup_elem(maps->fd[MAP_ADDRESSES], address, &port);
}
