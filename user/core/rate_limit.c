#include "core/rate_limit.h"

/* A burst lasts this long at the pacer's rate, and a timer may be this late at no cost. */
#define PACER_SLACK (200 * MICROSECOND)

static double packets_in(uint64_t time, uint64_t rate, uint32_t mtu)
{
	return (double)rate * (double)time / SECOND / 8 / mtu;
}

void rate_limit_update(struct window *window, uint64_t rate, uint64_t rtt, uint32_t mtu)
{
	const struct gains *gains = &window->gains;
	double packets = packets_in(rtt + gains->rate_headroom, rate, mtu) *
			 (double)gains->rate_gain / FRACTION_ONE;
	uint64_t limit = rate ? (uint64_t)MIN(packets + 0.5, (double)MAX_WINDOW) : MAX_WINDOW;

	window->limit = (uint32_t)MAX(limit, window->settings->min_window);
}

/*
 * By §6.3.3's formula, flows 0 to n at the floor all protect each other, above any limit. With the
 * limit in QWND's place, as in that section's example, they do not.
 */
static bool is_protected(const struct window *window, uint32_t flow)
{
	uint64_t floor = window->settings->flow_window_floor;
	uint32_t room = window->settings->floor_by_limit ? window->limit : window->total;

	return window->flow[flow] <= floor && room > flow * floor;
}

bool rate_limit_reduce(struct window *window, uint32_t flow, uint32_t packets)
{
	uint32_t taken = 0;

	for (; taken < packets && window->total > window->limit; taken++) {
		if (!window->flow[flow] || is_protected(window, flow))
			break;
		window->fraction -=
			window->total > 2 * window->limit ? FRACTION_ONE : FRACTION_ONE / 2;
		if (window->fraction >= 0)
			continue;
		window->fraction += FRACTION_ONE;
		window_set_flow(window, flow, window->flow[flow] - 1u);
		window->counters->rcn_reductions++;
		window->counters->rcn_flows_retired += !window->flow[flow];
	}
	return taken;
}

uint32_t pacer_room(const struct pacer *pacer, uint64_t rate, uint32_t mtu, uint64_t now)
{
	if (!rate)
		return MAX_BURST;
	if (now < pacer->free_at)
		return 0;
	return (uint32_t)MIN(packets_in(PACER_SLACK, rate, mtu) + 1, MAX_BURST);
}

void pacer_on_sent(struct pacer *pacer, uint64_t rate, uint64_t bytes, uint64_t now)
{
	uint64_t earliest = now - MIN(now, PACER_SLACK);

	pacer->free_at = rate ? MAX(pacer->free_at, earliest) + bytes * 8 * SECOND / rate : 0;
}
