/* Statements that wait for packets, and take them from the queue. */
#include <string.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "conform/run/run.h"

#define ALL SIZE_MAX

/* A search of the queue, which goes on from where it stopped. */
struct search {
	struct run *run;
	const struct word *filter;
	size_t next;
	uint64_t until; /* on the packets' clock; later ones are left */
	json_t *found;
};

static struct search search_for(struct run *run, const struct statement *statement, json_t *found)
{
	return (struct search){run, statement->words, 0, NEVER, found};
}

static int take_queued(struct search *search, size_t most)
{
	struct run *run = search->run;

	while (search->next < json_array_size(run->queue) &&
	       json_array_size(search->found) < most) {
		json_t *packet = json_array_get(run->queue, search->next);
		int match = 0;

		if ((run->shows_timeouts || !get(packet, "t")) &&
		    (uint64_t)get(packet, "time") <= search->until)
			match = conditions_hold(&run->scope, search->filter, packet);
		if (match < 0)
			return match;
		if (match) {
			json_array_append(search->found, packet);
			json_array_remove(run->queue, search->next);
		} else {
			search->next++;
		}
	}
	return 0;
}

/* Returns once it has `most`, or has looked again after the time has passed. */
static int take_for(struct search *search, size_t most, uint64_t time)
{
	uint64_t deadline = clock_now() + time;
	bool over = !time;

	if (wire_receive(search->run))
		return -EPROTO;
	for (;;) {
		if (take_queued(search, most))
			return -EINVAL;
		if (over || json_array_size(search->found) >= most)
			return 0;
		over = clock_now() >= deadline;
		if (wire_wait(search->run, -1, deadline))
			return -EPROTO;
	}
}

/* By the kernel's timestamps, so that a tester that wakes late does not look for longer. */
static int take_during(struct search *search, size_t most, uint64_t time)
{
	search->until = clock_read(CLOCK_REALTIME) + time;
	return take_for(search, most, time);
}

static int require(struct search *search, size_t count, uint64_t time)
{
	struct run *run = search->run;

	if (take_for(search, count, time))
		return -EPROTO;
	if (json_array_size(search->found) >= count)
		return 0;
	for (size_t i = 0; i < json_array_size(run->latest); i++)
		run_note(run, "lately came", json_array_get(run->latest, i));
	return FAIL(ETIMEDOUT, "expected %zu such packet%s within %s, seen %zu", count,
		    count == 1 ? "" : "s", quantity_format(QUANTITY_TIME, time).text,
		    json_array_size(search->found));
}

/* The acknowledgments before this place in the queue, which `ack` supersedes. */
static void drop_superseded(struct run *run, const json_t *ack, size_t place)
{
	while (place--) {
		const json_t *earlier = json_array_get(run->queue, place);

		if (packet_is(earlier, "ack") && get(earlier, "flow") == get(ack, "flow") &&
		    get(earlier, "dqp") == get(ack, "dqp"))
			json_array_remove(run->queue, place);
	}
}

int run_expect(struct run *run, const struct statement *statement)
{
	json_auto_t *found = json_array();
	struct search search = search_for(run, statement, found);
	uint64_t within = run->suite->patience;

	if (run_option(run, statement, "within", &within) || require(&search, 1, within))
		return -EPROTO;

	json_t *packet = json_array_get(found, 0);

	if (packet_is(packet, "ack"))
		drop_superseded(run, packet, search.next);
	return run_give(run, statement, "got", packet);
}

int run_quiet(struct run *run, const struct statement *statement)
{
	json_auto_t *found = json_array();
	struct search search = search_for(run, statement, found);
	uint64_t time = run->suite->tolerance;

	if (run_option(run, statement, "for", &time) || take_during(&search, 1, time))
		return -EPROTO;
	if (!json_array_size(found))
		return 0;
	return FAIL(EPROTO, "expected no such packet, seen %s",
		    value_show(json_array_get(found, 0)).text);
}

/*
 * A target in software may be silent only because it has no CPU. An answered echo shows that it
 * has had some, and a second that it went on to what it had to send.
 */
static int confirm_silence(struct search *search)
{
	struct run *run = search->run;

	for (int i = 0; i < 2 && run->suite->answers_echo; i++) {
		if (wire_barrier(run, run->suite->patience) < 0)
			return -EPROTO;
	}
	return take_queued(search, ALL);
}

static int take_burst(struct search *search, uint64_t idle)
{
	size_t had;

	do {
		had = json_array_size(search->found);
		if (take_for(search, had + 1, idle) || take_queued(search, ALL))
			return -EPROTO;
		if (json_array_size(search->found) == had && confirm_silence(search))
			return -EPROTO;
	} while (json_array_size(search->found) != had);
	return 0;
}

int run_collect(struct run *run, const struct statement *statement)
{
	json_auto_t *found = json_array();
	struct search search = search_for(run, statement, found);
	uint64_t count = ALL;
	uint64_t time = NEVER;
	uint64_t idle = run->suite->tolerance;
	uint64_t least = !find_key(statement->options, "for");
	int result;

	if (run_option(run, statement, "count", &count) ||
	    run_option(run, statement, "for", &time) || run_option(run, statement, "idle", &idle) ||
	    run_option(run, statement, "min", &least))
		return -EINVAL;
	if (time == NEVER && count != ALL)
		result = require(&search, count, run->suite->patience);
	else if (require(&search, least, run->suite->patience))
		result = -EPROTO;
	else
		result = time == NEVER ? take_burst(&search, idle)
				       : take_during(&search, count, time);
	return result ? result : run_give(run, statement, "got", found);
}

int run_drain(struct run *run, const struct statement *statement)
{
	json_auto_t *found = json_array();
	struct search search = search_for(run, statement, found);
	bool showed = run->shows_timeouts;

	run->shows_timeouts = true;

	int result = take_for(&search, ALL, 0);

	run->shows_timeouts = showed;
	return result;
}

int run_timeouts(struct run *run, const struct statement *statement)
{
	json_auto_t *word = evaluate(&run->scope, statement->operand);

	if (!word || !is_listed("show hide", value_show(word).text))
		return FAIL(EINVAL, "expected timeouts show, or timeouts hide");
	run->shows_timeouts = !strcmp(json_string_value(word), "show");
	return 0;
}

int run_wait(struct run *run, const struct statement *statement)
{
	json_auto_t *value = evaluate(&run->scope, statement->operand);
	int64_t time;

	if (!value || value_to_integer("the time", value, &time))
		return -EINVAL;
	return wire_sleep(run, clock_now() + (uint64_t)MAX(time, 0));
}
