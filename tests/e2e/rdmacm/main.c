/* rdmacm [TEST-PATTERN]: rdmacm.bats provides the daemons, and the variables that name them. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

#define MAX_TESTS 128

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;

static int set_up(void **state UNUSED)
{
	open_ends();
	return 0;
}

static int tear_down(void **state UNUSED)
{
	close_ends();
	return 0;
}

void enrol(const char *name, CMUnitTestFunction test)
{
	if (test_count == MAX_TESTS)
		errx(EXIT_FAILURE, "there are too many tests; raise MAX_TESTS");
	tests[test_count++] = (struct CMUnitTest){name, test, set_up, tear_down, NULL};
}

const char *variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		errx(EXIT_FAILURE, "%s is not set; run tests/e2e/rdmacm.bats", name);
	return value;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	else
		cmocka_set_skip_filter("alone_*");
	return _cmocka_run_group_tests("rdmacm", tests, test_count, NULL, NULL) ? EXIT_FAILURE
										: EXIT_SUCCESS;
}
