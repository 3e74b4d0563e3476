/*
 * A controller in the manner of Swift (§6.2), for networks that mark nothing. It lets the baseline
 * add to the window while the queueing delay is under a target, and cuts the window in proportion
 * to the excess.
 */
#include <math.h>

#include "mroce/controller.h"

enum parameter {
	TARGET,
	SMALL_WINDOW_TARGET,
	INCREASE,
	GAIN,
	MAX_DECREASE
};
enum counter {
	RUNS,
	DECREASES,
	PACKETS_TAKEN
};

struct state {
	uint64_t decreased_ns;
	double owed; /* the part of a packet that the last decrease could not take */
};

static void run(const struct mroce_controller_call *call)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct mroce_controller_controls *controls = call->controls;
	const double *parameters = call->parameters;
	struct state *state = call->state;

	call->counters[RUNS]++;
	if (!signals->recent_min_rtt_ns || !signals->window)
		return;

	double target =
		parameters[TARGET] + parameters[SMALL_WINDOW_TARGET] / sqrt(signals->window);
	double delay = (double)signals->srtt_ns - signals->min_rtt_ns;

	controls->increase = delay < target ? parameters[INCREASE] : 0;
	controls->loss_decrease = delay < target / 2 ? 0.125 : 1;
	if (delay < target || signals->now_ns - state->decreased_ns < signals->srtt_ns)
		return;
	state->decreased_ns = signals->now_ns;
	state->owed +=
		signals->window * fmin(parameters[GAIN] * (delay - target) / signals->srtt_ns,
				       parameters[MAX_DECREASE]);

	uint32_t taken = (uint32_t)fmin(state->owed, signals->window - 1);

	state->owed = fmin(state->owed - taken, 1);
	controls->window = signals->window - taken;
	call->counters[DECREASES]++;
	call->counters[PACKETS_TAKEN] += taken;
}

const struct mroce_controller mroce_controller = {
	.version = MROCE_CONTROLLER_VERSION,
	.name = "delay",
	.run = run,
	.counter_names =
		{[RUNS] = "runs", [DECREASES] = "decreases", [PACKETS_TAKEN] = "packets_taken"},
	.parameters =
		{
			[TARGET] = {"target", "queueing delay to keep under", MROCE_PARAMETER_TIME,
				    500e3, 1e3, 1e9},
			[SMALL_WINDOW_TARGET] = {"small_window_target",
						 "added to that, divided by the root of the window",
						 MROCE_PARAMETER_TIME, 2e6, 0, 1e9},
			[INCREASE] = {"increase", "packets added per round trip under the target",
				      MROCE_PARAMETER_NUMBER, 0.5, 0.01, 100},
			[GAIN] = {"gain", "part of the excess that one decrease removes",
				  MROCE_PARAMETER_NUMBER, 0.8, 0.01, 1},
			[MAX_DECREASE] = {"max_decrease",
					  "largest part of the window that one decrease takes",
					  MROCE_PARAMETER_NUMBER, 0.5, 0.01, 0.9},
		},
};
