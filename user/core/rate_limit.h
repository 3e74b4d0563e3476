/* Keeping a QP to a rate: the receiver's, by its window (§6.3), and its own, by pacing (§6.2.1). */
#pragma once

#include "core/window.h"

/* §6.3.2: sets QWND_max for a rate, which is zero if there is none. */
void rate_limit_update(struct window *window, uint64_t rate, uint64_t rtt, uint32_t mtu);

/* §6.3.3: for packets acknowledged on `flow`. Returns whether they took anything from the window.
 */
bool rate_limit_reduce(struct window *window, uint32_t flow, uint32_t packets);

struct pacer {
	uint64_t free_at;
};

/* How many packets may leave now. */
uint32_t pacer_room(const struct pacer *pacer, uint64_t rate, uint32_t mtu, uint64_t now);
void pacer_on_sent(struct pacer *pacer, uint64_t rate, uint64_t bytes, uint64_t now);
