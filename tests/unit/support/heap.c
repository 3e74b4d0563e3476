/* Counts the blocks that the code under test allocates, and refuses one on request. */
#include "test.h"

#include <inttypes.h>

void *__real_realloc(void *block, size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void __real_free(void *block);
void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_realloc(void *block, size_t bytes);
void *__wrap_reallocarray(void *block, size_t count, size_t bytes);
void __wrap_free(void *block);

static int64_t blocks;
static uint32_t countdown;

static bool must_fail(void)
{
	return countdown && !--countdown;
}

void *__wrap_realloc(void *block, size_t bytes)
{
	if (must_fail())
		return NULL;
	blocks += !block;
	return __real_realloc(block, bytes);
}

void *__wrap_malloc(size_t bytes)
{
	return __wrap_realloc(NULL, bytes);
}

void *__wrap_reallocarray(void *block, size_t count, size_t bytes)
{
	return __wrap_realloc(block, count * bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
	if (must_fail())
		return NULL;
	blocks++;
	return __real_calloc(count, bytes);
}

void __wrap_free(void *block)
{
	blocks -= block != NULL;
	__real_free(block);
}

void heap_fail_allocation(uint32_t nth)
{
	countdown = nth;
}

int64_t heap_blocks(void)
{
	return blocks;
}

int heap_setup(void **state UNUSED)
{
	blocks = countdown = 0;
	return 0;
}

int heap_teardown(void **state UNUSED)
{
	if (blocks)
		print_error("# %" PRId64 " blocks leaked\n", blocks);
	return blocks ? -1 : 0;
}
