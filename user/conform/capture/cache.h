/* A table that grows to a limit, and then forgets an old entry for each new one. */
#pragma once

#include "base/util.h"

/* Zeroed, it is empty. Entries have one size, and begin with a uint64_t that belongs to the cache.
 */
struct cache {
	uint8_t *slots;
	size_t count;
};

/* Keys are below 2^63. */
void *cache_find(const struct cache *cache, size_t size, uint64_t key);
/* Returns a zeroed entry. Pointers to the others are no longer valid. */
void *cache_add(struct cache *cache, size_t size, uint64_t key);
/* The same, for a table with a limit of its own. */
void *cache_add_within(struct cache *cache, size_t size, uint64_t key, size_t most_slots);
void cache_clear(struct cache *cache);
/* Makes a key of bytes, continuing from 0 or from the key of those before. */
uint64_t cache_digest(uint64_t key, const void *bytes, size_t length);

/* Zeroed memory. Ends the program if there is none. */
void *capture_allocate(size_t count, size_t size);
