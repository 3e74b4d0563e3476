#include "core/sender.h"

/* For so many round trips, a mark or a loss is recent. */
#define RECENT_TRIPS 32
/*
 * A loss with no queue in sight may be random, or come from a buffer too shallow to show. With
 * growth held to this part of the window, such a buffer drops no larger a part of the packets.
 * With no loss it grows by at least this part, which a long path needs.
 */
#define QUIET_GROWTH_DIVISOR 8
#define FEWEST_WIDE_FLOWS 12
/* With no margin, every flow could count as slow while the average creeps up to a steady delay. */
#define SLOW_MARGIN_DIVISOR 32
/* After an overflow, the queue drains for this part of a round trip before it gets the repairs. */
#define REPAIR_DELAY_DIVISOR 16

uint64_t congestion_rtt(const struct sender *sender)
{
	return sender->rtt.smoothed_ns ? sender->rtt.smoothed_ns : sender->settings->initial_rtt;
}

/* §6.3.2. Packets that never leave the host are not limited by its links. */
static void update_limit(struct sender *sender)
{
	const struct congestion *congestion = &sender->congestion;
	const struct pairs *pairs = &sender->steering.pairs;
	uint64_t rate = pairs->is_looped ? 0 : congestion->target_rate;
	uint64_t shortest = min_rtt_of(&congestion->min_rtt);

	if (pairs->capacity)
		rate = MIN(rate, pairs->capacity);
	rate_limit_update(&sender->window, rate,
			  sender->settings->rate_from_min_rtt && shortest ? shortest
									  : congestion_rtt(sender),
			  sender->shared->mtu);
}

/* Each burst costs a system call or an acknowledgment, so a fast QP wants fewer, wider flows. */
static void update_average(struct sender *sender)
{
	const struct settings *settings = sender->settings;
	uint64_t batch = sender->window.total * settings->flow_batch_time / congestion_rtt(sender);

	/* But not so few that they, with those of QPs that share the host, could miss a path. */
	uint32_t fewest = howmany(FEWEST_WIDE_FLOWS, sender->rivals + 1u);

	batch = MIN(batch,
		    sender->window.total / MAX(2 * sender->steering.pairs.local_ports, fewest));
	sender->window.average =
		(uint32_t)MAX(MIN(batch, settings->burst), settings->average_flow_window);
}

void congestion_restart(struct sender *sender)
{
	struct congestion *congestion = &sender->congestion;

	sender->counters->flows_retired += (uint64_t)__builtin_popcountll(sender->window.active);
	window_init(&sender->window, sender->settings, sender->counters, sender->window.flows);
	update_limit(sender);
	fast_start_enter(&congestion->fast_start, &sender->window,
			 sender->steering.pairs.local_ports);
	congestion->controller = (struct controller_memory){0};
	sender->outage = (struct outage){0};
	for (uint32_t i = 0; i < sender->flow_count; i++)
		sender->flows[i].tally = (struct mroce_controller_tally){0};
}

void congestion_before_data(struct sender *sender, uint64_t now)
{
	struct congestion *congestion = &sender->congestion;
	uint64_t idle = sender->settings->fast_start_idle;

	if (sender->window.busy)
		return;
	if (idle && congestion->active_at && now - congestion->active_at >= idle)
		congestion_restart(sender);
	congestion->active_at = congestion->fast_start.began_at = now;
	congestion->fast_start.ready_ports = MAX(sender->steering.pairs.ready_ports, 1);
}

static bool is_recent(const struct sender *sender, uint64_t time, uint64_t now)
{
	return time && now - time < RECENT_TRIPS * congestion_rtt(sender);
}

/* The longest round trip that shows no queue in the network. */
static uint64_t unqueued_rtt(const struct sender *sender)
{
	return min_rtt_of(&sender->congestion.min_rtt) + sender->settings->quiet_delay +
	       sender->own_delay;
}

