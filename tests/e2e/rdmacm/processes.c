/* Forked children, and peers on another host. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "mroce/mroce.h"

#define OFFSET_REJECTION 5

static uint16_t parent_port;

static void forget_client(void)
{
	client.id = NULL;
	client.mr = NULL;
}

static void destroy_the_inheritance(void)
{
	assert_fails(rdma_disconnect(client.id), EINVAL);
	rdma_destroy_ep(client.id);
	rdma_destroy_ep(server.id);
	drop_listener();
	rdma_destroy_event_channel(client.channel);
	rdma_destroy_event_channel(server.channel);
}

TEST(fork__lets_the_child_destroy_what_it_inherits)
{
	dial_listener(NULL);
	answer();
	assert_true(has_event(client.channel, PATIENCE_MS));
	expect_success_of(spawn(destroy_the_inheritance));
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_no_event(&server);
	expect_working_connection();
	connect_ends();
}

static void wait_on_the_listeners_channel(void)
{
	struct rdma_cm_event *event;

	assert_fails(rdma_get_cm_event(server.channel, &event), EAGAIN);
	assert_fails(rdma_get_cm_event(server.channel, &event), EAGAIN);
}

TEST(fork__says_why_an_inherited_listener_is_silent)
{
	assert_ok(fcntl(server.channel->fd, F_SETFL, O_NONBLOCK));
	capture_errors();
	expect_success_of(spawn(wait_on_the_listeners_channel));
	expect_error_line("listen after fork() or daemon()");
}

static void serve_the_alias(void)
{
	struct rdma_cm_id *id = new_id(server.channel);

	assert_fails(rdma_bind_addr(id, at(OWN_ADDRESS, parent_port)), EADDRINUSE);
	assert_fails(rdma_bind_addr(id, at("0.0.0.0", parent_port)), EADDRINUSE);
	assert_fails(rdma_bind_addr(id, at("::", parent_port)), EADDRINUSE);
	assert_ok(rdma_bind_addr(id, at(variable("OWN_ALIAS"), parent_port)));
	assert_ok(rdma_listen(id, 0));
	assert_ok(rdma_bind_addr(new_id(NULL), at("127.0.0.1", parent_port)));
	dial(variable("OWN_ALIAS"), parent_port, NULL);
	assert_ptr_equal(take_request().event.listen_id, id);
	dial(OWN_ADDRESS, parent_port, NULL);
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
}

TEST(port__is_shared_by_processes_with_different_addresses)
{
	drop_listener();
	listener = new_id(server.channel);
	assert_ok(rdma_bind_addr(listener, at(OWN_ADDRESS, 0)));
	assert_ok(rdma_listen(listener, 0));
	parent_port = port_of(listener);

	pid_t child = spawn(serve_the_alias);

	answer();
	expect_success_of(child);
}

static void greet_the_parent(void)
{
	struct rdma_cm_id *id = new_id(NULL);

	assert_fails(rdma_bind_addr(id, at(OWN_ADDRESS, parent_port)), EADDRINUSE);
	forget_client();
	dial(OWN_ADDRESS, parent_port, NULL);
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	send_text(&client, "from the child");
}

/* The child uses the client's channel, in which the parent has an event waiting. */
TEST(fork__lets_the_child_start_afresh)
{
	parent_port = port_of(listener);
	client.id = new_id(client.channel);
	assert_ok(rdma_resolve_addr(client.id, NULL, at(OWN_ADDRESS, 1), 1));

	pid_t child = spawn(greet_the_parent);

	answer();
	post_receive(&server);
	expect_text(&server, "from the child");
	expect_success_of(child);
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(&client, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	expect_no_event(&client);
}

static void call_from_afar_and_stay(void)
{
	setenv("MROCE_SOCKET", variable("PEER_SOCKET"), true);
	dial(OWN_ADDRESS, parent_port, NULL);
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	send_text(&client, "from afar");
	pause();
}

TEST(peer__that_is_killed_disconnects)
{
	parent_port = port_of(listener);

	pid_t child = spawn(call_from_afar_and_stay);

	answer();
	expect_address(rdma_get_local_addr(server.id), OWN_ADDRESS, parent_port);
	expect_address(rdma_get_peer_addr(server.id), variable("PEER_ADDRESS"),
		       ntohs(rdma_get_dst_port(server.id)));
	post_receive(&server);
	expect_text(&server, "from afar");
	post_receive(&server);
	assert_ok(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, NULL, 0), child);
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_completion(server.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	assert_ok(rdma_disconnect(server.id));
	expect_no_event(&server);
}

TEST(alone_ports__are_numbered_from_one)
{
	parent_port = port_of(listener);

	pid_t child = spawn(call_from_afar_and_stay);

	answer();
	assert_int_equal(server.id->port_num, 2);
	assert_int_equal(query_qp(server.id->qp).port_num, 2);
	expect_address(rdma_get_local_addr(server.id), OWN_ADDRESS, parent_port);
	post_receive(&server);
	expect_text(&server, "from afar");
	assert_ok(kill(child, SIGKILL));
	assert_int_equal(waitpid(child, NULL, 0), child);

	resolve(variable("PEER_ADDRESS"), 1);
	assert_int_equal(client.id->port_num, 2);
	drop_id(&client);
	client.id = new_id(client.channel);
	assert_ok(rdma_bind_addr(client.id, at(variable("OWN_ADDRESS_6"), 0)));
	assert_int_equal(client.id->port_num, 2);
}

TEST(peer__that_does_not_use_rdma_cm_is_told_apart)
{
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_private_data refusal;
	struct mroce_listener *plain;
	struct mroce_context *context;
	struct mroce_cq *cq;
	struct mroce_qp *qp;

	assert_int_equal(mroce_context_open(NULL, &context), 0);
	assert_int_equal(mroce_cq_create(context, NULL, &cq), 0);
	assert_int_equal(
		mroce_qp_create(context, MROCE_OPTIONS(mroce_qp_options, .send_cq = cq), &qp), 0);
	assert_int_equal(mroce_qp_connect(qp, OWN_ADDRESS, port_of(listener), NULL, &refusal),
			 -ECONNREFUSED);
	assert_non_null(strstr(mroce_error_message(), "rejected the connection"));
	assert_memory_equal(refusal.bytes, "RCM", 3);
	assert_int_equal(refusal.bytes[OFFSET_REJECTION], REJECTED_NO_LISTENER);
	assert_false(has_event(server.channel, 0));

	assert_int_equal(mroce_listener_create(context, 0, NULL, &plain), 0);
	dial(OWN_ADDRESS, mroce_listener_port(plain), NULL);
	assert_int_equal(mroce_event_wait(context, &event, PATIENCE_MS), 1);
	assert_int_equal(mroce_qp_accept(qp, event.request, NULL), 0);
	expect_event(&client, RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO);
	assert_int_equal(mroce_event_wait(context, &event, PATIENCE_MS), 1);
	assert_int_equal(event.type, MROCE_EVENT_DISCONNECTED);
	mroce_context_close(context);
}

TEST(peer__of_another_version_is_named_at_either_end)
{
	const struct mroce_connect_options *greeting = MROCE_OPTIONS(
		mroce_connect_options, .private_data = "RCM\377", .private_length = 4);
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_listener *other;
	struct mroce_context *context;
	struct mroce_cq *cq;
	struct mroce_qp *qp;

	assert_int_equal(mroce_context_open(NULL, &context), 0);
	assert_int_equal(mroce_cq_create(context, NULL, &cq), 0);
	assert_int_equal(
		mroce_qp_create(context, MROCE_OPTIONS(mroce_qp_options, .send_cq = cq), &qp), 0);
	capture_errors();
	for (int i = 0; i < 2; i++)
		assert_int_equal(
			mroce_qp_connect(qp, OWN_ADDRESS, port_of(listener), greeting, NULL),
			-ECONNREFUSED);
	expect_error_line("another version");

	assert_int_equal(mroce_listener_create(context, 0, NULL, &other), 0);
	dial(OWN_ADDRESS, mroce_listener_port(other), NULL);
	assert_int_equal(mroce_event_wait(context, &event, PATIENCE_MS), 1);
	capture_errors();
	assert_int_equal(mroce_request_reject(context, event.request, greeting), 0);
	has_event(client.channel, PATIENCE_MS);
	expect_error_line("another version");
	expect_event(&client, RDMA_CM_EVENT_CONNECT_ERROR, -EPROTO);
	mroce_context_close(context);
}
