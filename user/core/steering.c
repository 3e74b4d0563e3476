#include "base/address.h"
#include "core/sender.h"

#define STALE_REPORT_TIMEOUTS 4

static bool is_in_use(const struct sender *sender, uint16_t source_port)
{
	for (uint32_t i = 0; i < sender->flow_count; i++) {
		if (sender->flows[i].course.source_port == source_port)
			return true;
	}
	return false;
}

/* A port may cost the host a socket, so a QP that keeps timing out comes back to the same ones. */
uint16_t steering_next_source_port(struct sender *sender)
{
	struct steering *steering = &sender->steering;
	uint64_t range = sender->settings->source_ports;
	uint16_t port;

	do
		port = MRC_FIRST_ENTROPY_PORT |
		       (uint16_t)(steering->entropy + steering->ports_taken++ % range);
	while (steering->ports_taken > range && is_in_use(sender, port));
	return port;
}

static uint32_t own_pair(const struct steering *steering, uint32_t flow)
{
	return (steering->base + flow) % steering->pairs.count;
}

static bool is_usable(const struct steering *steering, uint32_t pair)
{
	return steering->pairs.usable & mrc_bit(pair);
}

void steering_start(struct sender *sender, uint16_t entropy, uint32_t hash)
{
	struct steering *steering = &sender->steering;

	steering->entropy = entropy;
	steering->ports_taken = 0;
	steering->base = steering->failover = hash % steering->pairs.count;
	for (uint32_t i = 0; i < sender->flow_count; i++)
		sender->flows[i].course = (struct course){
			.source_port = steering_next_source_port(sender),
			.pair = (uint16_t)own_pair(steering, i),
		};
}

static void steer(struct sender *sender, uint32_t number, uint32_t pair, uint16_t source_port,
		  uint64_t now)
{
	struct course *course = &sender->flows[number].course;

	sender->counters->entropy_changes += source_port != course->source_port;
	sender->counters->port_changes += pair != course->pair;
	*course = (struct course){.source_port = source_port, .pair = (uint16_t)pair, .since = now};
}

static bool is_same_remote_end(const struct port_pair *a, const struct port_pair *b)
{
	if (a->remote_port != UNNUMBERED_PORT)
		return a->remote_port == b->remote_port;
	return address_equals(&a->next_hop->envelope.dest, &b->next_hop->envelope.dest);
}

/* The pairs that keep the end of this one that still works. */
static uint64_t pairs_keeping_an_end(const struct pairs *pairs, uint32_t failed)
{
	const struct port_pair *ends = &pairs->pair[failed].ends;
	uint64_t found = 0;

	/* Silence does not tell which end is at fault. */
	if (pairs->ready & mrc_bit(failed))
		return 0;
	FOR_EACH_BIT(number, pairs->usable) {
		const struct port_pair *other = &pairs->pair[number].ends;

		if (other->next_hop->port == ends->next_hop->port ||
		    is_same_remote_end(other, ends))
			found |= mrc_bit((uint32_t)number);
	}
	return found;
}

/* §7.5.4: counts down from the base, which differs from QP to QP. */
static uint32_t alternative_to(struct steering *steering, uint32_t failed)
{
	const struct pairs *pairs = &steering->pairs;
	uint64_t kept = pairs_keeping_an_end(pairs, failed);
	uint64_t choice = kept ? kept : pairs->usable;

	do
		steering->failover = (steering->failover + pairs->count - 1) % pairs->count;
	while (!(choice & mrc_bit(steering->failover)));
	return steering->failover;
}

void steering_confirm(struct sender *sender, uint32_t number, uint64_t now)
{
	struct steering *steering = &sender->steering;
	const struct course *course = &sender->flows[number].course;
	uint32_t own = own_pair(steering, number);

	if (!is_usable(steering, course->pair))
		steer(sender, number,
		      is_usable(steering, own) ? own : alternative_to(steering, course->pair),
		      course->source_port, now);
}

bool steering_admits(struct sender *sender, uint32_t number, uint64_t now)
{
	struct steering *steering = &sender->steering;
	const struct flow *flow = &sender->flows[number];
	uint32_t own = own_pair(steering, number);
	uint32_t pair = is_usable(steering, own) ? own : flow->course.pair;

	/* Its path may be dead, and each new packet would put its timeout off. */
	if (sender->settings->pause_for_timeouts && flow->unanswered_since < steering->answered_at)
		return false;
	if (pair == flow->course.pair && !(steering->leaving & mrc_bit(number)))
		return true;
	/* On another path new packets could overtake these, which would then look lost. */
	if (flow->in_flight)
		return false;
	steer(sender, number, pair, steering_next_source_port(sender), now);
	steering->leaving &= ~mrc_bit(number);
	return true;
}

/* A wider flow is likely to have its link to itself, which would stand idle if it left. */
static uint64_t narrow_flows(const struct window *window)
{
	uint32_t mean = window->total / (uint32_t)__builtin_popcountll(window->active);
	uint64_t narrow = 0;

	FOR_EACH_BIT(flow, window->active)
		narrow |= window->flow[flow] <= mean ? mrc_bit((uint32_t)flow) : 0;
	return narrow;
}