bool congestion_is_seen(const struct sender *sender, uint64_t since)
{
	const struct congestion *congestion = &sender->congestion;

	return MAX(congestion->marked_at, congestion->lost_at) > since ||
	       sender->rtt.smoothed_ns > unqueued_rtt(sender);
}

/* Whether a path with this round trip shows no congestion, and the QP is to act on that. */
static bool is_quiet(const struct sender *sender, uint64_t rtt, uint64_t now)
{
	const struct window *window = &sender->window;

	return window->gains.increase && window->gains.quiet_increase &&
	       rtt < unqueued_rtt(sender) && !is_recent(sender, sender->congestion.marked_at, now);
}

static void grow(struct sender *sender, uint32_t number, uint32_t packets, uint64_t now)
{
	const struct congestion *congestion = &sender->congestion;
	const struct settings *settings = sender->settings;
	struct window *window = &sender->window;
	uint32_t sample = sender->flows[number].rtt.latest_ns;
	uint64_t rtt = congestion_rtt(sender);
	uint64_t quiet = window->gains.quiet_increase;
	uint64_t part = (uint64_t)window->total * FRACTION_ONE / QUIET_GROWTH_DIVISOR;

	if (!is_quiet(sender, sample, now)) {
		window_grow(window, number, packets, window->gains.increase,
			    settings->skip_slow_flows && sample > rtt + rtt / SLOW_MARGIN_DIVISOR);
		return;
	}
	quiet = is_recent(sender, congestion->lost_at, now) ? MIN(quiet, part) : MAX(quiet, part);
	window_grow(window, number, packets, MAX(quiet, window->gains.increase), false);
}

static void take_sample(struct sender *sender, uint32_t sample, uint64_t now)
{
	struct congestion *congestion = &sender->congestion;
	uint32_t *recent = &congestion->controller.min_rtt_ns;

	rtt_count_sample(sender->counters, &sender->rtt_histogram, sample);
	min_rtt_add_sample(&congestion->min_rtt, sample, now);
	*recent = *recent ? MIN(*recent, sample) : sample;
}

/*
 * At the rate's limit nothing grows, so without marks a bad division would last for good, as after
 * a port's return. Once in a round trip, a flow that is clearly faster takes a packet from the
 * slowest.
 */
static void rebalance(struct sender *sender, uint32_t number, uint64_t now)
{
	struct window *window = &sender->window;
	const struct flow *flows = sender->flows;
	uint64_t rtt = congestion_rtt(sender);
	uint32_t slowest = number;

	if (!sender->settings->skip_slow_flows || !window->gains.increase ||
	    window->total != window->limit || !window->flow[number] ||
	    window->flow[number] >= sender->settings->max_flow_window ||
	    flows[number].rtt.latest_ns >= rtt - rtt / SLOW_MARGIN_DIVISOR ||
	    now - sender->congestion.rebalanced_at < rtt)
		return;
	FOR_EACH_BIT(other, window->active) {
		if (window->flow[other] > 1 &&
		    flows[other].rtt.latest_ns > flows[slowest].rtt.latest_ns)
			slowest = (uint32_t)other;
	}
	if (slowest == number)
		return;
	sender->congestion.rebalanced_at = now;
	window_set_flow(window, number, window->flow[number] + 1u);
	window_set_flow(window, slowest, window->flow[slowest] - 1u);
}

static void adjust_window(struct sender *sender, uint32_t number, const struct flow_news *news,
			  uint64_t now)
{
	/* §6.3.4: marks say nothing new while the window is on its way down to the rate. */
	if (rate_limit_reduce(&sender->window, number, news->delivered))
		return;
	if (sender->flows[number].is_window_limited && news->delivered > news->ce_marks) {
		grow(sender, number, news->delivered - news->ce_marks, now);
		rebalance(sender, number, now);
	}
	window_on_marks(&sender->window, number, news->ce_marks);
}

