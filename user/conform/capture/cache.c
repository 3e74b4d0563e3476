#include "conform/capture/cache.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u
#define PROBES 8
#define MOST_SLOTS 16384
#define IN_USE ((uint64_t)1 << 63)

void *capture_allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(2, "out of memory; split the capture with editcap");
	return memory;
}

static uint64_t *slot_of(const struct cache *cache, size_t size, uint64_t key, size_t probe)
{
	uint64_t hash = (key | IN_USE) * GOLDEN_RATIO >> 32;
	size_t index = ((hash * cache->count >> 32) + probe) & (cache->count - 1);

	return (uint64_t *)(cache->slots + index * size);
}

/* The key's slot, or else a free one that it may have, or else NULL. */
static uint64_t *place_for(const struct cache *cache, size_t size, uint64_t key)
{
	for (size_t probe = 0; cache->count && probe < PROBES; probe++) {
		uint64_t *slot = slot_of(cache, size, key, probe);

		if (!*slot || *slot == (key | IN_USE))
			return slot;
	}
	return NULL;
}

/* Gives up another entry if it must. */
static uint64_t *make_place(const struct cache *cache, size_t size, uint64_t key)
{
	uint64_t *slot = place_for(cache, size, key);

	return slot ? slot : slot_of(cache, size, key, 0);
}

void *cache_find(const struct cache *cache, size_t size, uint64_t key)
{
	uint64_t *slot = place_for(cache, size, key);

	return slot && *slot ? slot : NULL;
}

static void grow(struct cache *cache, size_t size)
{
	struct cache larger = {.count = MAX(cache->count * 2, PROBES)};

	larger.slots = capture_allocate(larger.count, size);
	for (size_t i = 0; i < cache->count; i++) {
		const uint64_t *slot = (const uint64_t *)(cache->slots + i * size);

		if (*slot)
			memcpy(make_place(&larger, size, *slot), slot, size);
	}
	free(cache->slots);
	*cache = larger;
}

void *cache_add_within(struct cache *cache, size_t size, uint64_t key, size_t most_slots)
{
	while (cache->count < most_slots && !place_for(cache, size, key))
		grow(cache, size);

	uint64_t *slot = memset(make_place(cache, size, key), 0, size);

	*slot = key | IN_USE;
	return slot;
}

void *cache_add(struct cache *cache, size_t size, uint64_t key)
{
	return cache_add_within(cache, size, key, MOST_SLOTS);
}

uint64_t cache_digest(uint64_t key, const void *bytes, size_t length)
{
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, (const uint8_t *)bytes + at, MIN(sizeof(word), length - at));
		key = ((key ^ word) + 1) * GOLDEN_RATIO;
		key = (key ^ key >> 32) * GOLDEN_RATIO;
		key ^= key >> 32;
	}
	return key & ~IN_USE;
}

void cache_clear(struct cache *cache)
{
	free(cache->slots);
	*cache = (struct cache){0};
}
