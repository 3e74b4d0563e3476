/* Hands out small numbers, lowest first. */
#pragma once

#include "base/util.h"

#define IDS_CAPACITY 65536

struct ids {
	uint64_t used[IDS_CAPACITY / 64];
};

/* Takes the lowest free number. Returns false if there is none below `limit`. */
bool ids_take(struct ids *ids, uint32_t limit, uint32_t *id);
void ids_give_back(struct ids *ids, uint32_t id);
