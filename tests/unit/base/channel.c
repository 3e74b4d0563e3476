#include "base/channel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../support/test.h"
#include "mroce/mroce.h"

#define MAX_FD 256

static int ends[2];
static int open_before;

static int count_open(void)
{
	int count = 0;

	for (int fd = 0; fd < MAX_FD; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static int setup(void **state UNUSED)
{
	open_before = count_open();
	return channel_pair(ends);
}

/* Fails a test that leaks a descriptor. */
static int teardown(void **state UNUSED)
{
	close_fd(&ends[0]);
	close_fd(&ends[1]);
	return count_open() == open_before ? 0 : -1;
}

static void send_descriptors(void)
{
	struct descriptors sent = {0};

	while (sent.count < CHANNEL_MAX_DESCRIPTORS)
		sent.fd[sent.count++] = ends[0];
	assert_int_equal(channel_send(ends[0], "x", 1, &sent), 0);
}

static ssize_t receive(struct descriptors *descriptors)
{
	char message[16];

	return channel_receive(ends[1], message, sizeof(message), descriptors, MSG_DONTWAIT);
}

static void channel_receive__keeps_messages_apart(void **state UNUSED)
{
	struct descriptors descriptors = {.count = 2};
	char message[16];

	assert_int_equal(channel_send(ends[0], "one", 4, NULL), 0);
	assert_int_equal(channel_send(ends[0], "three", 6, NULL), 0);
	assert_int_equal(receive(&descriptors), 4);
	assert_int_equal(descriptors.count, 0);
	assert_int_equal(channel_receive(ends[1], message, sizeof(message), NULL, 0), 6);
	assert_string_equal(message, "three");
	assert_int_equal(receive(NULL), -EAGAIN);
}

static void channel_receive__descriptors_work_and_close_on_exec(void **state UNUSED)
{
	struct descriptors received;

	send_descriptors();
	assert_int_equal(receive(&received), 1);
	assert_int_equal(received.count, CHANNEL_MAX_DESCRIPTORS);
	for (uint32_t i = 0; i < received.count; i++) {
		assert_int_equal(fcntl(received.fd[i], F_GETFD), FD_CLOEXEC);
		assert_int_equal(channel_send(received.fd[i], "abc", 3, NULL), 0);
		assert_int_equal(receive(NULL), 3);
	}
	descriptors_close(&received);
}

static void channel_receive__unwanted_descriptors_are_dropped(void **state UNUSED)
{
	send_descriptors();
	assert_int_equal(receive(NULL), 1);
	assert_int_equal(count_open(), open_before + 2);
}

static void channel_receive__room_for_only_one_descriptor(void **state UNUSED)
{
	struct descriptors received;
	struct rlimit limit;
	int lowest_free = dup(ends[0]);

	close(lowest_free);
	send_descriptors();
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, limit.rlim_max}),
		0);

	ssize_t result = receive(&received);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(result, -EMFILE);
	assert_int_equal(received.count, 0);
}

static void channel_send__never_blocks(void **state UNUSED)
{
	static const char message[4096];
	int result = 0;

	for (uint32_t i = 0; i < 100000 && !result; i++)
		result = channel_send(ends[0], message, sizeof(message), NULL);
	assert_int_equal(result, -EAGAIN);
}

static void channel_send__a_closed_peer_raises_no_signal(void **state UNUSED)
{
	close_fd(&ends[0]);
	assert_int_equal(receive(NULL), 0);
	assert_int_equal(channel_send(ends[1], "x", 1, NULL), -EPIPE);
}

static void channel_address__the_path_must_fit_with_its_end(void **state UNUSED)
{
	struct sockaddr_un address;
	char path[sizeof(address.sun_path) + 1] = {0};

	assert_fails(channel_address(&address, path), EINVAL, "empty");
	memset(path, 'a', sizeof(path) - 1);
	assert_fails(channel_address(&address, path), ENAMETOOLONG, "107 bytes at most");
	assert_int_equal(channel_address(&address, path + 1), 0);
	assert_int_equal(address.sun_family, AF_UNIX);
	assert_string_equal(address.sun_path, path + 1);
}

static void channel_default_path__follows_the_environment(void **state UNUSED)
{
	setenv("MROCE_SOCKET", "elsewhere.sock", 1);
	assert_string_equal(channel_default_path(), "elsewhere.sock");
	setenv("MROCE_SOCKET", "", 1);
	assert_string_equal(channel_default_path(), MROCE_DEFAULT_SOCKET);
	unsetenv("MROCE_SOCKET");
	assert_string_equal(channel_default_path(), MROCE_DEFAULT_SOCKET);
}

static void close_fd__keeps_errno_and_can_be_repeated(void **state UNUSED)
{
	errno = EDOM;
	close_fd(&ends[0]);
	close_fd(&ends[0]);
	assert_int_equal(errno, EDOM);
	assert_int_equal(ends[0], -1);
}

#define CHANNEL_TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHANNEL_TEST(channel_receive__keeps_messages_apart),
		CHANNEL_TEST(channel_receive__descriptors_work_and_close_on_exec),
		CHANNEL_TEST(channel_receive__unwanted_descriptors_are_dropped),
		CHANNEL_TEST(channel_receive__room_for_only_one_descriptor),
		CHANNEL_TEST(channel_send__never_blocks),
		CHANNEL_TEST(channel_send__a_closed_peer_raises_no_signal),
		CHANNEL_TEST(channel_address__the_path_must_fit_with_its_end),
		CHANNEL_TEST(channel_default_path__follows_the_environment),
		CHANNEL_TEST(close_fd__keeps_errno_and_can_be_repeated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
