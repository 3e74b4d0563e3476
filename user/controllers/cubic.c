/*
 * A controller that responds as TCP cubic does (§6.2), so that a whole QP counts as one TCP
 * connection at a bottleneck. It cuts the window once for each round trip with a loss or a mark,
 * and sets the baseline's increase so that the window follows the cubic curve back.
 */
#include <math.h>

#include "mroce/controller.h"

#define NS_PER_SECOND 1e9

enum parameter {
	DECREASE,
	CURVE,
	INCREASE
};
enum counter {
	RUNS,
	DECREASES
};

struct state {
	uint64_t decreased_ns; /* zero before the first decrease */
	double peak;	       /* the window that was too large */
	double trough;	       /* and what was left of it */
};

static void decrease(const struct mroce_controller_call *call)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct state *state = call->state;

	state->decreased_ns = signals->now_ns;
	state->peak = signals->window + signals->window_fraction;
	state->trough = fmax(round(state->peak * (1 - call->parameters[DECREASE])), 2);
	call->controls->window = (uint32_t)fmin(state->trough, signals->window);
	call->counters[DECREASES]++;
}

/* Where the curve will be after the next round trip. */
static double curve(const struct mroce_controller_call *call)
{
	const struct state *state = call->state;
	double scale = call->parameters[CURVE];
	uint64_t elapsed_ns = call->signals->now_ns - state->decreased_ns + call->signals->srtt_ns;
	double past_peak =
		(double)elapsed_ns / NS_PER_SECOND - cbrt((state->peak - state->trough) / scale);

	return state->peak + scale * past_peak * past_peak * past_peak;
}

static void run(const struct mroce_controller_call *call)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct mroce_controller_controls *controls = call->controls;
	struct state *state = call->state;

	call->counters[RUNS]++;
	controls->ce_decrease = controls->loss_decrease = 0;
	if ((signals->tally.retransmitted || signals->tally.marked) &&
	    (!state->decreased_ns ||
	     signals->now_ns - state->decreased_ns > 2ull * signals->srtt_ns))
		decrease(call);
	if (!state->decreased_ns)
		return;
	controls->quiet_increase = 0;
	controls->increase = fmax(fmin(curve(call) - controls->window, controls->window / 2.0),
				  call->parameters[INCREASE]);
}

const struct mroce_controller mroce_controller = {
	.version = MROCE_CONTROLLER_VERSION,
	.name = "cubic",
	.run = run,
	.counter_names = {[RUNS] = "runs", [DECREASES] = "decreases"},
	.parameters =
		{
			[DECREASE] = {"decrease", "part of the window that a loss or a mark takes",
				      MROCE_PARAMETER_NUMBER, 0.3, 0.01, 0.9},
			[CURVE] = {"curve", "steepness of the curve, in packets per second cubed",
				   MROCE_PARAMETER_NUMBER, 0.4, 0.001, 1e6},
			[INCREASE] = {"increase", "fewest packets added per round trip",
				      MROCE_PARAMETER_NUMBER, 0.53, 0.01, 100},
		},
};
