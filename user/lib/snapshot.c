#include "lib/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "lib/pages.h"

/* It has the page before its copy. */
struct snapshot {
	SLIST_ENTRY(snapshot) link;
	struct mapping mapping;
	const void *source;
	uint8_t *copy;
};

bool snapshots_add(struct snapshots *snapshots, const struct mapping *mapping, const void *source)
{
	struct snapshot *snapshot = pages_anonymous(page_bytes() + span_length(mapping->span));

	if (!snapshot)
		return false;
	*snapshot = (struct snapshot){
		.mapping = *mapping, .source = source, .copy = (uint8_t *)snapshot + page_bytes()};
	SLIST_INSERT_HEAD(snapshots, snapshot, link);
	return true;
}

/* A page that would fault has been discarded, and stays zero. */
static void salvage(uint8_t *copy, struct span span)
{
	int fd = open(MEMORY_PATH, O_RDONLY | O_CLOEXEC);

	if (fd < 0) {
		memcpy(copy, (void *)span.start, span_length(span));
		return;
	}
	for (size_t done = 0; done < span_length(span);) {
		ssize_t count = pread(fd, copy + done, span_length(span) - done,
				      (off_t)(span.start + done));

		done += count > 0 ? (size_t)count : page_bytes();
	}
	close_fd(&fd);
}

void snapshots_fill(struct snapshots *snapshots)
{
	struct snapshot *snapshot;

	SLIST_FOREACH(snapshot, snapshots, link)
	{
		if (snapshot->source)
			memcpy(snapshot->copy, snapshot->source,
			       span_length(snapshot->mapping.span));
		else
			salvage(snapshot->copy, snapshot->mapping.span);
	}
}

void snapshots_install(struct snapshots *snapshots)
{
	for (struct snapshot *snapshot; (snapshot = SLIST_FIRST(snapshots));) {
		SLIST_REMOVE_HEAD(snapshots, link);
		pages_replace(snapshot->mapping.span, snapshot->copy, snapshot->mapping.protection);
		pages_free(snapshot, page_bytes());
	}
}

void snapshots_drop(struct snapshots *snapshots)
{
	for (struct snapshot *snapshot; (snapshot = SLIST_FIRST(snapshots));) {
		SLIST_REMOVE_HEAD(snapshots, link);
		pages_free(snapshot, page_bytes() + span_length(snapshot->mapping.span));
	}
}
