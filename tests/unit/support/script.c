#include "script.h"

#include "configure.h"
#include "test.h"

#define FLOWS 4

void script_start(struct script *script, const char *profile, uint32_t window)
{
	*script = (struct script){
		.signals = {.now_ns = SECOND,
			    .window = window,
			    .flow_count = FLOWS,
			    .flows = script->flows},
		.controls = {.increase = 1,
			     .quiet_increase = 16,
			     .ce_decrease = 1,
			     .loss_decrease = 1},
	};
	assert_int_equal(configure(&script->profiles, NULL), 0);
	script->controller = profiles_find(script->profiles, profile)->settings.controller;
}

void script_end(struct script *script)
{
	profiles_destroy(script->profiles);
}

void script_set(struct script *script, const char *parameter, const char *value)
{
	assert_int_equal(controllers_set_parameter(script->controller, parameter, value), 0);
}

uint64_t script_counter(const struct script *script, const char *name)
{
	const char *const *names = script->controller->code->counter_names;

	for (size_t i = 0; i < MROCE_CONTROLLER_COUNTERS; i++) {
		if (names[i] && !strcmp(names[i], name))
			return script->controller->counters[i];
	}
	fail_msg("there is no counter %s", name);
	return 0;
}

uint32_t script_trip(struct script *script, uint64_t rtt_ns, struct mroce_controller_tally tally)
{
	struct mroce_controller_signals *signals = &script->signals;
	struct mroce_controller_controls *controls = &script->controls;
	const struct controller *controller = script->controller;

	signals->now_ns += rtt_ns;
	signals->tally = tally;
	signals->srtt_ns = signals->recent_min_rtt_ns = (uint32_t)rtt_ns;
	if (!signals->min_rtt_ns || rtt_ns < signals->min_rtt_ns)
		signals->min_rtt_ns = (uint32_t)rtt_ns;
	controls->window = signals->window;
	for (uint32_t i = 0; i < FLOWS; i++)
		controls->flow_windows[i] = script->flows[i].window = (signals->window + i) / FLOWS;
	controller->code->run(&(struct mroce_controller_call){
		signals, controls, script->state, controller->counters, controller->parameters});
	signals->previous_ns = signals->now_ns;
	if (controls->window != signals->window)
		return signals->window = controls->window;
	signals->window = 0;
	for (uint32_t i = 0; i < FLOWS; i++)
		signals->window += controls->flow_windows[i];
	return signals->window;
}

void script_grow(struct script *script)
{
	struct mroce_controller_signals *signals = &script->signals;
	double window = signals->window + signals->window_fraction + script->controls.increase;

	signals->window = (uint32_t)window;
	signals->window_fraction = window - signals->window;
}
