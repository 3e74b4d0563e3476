/* Tags: streams of one QP with their own order and errors. */
#include "exercise.h"
#include "refusal.h"
#include "tag_pair.h"

#define EACH 3
#define SHARE (REGION_BYTES / MROCE_MAX_TAGS / EACH)

static struct tag_pair pairs[MROCE_MAX_TAGS];

static void create_all_tags(void)
{
	for (uint32_t tag = 1; tag < MROCE_MAX_TAGS; tag++)
		pairs[tag] = new_tag_pair(tag);
}

static size_t offset_of(uint32_t tag, uint32_t id)
{
	return (tag * EACH + id) * SHARE;
}

static void expect_every_tag_in_its_order(const struct end *end)
{
	uint32_t next[MROCE_MAX_TAGS] = {0};

	for (uint32_t i = 0; i < EACH * MROCE_MAX_TAGS; i++) {
		struct mroce_completion completion = next_completion(end->cq);

		assert_int_equal(completion.status, MROCE_STATUS_SUCCESS);
		assert_in_range(completion.tag, 0, MROCE_MAX_TAGS - 1);
		assert_int_equal(completion.id, next[completion.tag]);
		assert_arrived(offset_of(completion.tag, next[completion.tag]), SHARE);
		next[completion.tag]++;
	}
	expect_no_completion(end);
}

TEST_WITH_LOSS(tags__all_256_keep_their_own_order)
{
	reconnect(QP(.max_mtu = 1024), QP());
	create_all_tags();
	for (uint32_t id = 0; id < EACH; id++) {
		post_receive(&server, id, offset_of(0, id), SHARE);
		post(request_for(id, MROCE_OP_SEND, offset_of(0, id), SHARE));
		for (uint32_t tag = 1; tag < MROCE_MAX_TAGS; tag++) {
			post_receive_on(pairs[tag].server, id, offset_of(tag, id), SHARE);
			post_on(pairs[tag].client,
				request_for(id, MROCE_OP_SEND, offset_of(tag, id), SHARE));
		}
	}
	expect_every_tag_in_its_order(&server);
	expect_every_tag_in_its_order(&client);
}

static struct mroce_send_request a_write_with_a_wrong_key(void)
{
	struct mroce_send_request bad = request_for(2, MROCE_OP_WRITE, 0, LENGTH);

	bad.remote_key ^= 1U << 31;
	return bad;
}

static void expect_tag_error(const struct end *end, uint32_t tag)
{
	assert_int_equal(expect_event(end, MROCE_EVENT_TAG_ERROR).tag, tag);
}

static void fail_tag(struct tag_pair pair, uint32_t tag)
{
	post_receive_on(pair.server, 9, 0, 0);
	post_on(pair.client, a_write_with_a_wrong_key());
	expect_on(&client, tag, 2, MROCE_STATUS_REMOTE_ACCESS);
	expect_on(&server, tag, 9, MROCE_STATUS_FLUSHED);
	expect_tag_error(&client, tag);
	expect_tag_error(&server, tag);
}

TEST_WITH_LOSS(tags__fail_one_by_one_while_the_others_go_on)
{
	create_all_tags();
	for (uint32_t tag = 1; tag < MROCE_MAX_TAGS; tag += 2)
		fail_tag(pairs[tag], tag);
	for (uint32_t tag = 2; tag < MROCE_MAX_TAGS; tag += 2)
		expect_working_tag(pairs[tag], tag);
	exercise(MROCE_OP_WRITE, REGION_BYTES / 2);
	assert_int_equal(query(&client).state, MROCE_QP_CONNECTED);
	assert_int_equal(query(&client).failed_tags, MROCE_MAX_TAGS / 2);
	assert_int_equal(query(&server).failed_tags, MROCE_MAX_TAGS / 2);
}

TEST(tag__that_has_failed_flushes_new_work)
{
	struct tag_pair pair = new_tag_pair(1);

	fail_tag(pair, 1);
	post_on(pair.client, request_for(3, MROCE_OP_WRITE, 0, 1));
	expect_on(&client, 1, 3, MROCE_STATUS_FLUSHED);
	post_receive_on(pair.server, 4, 0, 1);
	expect_on(&server, 1, 4, MROCE_STATUS_FLUSHED);
	expect_working_connection();
	assert_zeroed(server.bytes, LENGTH);
	expect_no_event(&client);
	expect_no_event(&server);
}

TEST(tag__0_fails_and_a_further_one_goes_on)
{
	struct tag_pair pair = new_tag_pair(200);

	post(a_write_with_a_wrong_key());
	expect_on(&client, 0, 2, MROCE_STATUS_REMOTE_ACCESS);
	expect_tag_error(&client, 0);
	expect_tag_error(&server, 0);
	expect_working_tag(pair, 200);
}

