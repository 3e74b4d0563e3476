#include "core/window.h"

void window_init(struct window *window, const struct settings *settings,
		 struct mrc_counters *counters, uint32_t flows)
{
	*window = (struct window){
		.settings = settings,
		.counters = counters,
		.gains = {settings->window_increase, settings->quiet_increase * FRACTION_ONE,
			  settings->ce_decrease, settings->loss_decrease, settings->rate_gain,
			  settings->rate_headroom, settings->max_rate},
		.limit = MAX_WINDOW,
		.average = (uint32_t)settings->average_flow_window,
		.flows = flows,
		.chosen = NO_FLOW,
	};
}

void window_set_flow(struct window *window, uint32_t flow, uint32_t packets)
{
	window->counters->flows_activated += packets && !window->flow[flow];
	window->counters->flows_retired += !packets && window->flow[flow];
	window->total += packets - window->flow[flow];
	window->flow[flow] = (uint16_t)packets;
	window->active = packets ? window->active | mrc_bit(flow) : window->active & ~mrc_bit(flow);
	if (flow == window->chosen &&
	    (!packets ||
	     packets >= MIN(window->settings->fast_start_burst, window->settings->max_flow_window)))
		window->chosen = NO_FLOW;
}

static void add_packet(struct window *window, uint32_t flow)
{
	if (!window->flow[flow])
		window->activated |= mrc_bit(flow);
	window_set_flow(window, flow, window->flow[flow] + 1u);
}

/* §7.4.2: the flow that is being bootstrapped, or else one that it is time to add, or NO_FLOW. */
static uint32_t choose_new_flow(struct window *window)
{
	uint64_t spare = ~(window->active | window->busy) & lowest_bits(window->flows);
	uint64_t wanted = window->average * ((uint64_t)__builtin_popcountll(window->active) + 1);

	if (window->chosen == NO_FLOW && spare && wanted < window->total)
		window->chosen = lowest_flow(spare);
	return window->chosen;
}

static uint32_t narrowest_flow(const struct window *window, uint64_t flows)
{
	uint32_t narrowest = lowest_flow(flows);

	FOR_EACH_BIT(flow, flows) {
		if (window->flow[flow] < window->flow[narrowest])
			narrowest = (uint32_t)flow;
	}
	return narrowest;
}

static uint32_t widest_flow(const struct window *window)
{
	uint32_t widest = 0;

	FOR_EACH_BIT(flow, window->active) {
		if (window->flow[flow] >= window->flow[widest])
			widest = (uint32_t)flow;
	}
	return widest;
}

/* For when every active flow is at its maximum, which can be below the average that adds one. */
static uint32_t flow_beyond_full_ones(const struct window *window)
{
	uint64_t inactive = ~window->active & lowest_bits(window->flows);
	bool are_full = window->total >= window->settings->max_flow_window *
						 (uint64_t)__builtin_popcountll(window->active);

	return are_full && inactive ? lowest_flow(inactive) : NO_FLOW;
}

/* §6.1.2, "Updating FWND": who gets the packet that `flow` has earned, or NO_FLOW. */
static uint32_t claimant(struct window *window, uint32_t flow, bool is_slow)
{
	const struct settings *settings = window->settings;
	uint32_t own = window->flow[flow];
	bool is_eligible = own && own < settings->max_flow_window && !is_slow;

	if (is_eligible && own < MIN(window->average, settings->fast_start_burst))
		return flow;
	if (choose_new_flow(window) != NO_FLOW)
		return window->chosen;
	return is_eligible ? flow : flow_beyond_full_ones(window);
}

void window_grow(struct window *window, uint32_t flow, uint32_t packets, uint64_t increase,
		 bool is_slow)
{
	if (window->total >= window->limit) {
		window->counters->window_at_max++;
		return;
	}
	increase = MIN(increase, (uint64_t)window->total * FRACTION_ONE);
	/* Rounded up, so that three thirds make a packet (§6.1.1). */
	window->fraction += (int64_t)howmany(packets * increase, window->total);
	while (window->fraction >= FRACTION_ONE && window->total < window->limit) {
		uint32_t winner = claimant(window, flow, is_slow);

		if (winner == NO_FLOW)
			break;
		window->fraction -= FRACTION_ONE;
		add_packet(window, winner);
	}
	/* One increase is left for another flow to claim, but no more build up. */
	window->fraction = MIN(window->fraction, FRACTION_ONE);
}

void window_set_total(struct window *window, uint32_t packets)
{
	uint32_t least = (uint32_t)window->settings->min_window;

	while (window->total > MAX(packets, least)) {
		uint32_t flows = (uint32_t)__builtin_popcountll(window->active);
		uint32_t flow =
			window->total <= window->average * (flows - 1) &&
					window->average > window->settings->average_flow_window
				? narrowest_flow(window, window->active)
				: widest_flow(window);

		window_set_flow(window, flow, window->flow[flow] - 1u);
	}
	while (window->total < MAX(MIN(packets, window->limit), least)) {
		uint32_t flow = window->active ? narrowest_flow(window, window->active) : 0;

		flow = window->active ? claimant(window, flow, false) : flow;
		if (flow == NO_FLOW)
			break;
		add_packet(window, flow);
	}
}

/* The congested flow pays, or the widest one once that has nothing left. */
static void shrink(struct window *window, uint32_t flow, uint64_t amount)
{
	if (flow == window->chosen)
		window->chosen = NO_FLOW;
	window->fraction -= (int64_t)amount;
	while (window->fraction < 0 && window->total > window->settings->min_window) {
		uint32_t payer = window->flow[flow] ? flow : widest_flow(window);

		window_set_flow(window, payer, window->flow[payer] - 1u);
		window->fraction += FRACTION_ONE;
	}
	window->counters->window_at_min += window->fraction < 0;
	window->fraction = MAX(window->fraction, 0);
}

void window_on_marks(struct window *window, uint32_t flow, uint32_t marks)
{
	if (marks)
		shrink(window, flow, marks * window->gains.ce_decrease);
}

void window_on_losses(struct window *window, uint32_t flow, uint32_t losses, uint64_t weight)
{
	uint64_t whole = window->gains.loss_decrease;
	/* Table 6.1 has no lambda below an eighth. */
	uint64_t decrease = MAX(whole * weight / FRACTION_ONE, MIN(whole, FRACTION_ONE / 8));

	if (losses)
		shrink(window, flow, losses * decrease);
}

void window_limit_flows(struct window *window, uint32_t flows)
{
	while (window->flows > flows)
		window_set_flow(window, --window->flows, 0);
	window_set_total(window, window->total);
}
