#include "io/ledger.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "base/channel.h"

struct ledger_entry {
	LIST_ENTRY(ledger_entry) link;
	uint32_t map_id;
	uint64_t bytes;
};

static bool exists(uint32_t map_id)
{
	int fd = bpf_map_get_fd_by_id(map_id);
	bool is_there = fd >= 0 || errno != ENOENT;

	close_fd(&fd);
	return is_there;
}

void ledger_add(struct ledger *ledger, uint32_t map_id, uint64_t bytes)
{
	struct ledger_entry *entry = exists(map_id) ? malloc(sizeof(*entry)) : NULL;

	if (!entry)
		return;
	*entry = (struct ledger_entry){.map_id = map_id, .bytes = bytes};
	LIST_INSERT_HEAD(&ledger->entries, entry, link);
}

uint64_t ledger_settle(struct ledger *ledger)
{
	uint64_t bytes = 0;

	for (struct ledger_entry *entry = LIST_FIRST(&ledger->entries), *next; entry;
	     entry = next) {
		next = LIST_NEXT(entry, link);
		if (exists(entry->map_id)) {
			bytes += entry->bytes;
		} else {
			LIST_REMOVE(entry, link);
			free(entry);
		}
	}
	return bytes;
}

void ledger_free(struct ledger *ledger)
{
	for (struct ledger_entry *entry = LIST_FIRST(&ledger->entries), *next; entry;
	     entry = next) {
		next = LIST_NEXT(entry, link);
		free(entry);
	}
	LIST_INIT(&ledger->entries);
}
