/* The state in plain memory, which takes no privilege. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "io/maps_backend.h"

static int open_maps(struct maps *maps, const struct program *program UNUSED)
{
	for (uint32_t i = 0; i < MAP_COUNT; i++) {
		if (map_list[i].shared_bytes &&
		    !(maps->memory[i] = maps_map_memory(-1, map_list[i].shared_bytes)))
			return FAIL_ERRNO("cannot allocate %s", map_list[i].name);
	}
	/* Keys pick random slots, so the table would fill in over hours and look like a leak. */
	madvise(maps->memory[MAP_REGIONS], map_list[MAP_REGIONS].shared_bytes, MADV_POPULATE_WRITE);
	return 0;
}

static int add_chunk(struct maps *maps UNUSED, struct growing_table *table, uint32_t chunk,
		     uint32_t entries)
{
	table->chunks->chunk[chunk] = maps_map_memory(-1, entries * table->entry_bytes);
	if (!table->chunks->chunk[chunk])
		return FAIL_ERRNO("cannot enlarge %s", map_list[table->first].name);
	return 0;
}

/*
 * The seals keep a client from shrinking the file, which would fault the daemon. Any
 * client can make such memory by itself, so the ledger has no reason to follow it.
 */
static int create_piece(const struct maps *maps UNUSED, uint32_t slot UNUSED,
			struct piece_map *piece)
{
	piece->fd = memfd_create("mroce-memory", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (piece->fd >= 0 && !ftruncate(piece->fd, (off_t)piece->bytes) &&
	    !fcntl(piece->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		piece->memory = maps_map_memory(piece->fd, piece->bytes);
	if (piece->memory)
		return 0;

	int error = FAIL(errno,
			 "cannot allocate %ju KiB of shared memory: %m; check mroced's ulimit -a",
			 (uintmax_t)(piece->bytes / KIB));

	close_fd(&piece->fd);
	return error;
}

const struct maps_backend maps_in_plain_memory = {
	.open = open_maps,
	.add_chunk = add_chunk,
	.create_piece = create_piece,
};
