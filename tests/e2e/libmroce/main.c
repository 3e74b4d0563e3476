/* api [TEST-PATTERN]: tests/e2e/api provides the daemons, and the variables that name them. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"

#define MAX_TESTS 256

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

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		errx(EXIT_FAILURE, "%s is not set; run tests/e2e/api", name);
	return value;
}

int main(int argc, char **argv)
{
	client.socket = variable("CLIENT_SOCKET");
	client.address = variable("CLIENT_ADDRESS");
	server.socket = variable("SERVER_SOCKET");
	server.address = variable("SERVER_ADDRESS");
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests("api", tests, test_count, NULL, NULL) ? EXIT_FAILURE
									     : EXIT_SUCCESS;
}
