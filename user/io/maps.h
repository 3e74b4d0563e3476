/*
 * The state that the receive core works on, which the daemon sees as struct tables. It is in the
 * XDP program's maps, or in plain memory where there is no program.
 */
#pragma once

#include <pthread.h>

#include "base/ids.h"
#include "core/tables.h"
#include "io/program.h"

/* The arrays that the daemon maps. X(NAME, the map's name, its pointer in struct maps, bytes) */
#define SHARED_MAPS(X)                                                                            \
	X(CONFIG, "mroce_config", tables.config, sizeof(struct mrc_config))                       \
	X(REACH, "mroce_reach", reach, sizeof(struct mrc_reach))                                  \
	X(BELL, "mroce_bell", tables.bell, sizeof(struct mrc_bell))                               \
	X(QP_INDEX, "mroce_qp_index", tables.qp_index, sizeof(struct mrc_qp_index))               \
	X(REGIONS, "mroce_regions", tables.regions, MRC_RANDOM_SLOTS * sizeof(struct mrc_region)) \
	X(CQS, "mroce_cqs", tables.cqs, MRC_MAX_CQS * sizeof(struct mrc_cq))                      \
	X(SRQS, "mroce_srqs", tables.srqs, MRC_MAX_SRQS * sizeof(struct mrc_srq))                 \
	X(QPS, "mroce_qps", tables.qps.chunk[0], MRC_FIRST_CHUNK_ENTRIES * sizeof(struct mrc_qp)) \
	X(TAGS, "mroce_tags", tables.tags.chunk[0],                                               \
	  MRC_FIRST_CHUNK_ENTRIES * sizeof(struct mrc_tag))

/* The maps that only an XDP program has. X(NAME, the map's name) */
#define KERNEL_MAPS(X)                  \
	X(MORE_QPS, "mroce_more_qps")   \
	X(MORE_TAGS, "mroce_more_tags") \
	X(PIECES, "mroce_pieces")       \
	X(COUNTERS, "mroce_counters")   \
	X(TRAFFIC, "mroce_traffic")     \
	X(TAP, "mroce_tap")             \
	X(CPU, "mroce_cpu")             \
	X(ADDRESSES, "mroce_addresses") \
	X(SOCKETS, "mroce_sockets")     \
	X(WAKE, "mroce_wake")

#define MAP_ENUMERATOR(NAME, ...) MAP_##NAME,
enum map_name {
	SHARED_MAPS(MAP_ENUMERATOR) KERNEL_MAPS(MAP_ENUMERATOR) MAP_COUNT
};
#undef MAP_ENUMERATOR

/* Chunks double in size up to this. */
#define MAX_CHUNK_ENTRIES 256
#define MAX_TABLE_ENTRIES ((MRC_MAX_CHUNKS - 8) * MAX_CHUNK_ENTRIES)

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
	const struct maps_backend *backend;
	int fd[MAP_COUNT]; /* all -1 in plain memory */
	int btf_fd;
	void *memory[MAP_COUNT];
	struct mrc_reach *reach;
	struct tables tables;
	struct growing_table qps;
	struct growing_table tags;
	uint64_t doomed[MRC_MAX_PIECES / 64];
	bool is_closing; /* pieces are left to go all at once, with the program or by a wipe */

	/* With a program: room to read the per-CPU maps into. */
	uint32_t cpus;
	struct mrc_cpu *cpu_states;
	struct mrc_counters *cpu_counters;
	uint64_t *gates;
	pthread_mutex_t gate_lock; /* of `cpu_states` and `gates`; all zeros will do */
};

/* A piece of client memory. */
struct piece_map {
	int fd;
	uint8_t *memory;
	uint64_t bytes;
	bool is_in_kernel;
};

/* `maps` must be all zeros. With no `program`, the state is in plain memory. */
int maps_open(struct maps *maps, const struct program *program);
void maps_close(struct maps *maps);

/*
 * Makes XDP pass every frame, and drops all state, that of an earlier daemon included. Needs a
 * program.
 */
void maps_wipe(struct maps *maps);

/*
 * Returns once every CPU has left the XDP run that it was in. Rule 5 of proto/state.h. For any
 * thread.
 */
void maps_quiesce(struct maps *maps);

/* XDP's counters, summed over all CPUs. */
int maps_read_counters(struct maps *maps, struct mrc_counters *sum);

/* Adds what XDP has received and sent on a port. */
void maps_add_traffic(const struct maps *maps, uint32_t port, struct mrc_traffic *sum);

/* Takes a zeroed entry. Adding a chunk takes milliseconds. */
int maps_take_entry(struct maps *maps, struct growing_table *table, mrc_handle *handle);
void maps_give_back_entry(struct growing_table *table, mrc_handle handle);

/* Both take milliseconds or more, and may be left to one other thread. */
int maps_create_piece(const struct maps *maps, uint32_t slot, uint64_t bytes,
		      struct piece_map *piece);
void maps_destroy_piece(struct maps *maps, struct piece_map *piece);

/*
 * Must come before a piece is destroyed, and is quick. All that are doomed by then are taken from
 * XDP together, which takes no longer than one.
 */
void maps_doom_piece(struct maps *maps, uint32_t slot);

/* Makes `addresses` the ones that XDP serves on a port. Does nothing without a program. */
int maps_set_addresses(const struct maps *maps, uint32_t port,
		       const struct mrc_local_address *addresses, uint32_t count);
