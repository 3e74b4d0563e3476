#include "lib/sized.h"

#include "../support/test.h"

/* One struct at three ages; the library has the middle one. */
struct older {
	size_t size;
	uint64_t a;
};

struct ours {
	size_t size;
	uint64_t a, b;
};

struct newer {
	size_t size;
	uint64_t a, b, c;
};

static void sized_read__what_the_caller_lacks_is_zero(void **state UNUSED)
{
	struct ours ours = {9, 9, 9};

	assert_int_equal(sized_read(&ours, sizeof(ours), &(struct older){sizeof(struct older), 1}),
			 0);
	assert_int_equal(ours.a, 1);
	assert_int_equal(ours.b, 0);
	assert_int_equal(sized_read(&ours, sizeof(ours), NULL), 0);
	assert_int_equal(ours.a, 0);
}

static void sized_read__a_newer_field_must_be_zero(void **state UNUSED)
{
	struct newer theirs = {sizeof(theirs), 1, 2, 0};
	struct ours ours;

	assert_int_equal(sized_read(&ours, sizeof(ours), &theirs), 0);
	assert_int_equal(ours.b, 2);
	for (theirs.c = 1; theirs.c; theirs.c <<= 1)
		assert_fails(sized_read(&ours, sizeof(ours), &theirs), EINVAL, "upgrade");
}

static void sized_check__a_size_that_was_never_set(void **state UNUSED)
{
	static const size_t sizes[] = {0, sizeof(size_t) - 1, 1 << 20, SIZE_MAX};
	struct ours ours;

	assert_fails(sized_check(NULL), EINVAL, "`size`");
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		assert_fails(sized_check(&sizes[i]), EINVAL, "`size`");
		assert_fails(sized_read(&ours, sizeof(ours), &sizes[i]), EINVAL, "`size`");
	}
	assert_int_equal(sized_check(&(size_t){sizeof(size_t)}), 0);
}

static void sized_write__fills_exactly_the_callers_size(void **state UNUSED)
{
	const struct ours ours = {sizeof(ours), 1, 2};
	struct newer older = {sizeof(struct older), 9, 9, 9};
	struct newer newer = {sizeof(struct newer), 9, 9, 9};

	sized_write(&older, &ours, sizeof(ours));
	sized_write(&newer, &ours, sizeof(ours));
	assert_memory_equal(&older, (&(struct newer){sizeof(struct older), 1, 9, 9}),
			    sizeof(older));
	assert_memory_equal(&newer, (&(struct newer){sizeof(struct newer), 1, 2, 0}),
			    sizeof(newer));
}

static void is_all_zero__looks_at_every_byte_and_no_more(void **state UNUSED)
{
	assert_true(is_all_zero("x", 0));
	assert_true(is_all_zero("\0\0x", 2));
	assert_false(is_all_zero("\0\0x", 3));
	assert_false(is_all_zero("xxx", 3));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(sized_read__what_the_caller_lacks_is_zero),
		TEST(sized_read__a_newer_field_must_be_zero),
		TEST(sized_check__a_size_that_was_never_set),
		TEST(sized_write__fills_exactly_the_callers_size),
		TEST(is_all_zero__looks_at_every_byte_and_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
