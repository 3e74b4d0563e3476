#include "patterns.h"

#include "../sim/draw.h"
#include "fabric.h"

uint32_t pattern_most_qps(void)
{
	if (options.pattern == PATTERN_INCAST)
		return (uint32_t)options.senders;
	return options.pattern == PATTERN_ALL_TO_ALL ? (uint32_t)options.hosts - 1 : 2;
}

static void shuffle(uint32_t *hosts, uint64_t count)
{
	for (; count > 1; count--) {
		uint32_t other = draw_below(count);
		uint32_t last = hosts[count - 1];

		hosts[count - 1] = hosts[other];
		hosts[other] = last;
	}
}

static bool share_leaf(uint32_t first, uint32_t second)
{
	return options.leaves > 1 && fabric_leaf_of(first) == fabric_leaf_of(second);
}

/*
 * A random cycle through all hosts, in which every hop crosses a spine if there are two leaves or
 * more. Each lap visits the leaves in a new order.
 */
static void draw_cycle(uint32_t cycle[MAX_HOSTS])
{
	uint32_t leaves = (uint32_t)options.leaves;
	uint32_t laps = (uint32_t)options.hosts / leaves;

	for (uint32_t lap = 0; lap < laps; lap++) {
		uint32_t *stops = cycle + (size_t)lap * leaves;

		for (uint32_t leaf = 0; leaf < leaves; leaf++)
			stops[leaf] = leaf * laps + lap;
		do
			shuffle(stops, leaves);
		while ((lap && share_leaf(stops[-1], stops[0])) ||
		       (lap == laps - 1 && share_leaf(stops[leaves - 1], cycle[0])));
	}
}

void pattern_lay_out(void (*join)(uint32_t from, uint32_t to, bool is_mutual))
{
	uint32_t hosts = (uint32_t)options.hosts;
	uint32_t cycle[MAX_HOSTS] = {0};

	if (options.pattern == PATTERN_INCAST) {
		for (uint32_t i = 1; i <= options.senders; i++)
			join(hosts - i, 0, false);
	} else if (options.pattern == PATTERN_ALL_TO_ALL) {
		for (uint32_t from = 0; from < hosts; from++) {
			for (uint32_t to = from + 1; to < hosts; to++)
				join(from, to, true);
		}
	} else {
		draw_cycle(cycle);
		for (uint32_t i = 0; i < options.senders; i++)
			join(cycle[i], cycle[(i + 1) % hosts], false);
	}
}
