/* When connections that share a peer are given up. */
#include "daemon/vigil.h"

#include <netinet/in.h>
#include <unistd.h>

#include "../support/test.h"
#include "io/tcp.h"

#define START (1000 * SECOND)
#define LIMIT (15 * SECOND)

struct fake {
	struct vigil_member member;
	uint64_t heard_at;
	uint32_t asked;
	uint32_t silences;
};

static struct loop loop;
static struct vigil_list vigils;
static struct fake fakes[3];

static uint64_t heard_at(struct vigil_member *member)
{
	struct fake *fake = CONTAINER_OF(member, struct fake, member);

	fake->asked++;
	return fake->heard_at;
}

static void on_silence(struct vigil_member *member)
{
	assert_null(member->vigil);
	CONTAINER_OF(member, struct fake, member)->silences++;
}

static struct vigil *join(struct fake *fake, uint16_t peer_number, uint64_t limit)
{
	static const struct vigil_ops ops = {heard_at, on_silence};
	struct mrc_address peer = mrc_address_from_ipv4((uint16_t[]){10, peer_number});

	fake->member.ops = &ops;
	fake->member.limit = limit;
	fake->heard_at = START;
	assert_true(vigil_join(&vigils, &loop, &(struct mrc_address){0}, &peer, &fake->member));
	return fake->member.vigil;
}

static struct vigil *join_all(void)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(fakes); i++)
		join(&fakes[i], 1, LIMIT);
	return fakes[0].member.vigil;
}

static uint32_t silences(void)
{
	return fakes[0].silences + fakes[1].silences + fakes[2].silences;
}

static void vigil_check__lets_any_answer_count_for_all(void **state UNUSED)
{
	struct vigil *vigil = join_all();

	for (uint64_t i = 0; i < ARRAY_LENGTH(fakes); i++) {
		uint64_t now = START + (i + 1) * 2 * LIMIT;

		fakes[i].heard_at = now - SECOND;
		vigil_check(vigil, now);
		assert_int_equal(silences(), 0);
		assert_int_equal(timers_next(&loop.timers), now - SECOND + LIMIT);
	}
}

static void vigil_check__asks_one_member_while_all_is_well(void **state UNUSED)
{
	vigil_check(join_all(), START + LIMIT - 1);
	assert_int_equal(fakes[0].asked + fakes[1].asked + fakes[2].asked, 1);
	assert_int_equal(silences(), 0);
}

static void vigil_check__gives_each_up_at_its_own_limit(void **state UNUSED)
{
	struct vigil *vigil = join_all();

	join(&fakes[1], 1, 2 * LIMIT);
	vigil_check(vigil, START + LIMIT);
	assert_int_equal(silences(), 2);
	assert_int_equal(fakes[1].silences, 0);
	assert_int_equal(timers_next(&loop.timers), START + 2 * LIMIT);
	vigil_check(vigil, START + 2 * LIMIT);
	assert_int_equal(fakes[1].silences, 1);
	assert_true(LIST_EMPTY(&vigils));
}

static void vigil_check__takes_no_answer_from_another_peer(void **state UNUSED)
{
	struct vigil *silent = join(&fakes[0], 1, LIMIT);
	struct vigil *answering = join(&fakes[1], 2, LIMIT);

	fakes[1].heard_at = START + LIMIT;
	vigil_check(silent, START + LIMIT);
	vigil_check(answering, START + LIMIT);
	assert_int_equal(fakes[0].silences, 1);
	assert_int_equal(fakes[1].silences, 0);
}

static void tcp_silence__waits_until_the_last_word_is_read(void **state UNUSED)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t length = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	char word;

	assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &length), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, length), 0);

	int peer = accept(listener, NULL, NULL);

	assert_int_equal(send(peer, "!", 1, 0), 1);
	assert_int_equal(recv(fd, &word, 1, MSG_PEEK), 1);
	usleep(100000);
	assert_int_equal(tcp_silence(fd), 0);
	assert_int_equal(recv(fd, &word, 1, 0), 1);
	assert_true(tcp_silence(fd) >= 50 * MILLISECOND);
	close(peer);
	close(fd);
	close(listener);
}

static int set_up(void **state UNUSED)
{
	memset(fakes, 0, sizeof(fakes));
	return loop_open(&loop, ARRAY_LENGTH(fakes));
}

static int tear_down(void **state UNUSED)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(fakes); i++)
		vigil_leave(&fakes[i].member);
	assert_true(LIST_EMPTY(&vigils));
	assert_int_equal(timers_next(&loop.timers), NEVER);
	loop_close(&loop);
	return 0;
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(vigil_check__lets_any_answer_count_for_all),
		CASE(vigil_check__asks_one_member_while_all_is_well),
		CASE(vigil_check__gives_each_up_at_its_own_limit),
		CASE(vigil_check__takes_no_answer_from_another_peer),
		CASE(tcp_silence__waits_until_the_last_word_is_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
