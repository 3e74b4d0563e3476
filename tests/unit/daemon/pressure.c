/* When the further engine threads get bulk, in virtual time. */
#include "daemon/pressure.h"

#include "../support/test.h"

#define ROUND (50 * MICROSECOND)

static struct pressure pressure;
static uint64_t now;
static uint64_t cpu;

static uint64_t read_cpu(void *context UNUSED)
{
	return cpu;
}

static void start(bool has_spare)
{
	pressure = (struct pressure){.read_cpu = has_spare ? read_cpu : NULL};
	now = SECOND;
}

/* While there is help, both threads get `percent` of a CPU together. Returns the time with help. */
static uint64_t press_for(uint64_t time, uint64_t percent, uint64_t wait_percent)
{
	uint64_t helped = 0;

	for (uint64_t end = now + time; now < end;) {
		now += ROUND;
		cpu += pressure.wants_help ? ROUND * percent / 100 : ROUND;
		helped += pressure.wants_help ? ROUND : 0;
		pressure_note(&pressure, true, now / ROUND % 10 < wait_percent / 10, now);
	}
	return helped;
}

static void pressure_note__wants_help_only_while_it_lasts(void **state UNUSED)
{
	start(true);
	press_for(7 * ROUND, 200, 0);
	assert_false(pressure.wants_help);
	press_for(ROUND, 200, 0);
	assert_true(pressure.wants_help);
	pressure_note(&pressure, false, false, now);
	assert_false(pressure.wants_help);
	assert_int_equal(press_for(8 * ROUND, 200, 0), 0);
}

static void pressure_note__keeps_a_spare_that_has_a_cpu(void **state UNUSED)
{
	start(true);
	assert_int_equal(press_for(SECOND, 185, 50), SECOND - 8 * ROUND);
	assert_int_equal(pressure.rests, 0);
}

static void pressure_note__seldom_tries_one_that_shares_a_cpu(void **state UNUSED)
{
	start(true);
	assert_in_range(press_for(10 * SECOND, 150, 0), 200 * MILLISECOND, 350 * MILLISECOND);
	assert_in_range(press_for(SECOND, 200, 0), 740 * MILLISECOND, SECOND);
}

static void pressure_note__waiting_for_it_is_no_use_of_a_cpu(void **state UNUSED)
{
	start(true);
	assert_in_range(press_for(SECOND, 170, 30), MILLISECOND, 60 * MILLISECOND);
}

static void pressure_note__rests_one_that_holds_up_the_end_of_a_message(void **state UNUSED)
{
	start(true);
	press_for(10 * ROUND, 200, 0);
	for (uint64_t end = now + 3 * MILLISECOND; now < end; now += ROUND, cpu += ROUND)
		pressure_note(&pressure, false, true, now);
	assert_int_equal(pressure.rests, 1);
}

static void pressure_note__a_pause_ends_a_rest(void **state UNUSED)
{
	start(true);
	while (pressure.rest < 256 * MILLISECOND)
		press_for(ROUND, 100, 0);
	now += 20 * MILLISECOND;
	press_for(8 * ROUND, 200, 0);
	assert_true(pressure.wants_help);
}

static void pressure_note__never_rests_threads_that_were_asked_for(void **state UNUSED)
{
	start(false);
	assert_int_equal(press_for(SECOND, 100, 50), SECOND - 8 * ROUND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(pressure_note__wants_help_only_while_it_lasts),
		TEST(pressure_note__keeps_a_spare_that_has_a_cpu),
		TEST(pressure_note__seldom_tries_one_that_shares_a_cpu),
		TEST(pressure_note__waiting_for_it_is_no_use_of_a_cpu),
		TEST(pressure_note__rests_one_that_holds_up_the_end_of_a_message),
		TEST(pressure_note__a_pause_ends_a_rest),
		TEST(pressure_note__never_rests_threads_that_were_asked_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
