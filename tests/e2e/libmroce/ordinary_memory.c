#include "ordinary_memory.h"

#include <stdlib.h>
#include <sys/mman.h>

static struct range {
	struct range *next;
	void *address;
	size_t mapped_bytes; /* zero if it is from the heap */
} * ranges;

static uint8_t *keep(void *address, size_t mapped_bytes)
{
	struct range *range = malloc(sizeof(*range));

	if (!range || !address)
		abort();
	*range = (struct range){ranges, address, mapped_bytes};
	ranges = range;
	assert_ptr_not_equal(address, MAP_FAILED);
	return address;
}

uint8_t *new_heap_memory(size_t length)
{
	return keep(calloc(length, 1), 0);
}

/* Far below the other mappings, so that nothing moves into a hole that a test makes. */
uint8_t *new_anonymous_mapping(size_t length)
{
	static size_t distance = 16 * GIB;

	distance += roundup(length, MIB);
	return keep(mmap((void *)((uintptr_t)&errno - distance), length, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		    length);
}

uint8_t *new_file_mapping(size_t length, int *fd)
{
	char path[] = "/tmp/mroce-api.XXXXXX";

	*fd = mkstemp(path);
	assert_true(*fd >= 0);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(ftruncate(*fd, (off_t)length), 0);
	return keep(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0), length);
}

void free_ordinary_memory(void)
{
	for (struct range *next; ranges; ranges = next) {
		next = ranges->next;
		if (ranges->mapped_bytes)
			munmap(ranges->address, ranges->mapped_bytes);
		else
			free(ranges->address);
		free(ranges);
	}
}

void move_region(struct end *end, uint8_t *bytes)
{
	memcpy(bytes, end->bytes, REGION_BYTES);
	assert_ok(mroce_mr_deregister(end->mr));
	end->mr = register_range(end, bytes, REGION_BYTES, REMOTE_RIGHTS);
	end->bytes = bytes;
}
