/* Sized structs, as programs built against older and newer headers pass them, and their limits. */
#include "fixture.h"

static int try_cq(const void *options)
{
	struct mroce_cq *cq;

	return mroce_cq_create(client.context, options, &cq);
}

static int try_qp(struct mroce_qp_options options)
{
	struct mroce_qp *qp;

	options.size = sizeof(options);
	options.send_cq = options.send_cq ? options.send_cq : client.cq;
	return mroce_qp_create(client.context, &options, &qp);
}

TEST(options__are_read_only_as_far_as_their_size)
{
	struct mroce_cq_options older = {.size = offsetof(struct mroce_cq_options, flags),
					 .flags = UINT32_MAX};

	assert_ok(try_cq(&older));
	older.size = sizeof(older);
	assert_returns(try_cq(&older), -EINVAL);
}

TEST(options__may_be_longer_if_the_rest_is_zero)
{
	struct {
		struct mroce_cq_options known;
		uint8_t unknown[32];
	} newer = {.known.size = sizeof(newer)};

	assert_ok(try_cq(&newer));
	newer.unknown[31] = 1;
	assert_returns(try_cq(&newer), -EINVAL);
}

TEST(size__that_is_not_set_is_refused_by_every_call)
{
	static uint64_t zeros[128];
	void *unset = zeros;
	struct mroce_context *context = client.context;
	struct mroce_listener *new_listener;
	struct mroce_ping_reply reply = {.size = sizeof(reply)};
	struct mroce_mr *mr;
	struct mroce_qp *qp;
	struct mroce_tag *tag;
	struct mroce_srq *srq;

	assert_returns(mroce_context_open(unset, &context), -EINVAL);
	assert_returns(mroce_mr_alloc(context, 1, unset, &mr), -EINVAL);
	assert_returns(mroce_mr_register(context, client.bytes, 1, unset, &mr), -EINVAL);
	assert_returns(try_cq(unset), -EINVAL);
	assert_returns(mroce_qp_create(context, unset, &qp), -EINVAL);
	assert_returns(mroce_qp_query(client.qp, unset), -EINVAL);
	assert_returns(mroce_qp_connect(client.qp, server.address, 1, unset, NULL), -EINVAL);
	assert_returns(mroce_qp_accept(client.qp, 1, unset), -EINVAL);
	assert_returns(mroce_request_reject(context, 1, unset), -EINVAL);
	assert_returns(mroce_listener_create(context, 0, unset, &new_listener), -EINVAL);
	assert_returns(mroce_tag_create(client.qp, 1, unset, &tag), -EINVAL);
	assert_returns(mroce_srq_create(context, unset, &srq), -EINVAL);
	assert_returns(mroce_qp_attach(client.qp, server.address, 2, unset), -EINVAL);
	assert_returns(mroce_ping(context, server.address, unset, &reply), -EINVAL);
	assert_returns(mroce_ping(context, server.address, NULL, unset), -EINVAL);
	assert_returns(mroce_event_wait(context, unset, 0), -EINVAL);
}

TEST(results__are_written_only_as_far_as_their_size)
{
	struct mroce_qp_info older = {.size = offsetof(struct mroce_qp_info, mtu), .mtu = 1};

	assert_ok(mroce_qp_query(client.qp, &older));
	assert_int_equal(older.size, offsetof(struct mroce_qp_info, mtu));
	assert_int_equal(older.state, MROCE_QP_CONNECTED);
	assert_int_equal(older.mtu, 1);
}

TEST(results__that_are_longer_end_in_zeros)
{
	struct {
		struct mroce_qp_info known;
		uint64_t unknown;
	} newer = {.known.size = sizeof(newer), .unknown = 1};

	assert_ok(mroce_qp_query(client.qp, &newer.known));
	assert_int_equal(newer.known.mtu, MTU);
	assert_int_equal(newer.unknown, 0);
}

TEST(options__out_of_range_are_refused)
{
	const uint32_t too_deep = MROCE_MAX_QUEUE_DEPTH + 1;
	struct mroce_listener *new_listener;
	struct mroce_qp *qp;

	assert_returns(try_cq(MROCE_OPTIONS(mroce_cq_options, .depth = MROCE_MAX_CQ_DEPTH + 1)),
		       -EINVAL);
	assert_returns(mroce_qp_create(client.context, NULL, &qp), -EINVAL);
	assert_returns(try_qp((struct mroce_qp_options){.send_cq = server.cq}), -EINVAL);
	assert_returns(try_qp((struct mroce_qp_options){.send_depth = too_deep}), -EINVAL);
	assert_returns(try_qp((struct mroce_qp_options){.receive_depth = too_deep}), -EINVAL);
	assert_returns(try_qp((struct mroce_qp_options){.max_mtu = 1500}), -EINVAL);
	assert_returns(try_qp((struct mroce_qp_options){.flows = 65}), -EINVAL);
	assert_returns(try_qp(QP(.flags = 1U << 31)), -EINVAL);
	assert_returns(try_qp(QP(.max_send_buffers = MROCE_MAX_BUFFERS + 1)), -EINVAL);
	assert_returns(try_qp(QP(.max_receive_buffers = MROCE_MAX_BUFFERS + 1)), -EINVAL);
	assert_returns(try_qp(QP(.max_inline = MROCE_MAX_INLINE + 1)), -EINVAL);
	assert_returns(mroce_listener_create(client.context, 0,
					     MROCE_OPTIONS(mroce_listener_options, .backlog = 4097),
					     &new_listener),
		       -EINVAL);
	assert_int_equal(statistic(&client, "in_use", "qps"), 1);
	assert_ok(try_qp((struct mroce_qp_options){.send_depth = MROCE_MAX_QUEUE_DEPTH}));
	assert_ok(try_qp(
		QP(.send_depth = MROCE_MAX_QUEUE_DEPTH, .receive_depth = MROCE_MAX_QUEUE_DEPTH,
		   .flags = MROCE_QUEUE_UNORDERED_SENDS | MROCE_QUEUE_UNORDERED_RECEIVES)));
}

TEST(context__finds_no_daemon)
{
	struct mroce_context *context;

	assert_returns(mroce_context_open(MROCE_OPTIONS(mroce_context_options,
							.socket_path = "/nonexistent/mroced.sock"),
					  &context),
		       -ENOENT);
	assert_contains(mroce_error_message(), "/nonexistent/mroced.sock");
}

TEST(destructors__accept_null)
{
	mroce_context_close(NULL);
	assert_ok(mroce_mr_deregister(NULL));
	assert_ok(mroce_cq_destroy(NULL));
	assert_ok(mroce_qp_destroy(NULL));
	assert_ok(mroce_srq_destroy(NULL));
	assert_ok(mroce_listener_destroy(NULL));
}

TEST(texts__exist_for_the_version_and_every_status)
{
	assert_string_equal(mroce_version(), MROCE_VERSION);
	for (uint32_t status = 0; status <= MROCE_STATUS_BAD_INVALIDATE; status++)
		assert_string_not_equal(mroce_status_message(status),
					mroce_status_message(UINT32_MAX));
}
