/* What a host does about packets and calls that nobody there expects. */
#include <arpa/inet.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "by_hand.h"
#include "proto/ration.h"
#include "proto/wire.h"

/* The server's daemon has these settings, and the client's host has addresses from .11 on. */
#define STRAY_REPLY_RATE 10
#define HALF_OPEN_LIMIT 12
#define HALF_OPEN_PER_SOURCE 8
#define FIRST_ALIAS 11

#define HALF_OPEN_TIME (10 * SECOND)
#define CALLS 40
#define NUMBER_BITS 32
#define DRAWS 512
/* So many random numbers all differ in their low 16 bits less than once in 10^10 runs. */
#define CROWD 1800

static uint64_t allowed_since(uint64_t start)
{
	return ((clock_now() - start) / MRC_RATION_PERIOD_NS + 2) * mrc_ration_of(STRAY_REPLY_RATE);
}

static void send_much(void)
{
	for (uint64_t id = 0; id < 16; id++)
		post(request_for(id, MROCE_OP_WRITE, 0, 4 * KIB));
}

TEST_IN(RATIONED, unknown_qp__is_answered_only_so_often)
{
	uint64_t start = clock_now();
	uint64_t sent = counter(&server, "hrnrs_sent");
	uint64_t suppressed = counter(&server, "hrnrs_suppressed");

	renew_qp(&client, QP());
	assert_ok(mroce_qp_attach(client.qp, server.address, 1, NULL));
	send_much();
	await_counter(&server, "hrnrs_suppressed", suppressed, 10);
	await_counter(&server, "hrnrs_sent", sent, mrc_ration_of(STRAY_REPLY_RATE) + 1);
	sent = counter(&server, "hrnrs_sent") - sent;
	assert_true(sent <= allowed_since(start));
	assert_ok(mroce_qp_destroy(client.qp));
	reconnect(QP(), QP());
	expect_working_connection();
}

TEST_IN(RATIONED, early_packets__for_a_qp_that_exists_are_all_answered)
{
	uint64_t sent = counter(&server, "hrnrs_sent");
	uint64_t suppressed = counter(&server, "hrnrs_suppressed");

	renew_qps();
	assert_ok(try_attach(&client, NULL));
	send_much();
	await_counter(&server, "hrnrs_sent", sent, 20);
	assert_ok(try_attach(&server, NULL));
	for (uint64_t id = 0; id < 16; id++)
		expect_completion(&client, id, MROCE_STATUS_SUCCESS);
	assert_int_equal(counter(&server, "hrnrs_suppressed"), suppressed);
}

TEST_IN(RATIONED, echoes__are_answered_only_so_often_unless_they_are_a_peers)
{
	struct mroce_ping_reply reply = {.size = sizeof(reply)};
	uint64_t start = clock_now();
	uint64_t answered = counter(&server, "echoes_answered");
	uint64_t suppressed = counter(&server, "echoes_suppressed");

	for (int i = 0; i < 1000 && counter(&server, "echoes_suppressed") < suppressed + 5; i++)
		mroce_ping(client.context, server.address,
			   MROCE_OPTIONS(mroce_ping_options, .timeout_ms = 1), &reply);
	await_counter(&server, "echoes_suppressed", suppressed, 5);
	answered = counter(&server, "echoes_answered") - answered;
	assert_true(answered <= allowed_since(start));
	for (int i = 0; i < 20; i++)
		assert_ok(mroce_ping(client.context, server.address,
				     MROCE_OPTIONS(mroce_ping_options, .timeout_ms = PATIENCE_MS,
						   .qp_number = mroce_qp_number(server.qp),
						   .source_qp_number = mroce_qp_number(client.qp)),
				     &reply));
}

/* Opens a TCP connection to the server's daemon, and says nothing. */
static struct pollfd call_from(uint8_t alias)
{
	struct sockaddr_in to = {AF_INET, htons(MRC_UDP_PORT), {inet_addr(server.address)}, {0}};
	struct sockaddr_in from = {AF_INET, 0, to.sin_addr, {0}};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	((uint8_t *)&from.sin_addr)[3] = alias;
	assert_int_equal(bind(fd, (struct sockaddr *)&from, sizeof(from)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&to, sizeof(to)), 0);
	return (struct pollfd){fd, POLLIN, 0};
}

