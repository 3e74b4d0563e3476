#include <stdlib.h>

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
		struct plan plan = {.operation = size ? OPERATION_WRITE : OPERATION_SEND,
				    .verify = true,
				    .size = size,
				    .qps = 1};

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
	plan.operation = OPERATION_SEND;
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

static void plan_server_offset__verified_messages_never_share_bytes(void **state UNUSED)
{
	for (uint32_t i = 0; i < 8; i++) {
		struct plan plan = {.operation = i & 1 ? OPERATION_SEND : OPERATION_WRITE,
				    .verify = true,
				    .size = 100001};

		plan.qps = i & 2 ? 3 : 1;
		plan.depth = i & 4 ? 100 : 1;
		assert_true(plan_guard_bytes(&plan) > 0);
		expect_apart(&plan, plan_client_offset, plan.depth, plan_client_bytes(&plan));
		/* A Write needs no receive, so `depth` more can land before one is compared. */
		expect_apart(&plan, plan_server_offset,
			     plan_receives(&plan) +
				     (plan.operation == OPERATION_SEND ? 0 : plan.depth),
			     plan_server_bytes(&plan));
	}
}

static void plan_server_offset__unverified_messages_share_one_buffer(void **state UNUSED)
{
	struct plan plan = {.size = MIB, .qps = 8, .depth = 16};

	assert_int_equal(plan_client_offset(&plan, 7, 99), 0);
	assert_int_equal(plan_server_offset(&plan, 7, 99), 0);
	assert_in_range(plan_client_bytes(&plan), MIB, 2 * MIB - 1);
	assert_in_range(plan_server_bytes(&plan), MIB, 2 * MIB - 1);
}

static void plan_check__an_atomic_is_eight_bytes(void **state UNUSED)
{
	struct plan plan = {.operation = OPERATION_ATOMIC, .qps = 1, .depth = 1};

	for (plan.size = 0; plan.size <= 16; plan.size += 4) {
		if (plan.size == 8)
			assert_int_equal(plan_check(&plan), 0);
		else
			assert_fails(plan_check(&plan), EINVAL, "always 8 bytes");
	}
}

static void plan_check__counts_the_memory_that_reads_take_at_the_client(void **state UNUSED)
{
	struct plan plan = {.operation = OPERATION_READ,
			    .verify = true,
			    .size = PERF_MAX_SIZE,
			    .qps = 4,
			    .depth = 16};

	assert_fails(plan_check(&plan), EINVAL, "verifying");
}

static void plan_server_offset__each_verified_read_starts_at_a_new_place(void **state UNUSED)
{
	struct plan plan = {
		.operation = OPERATION_READ, .verify = true, .size = 5000, .qps = 3, .depth = 8};
	uint64_t bytes = plan_server_bytes(&plan);
	bool *is_used = calloc(bytes, sizeof(*is_used));

	assert_non_null(is_used);
	assert_int_equal(plan_receives(&plan), 0);
	for (uint64_t i = 0; i < 1000000; i++) {
		uint64_t offset = plan_server_offset(&plan, i % plan.qps, i / plan.qps);

		assert_true(offset + plan.size <= bytes);
		assert_false(is_used[offset]);
		is_used[offset] = true;
	}
	free(is_used);
}

static void plan_server_offset__each_qp_has_one_aligned_word_for_atomics(void **state UNUSED)
{
	for (uint32_t verify = 0; verify < 2; verify++) {
		struct plan plan = {.operation = OPERATION_ATOMIC,
				    .verify = verify,
				    .size = 8,
				    .qps = 5,
				    .depth = 8};

		assert_int_equal(plan_receives(&plan), 0);
		expect_apart(&plan, plan_server_offset, 1, plan_server_bytes(&plan));
		for (uint64_t qp = 0; qp < plan.qps; qp++) {
			assert_int_equal(plan_server_offset(&plan, qp, 0) % 8, 0);
			assert_int_equal(plan_server_offset(&plan, qp, 0),
					 plan_server_offset(&plan, qp, 77));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(plan_check__refuses_what_cannot_run),
		TEST(plan_default_depth__passes_the_check_at_every_size),
		TEST(plan_receives__none_for_plain_writes_and_else_more_than_are_in_flight),
		TEST(plan_server_offset__verified_messages_never_share_bytes),
		TEST(plan_server_offset__unverified_messages_share_one_buffer),
		TEST(plan_check__an_atomic_is_eight_bytes),
		TEST(plan_check__counts_the_memory_that_reads_take_at_the_client),
		TEST(plan_server_offset__each_verified_read_starts_at_a_new_place),
		TEST(plan_server_offset__each_qp_has_one_aligned_word_for_atomics),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
