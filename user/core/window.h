/* Baseline congestion control (§6.1.2): one window for the QP, divided among its flows. */
#pragma once

#include "core/settings.h"

struct window {
	const struct settings *settings;
	uint32_t total;	  /* QWND: always the sum of `flow` */
	int64_t fraction; /* of a packet, in units of 1 / FRACTION_ONE */
	uint32_t flows;
	uint16_t flow[MRC_MAX_FLOWS]; /* FWND: at least 1 */
};

void window_init(struct window *window, const struct settings *settings, uint32_t flows);

/* For packets that were acknowledged unmarked, on a flow that its window was holding back. */
void window_grow(struct window *window, uint32_t flow, uint32_t packets);

void window_on_marks(struct window *window, uint32_t flow, uint32_t marks);
void window_on_losses(struct window *window, uint32_t flow, uint32_t losses);

/* Gives up the flows from `flows` on, and their share. */
void window_limit_flows(struct window *window, uint32_t flows);