static void withstands_calls(uint8_t sources, uint64_t kept)
{
	uint64_t dropped = counter(&server, "half_open_dropped");
	struct pollfd slow_peer = call_from((uint8_t)(FIRST_ALIAS + sources));
	struct pollfd calls[CALLS];

	for (uint32_t i = 0; i < CALLS; i++)
		calls[i] = call_from((uint8_t)(FIRST_ALIAS + i % sources));
	await_counter(&server, "half_open_dropped", dropped, CALLS - kept);
	assert_int_equal(counter(&server, "half_open_dropped") - dropped, CALLS - kept);
	assert_int_equal(poll(calls, 1, PATIENCE_MS), 1);
	assert_int_equal(poll(&slow_peer, 1, 0), 0);
	reconnect(QP(), QP());
	expect_working_connection();
	close(calls[0].fd);
	calls[0] = slow_peer;
	/* Each is gone from the daemon before the next test counts. */
	for (uint32_t i = 0; i < CALLS; i++) {
		shutdown(calls[i].fd, SHUT_WR);
		assert_int_equal(poll(&calls[i], 1, PATIENCE_MS), 1);
		close(calls[i].fd);
	}
}

TEST_IN(RATIONED, half_open__flood_from_one_address_displaces_only_itself)
{
	withstands_calls(1, HALF_OPEN_PER_SOURCE);
}

TEST_IN(RATIONED, half_open__flood_from_several_addresses_displaces_only_itself)
{
	withstands_calls(3, HALF_OPEN_LIMIT - 1);
}

TEST_IN(RATIONED, half_open__call_that_says_nothing_is_ended)
{
	uint64_t dropped = counter(&server, "half_open_dropped");
	uint64_t start = clock_now();
	struct pollfd call = call_from(FIRST_ALIAS);

	assert_int_equal(poll(&call, 1, (int)(HALF_OPEN_TIME / MILLISECOND) + PATIENCE_MS), 1);
	assert_true(clock_now() - start >= HALF_OPEN_TIME);
	assert_true(read(call.fd, &(char){0}, 1) <= 0);
	assert_int_equal(counter(&server, "half_open_dropped"), dropped);
	close(call.fd);
}

/* A fair bit strays this far from half of the draws less than once in 10^11 runs. */
static void assert_fair(uint32_t ones)
{
	assert_in_range(ones, DRAWS / 2 - 80, DRAWS / 2 + 80);
}

static void has_random_bits(uint32_t asked, uint32_t bits)
{
	uint32_t set[NUMBER_BITS] = {0};
	uint32_t stepped[NUMBER_BITS] = {0};

	renew_qp(&client, QP(.number_bits = asked));
	for (uint32_t i = 0; i < DRAWS; i++) {
		uint32_t last = mroce_qp_number(client.qp);

		assert_ok(mroce_qp_reset(client.qp, 0));
		for (uint32_t bit = 0; bit < NUMBER_BITS; bit++) {
			set[bit] += mroce_qp_number(client.qp) >> bit & 1;
			stepped[bit] += (mroce_qp_number(client.qp) - last) >> bit & 1;
		}
	}
	for (uint32_t bit = 0; bit < bits; bit++) {
		assert_fair(set[bit]);
		assert_fair(stepped[bit]);
	}
	for (uint32_t bit = bits; bit < NUMBER_BITS; bit++)
		assert_int_equal(set[bit], 0);
}

TEST(qp_number__has_32_bits_that_do_not_follow_from_the_last)
{
	has_random_bits(0, NUMBER_BITS);
}

TEST(qp_number__has_24_for_verbs_and_never_fewer)
{
	struct mroce_qp_options options = {sizeof(options), .send_cq = client.cq,
					   .number_bits = 23};

	has_random_bits(24, 24);
	assert_returns(mroce_qp_create(client.context, &options, &client.qp), -EINVAL);
}

static uint32_t new_qp_number(void)
{
	struct mroce_qp *qp;

	assert_ok(mroce_qp_create(client.context,
				  MROCE_OPTIONS(mroce_qp_options, .send_cq = client.cq,
						.send_depth = 1, .receive_depth = 1),
				  &qp));
	return mroce_qp_number(qp);
}

static uint32_t new_key(void)
{
	return mroce_mr_key(new_region(client.context, 1, 0));
}

static void repeats_low_bits(uint32_t (*draw)(void))
{
	bool is_seen[UINT16_MAX + 1] = {0};

	for (uint32_t i = 0; i < CROWD; i++) {
		uint16_t low = (uint16_t)draw();

		if (is_seen[low])
			return;
		is_seen[low] = true;
	}
	fail_msg("no two have the same low bits");
}

/* If they could not, a user would learn the others' from those that it never gets. */
TEST_IN(SHARED, numbers__that_are_in_use_can_have_the_same_low_bits)
{
	repeats_low_bits(new_qp_number);
	repeats_low_bits(new_key);
}
