/* A shipped controller's real object, run on signals that a test writes. */
#pragma once

#include <stdalign.h>

#include "daemon/profile.h"

struct script {
	struct profiles *profiles;
	struct controller *controller;
	struct mroce_controller_signals signals;
	struct mroce_controller_flow flows[MROCE_CONTROLLER_FLOWS];
	struct mroce_controller_controls controls;
	alignas(max_align_t) uint8_t state[MROCE_CONTROLLER_STATE_BYTES];
};

/* With the controller of that profile, and a window that is spread over four flows. */
void script_start(struct script *script, const char *profile, uint32_t window);
void script_end(struct script *script);

void script_set(struct script *script, const char *parameter, const char *value);
uint64_t script_counter(const struct script *script, const char *name);

/*
 * Lets one round trip of that length pass, and runs the controller with `tally`. Returns the window
 * that it leaves, which is the next run's unless the test changes `signals.window`.
 */
uint32_t script_trip(struct script *script, uint64_t rtt_ns, struct mroce_controller_tally tally);

/* Adds what the baseline would in one round trip. */
void script_grow(struct script *script);
