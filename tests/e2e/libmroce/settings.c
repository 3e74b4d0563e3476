/* The daemon's settings, changed for one QP. */
#include "base/clock.h"
#include "exercise.h"
#include "refusal.h"
#include "tag_pair.h"

static int try_settings(const char *settings)
{
	struct mroce_qp *qp;

	return mroce_qp_create(
		client.context,
		MROCE_OPTIONS(mroce_qp_options, .send_cq = client.cq, .settings = settings), &qp);
}

TEST(settings__that_a_qp_cannot_have_are_refused)
{
	char too_long[300] = {0};

	memset(too_long, ' ', sizeof(too_long) - 1);
	assert_returns(try_settings(too_long), -EINVAL);
	assert_returns(try_settings("max_reads=4 no_such_thing=1"), -EINVAL);
	assert_contains(mroce_error_message(), "no_such_thing");
	assert_returns(try_settings("memory_limit=1G"), -EINVAL);
	assert_contains(mroce_error_message(), "memory_limit");
	assert_returns(try_settings("port=1"), -EINVAL);
	assert_returns(try_settings("max_reads"), -EINVAL);
	assert_returns(try_settings("rnr_backoff=16"), -EINVAL);
	assert_int_equal(statistic(&client, "in_use", "qps"), 1);
	assert_ok(try_settings(""));
	assert_ok(try_settings(" max_reads=4  retry_timeout=2s "));
}

TEST(settings__of_one_qp_leave_the_next_alone)
{
	uint32_t usual = query(&client).max_reads;

	reconnect(QP(.settings = "max_reads=1"), QP());
	assert_int_equal(query(&client).max_reads, 1);
	reconnect(QP(), QP());
	assert_int_equal(query(&client).max_reads, usual);
}

static void gives_up_with(enum mroce_status status)
{
	post(request_for(1, MROCE_OP_SEND, 0, LENGTH));
	expect_completion(&client, 1, status);
	expect_event(&client, MROCE_EVENT_QP_ERROR);
	assert_int_equal(query(&client).state, MROCE_QP_FAILED);
}

/* The server's QP is connected to another, and so drops the client's packets without a word. */
static void attach_to_deaf_peer(const char *settings)
{
	renew_qp(&client, QP(.settings = settings));
	assert_ok(mroce_qp_attach(client.qp, server.address, mroce_qp_number(server.qp), NULL));
}

TEST(retry_timeout__ends_a_qp_whose_peer_is_deaf)
{
	attach_to_deaf_peer("retry_timeout=50ms");
	gives_up_with(MROCE_STATUS_RETRY_EXCEEDED);
}

TEST(retry_timeout__ends_a_qp_whose_host_is_missing)
{
	renew_qp(&client, QP(.settings = "retry_timeout=50ms"));
	assert_ok(mroce_qp_attach(client.qp, silent_address, 2, NULL));
	gives_up_with(MROCE_STATUS_RETRY_EXCEEDED);
}

TEST(retry_count__repeats_the_retry_timeout)
{
	attach_to_deaf_peer("retry_count=3 retry_timeout=50ms");

	uint64_t earliest_end = clock_deadline(4 * 50);

	gives_up_with(MROCE_STATUS_RETRY_EXCEEDED);
	assert_true(clock_now() >= earliest_end);
}

TEST(rnr_timeout__ends_the_wait_for_a_receive)
{
	reconnect(QP(.settings = "rnr_timeout=20ms"), QP());
	gives_up_with(MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(rnr_timeout__ends_only_the_tag_that_waits)
{
	reconnect(QP(.settings = "rnr_timeout=20ms"), QP());
	post_on(new_tag_pair(1).client, request_for(1, MROCE_OP_SEND, 0, LENGTH));
	expect_on(&client, 1, 1, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	expect_event(&client, MROCE_EVENT_TAG_ERROR);
	exercise(MROCE_OP_WRITE, REGION_BYTES / 2);
}

TEST(hrnr_timeout__ends_the_wait_for_a_qp)
{
	renew_qp(&server, QP());
	attach_to_deaf_peer("hrnr_timeout=20ms retry_timeout=3600s");
	gives_up_with(MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(work_timeout__ends_a_request_that_waits_for_anything)
{
	reconnect(QP(.settings = "work_timeout=200ms"), QP());
	expect_working_connection();
	gives_up_with(MROCE_STATUS_TIMEOUT);
}

/* With a backoff of 164 ms; the usual one would send a thousand probes in that time. */
TEST(rnr_backoff__of_the_receiver_spaces_the_probes)
{
	uint64_t brnrs = counter(&server, "brnrs_sent");

	reconnect(QP(.settings = "rnr_timeout=100ms"), QP(.settings = "rnr_backoff=15"));
	post(request_for(1, MROCE_OP_SEND, 0, 1));
	expect_completion(&client, 1, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	assert_in_range(counter(&server, "brnrs_sent") - brnrs, 1, 20);
}

/* §8.8.3 */
TEST_WITH_LOSS(send_last__that_is_off_leaves_a_short_packet_or_full_buffer_to_end_a_send)
{
	reconnect(QP(.settings = "send_last=off"), QP(.settings = "send_last=off"));
	exercise(MROCE_OP_SEND, 0);
	exercise(MROCE_OP_SEND, MTU - 1);
	exercise(MROCE_OP_SEND, 50 * MTU + 1);
	post_receive(&server, 2, 0, 2 * MTU);
	complete(request_for(1, MROCE_OP_SEND, 0, 2 * MTU));
	assert_int_equal(expect_completion(&server, 2, MROCE_STATUS_SUCCESS).length, 2 * MTU);
}

/* How many Writes had packets sent again for a gap, and no timeout. */
static uint32_t count_quick_repairs(const char *settings)
{
	uint32_t count = 0;

	reconnect(QP(.flows = 1, .settings = settings), QP());
	for (int i = 0; i < 100; i++) {
		uint64_t repairs = counter(&client, "retransmits_sack");
		uint64_t timeouts = counter(&client, "timeouts");

		exercise(MROCE_OP_WRITE, 8 * MTU);
		count += counter(&client, "retransmits_sack") > repairs &&
			 counter(&client, "timeouts") == timeouts;
	}
	return count;
}

TEST_IN(LOSSY, sack__that_is_off_leaves_losses_to_the_timer)
{
	assert_true(count_quick_repairs("sack=on min_rto=2ms") > 0);
	assert_int_equal(count_quick_repairs("sack=off min_rto=2ms"), 0);
}

TEST_IN(LOSSY, sack_delay__still_repairs_gaps)
{
	assert_true(count_quick_repairs("sack_delay=0.125 min_rto=2ms") > 0);
}

static uint64_t count_tail_probes(const char *settings)
{
	uint64_t before = counter(&client, "retransmits_tail");

	reconnect(QP(.settings = settings), QP());
	for (int i = 0; i < 400; i++)
		exercise(MROCE_OP_WRITE, 1);
	return counter(&client, "retransmits_tail") - before;
}

/* A probe has to be due within half of the timeout, and a busy host has long round trips. */
TEST_IN(LOSSY, tail_probe__resends_a_last_packet_only_if_it_is_on)
{
	assert_true(count_tail_probes("tail_probe=1 min_rto=50ms") > 0);
	assert_int_equal(count_tail_probes("tail_probe=0"), 0);
}
