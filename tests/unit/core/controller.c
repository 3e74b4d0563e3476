/* §6.2: what a controller is told, and what it can do. */
#include <math.h>

#include "../support/rig.h"

static struct {
	void (*act)(struct mroce_controller_controls *controls);
	uint32_t runs;
	struct mroce_controller_signals latest;
	struct mroce_controller_flow latest_flows[2];
	struct mroce_controller_controls found;
	struct mroce_controller_tally all;
	struct mroce_controller_tally flows[2];
	uint64_t counters[MROCE_CONTROLLER_COUNTERS];
} seen;

static void add(struct mroce_controller_tally *sum, const struct mroce_controller_tally *part)
{
	sum->delivered += part->delivered;
	sum->marked += part->marked;
	sum->retransmitted += part->retransmitted;
	sum->timed_out += part->timed_out;
}

static void run(const struct mroce_controller_call *call)
{
	const struct mroce_controller_signals *signals = call->signals;
	uint64_t *previous = call->state;

	assert_int_equal(signals->previous_ns, *previous);
	assert_true(signals->now_ns - *previous >= signals->srtt_ns);
	assert_int_equal(signals->window, signals->flows[0].window + signals->flows[1].window);
	assert_int_equal(signals->window, call->controls->window);
	*previous = signals->now_ns;
	call->counters[63] += (uint64_t)call->parameters[1];
	seen.runs++;
	seen.latest = *signals;
	memcpy(seen.latest_flows, signals->flows, sizeof(seen.latest_flows));
	seen.found = *call->controls;
	add(&seen.all, &signals->tally);
	for (uint32_t i = 0; i < 2; i++)
		add(&seen.flows[i], &signals->flows[i].tally);
	if (seen.act)
		seen.act(call->controls);
}

static struct rig *start(void **state, void (*act)(struct mroce_controller_controls *controls),
			 uint32_t packets)
{
	static const struct mroce_controller code = {MROCE_CONTROLLER_VERSION, "test", .run = run};
	static struct controller controller = {&code, seen.counters, {0, 7}};
	struct rig *rig = *state;

	memset(&seen, 0, sizeof(seen));
	seen.act = act;
	rig->settings.controller = &controller;
	rig->settings.tx_flows = 2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, packets * RIG_MTU);
	return rig;
}

static void controller_run__has_the_signals_of_the_qp(void **state)
{
	struct rig *rig = start(state, NULL, 1000);

	rig_set_ports(rig, &rig->responder, 1, 100 * GIGABIT);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(seen.runs, 1);
	assert_int_equal(seen.latest.mtu, RIG_MTU);
	assert_int_equal(seen.latest.unsent, 1000 - 32);
	assert_int_equal(seen.latest.in_flight + seen.all.delivered, 32);
	assert_int_equal(seen.latest.target_rate, 100 * GIGABIT);
	assert_int_equal(seen.latest.max_window, 122);
	assert_int_equal(seen.latest.srtt_ns, RIG_ROUND_TRIP);
	rig->link.delay *= 2;
	rig_run_for(rig, 10 * RIG_ROUND_TRIP);
	assert_int_equal(seen.latest.min_rtt_ns, RIG_ROUND_TRIP);
	assert_int_equal(seen.latest.recent_min_rtt_ns, 2 * RIG_ROUND_TRIP);
	assert_int_equal(seen.counters[63], 7 * seen.runs);
	assert_int_equal(rig->requester.counters->controller_runs, seen.runs);
}

static void controller_run__is_told_of_each_event_once(void **state)
{
	struct rig *rig = start(state, NULL, 32);

	rig->link.data.mark = ALWAYS;
	rig_service(rig);
	rig->link.data.mark = 0;
	link_lose(&rig->link, 0, 3);
	link_lose(&rig->link, 1, 15);
	rig_finish(rig);
	assert_memory_equal(&seen.flows[0], &((struct mroce_controller_tally){16, 15, 1, 0}),
			    sizeof(seen.all));
	assert_memory_equal(&seen.flows[1], &((struct mroce_controller_tally){16, 15, 1, 1}),
			    sizeof(seen.all));
	assert_memory_equal(&seen.all, &((struct mroce_controller_tally){32, 30, 2, 1}),
			    sizeof(seen.all));
}

