/*
 * A congestion controller in the manner of TCP Hybla: a QP with a long round trip adds more to its
 * window in each, and so gains rate as quickly as one with a short round trip.
 *
 *   cc -shared -fPIC -O2 -Iinclude -o hybla.so docs/examples/controllers/hybla.c
 */
#include <mroce/controller.h>

enum {
	REFERENCE_RTT
};
enum {
	LONG_PATH_RUNS
};

static void run(const struct mroce_controller_call *call)
{
	double ratio = call->signals->min_rtt_ns / call->parameters[REFERENCE_RTT];

	call->controls->increase = ratio > 1 ? ratio * ratio : 1;
	call->counters[LONG_PATH_RUNS] += ratio > 1;
}

const struct mroce_controller mroce_controller = {
	.version = MROCE_CONTROLLER_VERSION,
	.name = "hybla",
	.run = run,
	.counter_names = {[LONG_PATH_RUNS] = "long_path_runs"},
	.parameters = {[REFERENCE_RTT] = {.name = "reference_rtt",
					  .help = "round trip that adds one packet",
					  .kind = MROCE_PARAMETER_TIME,
					  .initial = 100e3,
					  .min = 1e3,
					  .max = 1e9}},
};
