/* Changing a QP's settings and first numbers, and flushing it. */
#include "by_hand.h"
#include "exercise.h"
#include "refusal.h"
#include "tag_pair.h"

#define SEQUENCE(...) (&(struct mroce_sequence){__VA_ARGS__})

TEST(configure__lasts_through_connecting_and_a_reset)
{
	renew_qps();
	assert_ok(mroce_qp_configure(client.qp, "max_reads=3"));
	for (int round = 0; round < 2; round++) {
		connect_qps();
		assert_int_equal(query(&client).max_reads, 3);
		assert_ok(mroce_qp_reset(client.qp, 0));
		expect_event(&server, MROCE_EVENT_DISCONNECTED);
		renew_qp(&server, QP());
	}
}

TEST(configure__replaces_the_settings_of_a_live_qp)
{
	uint32_t usual = query(&client).max_reads;

	assert_ok(mroce_qp_configure(client.qp, "max_reads=2 retry_timeout=86400s retry_count=7"));
	assert_int_equal(query(&client).max_reads, 2);
	exercise_all();
	assert_ok(mroce_qp_configure(client.qp, NULL));
	assert_int_equal(query(&client).max_reads, usual);
}

TEST(configure__ends_a_wait_that_has_begun)
{
	post(request_for(1, MROCE_OP_SEND, 0, 1));
	await_refusals();
	assert_ok(mroce_qp_configure(client.qp, "rnr_timeout=1ms"));
	expect_completion(&client, 1, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(configure__changes_nothing_on_bad_input)
{
	static const char *const bad[] = {
		"max_reads=9 unheard_of=1",  "max_reads=9 retry_timeout=86401s",
		"max_reads=9 tx_flows=1",    "max_reads=9 min_rto=1s",
		"max_reads=9 send_last=off",
	};
	char too_long[300] = {0};

	assert_ok(mroce_qp_configure(client.qp, "max_reads=2"));
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_returns(mroce_qp_configure(client.qp, bad[i]), -EINVAL);
	assert_returns(mroce_qp_configure(client.qp, memset(too_long, ' ', sizeof(too_long) - 1)),
		       -EINVAL);
	assert_int_equal(query(&client).max_reads, 2);
	renew_qp(&server, QP());
	assert_ok(mroce_qp_reset(client.qp, 0));
	attach_both(NULL, NULL);
	assert_int_equal(query(&client).max_reads, 2);
}

TEST(remote_write__off_refuses_a_write)
{
	assert_ok(mroce_qp_configure(server.qp, "remote_write=off"));
	exercise(MROCE_OP_READ, LENGTH);
	exercise(MROCE_OP_WRITE_IMMEDIATE, 0);
	expect_working_connection();
	memset(server.bytes, 0, LENGTH);
	post(request_for(1, MROCE_OP_WRITE, 0, LENGTH));
	expect_completion(&client, 1, MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(expect_event(&server, MROCE_EVENT_QP_ERROR).flags,
			 MROCE_EVENT_REMOTE_ACCESS);
	assert_int_equal(expect_event(&client, MROCE_EVENT_QP_ERROR).flags, 0);
	assert_zeroed(server.bytes, LENGTH);
}

TEST(remote_read__off_refuses_a_read)
{
	reconnect(QP(), QP(.settings = "remote_read=off"));
	complete(request_for(1, MROCE_OP_READ, 0, 0));
	complete(atomic_for(1, MROCE_OP_FETCH_ADD, 0, 0));
	is_refused_by_server(request_for(2, MROCE_OP_READ, 0, LENGTH));
}

TEST(remote_atomic__off_refuses_an_atomic)
{
	assert_ok(mroce_qp_configure(server.qp, "remote_write=off remote_read=off"));
	assert_ok(mroce_qp_configure(server.qp, "remote_atomic=off"));
	complete(request_for(1, MROCE_OP_READ, 0, 1));
	is_refused_by_server(atomic_for(2, MROCE_OP_FETCH_ADD, 0, 1));
}

static void set_sequence(const struct end *end, const struct mroce_sequence *sequence)
{
	assert_ok(mroce_tag_set_sequence(mroce_qp_first_tag(end->qp), sequence));
}

/* As verbs does it. The Reads are many windows long, so their responses need acknowledgments. */
TEST_WITH_LOSS(sequence__for_sending_comes_after_reads_have_been_answered)
{
	renew_qps();
	set_sequence(&client, SEQUENCE(.receive_msn = 1000, .receive_csn = 5));
	set_sequence(&server, SEQUENCE(.receive_msn = 65535, .receive_csn = 200));
	attach_both(NULL, NULL);
	set_sequence(&client, SEQUENCE(.send_msn = 65535, .send_csn = 200));
	exercise(MROCE_OP_READ_IMMEDIATE, REGION_BYTES / 2);
	set_sequence(&server, SEQUENCE(.send_msn = 1000, .send_csn = 5));
	expect_working_connection();
	post_receive(&client, 1, 0, 0);
	assert_returns(mroce_qp_post_send(
			       server.qp,
			       &(struct mroce_send_request){.id = 2, .opcode = MROCE_OP_SEND}, 1),
		       1);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
}

TEST(sequence__is_refused_once_in_use_and_forgotten_by_a_reset)
{
	const struct mroce_sequence *other = SEQUENCE(9, 9, 9, 9);

	assert_returns(mroce_tag_set_sequence(mroce_qp_first_tag(client.qp), other), -EBUSY);
	renew_qps();
	assert_returns(mroce_tag_set_sequence(mroce_qp_first_tag(client.qp), NULL), -EINVAL);
	set_sequence(&client, other);
	assert_ok(mroce_qp_reset(client.qp, 0));
	attach_both(NULL, NULL);
	expect_working_connection();
	assert_returns(mroce_tag_set_sequence(mroce_qp_first_tag(client.qp), other), -EBUSY);
	expect_working_connection();
}

static void expect_later_work_to_be_flushed(void)
{
	post_receive(&client, 7, 0, 1);
	expect_completion(&client, 7, MROCE_STATUS_FLUSHED);
	post(request_for(8, MROCE_OP_WRITE, 0, LENGTH));
	expect_completion(&client, 8, MROCE_STATUS_FLUSHED);
	assert_int_equal(query(&client).state, MROCE_QP_CLOSED);
	expect_no_event(&client);
}

static void expect_reset_to_revive(void)
{
	assert_ok(mroce_qp_reset(client.qp, 0));
	renew_qp(&server, QP());
	attach_both(NULL, NULL);
	expect_working_connection();
}

TEST(flush__of_a_qp_that_was_never_connected)
{
	renew_qps();

	struct mroce_tag *tag = new_tag(&client, 1, TAG());

	post_receive(&client, 1, 0, 1);
	post_receive(&client, 2, 0, 1);
	assert_ok(mroce_qp_flush(client.qp));
	assert_ok(mroce_qp_flush(client.qp));
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	expect_completion(&client, 2, MROCE_STATUS_FLUSHED);
	post_on(tag, request_for(3, MROCE_OP_READ, 0, 1));
	expect_on(&client, 1, 3, MROCE_STATUS_FLUSHED);
	expect_later_work_to_be_flushed();
	assert_returns(try_attach(&client, NULL), -EISCONN);
	expect_reset_to_revive();
}

TEST(flush__of_a_connected_qp_tells_only_the_peer)
{
	post(request_for(1, MROCE_OP_SEND, 0, 1));
	assert_ok(mroce_qp_flush(client.qp));
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	expect_later_work_to_be_flushed();
	expect_reset_to_revive();
}

TEST(flush__cancels_connecting_which_nothing_else_may_disturb)
{
	renew_qps();

	struct mroce_tag *tag = new_tag(&client, 1, TAG());
	struct dial *dial = dial_start(listener, (struct mroce_connect_options){0});

	expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);
	assert_returns(mroce_qp_configure(client.qp, ""), -EBUSY);
	assert_returns(mroce_tag_set_sequence(tag, SEQUENCE(0)), -EBUSY);
	assert_returns(mroce_tag_destroy(tag), -EBUSY);
	post_receive(&client, 1, 0, 1);
	assert_ok(mroce_qp_flush(client.qp));
	assert_int_equal(dial_finish(dial, NULL), -ECANCELED);
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	expect_later_work_to_be_flushed();
	expect_reset_to_revive();
}