void congestion_on_news(struct sender *sender, uint32_t number, const struct flow_news *news,
			uint64_t now)
{
	struct congestion *congestion = &sender->congestion;
	struct flow *flow = &sender->flows[number];

	if (!news->has_sample)
		return;
	flow->tally.delivered += news->delivered;
	flow->tally.marked += news->ce_marks;
	flow->totals.marks += news->ce_marks;
	sender->counters->tx_ce_marked += news->ce_marks;
	congestion->active_at = now;
	if (news->ce_marks)
		congestion->marked_at = now;
	if (news->rate_gbps && news->rate_gbps * GIGABIT != congestion->target_rate) {
		congestion->target_rate = news->rate_gbps * GIGABIT;
		if (sender->rtt.smoothed_ns)
			update_limit(sender);
	}
	take_sample(sender, flow->rtt.latest_ns, now);
	if (news->ce_marks || sender->terms.unsent)
		fast_start_exit(&congestion->fast_start, &sender->window);
	if (!congestion->fast_start.is_on)
		adjust_window(sender, number, news, now);
	/* §6.3.3: only now may this flow's round trip move the limit. */
	rtt_add_sample(&sender->rtt, flow->rtt.latest_ns, sender->settings->qp_rtt_gain);
	update_limit(sender);
	update_average(sender);
}

/*
 * Lambda takes away only what was lost, and so leaves a tail-drop queue full to the brim. A repair
 * that no acknowledgment has made room for is then lost again, time after time.
 */
void congestion_on_loss(struct sender *sender, uint64_t now)
{
	struct congestion *congestion = &sender->congestion;
	const struct settings *settings = sender->settings;
	struct window *window = &sender->window;
	uint64_t rtt = sender->rtt.smoothed_ns;
	uint64_t unqueued = unqueued_rtt(sender);

	if (!settings->overflow_decrease || !window->gains.loss_decrease || rtt <= unqueued ||
	    now - congestion->overflowed_at < rtt)
		return;

	uint64_t part = MIN(settings->overflow_decrease, (rtt - unqueued) * FRACTION_ONE / rtt);

	fast_start_exit(&congestion->fast_start, window);
	window_set_total(window,
			 window->total - (uint32_t)howmany(window->total * part, FRACTION_ONE));
	congestion->overflowed_at = now;
	congestion->repairs_at = now + rtt / REPAIR_DELAY_DIVISOR;
	sender->counters->window_overflows++;
}

void congestion_on_repairs(struct sender *sender, uint32_t number, uint32_t packets,
			   uint32_t timed_out, uint64_t now)
{
	if (!packets || sender->flows[number].is_resuming)
		return;
	sender->flows[number].tally.retransmitted += packets;
	sender->flows[number].tally.timed_out += timed_out;
	sender->congestion.lost_at = now;
	fast_start_exit(&sender->congestion.fast_start, &sender->window);

	uint64_t rtt = MAX(sender->flows[number].rtt.latest_ns, sender->rtt.smoothed_ns);

	window_on_losses(&sender->window, number, packets,
			 is_quiet(sender, rtt, now) ? sender->settings->quiet_decrease
						    : FRACTION_ONE);
	controller_run(sender, now);
}

uint32_t congestion_desired_rate(const struct sender *sender)
{
	const struct pairs *pairs = &sender->steering.pairs;
	uint64_t most = pairs->capacity ? MAX(pairs->capacity / GIGABIT, 1) : UINT32_MAX;
	uint64_t rate = (uint64_t)sender->window.total * sender->shared->mtu * 8 /
			MAX(congestion_rtt(sender), 1);

	if (pairs->is_looped || sender->terms.unsent < sender->window.total)
		return 0;
	if (sender->congestion.fast_start.is_on && pairs->capacity)
		return (uint32_t)most;
	return (uint32_t)MIN(MAX(rate, 1), most);
}
