/* What the windows do when many flows time out at once: the path is gone, or the peer only paused.
 */
#pragma once

#include "core/flow.h"

struct sender;

struct outage {
	/* From a timeout with nothing answered on any flow until the next answer, or else zero. */
	uint64_t began_at;
	uint16_t windows[MRC_MAX_FLOWS]; /* as they were then */
	uint64_t waiting;		 /* flows whose timeouts await their turn */
	uint64_t next_turn_at;
	uint32_t free_turns;
};

/*
 * A window that has collapsed leaves its packets on many retired flows, whose timers expire
 * together and would repeat the burst that was lost. So those take turns, at the window's rate.
 * Returns when the flow may try again, or zero if its timeout is due now.
 */
uint64_t outage_delay_timeout(struct sender *sender, uint32_t number, uint64_t now);

/* Before a timeout has any effect. The flow's last packet had left at `sent_at`. */
void outage_on_timeout(struct sender *sender, uint64_t sent_at, uint64_t now);

void outage_on_news(struct sender *sender, const struct flow_news *news, uint64_t now);
