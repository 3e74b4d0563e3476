/* What a QP learns of congestion, and which of the window's rules answers it (chapter 6). */
#pragma once

#include "core/controller.h"
#include "core/fast_start.h"
#include "core/flow.h"
#include "core/rate_limit.h"

struct congestion {
	struct fast_start fast_start;
	struct pacer pacer;
	struct min_rtt min_rtt;
	uint64_t target_rate; /* the latest that the peer advertised, or zero */
	/* When each last happened, or zero. */
	uint64_t marked_at;
	uint64_t lost_at;
	uint64_t active_at;
	uint64_t rebalanced_at;
	uint64_t overflowed_at;
	uint64_t repairs_at; /* they wait until then for a full queue to make room */
	struct controller_memory controller;
};

/* Starts the windows afresh, and keeps what is known of the round trip and the peer's rate. */
void congestion_restart(struct sender *sender);

/* For a QP that has data to send. */
void congestion_before_data(struct sender *sender, uint64_t now);

void congestion_on_news(struct sender *sender, uint32_t number, const struct flow_news *news,
			uint64_t now);

/* For a flow that has just been found to lack packets, before they are sent again. */
void congestion_on_loss(struct sender *sender, uint64_t now);

/* For packets that were sent again, `timed_out` of them because a timer expired. */
void congestion_on_repairs(struct sender *sender, uint32_t number, uint32_t packets,
			   uint32_t timed_out, uint64_t now);

/* The QP's smoothed round trip, or the one that is assumed until there is a sample. */
uint64_t congestion_rtt(const struct sender *sender);

/* Whether there is a queue now, or has been a mark or loss since that time. */
bool congestion_is_seen(const struct sender *sender, uint64_t since);

/* §8.2.1, in Gb/s. */
uint32_t congestion_desired_rate(const struct sender *sender);
