/* What a process can still do once it has given up privilege. That is for good, so children do it.
 */
#include "daemon/privilege.h"

#include <errno.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/test.h"

#define NOT_DROPPED 255

static int after_dropping(struct privilege_needs needs, int (*probe)(void))
{
	struct account account = {geteuid(), getegid()};
	pid_t child = fork();
	int status;

	if (!child)
		_exit(privilege_drop(account, needs) ? NOT_DROPPED : probe());
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* These have no attributes, so a kernel that gets the call says EFAULT. */
static int try_bpf(enum bpf_cmd command)
{
	return syscall(SYS_bpf, command, NULL, sizeof(uint64_t)) < 0 ? errno : 0;
}

static int load_a_program(void)
{
	return try_bpf(BPF_PROG_LOAD);
}

static int update_a_map(void)
{
	return try_bpf(BPF_MAP_UPDATE_ELEM);
}

static int open_a_perf_event(void)
{
	return syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0) < 0 ? errno : 0;
}

static int may_bind_low_ports(void)
{
	return privilege_has(CAP_NET_BIND_SERVICE);
}

static void privilege_drop__forbids_tracing_under_xdp(void **state UNUSED)
{
	const struct privilege_needs xdp = {.uses_xdp = true, .port = 2766};

	assert_int_equal(after_dropping(xdp, load_a_program), EPERM);
	assert_int_equal(after_dropping(xdp, open_a_perf_event), EPERM);
	assert_int_equal(after_dropping(xdp, update_a_map), update_a_map());
}

static void privilege_drop__keeps_the_right_to_bind_only_for_a_low_port(void **state UNUSED)
{
	assert_int_equal(after_dropping((struct privilege_needs){.port = 1023}, may_bind_low_ports),
			 may_bind_low_ports());
	assert_false(after_dropping((struct privilege_needs){.port = 1024}, may_bind_low_ports));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(privilege_drop__forbids_tracing_under_xdp),
		TEST(privilege_drop__keeps_the_right_to_bind_only_for_a_low_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
