/* Engine threads and their CPUs. */
#include "daemon/placement.h"

#include <errno.h>

#include "../support/test.h"
#include "base/util.h"

static struct placement place(const char *list, uint32_t threads)
{
	struct placement placement;
	cpu_set_t cpus;

	assert_int_equal(placement_parse_cpus(list, &cpus), 0);
	assert_int_equal(placement_init(&placement, &cpus, threads), 0);
	return placement;
}

static void placement_cpu__takes_the_list_in_turn(void **state UNUSED)
{
	static const int expected[] = {2, 4, 5, 6, 700, 2};
	struct placement placement = place("700, 4-6 2,5", 0);

	assert_int_equal(placement.thread_count, 5);
	for (uint32_t i = 0; i < ARRAY_LENGTH(expected); i++)
		assert_int_equal(placement_cpu(&placement, i), expected[i]);
	assert_int_equal(placement_cpu(&placement, PLACE_ANYWHERE), -1);
}

static void placement_init__with_no_list(void **state UNUSED)
{
	struct placement placement = place("", 3);

	assert_int_equal(placement.thread_count, 3);
	assert_int_equal(placement_cpu(&placement, 1), -1);
	assert_int_equal(place("", 0).thread_count, 1);
}

static void placement_init__too_many_cpus(void **state UNUSED)
{
	struct placement placement = place("0-63", 0);
	cpu_set_t cpus = place("0-64", 1).chosen;

	assert_fails(placement_init(&placement, &cpus, 0), EINVAL, "65 CPUs");
}

static void placement_parse_cpus__refuses(void **state UNUSED)
{
	static const char *const bad[] = {"-1",	  "1-",	 "3-2", "1-2-3", "0x3",
					  "1024", "1.5", "all", "1;2",	 "0-99999999999999999999"};
	cpu_set_t cpus;

	for (uint32_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_fails(placement_parse_cpus(bad[i], &cpus), EINVAL, bad[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(placement_cpu__takes_the_list_in_turn),
		TEST(placement_init__with_no_list),
		TEST(placement_init__too_many_cpus),
		TEST(placement_parse_cpus__refuses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
