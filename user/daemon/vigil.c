#include "daemon/vigil.h"

#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"

static void free_if_empty(struct vigil *vigil)
{
	if (vigil->is_checking || !LIST_EMPTY(&vigil->members))
		return;
	loop_set_alarm(vigil->loop, &vigil->alarm, NEVER);
	LIST_REMOVE(vigil, link);
	free(vigil);
}

void vigil_leave(struct vigil_member *member)
{
	struct vigil *vigil = member->vigil;

	if (!vigil)
		return;
	LIST_REMOVE(member, link);
	member->vigil = NULL;
	free_if_empty(vigil);
}

/* Asks no further once one answer is recent enough for all, which the first one mostly is. */
static uint64_t last_answer(const struct vigil *vigil, uint64_t now)
{
	struct vigil_member *member;
	uint64_t heard_at = 0;

	LIST_FOREACH(member, &vigil->members, link) {
		uint64_t own = member->ops->heard_at(member);

		heard_at = MAX(heard_at, own);
		if (now < heard_at + vigil->least_limit)
			break;
	}
	return heard_at;
}

static void dismiss_silent(struct vigil *vigil, uint64_t silence)
{
	vigil->is_checking = true;
	vigil->least_limit = NEVER;
	for (struct vigil_member *member = LIST_FIRST(&vigil->members), *next; member;
	     member = next) {
		next = LIST_NEXT(member, link);
		if (silence < member->limit) {
			vigil->least_limit = MIN(vigil->least_limit, member->limit);
			continue;
		}
		vigil_leave(member);
		member->ops->on_silence(member);
	}
	vigil->is_checking = false;
}

void vigil_check(struct vigil *vigil, uint64_t now)
{
	uint64_t heard_at = last_answer(vigil, now);

	if (now >= heard_at + vigil->least_limit)
		dismiss_silent(vigil, now - heard_at);
	if (!LIST_EMPTY(&vigil->members))
		loop_set_alarm(vigil->loop, &vigil->alarm, heard_at + vigil->least_limit);
	free_if_empty(vigil);
}

static void on_due(struct alarm *alarm)
{
	vigil_check(CONTAINER_OF(alarm, struct vigil, alarm), clock_now());
}

static struct vigil *find_or_make(struct vigil_list *list, struct loop *loop,
				  const struct mrc_address *local, const struct mrc_address *peer)
{
	struct vigil *vigil;

	LIST_FOREACH(vigil, list, link) {
		if (address_equals(&vigil->local, local) && address_equals(&vigil->peer, peer))
			return vigil;
	}
	vigil = malloc(sizeof(*vigil));
	if (!vigil)
		return NULL;
	*vigil = (struct vigil){.loop = loop,
				.local = *local,
				.peer = *peer,
				.least_limit = NEVER,
				.alarm.on_due = on_due};
	LIST_INSERT_HEAD(list, vigil, link);
	return vigil;
}

bool vigil_join(struct vigil_list *list, struct loop *loop, const struct mrc_address *local,
		const struct mrc_address *peer, struct vigil_member *member)
{
	vigil_leave(member);
	member->vigil = find_or_make(list, loop, local, peer);
	if (!member->vigil)
		return false;
	LIST_INSERT_HEAD(&member->vigil->members, member, link);
	if (member->limit < member->vigil->least_limit) {
		member->vigil->least_limit = member->limit;
		loop_set_alarm(loop, &member->vigil->alarm, clock_now());
	}
	return true;
}
