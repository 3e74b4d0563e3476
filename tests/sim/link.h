/* One direction between two hosts, whose faults come and go until it calms down. */
#pragma once

#include "host.h"

/* The faults of one spell. Chances are in thousandths. */
struct weather {
	uint64_t until;
	uint32_t drop;
	uint32_t drop_run;   /* frames that one loss can take along */
	uint32_t drop_short; /* mostly acknowledgments */
	uint32_t duplicate;
	uint32_t overtake;
	uint32_t corrupt;
	uint32_t mark;
	uint32_t dead_paths; /* a bit for each source port modulo 32 */
	uint32_t dead_ports; /* and for each port of the host that it leads to */
	uint32_t longest_detour;
};

struct link {
	struct host *to;
	uint64_t delay;
	uint64_t frame_time;
	uint64_t path_skew; /* the delay that each further path adds */
	uint64_t calm_at;
	uint64_t longest_spell;

	struct weather weather;
	uint64_t added_delay; /* it outlasts the faults */
	uint64_t last_arrival;
	uint32_t drops_left;
};

void link_carry(struct link *link, struct frame *frame);
