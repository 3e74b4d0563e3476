#include "../support/test.h"
#include "cli/perf/perf.h"

typedef uint64_t offset_function(const struct plan *plan, uint64_t qp, uint64_t message);

static int check(bool verify, uint64_t size, uint64_t qps, uint64_t depth)
{
	return plan_check(
		&(struct plan){.verify = verify, .size = size, .qps = qps, .depth = depth});
}

static void plan_check__refuses_what_cannot_run(void **state UNUSED)
{
	assert_fails(check(false, PERF_MAX_SIZE + 1, 1, 1), EINVAL, "out of range");
	assert_fails(check(false, 1, 0, 1), EINVAL, "out of range");
	assert_fails(check(false, 1, PERF_MAX_QPS + 1, 1), EINVAL, "out of range");
	assert_fails(check(false, 1, 1, 0), EINVAL, "out of range");
	assert_fails(check(true, UINT64_MAX, UINT64_MAX, UINT64_MAX), EINVAL, "out of range");
	assert_fails(check(false, 0, 1, 1), EINVAL, "a Write cannot be empty");
	assert_fails(check(false, 1, PERF_MAX_QPS, PERF_MAX_DEPTH), EINVAL, "too many messages");
	assert_fails(check(true, PERF_MAX_SIZE, 4, 16), EINVAL, "verifying");
	assert_int_equal(check(false, PERF_MAX_SIZE, 4, 16), 0);
}

static void plan_default_depth__passes_the_check_at_every_size(void **state UNUSED)
{
	for (uint64_t size = 0; size <= PERF_MAX_SIZE; size = size ? 2 * size : 1) {
		struct plan plan = {.is_send = !size, .verify = true, .size = size, .qps = 1};

		plan.depth = plan_default_depth(&plan);
		assert_int_equal(plan_check(&plan), 0);
	}
}

static void
plan_receives__none_for_plain_writes_and_else_more_than_are_in_flight(void **state UNUSED)
{
	struct plan plan = {.size = MIB, .qps = 100, .depth = 64};

	assert_int_equal(plan_receives(&plan), 0);
	plan.verify = true;
	assert_true(plan_receives(&plan) > plan.depth);
	plan.verify = false;
	plan.is_send = true;
	assert_true(plan_receives(&plan) > plan.depth);
}

/* Any `live` messages in a row, of all QPs, lie apart and inside the region, with their guards. */
static void expect_apart(const struct plan *plan, offset_function *offset_of, uint64_t live,
			 uint64_t region_bytes)
{
	uint64_t extent = plan->size + plan_guard_bytes(plan);

	for (uint64_t i = 0; i < plan->qps * live; i++) {
		uint64_t a = offset_of(plan, i / live, 1000 + i % live);

		assert_true(a + extent <= region_bytes);
		for (uint64_t j = 0; j < i; j++) {
			uint64_t b = offset_of(plan, j / live, 1000 + j % live);

			assert_true(MAX(a, b) - MIN(a, b) >= extent);
		}
	}
}

static void plan_target_offset__verified_messages_never_share_bytes(void **state UNUSED)
{
	for (uint32_t i = 0; i < 8; i++) {
		struct plan plan = {.is_send = i & 1, .verify = true, .size = 100001};

		plan.qps = i & 2 ? 3 : 1;
		plan.depth = i & 4 ? 100 : 1;
		assert_true(plan_guard_bytes(&plan) > 0);
		expect_apart(&plan, plan_source_offset, plan.depth, plan_source_bytes(&plan));
		/* A Write needs no receive, so `depth` more can land before one is compared. */
		expect_apart(&plan, plan_target_offset,
			     plan_receives(&plan) + (plan.is_send ? 0 : plan.depth),
			     plan_target_bytes(&plan));
	}
}

static void plan_target_offset__unverified_messages_share_one_buffer(void **state UNUSED)
{
	struct plan plan = {.size = MIB, .qps = 8, .depth = 16};

	assert_int_equal(plan_source_offset(&plan, 7, 99), 0);
	assert_int_equal(plan_target_offset(&plan, 7, 99), 0);
	assert_in_range(plan_source_bytes(&plan), MIB, 2 * MIB - 1);
	assert_in_range(plan_target_bytes(&plan), MIB, 2 * MIB - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(plan_check__refuses_what_cannot_run),
		TEST(plan_default_depth__passes_the_check_at_every_size),
		TEST(plan_receives__none_for_plain_writes_and_else_more_than_are_in_flight),
		TEST(plan_target_offset__verified_messages_never_share_bytes),
		TEST(plan_target_offset__unverified_messages_share_one_buffer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
