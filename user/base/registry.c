#include "base/registry.h"

#include <search.h>

#include "base/error.h"

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

int registry_add(struct registry *registry, uint64_t *key)
{
	return tsearch(key, &registry->root, compare) ? 0 : FAIL(ENOMEM, "out of memory");
}

void registry_remove(struct registry *registry, uint64_t *key)
{
	tdelete(key, &registry->root, compare);
}

uint64_t *registry_find(const struct registry *registry, uint64_t key)
{
	uint64_t **node = tfind(&key, &registry->root, compare);

	return node ? *node : NULL;
}
