/* A server sees the address that its client says it has. */
#include <stdlib.h>

#include "abi/control.h"
#include "fixture.h"

static struct {
	const char *socket; /* of the caller's daemon */
	const char *bound;  /* or NULL */
	union socket_address called;
	uint8_t port_num; /* the caller's, once it is connected */
} plan;

/* Its Send has its own address, and shows that data flows. */
static void call(void)
{
	setenv("MROCE_SOCKET", plan.socket, true);
	client.id = new_id(NULL);
	assert_ok(rdma_resolve_addr(client.id, plan.bound ? at(plan.bound, 0) : NULL,
				    &plan.called.any, PATIENCE_MS));
	assert_ok(rdma_resolve_route(client.id, PATIENCE_MS));
	if (plan.called.any.sa_family == AF_INET6 && plan.called.v6.sin6_scope_id)
		assert_int_equal(client.id->port_num, plan.port_num);
	give_qp(&client);
	assert_ok(rdma_connect(client.id, NULL));
	assert_int_equal(client.id->port_num, plan.port_num);

	struct mrc_address own = address_from_socket(rdma_get_local_addr(client.id));

	send_text(&client, address_format(&own).text);
}

static void expect_same_source_at_both_ends(void)
{
	drop_id(&server);

	pid_t child = spawn(call);

	answer();

	struct mrc_address seen = address_from_socket(rdma_get_peer_addr(server.id));
	struct mrc_address called = address_from_socket(&plan.called.any);

	post_receive(&server);
	expect_text(&server, address_format(&seen).text);
	if (plan.bound)
		assert_string_equal(server.bytes, plan.bound);
	expect_address(rdma_get_local_addr(server.id), address_format(&called).text,
		       port_of(listener));
	expect_success_of(child);
}

static void expect_source(const char *socket, const char *bound, const char *called,
			  uint8_t port_num)
{
	plan.socket = variable(socket);
	plan.bound = bound;
	plan.called = *(union socket_address *)at(called, port_of(listener));
	plan.port_num = port_num;
	expect_same_source_at_both_ends();
}

TEST(source__that_is_bound_is_what_the_server_sees)
{
	expect_source("PEER_SOCKET", variable("PEER_ALIAS"), OWN_ADDRESS, 1);
	expect_source("MROCE_SOCKET", variable("OWN_ALIAS"), OWN_ADDRESS, 1);
	expect_source("MROCE_SOCKET", OWN_ADDRESS, variable("OWN_ALIAS"), 1);
	expect_source("MROCE_SOCKET", "127.0.0.2", "127.0.0.1", 1);
}

TEST(alone_source__can_be_on_another_port_than_the_route)
{
	expect_source("PEER_SOCKET", variable("PEER_ADDRESS"), variable("FIRST_PORT_ADDRESS"), 2);
	expect_source("MROCE_SOCKET", OWN_ADDRESS, variable("FIRST_PORT_ADDRESS"), 2);
}

static struct mroce_port_info second_port_of(const char *socket)
{
	struct mroce_port_info info = {.size = sizeof(info)};
	struct mroce_context *context;

	assert_int_equal(mroce_context_open(MROCE_OPTIONS(mroce_context_options,
							  .socket_path = variable(socket)),
					    &context),
			 0);
	assert_int_equal(mroce_port_query(context, 1, &info), 0);
	mroce_context_close(context);
	return info;
}

/* With no scope, the first port is tried, and does not get through. */
TEST(alone_link__is_chosen_by_a_scope_or_else_by_trying)
{
	struct mroce_port_info own = second_port_of("MROCE_SOCKET");
	struct mrc_address link_local = mrc_address_from_api(&own.addresses[own.address_count - 1]);

	assert_true(address_is_link_local(&link_local));
	expect_source("PEER_SOCKET", NULL, address_format(&link_local).text, 2);
	plan.called.v6.sin6_scope_id = second_port_of("PEER_SOCKET").ifindex;
	expect_same_source_at_both_ends();
}
