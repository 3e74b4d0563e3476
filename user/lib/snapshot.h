/*
 * Private copies of mappings, for a forked child. A buffer can be freed while it is registered, and
 * malloc() then keeps its records in such pages. So nothing here uses it.
 */
#pragma once

#include <sys/queue.h>

#include "lib/mappings.h"

SLIST_HEAD(snapshots, snapshot);

/* Makes room for a copy. `source` has the mapping's contents, or is NULL if only it does. */
bool snapshots_add(struct snapshots *snapshots, const struct mapping *mapping, const void *source);

void snapshots_fill(struct snapshots *snapshots);

/* Both leave the list empty. The first puts each copy in the place of its mapping. */
void snapshots_install(struct snapshots *snapshots);
void snapshots_drop(struct snapshots *snapshots);
