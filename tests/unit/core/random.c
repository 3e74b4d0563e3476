/*
 * Random work, with random settings, over a link that does its worst.
 *
 * MROCE_TEST_SEEDS is the number of seeds to try, and MROCE_TEST_FIRST_SEED the first of them.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "../support/rig.h"

#define DEFAULT_SEEDS 400
#define MAX_PACKETS 1500

/* Only there under a sanitizer, which ends the program with no teardown. */
void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

static uint64_t seed;
static bool is_running;
static uint64_t generator;

static uint32_t between(uint64_t low, uint64_t high)
{
	return random_between(&generator, low, high);
}

static bool chance(uint32_t percent)
{
	return random_chance(&generator, percent);
}

/* Small values are as likely as large ones, and both ends come up often. */
static uint32_t scaled(uint64_t low, uint64_t high)
{
	if (chance(20))
		return (uint32_t)(chance(50) ? low : high);

	uint32_t span = (uint32_t)(high - low);

	return between(low, low + (span >> between(0, mrc_bit_length(span / 2))));
}

static uint16_t near_wrap(void)
{
	return (uint16_t)(0 - scaled(0, 600));
}

static void draw_settings(struct settings *settings)
{
	settings->tx_flows = scaled(1, MRC_MAX_FLOWS);
	settings->rx_flows = chance(10) ? scaled(1, MRC_MAX_FLOWS) : MRC_MAX_FLOWS;
	settings->burst = scaled(1, MAX_BURST);
	settings->initial_flow_window = chance(30) ? MRC_WINDOW : scaled(1, MRC_WINDOW);
	settings->max_flow_window = chance(50) ? MRC_WINDOW : scaled(1, MRC_WINDOW);
	settings->window_increase = scaled(1, 100);
	settings->ce_decrease = scaled(FRACTION_ONE / 8, FRACTION_ONE);
	settings->loss_decrease = scaled(FRACTION_ONE / 8, FRACTION_ONE);
	settings->initial_rtt = scaled(MICROSECOND, MILLISECOND);
	settings->min_rto = scaled(10 * MICROSECOND, MILLISECOND);
	settings->max_rto = scaled(MILLISECOND, 100 * MILLISECOND);
	settings->rto_offset = scaled(0, 100 * MICROSECOND);
	settings->rto_burst = scaled(1, MRC_WINDOW);
	settings->linear_timeouts = between(0, 4);
	settings->max_ack_age = scaled(2, 127);
	settings->rnr_backoff = between(0, 8);
}

static void connect_at_random(struct rig *rig)
{
	draw_settings(&rig->settings);
	rig->terms.mtu = (uint32_t)MRC_MIN_MTU << scaled(0, 2);
	rig->terms.ip_version = chance(50) ? 4 : 6;
	/* A window above the receiver's own draws refusals of Writes too (§5.5). */
	rig->terms.message_window = (uint16_t)(chance(70) ? MRC_MESSAGE_WINDOW : scaled(1, 2048));
	rig->terms.first_msn = near_wrap();
	rig->terms.first_csn = near_wrap();
	rig->terms.first_fsn = near_wrap();
	rig->terms.entropy = near_wrap();
	rig->terms.holds_receives = chance(60);
	rig->now = ((uint64_t)1 << 32) - scaled(0, 10 * MILLISECOND);
	rig->packet_time = scaled(0, 2 * MICROSECOND);
	rig->link.random = random_next(&generator);
	rig_connect(rig);
	if (chance(10))
		rig->responder.qp.state = MRC_QP_CREATED;
}

static struct faults draw_faults(void)
{
	struct faults faults = {0};

	faults.drop = chance(5) ? ALWAYS : scaled(0, 40);
	faults.duplicate = scaled(0, 30);
	faults.reorder = scaled(0, ALWAYS);
	faults.mark = scaled(0, ALWAYS);
	faults.corrupt = scaled(0, 20);
	faults.max_lateness = scaled(0, 3 * MILLISECOND);
	return faults;
}

static void change_link(struct link *link)
{
	link->delay = scaled(MICROSECOND, 200 * MICROSECOND);
	link->data = chance(85) ? draw_faults() : (struct faults){0};
	link->acks = chance(70) ? draw_faults() : (struct faults){0};
}

/* Returns the number of packets. */
static uint32_t post_at_random(struct rig *rig, uint32_t max_packets)
{
	enum mroce_opcode opcode = between(MROCE_OP_SEND, MROCE_OP_WRITE_IMMEDIATE);
	uint32_t packets = scaled(1, max_packets);
	uint32_t length = packets * rig->terms.mtu - scaled(0, rig->terms.mtu);

	rig_post(rig, opcode, MAX(length, opcode == MROCE_OP_WRITE));
	return packets;
}