static void controller_run__no_more_often_than_the_interval(void **state)
{
	((struct rig *)*state)->settings.controller_interval = 10 * RIG_ROUND_TRIP;
	rig_run_for(start(state, NULL, 60000), 100 * RIG_ROUND_TRIP);
	assert_int_equal(seen.runs, 10);
}

static void turn_the_baseline_off(struct mroce_controller_controls *controls)
{
	controls->increase = controls->ce_decrease = controls->loss_decrease = 0;
}

static void controller_run__can_turn_the_baseline_off(void **state)
{
	((struct rig *)*state)->settings.quiet_increase = 16;
	((struct rig *)*state)->settings.quiet_delay = SECOND;

	struct rig *rig = start(state, turn_the_baseline_off, 3000);

	rig_run_for(rig, RIG_ROUND_TRIP);

	uint32_t window = rig->sender->window.total;

	rig->link.data = (struct faults){.drop = 5, .mark = 20};
	rig_finish(rig);
	assert_true(seen.all.marked && seen.all.retransmitted);
	assert_int_equal(rig->sender->window.total, window);
}

static void set_total(struct mroce_controller_controls *controls)
{
	controls->window = 10;
}

static void set_flows(struct mroce_controller_controls *controls)
{
	controls->flow_windows[0] = 0;
	controls->flow_windows[1] = 40;
}

static void controller_run__can_set_the_window_or_the_flows(void **state)
{
	struct rig *rig = start(state, set_total, 3000);

	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.flow[0], 5);
	assert_int_equal(rig->sender->window.flow[1], 5);
	seen.act = set_flows;
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->sender->window.active, 2);
	assert_int_equal(rig->sender->window.total, 40);
	rig_finish(rig);
}

static void ask_too_much(struct mroce_controller_controls *controls)
{
	memset(controls, 0xff, sizeof(*controls));
	controls->increase = INFINITY;
	controls->rate_gain = 1e300;
}

static void ask_too_little(struct mroce_controller_controls *controls)
{
	*controls = (struct mroce_controller_controls){.ce_decrease = -1, .max_rate = 1};
}

static void controller_run__wild_values_are_brought_into_range(void **state)
{
	((struct rig *)*state)->settings.max_rate = 100 * GIGABIT;

	struct rig *rig = start(state, ask_too_much, 600);
	const struct window *window = &rig->sender->window;

	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(window->total, 256);
	assert_memory_equal(&window->gains,
			    &((struct gains){(uint64_t)100 * FRACTION_ONE, 0, 0, 0,
					     (uint64_t)2 * FRACTION_ONE, SECOND, 100 * GIGABIT}),
			    sizeof(window->gains));
	seen.act = ask_too_little;
	rig_finish(rig);
	assert_int_equal(window->total, 1);
	assert_memory_equal(
		&window->gains,
		&((struct gains){.rate_gain = FRACTION_ONE, .max_rate = LOWEST_PACED_RATE}),
		sizeof(window->gains));
}

/* run() checks that its state is zero exactly when it is told of no previous run. */
static void controller_run__starts_afresh_with_the_windows(void **state)
{
	((struct rig *)*state)->settings.fast_start_idle = MILLISECOND;

	struct rig *rig = start(state, turn_the_baseline_off, 100);

	rig_run_for(rig, 10 * MILLISECOND);
	assert_true(seen.latest.previous_ns);
	seen.act = NULL;
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);
	assert_int_equal(seen.latest.previous_ns, 0);
	assert_int_equal(rig->sender->window.gains.increase, FRACTION_ONE);
}

