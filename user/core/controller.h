/* Running a programmable congestion controller for a QP (§6.2). */
#pragma once

#include <stddef.h>

#include "mroce/controller.h"

struct sender;

/* A controller as one profile uses it. It outlives the QPs whose settings name it. */
struct controller {
	const struct mroce_controller *code;
	uint64_t *counters; /* MROCE_CONTROLLER_COUNTERS, shared by all users of the code */
	double parameters[MROCE_CONTROLLER_PARAMETERS];
};

/* What a QP keeps between two runs, beside its flows' tallies. */
struct controller_memory {
	uint64_t ran_at;
	uint32_t min_rtt_ns;
	_Alignas(max_align_t) uint8_t state[MROCE_CONTROLLER_STATE_BYTES];
};

/* Runs the QP's controller, if it has one and that is due. */
void controller_run(struct sender *sender, uint64_t now);