/* Posts about `packets` in rounds, between which time passes and anything may change. */
static void work_at_random(struct rig *rig, uint32_t packets)
{
	uint32_t max_packets = scaled(1, 600);
	uint32_t posted = 0;

	change_link(&rig->link);
	for (uint32_t rounds = between(1, 30); rounds; rounds--) {
		for (uint32_t count = scaled(0, 700); count && posted < packets; count--)
			posted += post_at_random(rig, max_packets);
		if (chance(50))
			jobs_post_receives(&rig->jobs, scaled(1, 700));
		if (chance(15))
			change_link(&rig->link);
		if (chance(15))
			rig->busy_until = rig->now + scaled(0, 5 * MILLISECOND);
		if (chance(30))
			rig->responder.qp.state = MRC_QP_READY;
		rig_run_for(rig, (uint64_t)scaled(0, 20) * 2 * rig->link.delay);
	}
}

static void stop_faults(struct rig *rig)
{
	rig->link.data = rig->link.acks = (struct faults){0};
	rig->responder.qp.state = MRC_QP_READY;
	jobs_post_receives(&rig->jobs, UINT32_MAX);
}

static void play_sound_work(struct rig *rig)
{
	connect_at_random(rig);
	work_at_random(rig, scaled(50, MAX_PACKETS));
	stop_faults(rig);
	rig_finish(rig);
}

static void play_one_flaw(struct rig *rig)
{
	static const struct {
		enum mroce_opcode opcode;
		enum flaw flaw;
		enum mroce_status status;
	} flaws[] = {
		{MROCE_OP_WRITE, FLAW_REMOTE_KEY, MROCE_STATUS_REMOTE_ACCESS},
		{MROCE_OP_WRITE_IMMEDIATE, FLAW_REMOTE_KEY, MROCE_STATUS_REMOTE_ACCESS},
		{MROCE_OP_SEND, FLAW_SHORT_RECEIVE, MROCE_STATUS_REMOTE_INVALID},
		{MROCE_OP_SEND_IMMEDIATE, FLAW_RECEIVE_KEY, MROCE_STATUS_REMOTE_OPERATION},
	};
	uint32_t choice = between(0, ARRAY_LENGTH(flaws) - 1);

	connect_at_random(rig);
	work_at_random(rig, scaled(1, MAX_PACKETS / 4));

	uint32_t id = rig->jobs.posted;

	rig_post_flawed(rig, flaws[choice].opcode, scaled(1, 64 * KIB), flaws[choice].flaw);
	work_at_random(rig, scaled(1, MAX_PACKETS / 4));
	stop_faults(rig);
	rig_settle(rig);
	jobs_expect_failure(&rig->jobs, id, flaws[choice].status);
	assert_int_equal(rig->responder.counters.rx_messages, id);
}

static uint64_t from_environment(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);
	uint64_t value = otherwise;

	if (text && quantity_parse(name, text, (struct quantity_range){.max = UINT32_MAX}, &value))
		fail_msg("%s", error_message());
	return value;
}

static void play_seeds(void **state, void (*play)(struct rig *rig))
{
	uint64_t first = from_environment("MROCE_TEST_FIRST_SEED", 1);
	uint64_t end = first + from_environment("MROCE_TEST_SEEDS", DEFAULT_SEEDS);

	assert_true(first < end);
	is_running = true;
	for (seed = first; seed < end; seed++) {
		generator = seed;
		play(*state);

		int leaked = rig_teardown(state);

		if (rig_setup(state))
			abort();
		assert_false(leaked);
	}
	is_running = false;
}

static void sender__random_work_over_a_faulty_link(void **state)
{
	play_seeds(state, play_sound_work);
}

static void sender__random_work_with_one_bad_message(void **state)
{
	play_seeds(state, play_one_flaw);
}

static void print_seed(void)
{
	if (is_running)
		print_error("# replay with MROCE_TEST_FIRST_SEED=%" PRIu64 " MROCE_TEST_SEEDS=1\n",
			    seed);
	is_running = false;
}

static int teardown(void **state)
{
	print_seed();
	return rig_teardown(state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(sender__random_work_over_a_faulty_link, rig_setup,
						teardown),
		cmocka_unit_test_setup_teardown(sender__random_work_with_one_bad_message, rig_setup,
						teardown),
	};

	if (__sanitizer_set_death_callback)
		__sanitizer_set_death_callback(print_seed);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
