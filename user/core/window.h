/* Baseline congestion control (§6.1.2): one window for the QP, divided among its active flows. */
#pragma once

#include "core/settings.h"
#include "proto/counters.h"

#define NO_FLOW UINT32_MAX

/* The settings of these names, which a controller can change. */
struct gains {
	uint64_t increase;
	uint64_t quiet_increase;
	uint64_t ce_decrease;
	uint64_t loss_decrease;
	uint64_t rate_gain;
	uint64_t rate_headroom;
	uint64_t max_rate;
};

struct window {
	const struct settings *settings;
	struct mrc_counters *counters;
	struct gains gains;
	uint32_t total;	  /* QWND: always the sum of `flow` */
	int64_t fraction; /* of a packet, in units of 1 / FRACTION_ONE */
	uint32_t limit;	  /* QWND_max */
	uint32_t average; /* the flow window that it aims for (§7.4.2) */
	uint32_t flows;
	uint32_t chosen; /* the flow that is being bootstrapped (§7.4.2), or NO_FLOW */
	/* A bit for each flow. */
	uint64_t active;	      /* it has a window */
	uint64_t busy;		      /* the sender's: it has packets in flight */
	uint64_t activated;	      /* and is owed a new source port; the sender clears these */
	uint16_t flow[MRC_MAX_FLOWS]; /* FWND */
};

/* Leaves every window at zero. */
void window_init(struct window *window, const struct settings *settings,
		 struct mrc_counters *counters, uint32_t flows);

void window_set_flow(struct window *window, uint32_t flow, uint32_t packets);

/* Spreads the change over the flows. It does not grow past the limit, or leave the least window. */
void window_set_total(struct window *window, uint32_t packets);

/*
 * For packets that were acknowledged unmarked, on a flow that its window was holding back.
 * `increase` is epsilon. A flow that `is_slow` leaves what it earns to another.
 */
void window_grow(struct window *window, uint32_t flow, uint32_t packets, uint64_t increase,
		 bool is_slow);

void window_on_marks(struct window *window, uint32_t flow, uint32_t marks);

/* Each counts as the fraction `weight` of one. */
void window_on_losses(struct window *window, uint32_t flow, uint32_t losses, uint64_t weight);

/* Gives up the flows from `flows` on, and their share. */
void window_limit_flows(struct window *window, uint32_t flows);

/* `flows` has a bit set. */
static inline uint32_t lowest_flow(uint64_t flows)
{
	return (uint32_t)__builtin_ctzll(flows);
}

/* The first of `flows`, which has a bit set, from number `from` on and around. */
static inline uint32_t flow_in_turn(uint64_t flows, uint32_t from)
{
	uint64_t later = from < MRC_MAX_FLOWS ? flows >> from << from : 0;

	return lowest_flow(later ? later : flows);
}