static void controller_run__has_the_signals_of_each_flow(void **state)
{
	struct rig *rig = start(state, NULL, 200);

	rig->link.slow_paths = 0x2;
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(seen.latest.mdev_ns, RIG_ROUND_TRIP / 2);
	assert_int_equal(seen.latest_flows[0].mdev_ns, RIG_ROUND_TRIP / 2);
	assert_int_equal(seen.latest_flows[0].in_flight, 0);
	assert_int_equal(seen.latest_flows[1].in_flight, 16);
	assert_int_equal(seen.latest_flows[1].window, 16);
	assert_int_equal(seen.latest_flows[1].srtt_ns, 0);
	rig_finish(rig);
	assert_int_equal(seen.latest_flows[0].srtt_ns, RIG_ROUND_TRIP);
	assert_int_equal(seen.latest_flows[1].srtt_ns, 2 * RIG_ROUND_TRIP);
	assert_in_range(seen.latest_flows[0].mdev_ns, 0, RIG_ROUND_TRIP / 8);
}

static void change_the_gains(struct mroce_controller_controls *controls)
{
	controls->increase = 3;
	controls->ce_decrease = 0.25;
	controls->loss_decrease = 0.75;
	controls->rate_headroom_ns = 5 * MICROSECOND;
	controls->max_rate = GIGABIT;
}

static void controller_run__reads_the_gains_and_its_changes_last(void **state)
{
	struct rig *rig = start(state, change_the_gains, 3000);

	rig_set_ports(rig, &rig->responder, 1, 100 * GIGABIT);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_true(seen.found.increase == 1 && seen.found.ce_decrease == 0.5 &&
		    seen.found.loss_decrease == 1);
	assert_true(!seen.found.rate_headroom_ns && !seen.found.max_rate);
	seen.act = NULL;
	rig_run_for(rig, 10 * MILLISECOND);
	assert_true(seen.found.increase == 3 && seen.found.ce_decrease == 0.25 &&
		    seen.found.loss_decrease == 0.75);
	assert_int_equal(seen.found.rate_headroom_ns, 5 * MICROSECOND);
	assert_int_equal(seen.found.max_rate, GIGABIT);
	assert_int_equal(seen.latest.max_window, 183);
	/* 1220.7 at that rate, and two windows before it held. */
	assert_in_range(rig->sent_count, 1220, 1221 + 64);
}

static void count_runs_in_every_byte(const struct mroce_controller_call *call)
{
	uint8_t *bytes = call->state;

	for (size_t i = 0; i < MROCE_CONTROLLER_STATE_BYTES; i++)
		assert_int_equal(bytes[i]++, seen.runs);
	seen.runs++;
}

static void controller_run__keeps_all_of_its_state(void **state)
{
	static const struct mroce_controller code = {MROCE_CONTROLLER_VERSION, "test",
						     .run = count_runs_in_every_byte};
	static struct controller controller = {.code = &code};
	struct rig *rig = *state;

	seen.runs = 0;
	rig->settings.controller = &controller;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 1000 * RIG_MTU);
	rig_run_for(rig, 10 * RIG_ROUND_TRIP);
	assert_int_equal(seen.runs, 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(controller_run__has_the_signals_of_the_qp),
		RIG_TEST(controller_run__is_told_of_each_event_once),
		RIG_TEST(controller_run__no_more_often_than_the_interval),
		RIG_TEST(controller_run__can_turn_the_baseline_off),
		RIG_TEST(controller_run__can_set_the_window_or_the_flows),
		RIG_TEST(controller_run__wild_values_are_brought_into_range),
		RIG_TEST(controller_run__starts_afresh_with_the_windows),
		RIG_TEST(controller_run__has_the_signals_of_each_flow),
		RIG_TEST(controller_run__reads_the_gains_and_its_changes_last),
		RIG_TEST(controller_run__keeps_all_of_its_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
