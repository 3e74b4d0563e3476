/* Running a programmable congestion controller for a QP (§6.2). */
#pragma once

#include "mroce/controller.h"

/* A controller as one profile uses it. It outlives the QPs whose settings name it. */
struct controller {
	const struct mroce_controller *code;
	uint64_t *counters; /* MROCE_CONTROLLER_COUNTERS, shared by all users of the code */
	double parameters[MROCE_CONTROLLER_PARAMETERS];
};
