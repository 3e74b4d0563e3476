/* Each end of a connection gets one RDMA_CM_EVENT_DISCONNECTED, however that ends. */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "fixture.h"

static void expect_one_event_each(void)
{
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_ok(rdma_disconnect(client.id));
	assert_ok(rdma_disconnect(server.id));
	expect_no_event(&client);
	expect_no_event(&server);
}

static void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	assert_int_equal(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE),
			 0);
}

TEST(disconnect__flushes_both_qps)
{
	connect_ends();
	post_receive(&client);
	post_receive(&server);
	assert_ok(rdma_disconnect(client.id));
	expect_completion(client.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_completion(server.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_one_event_each();
	assert_int_equal(query_qp(client.id->qp).qp_state, IBV_QPS_ERR);
	assert_int_equal(query_qp(server.id->qp).qp_state, IBV_QPS_ERR);
}

TEST(disconnect__reaches_a_program_that_polls_well_after_its_completions)
{
	connect_ends();
	assert_int_equal(fcntl(server.channel->fd, F_SETFL, O_NONBLOCK), 0);

	uint64_t before = clock_now();

	assert_ok(rdma_disconnect(client.id));
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_true(clock_now() - before >= 100 * MILLISECOND);
}

TEST(disconnect__comes_from_both_ends_at_once)
{
	connect_ends();
	assert_ok(rdma_disconnect(server.id));
	assert_ok(rdma_disconnect(client.id));
	expect_one_event_each();
}

TEST(disconnect__is_implied_by_a_move_to_err)
{
	connect_ends();
	move_to(client.id->qp, IBV_QPS_ERR);
	expect_one_event_each();
	dial_listener(NULL);
	take_request();
	move_to(client.id->qp, IBV_QPS_ERR);
	expect_event(&client, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNABORTED);
	expect_event(&server, RDMA_CM_EVENT_REJECTED, REJECTED_GAVE_UP);
}

TEST(disconnect__is_implied_by_resetting_the_qp)
{
	connect_ends();
	move_to(client.id->qp, IBV_QPS_RESET);
	expect_one_event_each();
}

TEST(destroy_qp__leaves_time_to_destroy_the_id_and_lets_it_disconnect)
{
	connect_ends();

	uint64_t time_is_up = clock_now() + SECOND;

	rdma_destroy_qp(server.id);
	assert_true(!has_event(server.channel, 0) || clock_now() >= time_is_up);
	assert_ok(rdma_disconnect(server.id));
	assert_true(has_event(server.channel, 0));
	expect_one_event_each();
}

TEST(disconnect__flushes_a_qp_that_was_never_connected)
{
	for (int is_rejected = 0; is_rejected < 2; is_rejected++) {
		dial_listener(NULL);
		take_request();
		give_qp(&server);
		post_receive(&server);
		if (is_rejected)
			assert_ok(rdma_reject(server.id, NULL, 0));
		assert_ok(rdma_disconnect(server.id));
		expect_completion(server.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
		drop_id(&server);
	}
	resolve(OWN_ADDRESS, 1);
	give_qp(&client);
	post_receive(&client);
	assert_fails(rdma_disconnect(client.id), EINVAL);
	expect_completion(client.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

TEST(disconnect__is_implied_by_a_failed_qp)
{
	connect_ends();
	assert_ok(rdma_post_write(client.id, NULL, client.bytes, 1, client.mr, 0,
				  (uintptr_t)server.bytes, ~server.mr->rkey));
	expect_completion(client.id->send_cq, IBV_WC_REM_ACCESS_ERR);
	expect_one_event_each();
}

TEST(disconnect__is_implied_by_destroying_the_id_before_its_qp)
{
	connect_ends();

	struct rdma_cm_id parts = *client.id;

	assert_ok(rdma_destroy_id(client.id));
	client.id = NULL;
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(ibv_destroy_qp(parts.qp) | ibv_destroy_cq(parts.send_cq) |
				 ibv_destroy_cq(parts.recv_cq),
			 0);
	assert_int_equal(ibv_destroy_comp_channel(parts.send_cq_channel) |
				 ibv_destroy_comp_channel(parts.recv_cq_channel),
			 0);
}

static void accept_and_hang_up(void)
{
	dial_listener(NULL);
	take_request();
	give_qp(&server);
	assert_ok(rdma_accept(server.id, NULL));
	assert_ok(rdma_disconnect(server.id));
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);
	drop_id(&client);
	drop_id(&server);
}

/* The allocator's caches count as used, and fill during the first rounds. */
TEST(connections__end_as_soon_as_they_begin_and_leave_no_memory)
{
	enum {
		ROUNDS = 100,
		SMALLEST_BLOCK = 32,
	};

	for (int i = 0; i < ROUNDS; i++)
		accept_and_hang_up();

	size_t before = mallinfo2().uordblks;

	for (int i = 0; i < ROUNDS; i++)
		accept_and_hang_up();
	assert_in_range(mallinfo2().uordblks, 0, before + (size_t)ROUNDS * SMALLEST_BLOCK - 1);
}

static void *wait_in_vain(void *id)
{
	struct rdma_cm_id *request;

	return rdma_get_request(id, &request) && errno == ENODEV ? id : NULL;
}

TEST(alone_daemon__ends_listeners_connections_and_attempts)
{
	struct end caller = {.channel = rdma_create_event_channel()};
	struct end deaf = {.channel = rdma_create_event_channel()};
	struct rdma_cm_id *shared = new_id(NULL);
	pthread_t waiters[3];

	is_daemon_doomed = true;
	assert_ok(rdma_listen(shared, 0));
	for (size_t i = 0; i < ARRAY_LENGTH(waiters); i++)
		waiters[i] = start(wait_in_vain, shared);
	await_readers(ARRAY_LENGTH(waiters));
	connect_ends();
	assert_ok(rdma_migrate_id(listener, deaf.channel));
	caller.id = call_without_qp(caller.channel, OWN_ADDRESS, port_of(listener));

	struct rdma_cm_event *request = take_event(deaf.channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *unanswered = request->id;

	assert_ok(rdma_ack_cm_event(request));
	puts("# ready for the daemon to be killed");
	deaf.id = listener;
	expect_event(&deaf, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	expect_event(&caller, RDMA_CM_EVENT_CONNECT_ERROR, -ENODEV);
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	assert_ok(rdma_disconnect(client.id));
	assert_false(has_event(client.channel, 0));
	assert_fails(rdma_accept(unanswered, &(struct rdma_conn_param){0}), EPIPE);
	assert_null(rdma_create_event_channel());
	assert_int_equal(errno, ENODEV);
	assert_ok(rdma_destroy_id(unanswered));
	for (size_t i = 0; i < ARRAY_LENGTH(waiters); i++)
		assert_ptr_equal(finish(waiters[i]), shared);
	assert_ok(rdma_destroy_id(shared));
	drop_id(&caller);
	rdma_destroy_event_channel(caller.channel);
	rdma_destroy_event_channel(deaf.channel);
}
