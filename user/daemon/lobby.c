#include "daemon/lobby.h"

#include <stdlib.h>

#include "base/error.h"

struct lobby_source {
	LIST_ENTRY(lobby_source) link;
	struct mrc_address address;
	TAILQ_HEAD(, caller) callers; /* oldest first */
	uint32_t count;
};

int lobby_enter(struct lobby *lobby, struct caller *caller, const struct mrc_address *address)
{
	struct lobby_source *source;

	LIST_FOREACH(source, &lobby->sources, link) {
		if (address_equals(&source->address, address))
			break;
	}
	if (!source) {
		source = malloc(sizeof(*source));
		if (!source)
			return FAIL(ENOMEM, "the daemon is out of memory");
		*source = (struct lobby_source){.address = *address};
		TAILQ_INIT(&source->callers);
		LIST_INSERT_HEAD(&lobby->sources, source, link);
	}
	TAILQ_INSERT_TAIL(&source->callers, caller, link);
	caller->source = source;
	source->count++;
	lobby->count++;
	return 0;
}

void lobby_leave(struct lobby *lobby, struct caller *caller)
{
	struct lobby_source *source = caller->source;

	if (!source)
		return;
	TAILQ_REMOVE(&source->callers, caller, link);
	caller->source = NULL;
	lobby->count--;
	if (--source->count)
		return;
	LIST_REMOVE(source, link);
	free(source);
}

struct caller *lobby_find_excess(const struct lobby *lobby, struct lobby_limits limits)
{
	const struct lobby_source *largest = NULL;
	const struct lobby_source *source;

	if (lobby->count <= MIN(limits.total, limits.per_source))
		return NULL;
	LIST_FOREACH(source, &lobby->sources, link) {
		if (!largest || source->count >= largest->count)
			largest = source;
	}
	if (!largest || (lobby->count <= limits.total && largest->count <= limits.per_source))
		return NULL;
	return TAILQ_FIRST(&largest->callers);
}
