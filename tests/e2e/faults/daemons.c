#include "daemons.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define MAX_TESTS 32

struct daemon {
	const char *command; /* for bash, which it replaces */
	pid_t pid;
	bool is_doomed;
};

static struct daemon daemons[2];
static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;
static bool links_are_silent;

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		errx(EXIT_FAILURE, "%s is not set; run tests/e2e/faults.bats", name);
	return value;
}

uint32_t number_from(const char *name)
{
	return (uint32_t)strtoul(variable(name), NULL, 10);
}

static struct daemon *daemon_of(const struct end *end)
{
	return &daemons[end == &server];
}

static pid_t start_shell(const char *command)
{
	pid_t pid = fork();

	if (!pid) {
		execlp("bash", "bash", "-c", command, NULL);
		_exit(EXIT_FAILURE);
	}
	assert_true(pid > 0);
	return pid;
}

static int await_process(pid_t pid, int options)
{
	int status;

	assert_int_equal(waitpid(pid, &status, options), pid);
	return status;
}

void start_daemon(const struct end *end)
{
	struct daemon *daemon = daemon_of(end);
	uint64_t deadline = clock_deadline(3 * PATIENCE_MS);
	struct end visitor = {0};

	if (daemon->pid)
		return;
	daemon->pid = start_shell(daemon->command);
	while (mroce_context_open(MROCE_OPTIONS(mroce_context_options, .socket_path = end->socket),
				  &visitor.context)) {
		assert_true(clock_now() < deadline);
		assert_int_equal(waitpid(daemon->pid, NULL, WNOHANG), 0);
		usleep(2000);
	}
	renew_cq(&visitor, 0, 0);
	renew_qp(&visitor, (struct mroce_qp_options){0});
	mroce_context_close(visitor.context);
}

uint64_t signal_daemon(const struct end *end, int number)
{
	struct daemon *daemon = daemon_of(end);
	uint64_t now = clock_now();

	assert_true(daemon->pid > 0);
	assert_int_equal(kill(daemon->pid, number), 0);
	daemon->is_doomed |= number != SIGSTOP;
	return now;
}

void freeze_daemon(const struct end *end)
{
	signal_daemon(end, SIGSTOP);
	assert_true(WIFSTOPPED(await_process(daemon_of(end)->pid, WUNTRACED)));
}

void await_daemon_end(const struct end *end)
{
	struct daemon *daemon = daemon_of(end);
	int status = await_process(daemon->pid, 0);

	*daemon = (struct daemon){.command = daemon->command};
	assert_true(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
}

void renew_end(struct end *end)
{
	end->context = open_context(end);
	end->mr = new_region(end->context, REGION_BYTES, REMOTE_RIGHTS);
	end->bytes = mroce_mr_address(end->mr);
	renew_cq(end, 0, 0);
	renew_qp(end, (struct mroce_qp_options){0});
}

void restart_daemon(struct end *end)
{
	signal_daemon(end, SIGKILL);
	await_daemon_end(end);
	mroce_context_close(end->context);
	end->context = NULL;
	start_daemon(end);
	renew_end(end);
}

void run_command(const char *name)
{
	assert_int_equal(await_process(start_shell(variable(name)), 0), 0);
}

void silence_links(bool are_silent)
{
	links_are_silent = are_silent;
	run_command(are_silent ? "SILENCE" : "END_SILENCE");
}

void print_time(const char *name, uint64_t time)
{
	printf("# time: %.3f ms: %s\n", (double)time / (double)MILLISECOND, name);
}

static int set_up(void **state UNUSED)
{
	start_daemon(&client);
	start_daemon(&server);
	open_ends();
	return 0;
}

static void close_end(struct end *end)
{
	if (daemon_of(end)->is_doomed)
		await_daemon_end(end);
	else if (daemon_of(end)->pid)
		kill(daemon_of(end)->pid, SIGCONT);
	mroce_context_close(end->context);
	end->context = NULL;
}

static int tear_down(void **state UNUSED)
{
	if (links_are_silent)
		silence_links(false);
	close_end(&client);
	close_end(&server);
	return 0;
}

static bool stop_daemon(const struct daemon *daemon)
{
	int status = 0;

	if (daemon->pid && !kill(daemon->pid, SIGTERM))
		waitpid(daemon->pid, &status, 0);
	return !status;
}

void enrol(const char *name, CMUnitTestFunction test, uint32_t labs UNUSED)
{
	if (test_count == MAX_TESTS)
		errx(EXIT_FAILURE, "there are too many tests; raise MAX_TESTS");
	tests[test_count++] = (struct CMUnitTest){name, test, set_up, tear_down, NULL};
}

/* faults [TEST-PATTERN] */
int main(int argc, char **argv)
{
	client.socket = variable("CLIENT_SOCKET");
	client.address = variable("CLIENT_ADDRESS");
	daemon_of(&client)->command = variable("CLIENT_DAEMON");
	server.socket = variable("SERVER_SOCKET");
	server.address = variable("SERVER_ADDRESS");
	daemon_of(&server)->command = variable("SERVER_DAEMON");
	snprintf(silent_address, sizeof(silent_address), "%s0", server.address);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);

	int failures = _cmocka_run_group_tests("faults", tests, test_count, NULL, NULL);

	failures += !stop_daemon(daemon_of(&client));
	failures += !stop_daemon(daemon_of(&server));
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
