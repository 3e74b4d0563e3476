/*
 * A controller in the manner of Swift (§6.2), for networks that mark nothing. It lets the baseline
 * add to the window while the queueing delay is under a target, and cuts the window in proportion
 * to the excess.
 *
 * Queueing delay is the round trip less a base. A sender that starts behind a standing queue takes
 * that for part of its base, and would keep more than its share. So now and then each sender drains
 * its own packets from the queue and measures the base afresh. The others see their shortest round
 * trip at that moment, which makes their next drains fall together, and their bases agree.
 */
#include <math.h>
#include <stdbool.h>

#include "mroce/controller.h"

/* One round trip in which the queue empties, and one that measures it. */
#define DRAIN_RUNS 2
/* Of the window that would just fill the path. */
#define DRAIN_LEVEL 0.75
#define MIN_TRIPS_BETWEEN_DRAINS 64
/* A delay under this part of the target is as good as a drain. */
#define EMPTY_QUEUE 0.125
/* A delay over this part of the target can explain a loss. */
#define LOSSY_QUEUE 0.5
/* What a loss takes when there is no queue to explain it: the least that §6.1.2 suggests. */
#define RANDOM_LOSS_DECREASE 0.125

enum parameter {
	TARGET,
	SMALL_WINDOW_TARGET,
	INCREASE,
	GAIN,
	MAX_DECREASE,
	DRAIN_INTERVAL
};
enum counter {
	DECREASES,
	PACKETS_TAKEN,
	DRAINS
};

struct state {
	uint64_t base_seen_ns;
	uint64_t decreased_ns;
	double owed; /* the part of a packet that the last decrease could not take */
	uint32_t base_ns;
	uint32_t drain_runs_left;
	uint32_t undrained_window;
};

_Static_assert(sizeof(struct state) <= MROCE_CONTROLLER_STATE_BYTES, "the state fits");

static uint32_t slowest_flow(const struct mroce_controller_call *call)
{
	const struct mroce_controller_flow *flows = call->signals->flows;
	const uint32_t *windows = call->controls->flow_windows;
	uint32_t slowest = 0;

	for (uint32_t i = 1; i < call->signals->flow_count; i++) {
		if (windows[i] && (!windows[slowest] || flows[i].srtt_ns > flows[slowest].srtt_ns))
			slowest = i;
	}
	return slowest;
}

/*
 * The slowest flows pay, down to nothing. A flow that is activated again takes a new path, so a QP
 * that is neither marked nor dropped still finds the links that it is not using.
 */
static void take_packets(const struct mroce_controller_call *call, uint32_t packets)
{
	while (packets) {
		uint32_t *window = &call->controls->flow_windows[slowest_flow(call)];
		uint32_t part = packets < *window ? packets : *window;

		*window -= part;
		packets -= part;
	}
}

static void decrease(const struct mroce_controller_call *call, double excess_ns)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct state *state = call->state;

	state->decreased_ns = signals->now_ns;
	state->owed += signals->window * fmin(call->parameters[GAIN] * excess_ns / signals->srtt_ns,
					      call->parameters[MAX_DECREASE]);

	uint32_t taken = (uint32_t)fmin(state->owed, signals->window - 1);

	state->owed = fmin(state->owed - taken, 1);
	take_packets(call, taken);
	call->counters[DECREASES]++;
	call->counters[PACKETS_TAKEN] += taken;
}

static void track_base(const struct mroce_controller_signals *signals, struct state *state,
		       double target_ns)
{
	if (!state->base_ns)
		*state = (struct state){.base_seen_ns = signals->now_ns,
					.base_ns = signals->min_rtt_ns};
	if (signals->recent_min_rtt_ns <= state->base_ns + target_ns * EMPTY_QUEUE)
		state->base_seen_ns = signals->now_ns;
	if (signals->recent_min_rtt_ns < state->base_ns)
		state->base_ns = signals->recent_min_rtt_ns;
}

