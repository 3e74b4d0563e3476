#include "scratch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "report.h"

#define MAX_MAPPINGS 4096

struct block {
	struct block *next;
	max_align_t bytes[];
};

struct mapping {
	void *start;
	size_t bytes;
	bool is_taken;
};

static struct block *blocks;
static struct mapping mappings[MAX_MAPPINGS];
static int64_t heap_blocks;

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *block, size_t bytes);
void __real_free(void *block);
void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes);
void *__wrap_reallocarray(void *block, size_t count, size_t bytes);
void __wrap_free(void *block);

void *__wrap_malloc(size_t bytes)
{
	heap_blocks++;
	return __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
	heap_blocks++;
	return __real_calloc(count, bytes);
}

void *__wrap_realloc(void *block, size_t bytes)
{
	heap_blocks += !block;
	return __real_realloc(block, bytes);
}

void *__wrap_reallocarray(void *block, size_t count, size_t bytes)
{
	return __wrap_realloc(block, count * bytes);
}

void __wrap_free(void *block)
{
	heap_blocks -= block != NULL;
	__real_free(block);
}

void *scratch_alloc(size_t bytes)
{
	struct block *block = __real_calloc(1, sizeof(*block) + bytes);

	CHECK(block, "the simulator is out of memory");
	block->next = blocks;
	blocks = block;
	return block->bytes;
}

void *scratch_mapping(size_t bytes)
{
	struct mapping *mapping = mappings;

	while (mapping->start && (mapping->is_taken || mapping->bytes != bytes))
		CHECK(++mapping < mappings + MAX_MAPPINGS, "the simulator is out of mappings");
	if (!mapping->start)
		mapping->start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(mapping->start != MAP_FAILED, "the simulator is out of address space");
	mapping->bytes = bytes;
	mapping->is_taken = true;
	return mapping->start;
}

void scratch_release(void)
{
	for (struct block *next; blocks; blocks = next) {
		next = blocks->next;
		__real_free(blocks);
	}
	for (uint32_t i = 0; i < MAX_MAPPINGS && mappings[i].start; i++)
		mappings[i].is_taken = false;
	CHECK(!heap_blocks, "%" PRId64 " blocks have leaked", heap_blocks);
}
