#include "core/controller.h"

#include "core/sender.h"

#define MAX_INCREASE 100

_Static_assert(MROCE_CONTROLLER_FLOWS == MRC_MAX_FLOWS, "a controller sees every flow");

static void read_flows(struct sender *sender, struct mroce_controller_signals *signals,
		       struct mroce_controller_flow *flows)
{
	struct mroce_controller_tally *all = &signals->tally;

	for (uint32_t i = 0; i < signals->flow_count; i++) {
		struct flow *flow = &sender->flows[i];

		flows[i] = (struct mroce_controller_flow){
			.tally = flow->tally,
			.window = sender->window.flow[i],
			.in_flight = flow->in_flight,
			.srtt_ns = flow->rtt.smoothed_ns,
			.mdev_ns = flow->rtt.deviation_ns,
		};
		all->delivered += flow->tally.delivered;
		all->marked += flow->tally.marked;
		all->retransmitted += flow->tally.retransmitted;
		all->timed_out += flow->tally.timed_out;
		signals->in_flight += flow->in_flight;
		flow->tally = (struct mroce_controller_tally){0};
	}
}

static double to_number(uint64_t fraction)
{
	return (double)fraction / FRACTION_ONE;
}

/* What is not a number counts as `least`. */
static uint64_t to_fraction(double number, double least, double most)
{
	return (uint64_t)((number > least ? MIN(number, most) : least) * FRACTION_ONE);
}

static struct mroce_controller_controls read_controls(const struct window *window)
{
	const struct gains *gains = &window->gains;
	struct mroce_controller_controls controls = {
		.increase = to_number(gains->increase),
		.quiet_increase = to_number(gains->quiet_increase),
		.ce_decrease = to_number(gains->ce_decrease),
		.loss_decrease = to_number(gains->loss_decrease),
		.rate_gain = to_number(gains->rate_gain),
		.rate_headroom_ns = gains->rate_headroom,
		.max_rate = gains->max_rate,
		.window = window->total,
	};

	for (uint32_t i = 0; i < window->flows; i++)
		controls.flow_windows[i] = window->flow[i];
	return controls;
}

static void apply_gains(struct window *window, const struct mroce_controller_controls *controls)
{
	uint64_t most = window->settings->max_rate;
	uint64_t rate = controls->max_rate ? MAX(controls->max_rate, LOWEST_PACED_RATE) : most;

	window->gains = (struct gains){
		.increase = to_fraction(controls->increase, 0, MAX_INCREASE),
		.quiet_increase = to_fraction(controls->quiet_increase, 0, MAX_INCREASE),
		.ce_decrease = to_fraction(controls->ce_decrease, 0, 1),
		.loss_decrease = to_fraction(controls->loss_decrease, 0, 1),
		.rate_gain = to_fraction(controls->rate_gain, 1, 2),
		.rate_headroom = MIN(controls->rate_headroom_ns, SECOND),
		.max_rate = most ? MIN(rate, most) : rate,
	};
}

static void apply_windows(struct window *window, const struct mroce_controller_controls *controls)
{
	uint32_t before = window->total;

	for (uint32_t i = 0; i < window->flows; i++) {
		uint32_t packets =
			(uint32_t)MIN(controls->flow_windows[i], window->settings->max_flow_window);

		if (packets && !window->flow[i])
			window->activated |= mrc_bit(i);
		window_set_flow(window, i, packets);
	}

	uint32_t wanted = controls->window == before ? window->total : controls->window;

	window_set_total(window, MIN(wanted, MAX(before, window->limit)));
}

void controller_run(struct sender *sender, uint64_t now)
{
	const struct controller *controller = sender->settings->controller;
	struct controller_memory *memory = &sender->congestion.controller;
	struct window *window = &sender->window;

	if (!controller || sender->congestion.fast_start.is_on ||
	    now - memory->ran_at <
		    MAX(sender->settings->controller_interval, sender->rtt.smoothed_ns))
		return;

	struct mroce_controller_flow flows[MRC_MAX_FLOWS];
	struct mroce_controller_controls controls = read_controls(window);
	struct mroce_controller_signals signals = {
		.now_ns = now,
		.previous_ns = memory->ran_at,
		.mtu = sender->shared->mtu,
		.window = window->total,
		.window_fraction = to_number((uint64_t)window->fraction),
		.max_window = (uint32_t)MIN(window->limit,
					    window->flows * sender->settings->max_flow_window),
		.target_rate = sender->congestion.target_rate,
		.unsent = sender->terms.unsent,
		.srtt_ns = sender->rtt.smoothed_ns,
		.mdev_ns = sender->rtt.deviation_ns,
		.min_rtt_ns = min_rtt_of(&sender->congestion.min_rtt),
		.recent_min_rtt_ns = memory->min_rtt_ns,
		.flow_count = window->flows,
		.flows = flows,
	};

	read_flows(sender, &signals, flows);
	controller->code->run(&(struct mroce_controller_call){
		&signals, &controls, memory->state, controller->counters, controller->parameters});
	memory->ran_at = now;
	memory->min_rtt_ns = 0;
	sender->counters->controller_runs++;
	apply_gains(window, &controls);
	apply_windows(window, &controls);
}
