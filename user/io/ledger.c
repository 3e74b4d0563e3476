#include "io/ledger.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "base/channel.h"
#include "base/error.h"

struct ledger_entry {
	LIST_ENTRY(ledger_entry) link;
	uint64_t bytes;
	uid_t owner;
	bool is_released;
	bool exists;
};

static void drop(struct ledger *ledger, struct ledger_entry *entry)
{
	LIST_REMOVE(entry, link);
	free(entry);
	if (!--ledger->count)
		close_fd(&ledger->epoll_fd);
}

struct ledger_entry *ledger_add(struct ledger *ledger, int map_fd, uint64_t bytes, uid_t owner)
{
	struct ledger_entry *entry = malloc(sizeof(*entry));

	if (entry) {
		*entry = (struct ledger_entry){.bytes = bytes, .owner = owner};
		LIST_INSERT_HEAD(&ledger->entries, entry, link);
		if (!ledger->count++)
			ledger->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (ledger->epoll_fd >= 0 && !epoll_ctl(ledger->epoll_fd, EPOLL_CTL_ADD, map_fd,
							&(struct epoll_event){.data.ptr = entry}))
			return entry;
	}
	error_set("cannot keep account of a piece of memory: %m");
	if (entry)
		drop(ledger, entry);
	return NULL;
}

void ledger_release(struct ledger_entry *entry)
{
	if (entry)
		entry->is_released = true;
}

/* If there is no telling, they all exist. */
static void call_roll(struct ledger *ledger)
{
	struct epoll_event *events = ledger->count ? calloc(ledger->count, sizeof(*events)) : NULL;
	int present = events ? epoll_wait(ledger->epoll_fd, events, (int)ledger->count, 0) : -1;
	struct ledger_entry *entry;

	LIST_FOREACH(entry, &ledger->entries, link)
		entry->exists = present < 0;
	for (int i = 0; i < present; i++)
		((struct ledger_entry *)events[i].data.ptr)->exists = true;
	free(events);
}

struct ledger_sums ledger_settle(struct ledger *ledger, uid_t owner)
{
	struct ledger_sums sums = {0};

	call_roll(ledger);
	for (struct ledger_entry *entry = LIST_FIRST(&ledger->entries), *next; entry;
	     entry = next) {
		next = LIST_NEXT(entry, link);
		if (entry->is_released && !entry->exists) {
			drop(ledger, entry);
		} else if (entry->is_released) {
			sums.all += entry->bytes;
			sums.own += entry->owner == owner ? entry->bytes : 0;
		}
	}
	return sums;
}

void ledger_free(struct ledger *ledger)
{
	for (struct ledger_entry *entry = LIST_FIRST(&ledger->entries), *next; entry;
	     entry = next) {
		next = LIST_NEXT(entry, link);
		drop(ledger, entry);
	}
}
