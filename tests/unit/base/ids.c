#include "base/ids.h"

#include "../support/test.h"

static uint32_t take(struct ids *ids, uint32_t limit)
{
	uint32_t id = UINT32_MAX;

	assert_true(ids_take(ids, limit, &id));
	return id;
}

static void ids_take__counts_up_to_the_limit(void **state UNUSED)
{
	static const uint32_t limits[] = {0, 1, 63, 64, 65, IDS_CAPACITY};
	struct ids ids = {0};
	uint32_t next = 0;
	uint32_t id;

	for (size_t i = 0; i < ARRAY_LENGTH(limits); i++) {
		for (; next < limits[i]; next++)
			assert_int_equal(take(&ids, limits[i]), next);
		assert_false(ids_take(&ids, limits[i], &id));
	}
	assert_false(ids_take(&ids, UINT32_MAX, &id));
}

static void ids_give_back__the_lowest_is_taken_first(void **state UNUSED)
{
	struct ids ids = {0};

	for (uint32_t i = 0; i < 200; i++)
		take(&ids, 1000);
	ids_give_back(&ids, 130);
	ids_give_back(&ids, 63);
	assert_int_equal(take(&ids, 1000), 63);
	assert_int_equal(take(&ids, 1000), 130);
	assert_int_equal(take(&ids, 1000), 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(ids_take__counts_up_to_the_limit),
		TEST(ids_give_back__the_lowest_is_taken_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