TEST_WITH_LOSS(tag__fails_with_much_in_flight_and_frees_the_window)
{
	struct tag_pair pair = new_tag_pair(1);
	struct mroce_send_request requests[9] = {a_write_with_a_wrong_key()};

	for (uint32_t i = 1; i < ARRAY_LENGTH(requests); i++)
		requests[i] =
			request_for(3, i % 2 ? MROCE_OP_WRITE : MROCE_OP_READ, EARLIER, EARLIER);
	assert_returns(mroce_tag_post_send(pair.client, requests, 9), 9);
	expect_on(&client, 1, 2, MROCE_STATUS_REMOTE_ACCESS);
	for (uint32_t i = 1; i < ARRAY_LENGTH(requests); i++)
		assert_in_range(next_completion(client.cq).status, MROCE_STATUS_FLUSHED,
				MROCE_STATUS_COMPLETE_FLUSHED);
	for (int i = 0; i < 10; i++) {
		exercise(MROCE_OP_WRITE, REGION_BYTES / 4);
		exercise(MROCE_OP_READ, REGION_BYTES / 4);
	}
}

TEST(tag__ends_when_the_peers_has_failed)
{
	struct tag_pair pair = new_tag_pair(1);

	post_on(pair.server, (struct mroce_send_request){.id = 1, .buffer = {server.bytes, 1, 0}});
	expect_on(&server, 1, 1, MROCE_STATUS_LOCAL_PROTECTION);
	expect_tag_error(&server, 1);
	expect_tag_error(&client, 1);
	post_on(pair.client, request_for(2, MROCE_OP_WRITE, 0, 1));
	expect_on(&client, 1, 2, MROCE_STATUS_FLUSHED);
	expect_working_connection();
	expect_no_event(&client);
	expect_no_event(&server);
}

TEST_WITH_LOSS(tag__is_created_after_its_first_message_was_sent)
{
	struct tag_pair pair = {new_tag(&client, 7, TAG()), NULL};

	post_on(pair.client, request_for(1, MROCE_OP_WRITE, 0, LENGTH));
	await_refusals();
	expect_working_connection();
	assert_zeroed(server.bytes, LENGTH);
	pair.server = new_tag(&server, 7, TAG());
	expect_on(&client, 7, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, LENGTH);
	expect_working_tag(pair, 7);
}

TEST(tag__is_created_before_the_qp_is_connected)
{
	renew_qps();

	struct tag_pair pair = new_tag_pair(1);

	assert_returns(mroce_tag_post_send(pair.client, &(struct mroce_send_request){0}, 1),
		       -ENOTCONN);
	connect_qps();
	expect_working_tag(pair, 1);
}

/* More than all the flows' windows hold. */
TEST_WITH_LOSS(tag__that_is_starved_holds_up_no_other)
{
	struct tag_pair starved = new_tag_pair(1);
	const uint32_t count = 16;

	for (uint32_t id = 0; id < count; id++)
		post_on(starved.client, request_for(id, MROCE_OP_SEND, EARLIER, EARLIER));
	await_refusals();
	for (int i = 0; i < 10; i++)
		exercise(MROCE_OP_SEND, REGION_BYTES / 4);
	for (uint32_t id = 0; id < count; id++) {
		post_receive_on(starved.server, id, EARLIER, EARLIER);
		expect_on(&server, 1, id, MROCE_STATUS_SUCCESS);
		expect_on(&client, 1, id, MROCE_STATUS_SUCCESS);
	}
	assert_arrived(EARLIER, EARLIER);
}

/* Several rounds, since a probe may find the receive before the RNR-Cancel is out. */
TEST(tag__that_is_starved_resumes_on_an_rnr_cancel)
{
	uint64_t sent = counter(&server, "rnr_cancels_sent");
	uint64_t received = counter(&client, "rnr_cancels_received");

	reconnect(QP(), QP(.settings = "rnr_backoff=15"));

	struct tag_pair pair = new_tag_pair(1);

	for (uint32_t id = 0; id < 5; id++) {
		uint64_t brnrs = counter(&client, "brnrs_received");

		post_on(pair.client, request_for(id, MROCE_OP_SEND, 0, 1));
		await_counter(&client, "brnrs_received", brnrs, 1);
		post_receive_on(pair.server, id, 0, 1);
		expect_on(&server, 1, id, MROCE_STATUS_SUCCESS);
		expect_on(&client, 1, id, MROCE_STATUS_SUCCESS);
	}
	assert_true(counter(&server, "rnr_cancels_sent") > sent);
	assert_true(counter(&client, "rnr_cancels_received") > received);
}