static bool is_drain_due(const struct mroce_controller_call *call)
{
	const struct state *state = call->state;

	return (double)(call->signals->now_ns - state->base_seen_ns) >=
	       fmax(call->parameters[DRAIN_INTERVAL],
		    (double)call->signals->srtt_ns * MIN_TRIPS_BETWEEN_DRAINS);
}

static void begin_drain(const struct mroce_controller_call *call, double target_ns)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct state *state = call->state;
	double full = signals->window * fmin((double)state->base_ns / signals->srtt_ns, 1);

	call->controls->window = (uint32_t)fmax(full * DRAIN_LEVEL, 1);
	call->controls->increase = 0;
	state->undrained_window = signals->window;
	state->drain_runs_left = DRAIN_RUNS;
	/* Bounded, or drains that miss each other would raise the base until the queue overflows.
	 */
	state->base_ns =
		(uint32_t)fmin(signals->recent_min_rtt_ns, signals->min_rtt_ns + target_ns);
	state->base_seen_ns = signals->now_ns;
	call->counters[DRAINS]++;
}

static void follow_target(const struct mroce_controller_call *call, double target_ns)
{
	const struct mroce_controller_signals *signals = call->signals;
	const struct state *state = call->state;
	double excess_ns = (double)signals->srtt_ns - state->base_ns - target_ns;
	/* A buffer can overflow before the target is reached. */
	bool has_queue = signals->srtt_ns >= signals->min_rtt_ns + target_ns * LOSSY_QUEUE;
	bool may_grow = excess_ns < 0 && !(has_queue && signals->tally.retransmitted);

	/* A wide window is soon back after a host's stall has cut it, yet shares still converge. */
	call->controls->increase =
		may_grow ? call->parameters[INCREASE] * sqrt(signals->window) : 0;
	call->controls->loss_decrease = has_queue ? 1 : RANDOM_LOSS_DECREASE;
	if (excess_ns > 0 && signals->now_ns - state->decreased_ns >= signals->srtt_ns)
		decrease(call, excess_ns);
}

static void run(const struct mroce_controller_call *call)
{
	const struct mroce_controller_signals *signals = call->signals;
	struct state *state = call->state;

	if (!signals->recent_min_rtt_ns || !signals->window)
		return;

	/* Small windows mean many senders. They get more room, which also evens their shares. */
	double target_ns = call->parameters[TARGET] +
			   call->parameters[SMALL_WINDOW_TARGET] / sqrt(signals->window);

	track_base(signals, state, target_ns);
	if (state->drain_runs_left) {
		if (!--state->drain_runs_left && signals->window < state->undrained_window)
			call->controls->window = state->undrained_window;
	} else if (is_drain_due(call)) {
		begin_drain(call, target_ns);
	} else {
		follow_target(call, target_ns);
	}
}

const struct mroce_controller mroce_controller = {
	.version = MROCE_CONTROLLER_VERSION,
	.name = "delay",
	.run = run,
	.counter_names =
		{[DECREASES] = "decreases", [PACKETS_TAKEN] = "packets_taken", [DRAINS] = "drains"},
	.parameters[TARGET] = {"target", "queueing delay to keep under", MROCE_PARAMETER_TIME, 1e6,
			       1e3, 1e9},
	.parameters[SMALL_WINDOW_TARGET] = {"small_window_target",
					    "added to that, divided by the root of the window",
					    MROCE_PARAMETER_TIME, 1.25e6, 0, 1e9},
	.parameters[INCREASE] = {"increase",
				 "packets added per round trip, times the root of the window",
				 MROCE_PARAMETER_NUMBER, 0.15, 0.01, 100},
	.parameters[GAIN] = {"gain", "part of the excess that one decrease removes",
			     MROCE_PARAMETER_NUMBER, 0.8, 0.01, 1},
	.parameters[MAX_DECREASE] = {"max_decrease",
				     "largest part of the window that one decrease takes",
				     MROCE_PARAMETER_NUMBER, 0.5, 0.01, 0.9},
	.parameters[DRAIN_INTERVAL] =
		{"drain_interval",
		 "time with a standing queue after which the base is measured afresh",
		 MROCE_PARAMETER_TIME, 250e6, 1e3, 3600e9},
};
