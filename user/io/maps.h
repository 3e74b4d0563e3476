/* The daemon's hold on the XDP program's maps, which it sees as struct tables. */
#pragma once

#include "base/ids.h"
#include "core/tables.h"
#include "io/program.h"

enum map_name {
	MAP_CONFIG,
	MAP_REACH,
	MAP_BELL,
	MAP_QP_INDEX,
	MAP_REGIONS,
	MAP_CQS,
	MAP_QPS,
	MAP_TAGS,
	MAP_MORE_QPS,
	MAP_MORE_TAGS,
	MAP_PIECES,
	MAP_COUNTERS,
	MAP_CPU,
	MAP_ADDRESSES,
	MAP_SOCKETS,
	MAP_WAKE,
	MAP_COUNT,
};

/* A table that grows by chunks, and never shrinks. */
struct growing_table {
	enum map_name first;
	enum map_name more;
	uint32_t *reach;
	struct chunk_list *chunks;
	size_t entry_bytes;
	struct ids used;
};

struct maps {
	int fd[MAP_COUNT];
	uint32_t open_count;
	void *memory[MAP_COUNT];
	struct mrc_reach *reach;
	struct tables tables;
	struct growing_table qps;
	struct growing_table tags;
	uint32_t cpus;
	struct mrc_cpu *cpu_states; /* room to read the per-CPU maps into */
	struct mrc_counters *cpu_counters;
	uint64_t *gates;
};

/* A piece of client memory. */
struct piece_map {
	int fd;
	uint8_t *memory;
	uint64_t bytes;
	uint32_t id;
};

/* `maps` must be all zeros. */
int maps_open(struct maps *maps, const struct program *program);
void maps_close(struct maps *maps);

/* Makes XDP pass every frame, and drops all state, that of an earlier daemon included. */
void maps_wipe(struct maps *maps);

/* Returns once every CPU has left the XDP run that it was in. Rule 5 of proto/state.h. */
void maps_quiesce(struct maps *maps);

/* The sum over all CPUs. */
int maps_read_counters(struct maps *maps, struct mrc_counters *sum);

/* Takes a zeroed entry. Adding a chunk takes milliseconds. */
int maps_take_entry(struct maps *maps, struct growing_table *table, mrc_handle *handle);
void maps_give_back_entry(struct growing_table *table, mrc_handle handle);

/* Both take milliseconds or more, and may be left to one other thread. */
int maps_create_piece(const struct maps *maps, uint32_t slot, uint64_t bytes,
		      struct piece_map *piece);
void maps_destroy_piece(const struct maps *maps, uint32_t slot, struct piece_map *piece);

/* Makes `addresses` the ones that XDP receives on. */
int maps_set_addresses(const struct maps *maps, uint32_t port,
		       const struct mrc_local_address *addresses, uint32_t count);
bool maps_has_address(const struct maps *maps, const struct mrc_local_address *address);
