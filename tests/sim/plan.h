/* Draws the requests that a lane will post. */
#pragma once

#include "world.h"

/* What the lanes of a connection have in common. */
struct mix {
	uint32_t opcodes; /* a bit for each enum mroce_opcode */
	uint32_t max_length;
	uint32_t fence_percent;
	uint32_t unsignalled_percent;
	uint32_t fault_percent; /* of lanes */
};

/* Plans about that many packets. The queues of both ends are set up by now. */
void plan_lane(struct lane *lane, const struct mix *mix, uint32_t packets);
