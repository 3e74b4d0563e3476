/* Closing what a client has sent, and counting the threads that wait for it. */
#include "io/wary.h"

#include <netinet/in.h>
#include <unistd.h>

#include "../support/test.h"
#include "base/clock.h"

#define USER 1000
#define PATIENCE_MS 20000

static void wary_count_holds__goes_by_user_and_age(void **state UNUSED)
{
	struct wary_hold holds[3];

	wary_begin_hold(&holds[0], USER);
	wary_begin_hold(&holds[1], USER + 1);
	usleep(1);
	wary_begin_hold(&holds[2], USER);
	assert_int_equal(wary_count_holds(USER, NEVER), 2);
	assert_int_equal(wary_count_holds(USER, holds[2].since), 1);
	for (uint32_t i = 0; i < ARRAY_LENGTH(holds); i++)
		wary_end_hold(&holds[i]);
	assert_int_equal(wary_count_holds(USER, NEVER), 0);
}

/* A connection whose last close waits an hour for the listener to read. */
static int open_lingering(int listener)
{
	static const char bytes[1 << 16];
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t length = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, length), 0);
	for (uint32_t i = 0; i < 1024 && send(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0; i++)
		continue;
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 3600},
				    sizeof(struct linger)),
			 0);
	return fd;
}

static void wary_close_passed__ends_a_wait_for_unsent_data(void **state UNUSED)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	wary_close_passed(open_lingering(listener), USER);
	while (wary_count_holds(USER, NEVER) && clock_now() < deadline)
		usleep(1000);
	assert_int_equal(wary_count_holds(USER, NEVER), 0);
	close(listener);
}

int main(void)
{
	/* With no check of the heap, which the closing thread uses too. */
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wary_count_holds__goes_by_user_and_age),
		cmocka_unit_test(wary_close_passed__ends_a_wait_for_unsent_data),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
