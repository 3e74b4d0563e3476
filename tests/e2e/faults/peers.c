/* What the peers of a daemon see when it is killed, and when another takes its place. */
#include <signal.h>

#include "../libmroce/by_hand.h"
#include "daemons.h"

#define IMPATIENT "retry_timeout=300ms hrnr_timeout=300ms"

/* So that its loss is not among the events. */
static void drop_connection(void)
{
	assert_ok(mroce_qp_destroy(client.qp));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	renew_qps();
}

static void await_echoes(void)
{
	await_counter(&server, "echoes_answered", counter(&server, "echoes_answered"), 3);
}

static void attach_ends(void)
{
	drop_connection();
	attach_both(NULL, NULL);
	expect_working_connection();
}

static void expect_loss(const char *part_of_message)
{
	assert_contains(expect_event(&client, MROCE_EVENT_PEER_LOST).message, part_of_message);
	assert_int_equal(query(&client).state, MROCE_QP_FAILED);
}

TEST(peer__learns_of_a_death_while_idle)
{
	post_receive(&client, 1, 0, 100);
	signal_daemon(&server, SIGKILL);
	expect_loss("daemon or host is gone");
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
}

TEST(peer__learns_of_a_death_while_its_send_is_outstanding)
{
	assert_ok(mroce_qp_configure(client.qp, "retry_timeout=1000s"));
	post(request_for(1, MROCE_OP_SEND, 0, 100));
	await_refusals();
	signal_daemon(&server, SIGKILL);
	expect_loss("daemon or host is gone");
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
}

TEST(peer__learns_of_a_death_while_it_connects)
{
	renew_qp(&client, (struct mroce_qp_options){0});

	struct dial *dial =
		dial_start(listener, (struct mroce_connect_options){.timeout_ms = UINT32_MAX});

	expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);
	signal_daemon(&server, SIGKILL);
	assert_true(dial_finish(dial, NULL) < 0);
	assert_int_equal(query(&client).state, MROCE_QP_NEW);
}

/* Such a Send would otherwise wait for ever. */
TEST(peer__attached_by_hand_learns_of_a_death_while_its_send_is_refused)
{
	attach_ends();
	post(request_for(1, MROCE_OP_SEND, 0, 100));
	await_refusals();
	signal_daemon(&server, SIGKILL);
	assert_ok(mroce_qp_configure(client.qp, IMPATIENT));
	expect_completion(&client, 1, MROCE_STATUS_RETRY_EXCEEDED);
	expect_event(&client, MROCE_EVENT_QP_ERROR);
}

TEST(peer__attached_by_hand_learns_of_a_death_while_idle)
{
	attach_ends();
	post_receive(&client, 1, 0, 100);
	assert_ok(mroce_qp_configure(client.qp, "keepalive=100ms"));
	await_echoes();
	expect_no_event(&client);
	signal_daemon(&server, SIGKILL);
	assert_ok(mroce_qp_configure(client.qp, "keepalive=100ms " IMPATIENT));
	expect_loss("answers no echo");
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
}

TEST(peer__attached_by_hand_learns_of_a_restart_while_idle)
{
	drop_connection();
	assert_ok(mroce_qp_configure(client.qp, "keepalive=100ms retry_timeout=1000s"));
	attach_both(NULL, NULL);
	await_echoes();
	restart_daemon(&server);
	expect_loss("no longer has its QP");
}

TEST(peer__attached_by_hand_gives_a_late_partner_time)
{
	drop_connection();
	assert_ok(mroce_qp_configure(client.qp, "keepalive=100ms"));
	assert_ok(try_attach(&client, NULL));
	await_echoes();
	assert_ok(try_attach(&server, NULL));
	expect_working_connection();
	expect_no_event(&client);
}

/* The new QP is attached to the old peer, and expects the very numbers that the old QP did. */
TEST(restart__takes_no_packet_that_was_meant_for_the_old_qp)
{
	drop_connection();
	attach_both(NULL, NULL);

	struct mroce_send_request old_write = request_for(2, MROCE_OP_WRITE, 0, 100);

	restart_daemon(&server);
	assert_ok(try_attach(&server, NULL));
	post_receive(&server, 3, 0, 100);
	assert_ok(mroce_qp_configure(client.qp, IMPATIENT));
	post(request_for(1, MROCE_OP_SEND, 0, 100));
	post(old_write);
	assert_int_not_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
	assert_int_not_equal(next_completion(client.cq).status, MROCE_STATUS_SUCCESS);
	expect_no_completion(&server);
	assert_zeroed(server.bytes, REGION_BYTES);
	assert_int_equal(counter(&server, "rx_messages"), 0);
	assert_int_equal(query(&server).state, MROCE_QP_CONNECTED);
}

/* Both daemons are asked for their first key and their first number. */
TEST(restart__honours_no_old_key_and_repeats_no_number)
{
	restart_daemon(&server);

	uint32_t old_key = mroce_mr_key(server.mr);
	uint32_t old_number = mroce_qp_number(server.qp);

	expect_loss("daemon or host is gone");
	restart_daemon(&server);
	assert_int_not_equal(mroce_qp_number(server.qp), old_number);
	assert_ok(mroce_listener_create(server.context, 0, NULL, &listener));
	renew_qp(&client, (struct mroce_qp_options){0});
	connect_qps();
	expect_working_connection();

	struct mroce_send_request request = request_for(1, MROCE_OP_WRITE, 0, 100);

	request.remote_key = old_key;
	post(request);
	expect_completion(&client, 1, MROCE_STATUS_REMOTE_ACCESS);
	assert_zeroed(server.bytes, 100);
}

/*
 * The peer sees nothing of the death, and next hears from the successor. Between hosts with several
 * ports it then tries to resume the handshake.
 */
TEST(unseen__restart_ends_the_old_connection)
{
	assert_ok(mroce_qp_configure(client.qp, "retry_timeout=1000s hrnr_timeout=1000s"));
	silence_links(true);
	restart_daemon(&server);
	post_receive(&server, 2, 0, 100);
	post(request_for(1, MROCE_OP_SEND, 0, 100));
	silence_links(false);
	expect_loss("daemon or host is gone");
	expect_completion(&client, 1, MROCE_STATUS_FLUSHED);
	expect_no_event(&server);
	expect_no_completion(&server);
	assert_int_equal(counter(&server, "rx_messages"), 0);
}

/* This takes a quarter of a minute, in which nothing runs. */
TEST(vanished__host_is_noticed_by_busy_and_by_idle_qps)
{
	struct mroce_qp *idle = client.qp;

	post_receive(&client, 2, 0, 100);
	reconnect(QP(.settings = IMPATIENT), (struct mroce_qp_options){0});
	silence_links(true);
	signal_daemon(&server, SIGKILL);
	post(request_for(1, MROCE_OP_WRITE, 0, 100));
	expect_completion(&client, 1, MROCE_STATUS_RETRY_EXCEEDED);
	expect_event(&client, MROCE_EVENT_QP_ERROR);
	client.qp = idle;

	struct mroce_completion completion;

	assert_returns(mroce_cq_wait(client.cq, &completion, 1, 3 * PATIENCE_MS), 1);
	assert_int_equal(completion.status, MROCE_STATUS_FLUSHED);
	expect_loss("daemon or host is gone");
}