/*
 * No flow is left on a path that has failed, so none would notice its return. While the paths in
 * use are congested, the flows take turns at trying another.
 */
static void repath(struct sender *sender, uint64_t now)
{
	struct steering *steering = &sender->steering;
	uint64_t interval = sender->settings->repath_interval;

	if (!interval || now - steering->repathed_at < interval)
		return;
	if (sender->window.flows > 1 && sender->window.active &&
	    congestion_is_seen(sender, now - interval)) {
		uint32_t flow = flow_in_turn(narrow_flows(&sender->window), steering->next_repath);

		steering->leaving |= mrc_bit(flow);
		steering->next_repath = flow + 1;
	}
	steering->repathed_at = now;
}

void steering_refresh(struct sender *sender, uint64_t now)
{
	pairs_refresh(&sender->steering.pairs, now);
	repath(sender, now);
	/* §7.4.2 */
	sender->steering.leaving |= sender->window.activated;
	sender->window.activated = 0;
}

void steering_on_news(struct sender *sender, uint32_t number, const struct flow_news *news,
		      uint64_t now)
{
	struct course *course = &sender->flows[number].course;
	uint64_t sent_at = flow_news_sent_at(news, now);

	if (!news->has_sample)
		return;
	pairs_on_report(&sender->steering.pairs, news->active_ports, now);
	sender->steering.answered_at = MAX(sender->steering.answered_at, sent_at);
	if (sent_at < course->since)
		return;
	course->answered_at = MAX(course->answered_at, sent_at);
	pairs_on_answer(&sender->steering.pairs, course->pair, sent_at);
}

/*
 * The flows whose course is likely to work where this one's has not: they have been answered for a
 * packet that left later, or, at the first timeout, for all that they sent not long before.
 */
static uint64_t find_guides(const struct sender *sender, const struct flow *lost, uint64_t pairs,
			    uint64_t sent_at, uint64_t now)
{
	uint64_t proven = 0;
	uint64_t likely = 0;

	for (uint32_t i = 0; i < sender->window.flows; i++) {
		const struct flow *flow = &sender->flows[i];
		const struct course *course = &flow->course;

		if (!(pairs & mrc_bit(course->pair)) || flow->timeouts || !course->answered_at ||
		    (course->pair == lost->course.pair &&
		     course->source_port == lost->course.source_port))
			continue;
		if (course->answered_at >= sent_at)
			proven |= mrc_bit(i);
		else if (!flow->in_flight && sent_at - course->answered_at < now - sent_at)
			likely |= mrc_bit(i);
	}
	return proven || lost->timeouts > 1 ? proven : likely;
}

/*
 * A source port from the counter leads back to a failed link as often as any other, and each try
 * costs a timeout. So the repair goes by another flow's course, and only then takes one of its own.
 */
static bool borrow_course(struct sender *sender, uint32_t number, uint64_t pairs, uint64_t sent_at,
			  uint64_t now)
{
	struct steering *steering = &sender->steering;
	uint64_t guides = sender->settings->borrow_paths
				  ? find_guides(sender, &sender->flows[number], pairs, sent_at, now)
				  : 0;

	if (!guides)
		return false;

	uint32_t guide = flow_in_turn(guides, steering->next_guide);
	const struct course *course = &sender->flows[guide].course;

	steer(sender, number, course->pair, course->source_port, now);
	steering->next_guide = guide + 1;
	steering->leaving |= mrc_bit(number);
	sender->counters->paths_borrowed++;
	return true;
}

void steering_on_timeout(struct sender *sender, uint32_t number, uint64_t sent_at, uint64_t now)
{
	const struct settings *settings = sender->settings;
	struct steering *steering = &sender->steering;
	struct pairs *pairs = &steering->pairs;
	const struct flow *flow = &sender->flows[number];
	uint32_t pair = flow->course.pair;
	/* Without echoes a pair is slow to return, so one loss must not take it out. */
	uint64_t tolerated = MAX(settings->port_timeouts, !pairs->peer_echoes);

	/* Only an acknowledgment could say that the ports which the peer had down are back. */
	if (flow->timeouts >= STALE_REPORT_TIMEOUTS && steering->answered_at < sent_at)
		pairs_on_report(pairs, UINT16_MAX, now);
	pairs_refresh(pairs, now);
	/* A flow that has moved since it last sent says nothing of the pair that it is on now. */
	if (pairs->count > 1 && flow->timeouts > tolerated && flow->course.since <= sent_at &&
	    pairs->pair[pair].answered_at < sent_at)
		pairs_silence(pairs, pair, now);
	if (flow->timeouts > settings->entropy_timeouts &&
	    !borrow_course(sender, number,
			   is_usable(steering, pair) ? mrc_bit(pair) : pairs->usable, sent_at, now))
		steer(sender, number, pair, steering_next_source_port(sender), now);
}

uint32_t steering_control_pair(struct steering *steering, uint64_t now)
{
	pairs_refresh(&steering->pairs, now);

	uint32_t pair = flow_in_turn(steering->pairs.usable, steering->control);

	steering->control = pair + 1;
	return pair;
}
