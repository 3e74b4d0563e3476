/*
 * Pieces of memory that the daemon has let go of and the kernel has not, because a client or its
 * child still maps them. They go on counting against the limit.
 */
#pragma once

#include <sys/queue.h>

#include "base/util.h"

struct ledger {
	LIST_HEAD(, ledger_entry) entries;
};

/* Records the BPF map with this id, if it still exists. */
void ledger_add(struct ledger *ledger, uint32_t map_id, uint64_t bytes);

/* Drops the maps that have gone, and returns the bytes of the others. */
uint64_t ledger_settle(struct ledger *ledger);

void ledger_free(struct ledger *ledger);
