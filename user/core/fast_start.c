#include "core/fast_start.h"

static uint32_t burst_of(const struct window *window)
{
	return (uint32_t)MIN(window->settings->fast_start_burst, window->settings->max_flow_window);
}

static uint32_t most_packets(const struct fast_start *start, const struct window *window)
{
	const struct settings *settings = window->settings;
	uint64_t most = MAX(MIN(settings->initial_window * start->ready_ports, window->limit),
			    start->ports);

	return (uint32_t)MIN(most, window->flows * settings->max_flow_window);
}

/*
 * Figures 6.2 and 6.3: flows fill to the burst in groups of one for each port, and then take single
 * packets in turn. Returns how many packets in a row go to `*flow`.
 */
static uint32_t schedule(const struct fast_start *start, const struct window *window,
			 uint32_t *flow)
{
	uint32_t burst = burst_of(window);
	uint32_t first = window->total / (start->ports * burst) * start->ports;

	if (window->total >= window->flows * burst) {
		*flow = window->total % window->flows;
		return window->flows == 1 ? MRC_WINDOW : 1;
	}

	uint32_t width = MIN(start->ports, window->flows - first);

	*flow = first + (window->total - first * burst) % width;
	return width == 1 ? burst - window->flow[*flow] : 1;
}

void fast_start_enter(struct fast_start *start, struct window *window, uint32_t ports)
{
	*start = (struct fast_start){
		.is_on = true, .ports = MIN(ports, window->flows), .ready_ports = ports};
	if (window->settings->fast_start)
		return;

	uint32_t most = MIN(most_packets(start, window), window->flows * burst_of(window));

	for (uint32_t flow; window->total < most;) {
		uint32_t packets = MIN(schedule(start, window, &flow), most - window->total);

		window_set_flow(window, flow, window->flow[flow] + packets);
	}
	fast_start_exit(start, window);
}

uint32_t fast_start_offer(struct fast_start *start, struct window *window, uint64_t now,
			  uint64_t rtt, uint32_t *flow)
{
	uint32_t most = most_packets(start, window);

	/* Every port gets a flow, however long the host takes over that. */
	if (window->total >= most ||
	    (now - start->began_at > rtt && window->total >= start->ports)) {
		fast_start_exit(start, window);
		return 0;
	}

	uint32_t packets = schedule(start, window, flow);

	return MIN(packets, most - window->total);
}

void fast_start_take(struct fast_start *start, struct window *window, uint32_t flow,
		     uint32_t packets)
{
	window->counters->fast_starts += !window->total;
	window_set_flow(window, flow, window->flow[flow] + packets);
	if (window->total >= most_packets(start, window))
		fast_start_exit(start, window);
}

void fast_start_exit(struct fast_start *start, struct window *window)
{
	if (start->is_on)
		window_set_total(window, window->total);
	start->is_on = false;
}
