#include "remapped_memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "exercise.h"
#include "refusal.h"

struct mroce_mr *remap_range(const struct end *end, void *address, size_t length)
{
	struct mroce_mr *mr;

	assert_ok(mroce_mr_register(
		end->context, address, length,
		MROCE_OPTIONS(mroce_mr_options, .access = REMOTE_RIGHTS, .flags = MROCE_MR_REMAP),
		&mr));
	return mr;
}

void remap_region(struct end *end, uint8_t *bytes)
{
	memcpy(bytes, end->bytes, REGION_BYTES);
	assert_ok(mroce_mr_deregister(end->mr));
	end->mr = remap_range(end, bytes, REGION_BYTES);
	end->bytes = bytes;
}

size_t shared_bytes(const void *address, size_t length)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t capacity = 0;
	size_t shared = 0;
	char *line = NULL;

	if (!maps)
		abort();
	while (getline(&line, &capacity, maps) > 0) {
		char *rest;
		uintptr_t start = strtoul(line, &rest, 16);
		uintptr_t end = strtoul(rest + 1, &rest, 16);

		start = MAX(start, (uintptr_t)address);
		end = MIN(end, (uintptr_t)address + length);
		if (rest[sizeof("rwx")] == 's' && start < end)
			shared += end - start;
	}
	free(line);
	fclose(maps);
	return shared;
}

static uint8_t colour(size_t place, size_t salt)
{
	return (uint8_t)((place + salt) % 251 + 1);
}

void paint(uint8_t *bytes, size_t length, size_t salt)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = colour(i, salt);
}

bool is_painted(const uint8_t *bytes, size_t length, size_t salt)
{
	for (size_t i = 0; i < length; i++) {
		if (bytes[i] != colour(i, salt))
			return false;
	}
	return true;
}

void expect_write_to(const struct mroce_mr *mr)
{
	uint32_t length = (uint32_t)mroce_mr_length(mr);

	fill(client.bytes, length);
	complete(aimed_at(request_for(1, MROCE_OP_WRITE, 0, length), mr, 0));
	assert_memory_equal(mroce_mr_address(mr), client.bytes, length);
}
