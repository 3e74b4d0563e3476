/* The state in the XDP program's maps. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "io/maps_backend.h"
#include "io/sweep.h"

static int open_all(struct maps *maps, const struct program *program)
{
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		maps->fd[i] = program_open_map(program, map_list[i].name);
		if (maps->fd[i] < 0)
			return maps->fd[i];
		if (map_list[i].shared_bytes &&
		    !(maps->memory[i] = maps_map_memory(maps->fd[i], map_list[i].shared_bytes)))
			return FAIL_ERRNO("cannot map %s", map_list[i].name);
	}
	return 0;
}

static int open_maps(struct maps *maps, const struct program *program)
{
	int cpus = libbpf_num_possible_cpus();

	maps->btf_fd = program_open_btf(program);
	if (cpus < 0)
		return FAIL(-cpus, "cannot count the CPUs; mount /sys");
	maps->cpus = (uint32_t)cpus;
	maps->cpu_states = calloc(maps->cpus, sizeof(*maps->cpu_states));
	maps->cpu_counters = calloc(maps->cpus, sizeof(*maps->cpu_counters));
	maps->gates = calloc(maps->cpus, sizeof(*maps->gates));
	if (!maps->cpu_states || !maps->cpu_counters || !maps->gates)
		return FAIL(ENOMEM, "out of memory");
	return open_all(maps, program);
}

static void close_maps(struct maps *maps)
{
	for (uint32_t i = 0; i < MAP_COUNT; i++)
		close_fd(&maps->fd[i]);
	close_fd(&maps->btf_fd);
	free(maps->cpu_states);
	free(maps->cpu_counters);
	free(maps->gates);
}

static void remove_inner_maps(const struct maps *maps)
{
	const struct sweep_range ranges[] = {
		{maps->fd[MAP_MORE_QPS], maps->reach->more_qps, NULL},
		{maps->fd[MAP_MORE_TAGS], maps->reach->more_tags, NULL},
		{maps->fd[MAP_PIECES], maps->reach->pieces, NULL},
		{maps->fd[MAP_TAP], maps->reach->taps, NULL},
	};

	sweep_maps(ranges, ARRAY_LENGTH(ranges));
}

void maps_wipe(struct maps *maps)
{
	uint32_t key = 0;

	*maps->tables.config = (struct mrc_config){0};
	memset(maps->tables.qp_index, 0, sizeof(*maps->tables.qp_index));
	maps_quiesce(maps);
	remove_inner_maps(maps);
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		if (maps->memory[i])
			memset(maps->memory[i], 0, map_list[i].shared_bytes);
	}
	maps_forget_chunks(&maps->qps);
	maps_forget_chunks(&maps->tags);
	for (uint32_t port = 0; port < MRC_MAX_PORTS; port++)
		maps_set_addresses(maps, port, NULL, 0);
	memset(maps->cpu_counters, 0, maps->cpus * sizeof(*maps->cpu_counters));
	bpf_map_update_elem(maps->fd[MAP_COUNTERS], &key, maps->cpu_counters, BPF_ANY);
	for (uint32_t port = 0; port < MRC_MAX_PORTS; port++)
		bpf_map_update_elem(maps->fd[MAP_TRAFFIC], &port, maps->cpu_counters, BPF_ANY);
}

/* The only failure is a passing lack of kernel memory, and going on without would be unsafe. */
static void read_cpu_states(struct maps *maps)
{
	uint32_t key = 0;

	while (bpf_map_lookup_elem(maps->fd[MAP_CPU], &key, maps->cpu_states))
		usleep(1000);
}

static void quiesce(struct maps *maps)
{
	pthread_mutex_lock(&maps->gate_lock);
	__sync_synchronize();
	read_cpu_states(maps);
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++)
		maps->gates[cpu] = maps->cpu_states[cpu].gate;
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++) {
		while (maps->gates[cpu] & 1 && maps->cpu_states[cpu].gate == maps->gates[cpu])
			read_cpu_states(maps);
	}
	__sync_synchronize();
	pthread_mutex_unlock(&maps->gate_lock);
}

static int add_counters(struct maps *maps, struct mrc_counters *sum)
{
	uint32_t key = 0;

	if (bpf_map_lookup_elem(maps->fd[MAP_COUNTERS], &key, maps->cpu_counters))
		return FAIL_ERRNO("cannot read the kernel's counters");
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++) {
#define ADD(name, help) sum->name += maps->cpu_counters[cpu].name;
		MRC_COUNTERS(ADD, ADD)
#undef ADD
	}
	return 0;
}

