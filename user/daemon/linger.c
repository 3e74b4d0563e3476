#include "daemon/linger.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "daemon/qp.h"

struct remnant {
	TAILQ_ENTRY(remnant) link;
	struct bill bill;
	uint64_t ends_at;
	uint32_t index;
	bool has_index;
	mrc_handle qp;
	uint32_t tag_count;
	mrc_handle tags[];
};

static void free_remnant(struct daemon *daemon, struct remnant *remnant)
{
	for (uint32_t i = 0; i < remnant->tag_count; i++)
		maps_give_back_entry(&daemon->maps.tags, remnant->tags[i]);
	maps_give_back_entry(&daemon->maps.qps, remnant->qp);
	if (remnant->has_index)
		ids_give_back(&daemon->qp_indices, remnant->index);
	bill_close(&remnant->bill);
	free(remnant);
}

static void unpublish(struct daemon *daemon, mrc_handle qp)
{
	engine_lock(&daemon->engine);
	endpoint_unpublish(&daemon->maps.tables, tables_qp(&daemon->maps.tables, qp));
	engine_unlock(&daemon->engine);
	maps_quiesce(&daemon->maps);
}

static void set_alarm(struct daemon *daemon)
{
	const struct remnant *oldest = TAILQ_FIRST(&daemon->lingering.remnants);

	loop_set_alarm(&daemon->loop, &daemon->lingering.alarm, oldest ? oldest->ends_at : NEVER);
}

/* Returns false for NULL. */
static bool end(struct daemon *daemon, struct remnant *remnant)
{
	struct lingering *lingering = &daemon->lingering;

	if (!remnant)
		return false;
	TAILQ_REMOVE(&lingering->remnants, remnant, link);
	lingering->count--;
	set_alarm(daemon);
	unpublish(daemon, remnant->qp);
	free_remnant(daemon, remnant);
	return true;
}

/* Returns false if none lingers. */
static bool end_oldest(struct daemon *daemon)
{
	return end(daemon, TAILQ_FIRST(&daemon->lingering.remnants));
}

static struct remnant *find_oldest_of(struct daemon *daemon, const struct tenant *user)
{
	struct remnant *remnant;

	TAILQ_FOREACH(remnant, &daemon->lingering.remnants, link) {
		if (remnant->bill.user == user)
			break;
	}
	return remnant;
}

static bool make_room(struct daemon *daemon, const struct tenant *user, uint32_t entries)
{
	if (entries > daemon->quotas.limit[RESOURCE_LINGERING])
		return false;
	while (user_room(user, RESOURCE_LINGERING) < entries) {
		if (!end(daemon, find_oldest_of(daemon, user)))
			end_oldest(daemon);
	}
	return true;
}

static void on_due(struct alarm *alarm)
{
	end_oldest(CONTAINER_OF(alarm, struct daemon, lingering.alarm));
}

void linger_init(struct lingering *lingering)
{
	TAILQ_INIT(&lingering->remnants);
	lingering->alarm.on_due = on_due;
}

void linger_end_all(struct daemon *daemon)
{
	while (end_oldest(daemon))
		continue;
}

int linger_claim_index(struct daemon *daemon, uint32_t *index)
{
	while (!ids_take(&daemon->qp_indices, MRC_MAX_QPS, index)) {
		if (!end_oldest(daemon))
			return FAIL(ENOSPC, "the daemon holds its limit of %d QPs; destroy some",
				    MRC_MAX_QPS);
	}
	return 0;
}

int linger_claim_entry(struct daemon *daemon, struct growing_table *table, mrc_handle *handle)
{
	int error;

	while ((error = maps_take_entry(&daemon->maps, table, handle)) && end_oldest(daemon))
		continue;
	return error;
}

static int claim_replacements(struct daemon *daemon, struct remnant *remnant)
{
	int error = linger_claim_index(daemon, &remnant->index);

	remnant->has_index = !error;
	error = error ? error : linger_claim_entry(daemon, &daemon->maps.qps, &remnant->qp);
	for (uint32_t i = 0; !error && i < remnant->tag_count; i++)
		error = linger_claim_entry(daemon, &daemon->maps.tags, &remnant->tags[i]);
	return error;
}

/* It holds what the QP is to have in exchange. */
static struct remnant *create(struct daemon *daemon, uint32_t tag_count, bool has_replacements)
{
	struct remnant *remnant = calloc(1, sizeof(*remnant) + tag_count * sizeof(*remnant->tags));

	if (!remnant)
		return NULL;
	remnant->tag_count = tag_count;
	if (!has_replacements || !claim_replacements(daemon, remnant))
		return remnant;
	free_remnant(daemon, remnant);
	return NULL;
}

static void swap(uint32_t *a, uint32_t *b)
{
	uint32_t was_a = *a;

	*a = *b;
	*b = was_a;
}

static void exchange(struct remnant *remnant, struct qp *qp)
{
	mrc_handle *next = remnant->tags;
	struct qp_tag *tag;

	swap(&remnant->index, &qp->index);
	qp->has_index = remnant->has_index;
	remnant->has_index = true;
	swap(&remnant->qp, &qp->handle);
	TAILQ_FOREACH(tag, &qp->tags, link)
		swap(next++, &tag->handle);
}

void linger_begin(struct qp *qp, bool goes_on)
{
	struct daemon *daemon = qp_daemon(qp);
	struct lingering *lingering = &daemon->lingering;
	uint32_t tag_count = qp->endpoint.tag_count;
	struct tenant *user = qp->object.client->bill.user;
	struct remnant *remnant =
		make_room(daemon, user, 1 + tag_count) ? create(daemon, tag_count, goes_on) : NULL;

	if (!remnant) {
		unpublish(daemon, qp->handle);
		return;
	}
	exchange(remnant, qp);
	remnant->ends_at = clock_now() + daemon->settings.linger;
	TAILQ_INSERT_TAIL(&lingering->remnants, remnant, link);
	lingering->count++;
	bill_open(&remnant->bill, user);
	bill_charge(&remnant->bill, RESOURCE_LINGERING, 1 + tag_count);
	set_alarm(daemon);
}
