#include "conform/capture/connection.h"

#include <err.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_ends(const void *left, const void *right)
{
	return memcmp(left, right, 2 * sizeof(struct end));
}

static bool is_higher(const struct end *end, const struct end *other)
{
	return memcmp(end, other, sizeof(*end)) > 0;
}

struct direction *connections_find(struct connections *all, struct end from, struct end to)
{
	bool side = is_higher(&from, &to);
	struct end ends[] = {side ? to : from, side ? from : to};
	struct connection **found = tfind(ends, &all->tree, compare_ends);

	return found ? &(*found)->directions[side] : NULL;
}

struct direction *connections_get(struct connections *all, struct end from, struct end to)
{
	struct direction *known = connections_find(all, from, to);

	if (known)
		return known;

	struct connection *connection = capture_allocate(1, sizeof(*connection));
	bool side = is_higher(&from, &to);

	connection->ends[side] = from;
	connection->ends[!side] = to;
	for (int i = 0; i < 2; i++) {
		connection->directions[i].from = connection->ends[i];
		connection->directions[i].reverse = &connection->directions[!i];
	}
	if (!memcmp(&from, &to, sizeof(from)))
		connection->directions[0].reverse = &connection->directions[0];
	if (!tsearch(connection, &all->tree, compare_ends))
		errx(2, "out of memory; split the capture with editcap");
	*(all->last ? &all->last->next : &all->first) = connection;
	all->last = connection;
	return &connection->directions[side];
}

static void forget(struct direction *direction)
{
	struct history *history = &direction->history;

	free(history->flows);
	free(history->tags);
	cache_clear(&history->packets);
	cache_clear(&history->stamps);
	cache_clear(&history->messages);
	cache_clear(&history->echoes);
	*history = (struct history){0};
	direction->was_forgotten = true;
}

void direction_forget(struct direction *direction)
{
	forget(direction);
	forget(direction->reverse);
}

static void free_connection(void *connection)
{
	direction_forget(((struct connection *)connection)->directions);
	free(connection);
}

void connections_free(struct connections *all)
{
	tdestroy(all->tree, free_connection);
	*all = (struct connections){0};
}

static void *extend(void *array, uint32_t *count, uint32_t index, size_t size)
{
	if (index < *count)
		return array;

	uint32_t larger = round_up_to_power_of_two(index + 1);
	void *moved = capture_allocate(larger, size);

	if (array)
		memcpy(moved, array, *count * size);
	free(array);
	*count = larger;
	return moved;
}

struct seen_flow *history_flow(struct history *history, uint32_t flow)
{
	history->flows =
		extend(history->flows, &history->flow_count, flow, sizeof(*history->flows));
	return &history->flows[flow];
}

/* A lookup may move the array, so hold one tag at a time. */
struct seen_tag *history_tag(struct history *history, uint32_t tag)
{
	history->tags = extend(history->tags, &history->tag_count, tag, sizeof(*history->tags));
	return &history->tags[tag];
}

void history_forget_tag(struct seen_tag *tag)
{
	*tag = (struct seen_tag){.top = tag->top + 0x40000};
}

struct seen_packet *history_packet(struct history *history, uint32_t flow, uint16_t fsn)
{
	return cache_find(&history->packets, sizeof(struct seen_packet),
			  history_key(flow, unwrap(history_flow(history, flow)->top, fsn)));
}

struct seen_message *history_message(struct history *history, uint32_t tag, uint16_t msn)
{
	return cache_find(&history->messages, sizeof(struct seen_message),
			  history_key(tag, unwrap(history_tag(history, tag)->top, msn)));
}
