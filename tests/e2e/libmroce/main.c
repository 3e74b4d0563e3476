/* api [TEST-PATTERN]: tests/e2e/api provides the daemons, and the variables that name them. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"
#include "ordinary_memory.h"

#define MAX_TESTS 512

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static void (*pending_undo)(void);

void undo_later(void (*undo)(void))
{
	pending_undo = undo;
}

static int set_up(void **state UNUSED)
{
	open_ends();
	return 0;
}

static int tear_down(void **state UNUSED)
{
	if (pending_undo)
		pending_undo();
	pending_undo = NULL;
	close_ends();
	free_ordinary_memory();
	return 0;
}

static enum lab kind_of_lab(void)
{
	const char *kind = getenv("LAB_KIND");

	if (!kind || !strcmp(kind, "plain"))
		return PLAIN;
	if (!strcmp(kind, "lossy"))
		return LOSSY;
	if (!strcmp(kind, "equipped"))
		return EQUIPPED;
	if (!strcmp(kind, "planes"))
		return PLANES;
	if (!strcmp(kind, "rationed"))
		return RATIONED;
	if (!strcmp(kind, "shared"))
		return SHARED;
	errx(EXIT_FAILURE, "LAB_KIND names a kind of lab in fixture.h, not '%s'", kind);
}

void enrol(const char *name, CMUnitTestFunction test, uint32_t labs)
{
	if (test_count == MAX_TESTS)
		errx(EXIT_FAILURE, "there are too many tests; raise MAX_TESTS");
	if (labs & kind_of_lab())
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
	snprintf(silent_address, sizeof(silent_address), "%s0", server.address);
	lab = kind_of_lab();
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return _cmocka_run_group_tests("api", tests, test_count, NULL, NULL) ? EXIT_FAILURE
									     : EXIT_SUCCESS;
}
