/* What is left of a QP that was attached by hand. */
#include <unistd.h>

#include "base/clock.h"
#include "by_hand.h"
#include "refusal.h"
#include "tag_pair.h"

static uint64_t count_lingering(const struct end *end)
{
	json_t *stats = read_stats(end);
	json_int_t count = 0;

	assert_int_equal(json_unpack(stats, "{s:I}", "lingering_qps", &count), 0);
	json_decref(stats);
	return (uint64_t)count;
}

/* Returns the number of the server's QP. */
static uint32_t send_one_message(void)
{
	renew_qp(&client, QP(.flows = 1, .settings = "hrnr_timeout=20ms rnr_timeout=20ms"));
	renew_qp(&server, QP());
	attach_both(NULL, NULL);
	expect_working_connection();
	return mroce_qp_number(server.qp);
}

/* A QP that starts again from the same numbers sends just what a retransmission would. */
static void repeat_that_message(uint32_t peer_number, enum mroce_status status)
{
	assert_ok(mroce_qp_reset(client.qp, MROCE_RESET_KEEP_NUMBER));
	assert_ok(mroce_qp_attach(client.qp, server.address, peer_number, NULL));
	post(request_for(1, MROCE_OP_SEND, 0, 100));
	expect_completion(&client, 1, status);
}

static void expect_only_duplicates_to_succeed(uint32_t peer_number, enum mroce_status of_new_data)
{
	repeat_that_message(peer_number, MROCE_STATUS_SUCCESS);
	post(request_for(2, MROCE_OP_WRITE, 0, 100));
	expect_completion(&client, 2, of_new_data);
}

TEST(linger__after_a_qp_is_destroyed)
{
	uint32_t number = send_one_message();

	post_receive(&server, 1, 0, 100);
	assert_ok(mroce_qp_destroy(server.qp));
	expect_only_duplicates_to_succeed(number, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	expect_no_completion(&server);
	assert_zeroed(server.bytes, 100);
}

TEST(linger__after_its_context_has_gone_with_all_its_memory)
{
	uint32_t number = send_one_message();

	mroce_context_close(server.context);
	server.context = open_context(&server);
	await_statistic(&server, "in_use", "memory_bytes", 0, 0);
	server.mr = new_region(server.context, REGION_BYTES, REMOTE_RIGHTS);
	server.bytes = mroce_mr_address(server.mr);
	expect_only_duplicates_to_succeed(number, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(linger__after_a_reset_while_the_qp_serves_another_connection)
{
	uint32_t number = send_one_message();
	struct mroce_qp *first = client.qp;

	assert_ok(mroce_qp_reset(server.qp, 0));
	renew_qp(&client, QP());
	attach_both(NULL, NULL);
	expect_working_connection();

	struct mroce_qp *second = client.qp;

	client.qp = first;
	expect_only_duplicates_to_succeed(number, MROCE_STATUS_RNR_RETRY_EXCEEDED);
	client.qp = second;
	expect_working_connection();
}

TEST(linger__is_not_needed_by_a_qp_that_is_flushed_and_stays)
{
	uint32_t number = send_one_message();

	assert_ok(mroce_qp_flush(server.qp));
	expect_only_duplicates_to_succeed(number, MROCE_STATUS_REMOTE_OPERATION);
}

TEST(linger__not_after_a_reset_that_keeps_the_number)
{
	uint32_t number = send_one_message();

	assert_ok(mroce_qp_reset(server.qp, MROCE_RESET_KEEP_NUMBER));
	repeat_that_message(number, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(linger__not_for_a_qp_that_says_farewell_or_has_received_nothing)
{
	uint64_t before = count_lingering(&server);

	expect_working_connection();
	assert_ok(mroce_qp_destroy(server.qp));
	renew_qps();
	attach_both(NULL, NULL);
	assert_ok(mroce_qp_destroy(server.qp));
	assert_int_equal(count_lingering(&server), before);
}

TEST(linger__ends)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	renew_qps();
	attach_both(NULL, NULL);
	complete(request_for(1, MROCE_OP_READ, 0, 1));
	assert_ok(mroce_qp_destroy(client.qp));
	while (count_lingering(&client) && clock_now() < deadline)
		usleep(1000);
	assert_ok(mroce_qp_configure(server.qp, "hrnr_timeout=20ms"));
	assert_returns(mroce_qp_post_send(
			       server.qp,
			       &(struct mroce_send_request){.id = 2, .opcode = MROCE_OP_SEND}, 1),
		       1);
	expect_completion(&server, 2, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}

TEST(linger__is_bounded_and_the_oldest_gives_way)
{
	const uint32_t most = 4096 * 3 / 4 / (1 + MROCE_MAX_TAGS);
	uint32_t oldest = send_one_message();
	struct mroce_qp *first = client.qp;

	assert_ok(mroce_qp_reset(server.qp, 0));
	renew_qp(&client, QP());
	for (uint32_t number = 1; number < MROCE_MAX_TAGS; number++)
		new_tag(&server, number, TAG(.send_depth = 1, .receive_depth = 1));
	for (uint32_t i = 0; i <= most; i++) {
		attach_both(NULL, NULL);
		expect_working_connection();
		assert_ok(mroce_qp_reset(server.qp, 0));
		assert_ok(mroce_qp_reset(client.qp, 0));
	}
	assert_int_equal(count_lingering(&server), most);
	client.qp = first;
	repeat_that_message(oldest, MROCE_STATUS_RNR_RETRY_EXCEEDED);
}
