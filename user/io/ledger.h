/*
 * Pieces of memory that the daemon has let go of and the kernel has not, because a client or its
 * child still maps them. They go on counting against the limits.
 *
 * Asking after a map by its id takes CAP_SYS_ADMIN. An epoll set does as well: it holds no
 * reference to a file, and forgets it with the last descriptor or mapping, and a BPF array is
 * always "ready".
 */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/util.h"

/* All zeros is an empty one. */
struct ledger {
	LIST_HEAD(, ledger_entry) entries;
	uint32_t count;
	int epoll_fd; /* open while there are entries */
};

struct ledger_sums {
	uint64_t all;
	uint64_t own;
};

/* Follows a BPF map, which counts from ledger_release() on. Returns NULL with the message set. */
struct ledger_entry *ledger_add(struct ledger *ledger, int map_fd, uint64_t bytes, uid_t owner);

/* Accepts NULL. */
void ledger_release(struct ledger_entry *entry);

/* Drops the released maps that have gone, and adds up the bytes of the others. */
struct ledger_sums ledger_settle(struct ledger *ledger, uid_t owner);

void ledger_free(struct ledger *ledger);
