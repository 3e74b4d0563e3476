/* Between maps.c and the two kinds of memory that can hold the state. */
#pragma once

#include "io/maps.h"

struct map_info {
	const char *name;
	size_t shared_bytes; /* zero unless it is mapped */
};

/* Whatever sets a pointer to memory leaves it to maps.c to unmap it. */
struct maps_backend {
	/* Sets `fd` and `memory` in `maps`. */
	int (*open)(struct maps *maps, const struct program *program);
	int (*add_chunk)(struct maps *maps, struct growing_table *table, uint32_t chunk,
			 uint32_t entries);
	int (*create_piece)(const struct maps *maps, uint32_t slot, struct piece_map *piece);

	/* These are NULL where only the daemon uses the state. */
	void (*close)(struct maps *maps);
	int (*set_addresses)(const struct maps *maps, uint32_t port,
			     const struct mrc_local_address *addresses, uint32_t count);
	void (*withdraw_pieces)(const struct maps *maps, const uint32_t *slots, uint32_t count);
	void (*quiesce)(struct maps *maps);
	int (*add_counters)(struct maps *maps, struct mrc_counters *sum);
};

extern const struct map_info map_list[MAP_COUNT];
extern const struct maps_backend maps_in_kernel;
extern const struct maps_backend maps_in_plain_memory;

/* Maps a file, or with -1 new zeroed memory. Returns NULL with errno set. */
void *maps_map_memory(int fd, size_t bytes);

/* Unmaps every chunk but the first, and frees every entry. */
void maps_forget_chunks(struct growing_table *table);