TEST(tag__completes_into_the_queues_that_it_names)
{
	struct mroce_cq *qp_cqs[] = {client.cq, server.cq};

	renew_cq(&client, 0, 0);
	renew_cq(&server, 0, 0);
	expect_working_tag((struct tag_pair){new_tag(&client, 1, TAG(.send_cq = client.cq)),
					     new_tag(&server, 1, TAG(.send_cq = server.cq))},
			   1);
	expect_working_tag(
		(struct tag_pair){
			new_tag(&client, 2, TAG(.send_cq = client.cq, .receive_cq = qp_cqs[0])),
			new_tag(&server, 2, TAG(.receive_cq = server.cq))},
		2);
	assert_returns(mroce_cq_destroy(server.cq), -EBUSY);
	assert_ok(mroce_qp_destroy(server.qp));
	assert_ok(mroce_cq_destroy(server.cq));
	assert_ok(mroce_cq_destroy(qp_cqs[1]));
}

TEST(tags__are_all_flushed_by_a_disconnection)
{
	struct tag_pair pair = new_tag_pair(1);

	post_receive_on(pair.server, 1, 0, 0);
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_on(&server, 1, 1, MROCE_STATUS_FLUSHED);
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	post_on(pair.client, request_for(2, MROCE_OP_SEND, 0, 0));
	expect_on(&client, 1, 2, MROCE_STATUS_FLUSHED);
	expect_no_event(&server);
	expect_no_event(&client);
}

TEST(tag_create__refuses_bad_arguments)
{
	struct mroce_tag *tag;

	assert_returns(mroce_tag_create(client.qp, 0, NULL, &tag), -EINVAL);
	assert_returns(mroce_tag_create(client.qp, MROCE_MAX_TAGS, NULL, &tag), -EINVAL);
	assert_returns(mroce_tag_create(client.qp, 1, &TAG(.send_cq = server.cq), &tag), -EINVAL);
	assert_returns(mroce_tag_create(client.qp, 1, &TAG(.flags = 1U << 31), &tag), -EINVAL);
	assert_ok(mroce_tag_create(client.qp, 1, NULL, &tag));
	assert_returns(mroce_tag_create(client.qp, 1, NULL, &tag), -EEXIST);
	assert_ok(mroce_qp_disconnect(client.qp));
	assert_returns(mroce_tag_create(client.qp, 2, NULL, &tag), -ENOTCONN);
}

static void overflow_tag(const char *settings)
{
	struct mroce_cq *qp_cq = server.cq;

	reconnect(QP(), QP(.settings = settings));
	renew_cq(&server, 1, 0);
	pairs[1] = (struct tag_pair){new_tag(&client, 1, TAG()),
				     new_tag(&server, 1, TAG(.receive_cq = server.cq))};
	for (uint32_t id = 0; id < 2; id++) {
		post_receive_on(pairs[1].server, id, 0, 0);
		post_on(pairs[1].client, request_for(id, MROCE_OP_SEND, 0, 0));
		expect_on(&client, 1, id, MROCE_STATUS_SUCCESS);
	}
	server.cq = qp_cq;
}

/* They come in any order. `types` has a bit for each. */
static void expect_overflow_events(uint32_t types)
{
	struct mroce_event event = {.size = sizeof(event)};

	while (types) {
		assert_returns(mroce_event_wait(server.context, &event, PATIENCE_MS), 1);
		assert_true(types & 1U << event.type);
		types &= ~(1U << event.type);
		if (event.type == MROCE_EVENT_CQ_OVERFLOW)
			continue;
		assert_ptr_equal(event.qp, server.qp);
		assert_int_equal(event.tag, 1);
	}
	expect_working_connection();
	expect_no_event(&server);
}

TEST(overflow__is_reported_once_for_the_queue_and_once_for_the_tag)
{
	overflow_tag("overflow_fails_tag=off");
	post_receive_on(pairs[1].server, 2, 0, 0);
	post_on(pairs[1].client, request_for(2, MROCE_OP_SEND, 0, 0));
	expect_on(&client, 1, 2, MROCE_STATUS_SUCCESS);
	expect_overflow_events(1U << MROCE_EVENT_CQ_OVERFLOW | 1U << MROCE_EVENT_TAG_OVERFLOW);
	assert_int_equal(query(&server).failed_tags, 0);
}

TEST(overflow__fails_the_tag_if_its_qp_says_so)
{
	overflow_tag("overflow_fails_tag=on");
	expect_overflow_events(1U << MROCE_EVENT_CQ_OVERFLOW | 1U << MROCE_EVENT_TAG_OVERFLOW |
			       1U << MROCE_EVENT_TAG_ERROR);
	expect_tag_error(&client, 1);
	post_on(pairs[1].client, request_for(2, MROCE_OP_WRITE, 0, 1));
	expect_on(&client, 1, 2, MROCE_STATUS_FLUSHED);
}
