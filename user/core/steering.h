/* Which way each flow goes: its source port (§7.1) and its port pair (§7.5), and when they change.
 */
#pragma once

#include "core/flow.h"
#include "core/pairs.h"

struct sender;

struct steering {
	struct pairs pairs;
	uint64_t ports_taken;
	uint16_t entropy;  /* §7.1: the counter's first value */
	uint32_t base;	   /* flow 0's own pair (§7.5.3) */
	uint32_t failover; /* the pair that was last chosen in place of another (§7.5.4) */
	uint32_t control;  /* the pair after the one that the last control packet took */
	uint32_t next_guide;
	uint64_t answered_at; /* when the latest packet that was acknowledged had left */
	/* Flows that take no new data until they are empty, and then a new course. */
	uint64_t leaving;
	uint32_t next_repath;
	uint64_t repathed_at;
};

/* Gives every flow its course. `hash` picks the base pair. */
void steering_start(struct sender *sender, uint16_t entropy, uint32_t hash);

uint16_t steering_next_source_port(struct sender *sender);

/* Before each burst is planned. */
void steering_refresh(struct sender *sender, uint64_t now);

/* Whether a flow may take new data. It gets a new course here if one is due. */
bool steering_admits(struct sender *sender, uint32_t number, uint64_t now);

/* Before a flow's packets leave: moves it off a pair that cannot be used. */
void steering_confirm(struct sender *sender, uint32_t number, uint64_t now);

void steering_on_news(struct sender *sender, uint32_t number, const struct flow_news *news,
		      uint64_t now);

/* §4.8. The flow's last packet had left at `sent_at`. */
void steering_on_timeout(struct sender *sender, uint32_t number, uint64_t sent_at, uint64_t now);

/* The pair for a packet that belongs to no flow. They take turns, since a loss would go unseen. */
uint32_t steering_control_pair(struct steering *steering, uint64_t now);
