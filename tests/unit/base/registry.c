#include "base/registry.h"

#include "../support/test.h"

#define COUNT 200

static void registry_find__matches_a_plain_array(void **state UNUSED)
{
	struct registry registry = {0};
	bool is_in[COUNT] = {0};
	uint64_t keys[COUNT];
	uint64_t random = 1;

	/* They differ only in bits that a comparison by subtraction would lose. */
	for (uint64_t i = 0; i < COUNT; i++)
		keys[i] = i << 56;
	for (uint32_t step = 0; step < 20000; step++) {
		uint32_t i = random_between(&random, 0, COUNT - 1);

		assert_ptr_equal(registry_find(&registry, keys[i]), is_in[i] ? &keys[i] : NULL);
		if (is_in[i])
			registry_remove(&registry, &keys[i]);
		else
			assert_int_equal(registry_add(&registry, &keys[i]), 0);
		is_in[i] = !is_in[i];
	}
	for (uint32_t i = 0; i < COUNT; i++)
		registry_remove(&registry, &keys[i]);
	assert_null(registry.root);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(registry_find__matches_a_plain_array),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
