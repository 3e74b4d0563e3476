#include "proto/pending.h"

#include <pthread.h>
#include <sched.h>

#include "../support/test.h"

#define PRODUCERS 3

struct visits {
	uint32_t total;
	uint8_t count[MRC_PENDING_CAPACITY];
};

static void visit(void *context, uint32_t index)
{
	struct visits *visits = context;

	visits->count[index]++;
	visits->total++;
}

static void mrc_pending_drain__visits_each_member_once(void **state UNUSED)
{
	struct mrc_pending pending = {0};
	uint64_t random = 1;
	uint32_t sleeping = 0;

	for (uint32_t adds = 1; adds < 100000; adds *= 3) {
		struct visits expected = {0};
		struct visits visits = {0};

		for (uint32_t i = 0; i < adds; i++) {
			uint32_t index = random_between(&random, 0, MRC_PENDING_CAPACITY - 1);

			expected.count[index] = 1;
			assert_false(mrc_pending_add(&pending, index, &sleeping));
		}
		assert_true(mrc_pending_drain(&pending, visit, &visits));
		assert_false(mrc_pending_drain(&pending, visit, &visits));
		assert_memory_equal(visits.count, expected.count, sizeof(visits.count));
	}
}

static void mrc_pending_add__only_the_first_wakes_a_sleeper(void **state UNUSED)
{
	struct mrc_pending pending = {0};
	uint32_t sleeping = 1;

	assert_true(mrc_pending_add(&pending, 5, &sleeping));
	assert_int_equal(sleeping, 0);
	assert_false(mrc_pending_add(&pending, 9000, &sleeping));
}

static void mrc_pending_add__does_not_wait_for_a_producer_that_stalled(void **state UNUSED)
{
	struct mrc_pending pending = {.words = {1}};
	struct visits visits = {0};
	uint32_t sleeping = 1;

	assert_true(mrc_pending_add(&pending, 5, &sleeping));
	assert_true(mrc_pending_drain(&pending, visit, &visits));
	assert_int_equal(visits.count[5], 1);
}

static void mrc_pending_add__an_index_out_of_range_stays_inside(void **state UNUSED)
{
	struct mrc_pending pending = {0};
	struct visits visits = {0};
	uint32_t sleeping = 0;

	mrc_pending_add(&pending, UINT64_MAX, &sleeping);
	mrc_pending_drain(&pending, visit, &visits);
	assert_int_equal(visits.count[MRC_PENDING_CAPACITY - 1], 1);
}

struct race {
	struct mrc_pending pending;
	uint32_t sleeping;
	uint32_t next_index;
	uint32_t finished;
};

static void *produce(void *context)
{
	struct race *race = context;
	uint32_t index;

	while ((index = mrc_fetch_add(&race->next_index, 1)) < MRC_PENDING_CAPACITY)
		mrc_pending_add(&race->pending, index, &race->sleeping);
	mrc_fetch_add(&race->finished, 1);
	return NULL;
}

static void mrc_pending_drain__loses_nothing_to_concurrent_adds(void **state UNUSED)
{
	for (uint32_t round = 0; round < 20; round++) {
		pthread_t threads[PRODUCERS];
		struct visits visits = {0};
		struct race race = {0};

		for (uint32_t i = 0; i < PRODUCERS; i++)
			assert_int_equal(pthread_create(&threads[i], NULL, produce, &race), 0);
		while (mrc_load(&race.finished) < PRODUCERS) {
			if (!mrc_pending_drain(&race.pending, visit, &visits))
				sched_yield();
		}
		for (uint32_t i = 0; i < PRODUCERS; i++)
			pthread_join(threads[i], NULL);
		mrc_pending_drain(&race.pending, visit, &visits);
		assert_int_equal(visits.total, MRC_PENDING_CAPACITY);
		assert_null(memchr(visits.count, 0, sizeof(visits.count)));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(mrc_pending_drain__visits_each_member_once),
		TEST(mrc_pending_add__only_the_first_wakes_a_sleeper),
		TEST(mrc_pending_add__does_not_wait_for_a_producer_that_stalled),
		TEST(mrc_pending_add__an_index_out_of_range_stays_inside),
		TEST(mrc_pending_drain__loses_nothing_to_concurrent_adds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
