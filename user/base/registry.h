/* Finds objects by number. An object holds its own key, and is found from that member. */
#pragma once

#include "base/util.h"

struct registry {
	void *root;
};

/* `*key` must stay where it is, unchanged, until it is removed. Errors: -ENOMEM. */
int registry_add(struct registry *registry, uint64_t *key);
void registry_remove(struct registry *registry, uint64_t *key);
uint64_t *registry_find(const struct registry *registry, uint64_t key);
