#include "conform/capture/cache.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define FEWEST_SLOTS 8
#define MOST_SLOTS 16384
#define IN_USE ((uint64_t)1 << 63)

void *capture_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(2, "out of memory; split the capture with editcap");
	return memory;
}

/* Consecutive keys, which most are, spread evenly under the golden ratio. */
static uint64_t *slot_of(const struct cache *cache, size_t size, uint64_t key)
{
	uint64_t hash = (key | IN_USE) * 0x9e3779b97f4a7c15u >> 32;

	return (uint64_t *)(cache->slots + (hash * cache->count >> 32) * size);
}

void *cache_find(const struct cache *cache, size_t size, uint64_t key)
{
	uint64_t *slot = cache->count ? slot_of(cache, size, key) : NULL;

	return slot && *slot == (key | IN_USE) ? slot : NULL;
}

static void grow(struct cache *cache, size_t size)
{
	struct cache larger = {.count = MAX(cache->count * 2, FEWEST_SLOTS)};

	larger.slots = capture_allocate(larger.count, size);
	for (size_t i = 0; i < cache->count; i++) {
		const uint64_t *slot = (const uint64_t *)(cache->slots + i * size);

		if (*slot)
			memcpy(slot_of(&larger, size, *slot), slot, size);
	}
	free(cache->slots);
	*cache = larger;
}

void *cache_add(struct cache *cache, size_t size, uint64_t key)
{
	while (!cache->count || (cache->count < MOST_SLOTS && *slot_of(cache, size, key) &&
				 !cache_find(cache, size, key)))
		grow(cache, size);

	uint64_t *slot = memset(slot_of(cache, size, key), 0, size);

	*slot = key | IN_USE;
	return slot;
}

void cache_clear(struct cache *cache)
{
	free(cache->slots);
	*cache = (struct cache){0};
}