void maps_add_traffic(const struct maps *maps, uint32_t port, struct mrc_traffic *sum)
{
	struct mrc_traffic *by_cpu = (struct mrc_traffic *)maps->cpu_counters;

	_Static_assert(sizeof(*by_cpu) <= sizeof(*maps->cpu_counters), "it fits the same room");
	if (!maps->cpus || bpf_map_lookup_elem(maps->fd[MAP_TRAFFIC], &port, by_cpu))
		return;
	for (uint32_t cpu = 0; cpu < maps->cpus; cpu++) {
		sum->frames_received += by_cpu[cpu].frames_received;
		sum->bytes_received += by_cpu[cpu].bytes_received;
		sum->frames_sent += by_cpu[cpu].frames_sent;
		sum->bytes_sent += by_cpu[cpu].bytes_sent;
	}
}

/* Maps a new array and puts it in an outer map. Mapping first keeps a client from freezing it. */
static int install_array(int fd, uint64_t bytes, int outer_fd, uint32_t slot, uint32_t *reach,
			 uint8_t **memory)
{
	uint8_t *mapped = fd < 0 ? NULL : maps_map_memory(fd, bytes);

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
static int add_chunk(struct maps *maps, struct growing_table *table, uint32_t chunk,
		     uint32_t entries)
{
	struct bpf_map_info first = {0};
	uint32_t length = sizeof(first);

	if (bpf_obj_get_info_by_fd(maps->fd[table->first], &first, &length))
		return FAIL_ERRNO("cannot query %s", map_list[table->first].name);

	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

	if (maps->btf_fd >= 0) {
		options.btf_fd = (uint32_t)maps->btf_fd;
		options.btf_key_type_id = first.btf_key_type_id;
		options.btf_value_type_id = first.btf_value_type_id;
	}

	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, first.name, first.key_size, first.value_size,
				entries, &options);
	int error = install_array(fd, entries * table->entry_bytes, maps->fd[table->more], chunk,
				  table->reach, &table->chunks->chunk[chunk]);

	close_fd(&fd);
	return error;
}

static int create_piece(const struct maps *maps, uint32_t slot, struct piece_map *piece)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

	/* Not named mroce_*: those are the maps that people dump. */
	piece->fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "client_memory", sizeof(uint32_t),
				   MRC_ELEMENT_BYTES, (uint32_t)(piece->bytes / MRC_ELEMENT_BYTES),
				   &options);

	int error = install_array(piece->fd, piece->bytes, maps->fd[MAP_PIECES], slot,
				  &maps->reach->pieces, &piece->memory);

	if (error)
		close_fd(&piece->fd);
	piece->is_in_kernel = true;
	return error;
}

static void withdraw_pieces(const struct maps *maps, const uint32_t *slots, uint32_t count)
{
	sweep_maps(&(struct sweep_range){maps->fd[MAP_PIECES], count, slots}, 1);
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

static int set_addresses(const struct maps *maps, uint32_t port,
			 const struct mrc_local_address *addresses, uint32_t count)
{
	int fd = maps->fd[MAP_ADDRESSES];
	struct mrc_local_address key;
	struct mrc_local_address next;
	uint32_t owner;

	for (bool has_next = !bpf_map_get_next_key(fd, NULL, &next); has_next;) {
		key = next;
		has_next = !bpf_map_get_next_key(fd, &key, &next);
		if (!bpf_map_lookup_elem(fd, &key, &owner) && owner == port &&
		    !is_listed(&key, addresses, count))
			bpf_map_delete_elem(fd, &key);
	}
	for (uint32_t i = 0; i < count; i++) {
		if (bpf_map_update_elem(fd, &addresses[i], &port, BPF_NOEXIST) && errno != EEXIST)
			return FAIL_ERRNO("cannot tell XDP of an address");
	}
	return 0;
}

const struct maps_backend maps_in_kernel = {
	.open = open_maps,
	.close = close_maps,
	.add_chunk = add_chunk,
	.create_piece = create_piece,
	.set_addresses = set_addresses,
	.withdraw_pieces = withdraw_pieces,
	.quiesce = quiesce,
	.add_counters = add_counters,
};
