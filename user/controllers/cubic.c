/*
 * A controller that responds as TCP cubic does (§6.2), so that a whole QP counts as one TCP
 * connection at a bottleneck. It cuts the window once for each round trip with a loss or a mark,
 * and sets the baseline's increase so that the window follows the cubic curve back.
 */
#include <math.h>
#include <stdbool.h>

#include "mroce/controller.h"

#define NS_PER_SECOND 1e9
/* Runs are a round trip apart, and the one after a decrease still hears of the old window. */
#define RECOVERY_TRIPS 1.5

enum parameter {
	DECREASE,
	CURVE,
	INCREASE
};
enum counter {
	DECREASES,
	PACKETS_TAKEN
};

struct state {
	uint64_t decreased_ns; /* zero before the first decrease */
	double peak;	       /* the window at which the curve is level */
	double trough;	       /* and at which it starts */
};

_Static_assert(sizeof(struct state) <= MROCE_CONTROLLER_STATE_BYTES, "the state fits");

static void decrease(const struct mroce_controller_call *call)
{
	uint32_t window = call->signals->window;
	struct state *state = call->state;

	state->decreased_ns = call->signals->now_ns;
	state->trough = fmax(floor(window * (1 - call->parameters[DECREASE])), 1);
	/* Falling short of the last peak means that someone else wants room, so aim lower. */
	state->peak = window < state->peak ? (window + state->trough) / 2 : window;
	call->controls->window = (uint32_t)state->trough;
	call->counters[DECREASES]++;
	call->counters[PACKETS_TAKEN] += window - call->controls->window;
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
	const struct state *state = call->state;
	bool is_congested = signals->tally.retransmitted || signals->tally.marked;
	bool is_recovering =
		state->decreased_ns &&
		(double)(signals->now_ns - state->decreased_ns) < signals->srtt_ns * RECOVERY_TRIPS;

	controls->ce_decrease = controls->loss_decrease = 0;
	if (is_congested && !is_recovering && signals->window)
		decrease(call);
	/* Until then, the baseline's own growth stands in for slow start. */
	if (!state->decreased_ns)
		return;

	double wanted = fmin(curve(call) - signals->window, signals->window / 2.0);

	controls->quiet_increase = 0;
	controls->increase = is_congested ? 0 : fmax(wanted, call->parameters[INCREASE]);
}

const struct mroce_controller mroce_controller = {
	.version = MROCE_CONTROLLER_VERSION,
	.name = "cubic",
	.run = run,
	.counter_names = {[DECREASES] = "decreases", [PACKETS_TAKEN] = "packets_taken"},
	.parameters[DECREASE] = {"decrease", "part of the window that a loss or a mark takes",
				 MROCE_PARAMETER_NUMBER, 0.3, 0.01, 0.9},
	.parameters[CURVE] = {"curve", "steepness of the curve, in packets per second cubed",
			      MROCE_PARAMETER_NUMBER, 0.4, 0.001, 1e6},
	.parameters[INCREASE] = {"increase", "fewest packets added per round trip",
				 MROCE_PARAMETER_NUMBER, 0.5, 0.01, 100},
};
