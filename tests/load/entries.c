/* entries PROGRAM-ID: prints how many entries are in use in the maps of mroce's XDP program. */
#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "abi/maps.h"
#include "must.h"

static __u32 map_ids[64];

static struct bpf_map_info describe(int fd)
{
	struct bpf_map_info info = {0};
	uint32_t length = sizeof(info);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &length))
		err(1, "cannot open a map");
	return info;
}

static int open_map(const char *name)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(map_ids) && map_ids[i]; i++) {
		int fd = bpf_map_get_fd_by_id(map_ids[i]);

		if (!strcmp(describe(fd).name, name))
			return fd;
		close(fd);
	}
	errx(1, "the program has no map %s", name);
}

static bool is_zero(const uint8_t *bytes, uint32_t length)
{
	return !bytes[0] && !memcmp(bytes, bytes + 1, length - 1);
}

/* The values that are not all zeros. */
static uint64_t count_used(int fd)
{
	struct bpf_map_info info = describe(fd);
	uint8_t *value = must_allocate(1, info.value_size);
	uint64_t used = 0;

	for (uint32_t key = 0; !bpf_map_lookup_elem(fd, &key, value); key++)
		used += !is_zero(value, info.value_size);
	free(value);
	close(fd);
	return used;
}

static uint64_t count_numbers(void)
{
	static struct mrc_qp_index index;
	uint64_t used = 0;

	if (bpf_map_lookup_elem(open_map("mroce_qp_index"), &(uint32_t){0}, &index))
		err(1, "cannot read mroce_qp_index");
	for (uint32_t slot = 0; slot < MRC_RANDOM_SLOTS; slot++)
		used += index.by_number[slot] != 0;
	return used;
}

static uint64_t count_regions(void)
{
	int fd = open_map("mroce_regions");
	struct mrc_region region;
	uint64_t used = 0;

	for (uint32_t key = 0; !bpf_map_lookup_elem(fd, &key, &region); key++)
		used += region.key != 0;
	return used;
}

/* The inner maps, or with `are_chunks` their entries. */
static uint64_t count_inner(const char *name, uint32_t reach, bool are_chunks)
{
	int fd = open_map(name);
	uint64_t used = 0;

	for (uint32_t slot = 0, id; slot < reach; slot++) {
		if (!bpf_map_lookup_elem(fd, &slot, &id))
			used += are_chunks ? count_used(bpf_map_get_fd_by_id(id)) : 1;
	}
	return used;
}

int main(int argc, char **argv)
{
	struct bpf_prog_info info = {.nr_map_ids = ARRAY_LENGTH(map_ids),
				     .map_ids = (uintptr_t)map_ids};
	uint32_t length = sizeof(info);
	uint32_t first = 0;
	struct mrc_reach reach;

	if (argc != 2)
		errx(2, "usage: entries PROGRAM-ID");

	int program = bpf_prog_get_fd_by_id((uint32_t)must_parse(argv[1], UINT32_MAX));

	if (program < 0 || bpf_obj_get_info_by_fd(program, &info, &length) ||
	    bpf_map_lookup_elem(open_map("mroce_reach"), &first, &reach))
		err(1, "cannot read program %s", argv[1]);

	uint64_t used = count_numbers() + count_used(open_map("mroce_qps")) +
			count_used(open_map("mroce_tags")) + count_used(open_map("mroce_cqs")) +
			count_used(open_map("mroce_srqs")) + count_regions() +
			count_inner("mroce_more_qps", reach.more_qps, true) +
			count_inner("mroce_more_tags", reach.more_tags, true) +
			count_inner("mroce_pieces", reach.pieces, false);

	printf("%ju\n", (uintmax_t)used);
	return 0;
}
