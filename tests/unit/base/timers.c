#include "base/timers.h"

#include "../support/test.h"

#define COUNT 50

static uint64_t earliest(const uint64_t *deadlines)
{
	uint64_t first = NEVER;

	for (uint32_t i = 0; i < COUNT; i++)
		first = MIN(first, deadlines[i]);
	return first;
}

static void timers_set__and_pop_match_a_plain_array(void **state UNUSED)
{
	struct timer each[COUNT] = {0};
	uint64_t model[COUNT];
	struct timers timers;
	uint64_t random = 1;

	memset(model, 0xff, sizeof(model));
	assert_int_equal(timers_init(&timers, COUNT), 0);
	for (uint32_t step = 0; step < 100000; step++) {
		uint32_t i = random_between(&random, 0, COUNT - 1);
		uint64_t time = random_between(&random, 0, 200);

		/* Phases of few pops and of many, so that the heap is full and empty in turn. */
		if (random_chance(&random, step / 1000 % 2 ? 60 : 1)) {
			struct timer *due = timers_pop(&timers, time);

			assert_int_equal(due != NULL, earliest(model) <= time);
			if (due) {
				assert_int_equal(model[due - each], earliest(model));
				model[due - each] = NEVER;
			}
		} else {
			model[i] = random_chance(&random, 5) ? NEVER : time;
			timers_set(&timers, &each[i], model[i]);
		}
		assert_int_equal(timers_next(&timers), earliest(model));
		assert_int_equal(timer_deadline(&each[i]), model[i]);
	}
	timers_free(&timers);
}

static void timers_pop__nothing_is_due_when_none_runs(void **state UNUSED)
{
	struct timers timers;

	assert_int_equal(timers_init(&timers, 1), 0);
	assert_null(timers_pop(&timers, NEVER));
	timers_free(&timers);
}

static void timers_init__no_memory(void **state UNUSED)
{
	struct timers timers;

	heap_fail_allocation(1);
	assert_fails(timers_init(&timers, 1), ENOMEM, "out of memory");
	timers_free(&timers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(timers_set__and_pop_match_a_plain_array),
		TEST(timers_pop__nothing_is_due_when_none_runs),
		TEST(timers_init__no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
