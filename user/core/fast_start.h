/* Fast start (§6.1.3): windows open as packets leave, until there is feedback. */
#pragma once

#include "core/window.h"

struct fast_start {
	bool is_on;
	uint32_t ports;
	uint32_t ready_ports; /* each of these adds to what may be sent */
	uint64_t began_at;    /* of the packets that are now in flight */
};

/* For windows that are all zero. If the settings have no fast start, opens them at once. */
void fast_start_enter(struct fast_start *start, struct window *window, uint32_t ports);

/*
 * For when there is data, and no flow has room. Returns how many packets `*flow` may add to its
 * window, or ends fast start and returns zero. `rtt` is the QP's estimate.
 */
uint32_t fast_start_offer(struct fast_start *start, struct window *window, uint64_t now,
			  uint64_t rtt, uint32_t *flow);

/* Adds packets that were offered to the flow's window. */
void fast_start_take(struct fast_start *start, struct window *window, uint32_t flow,
		     uint32_t packets);

void fast_start_exit(struct fast_start *start, struct window *window);
