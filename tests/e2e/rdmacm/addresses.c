/* Binding, resolving, and which listener gets a request. */
#include "fixture.h"

static void listen_at(const char *host)
{
	drop_listener();
	listener = new_id(server.channel);
	assert_ok(rdma_bind_addr(listener, at(host, 0)));
	assert_ok(rdma_listen(listener, 1));
}

static void expect_reached(const char *host)
{
	drop_id(&server);
	dial(host, port_of(listener), NULL);
	answer();
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_address(rdma_get_local_addr(server.id), host, port_of(listener));
	expect_address(rdma_get_peer_addr(server.id), host, port_of(client.id));
	expect_address(rdma_get_local_addr(client.id), host, port_of(client.id));
	expect_working_connection();
	drop_id(&server);
}

static void switch_on(struct rdma_cm_id *id, int option)
{
	assert_ok(rdma_set_option(id, RDMA_OPTION_ID, option, &(int){1}, sizeof(int)));
}

TEST(bind__gives_a_port_at_once_and_a_device_for_a_served_address)
{
	int count;
	struct ibv_context **devices = rdma_get_devices(&count);

	assert_int_equal(count, 1);
	assert_null(devices[1]);
	assert_null(listener->verbs);
	client.id = new_id(client.channel);
	assert_ok(rdma_bind_addr(client.id, at(OWN_ADDRESS, 0)));
	assert_int_not_equal(port_of(client.id), 0);
	assert_int_not_equal(port_of(client.id), port_of(listener));
	assert_ptr_equal(client.id->verbs, devices[0]);
	assert_ptr_equal(client.id->pd->context, devices[0]);
	assert_int_equal(client.id->port_num, 1);
	assert_fails(rdma_bind_addr(client.id, at(OWN_ADDRESS, 0)), EINVAL);
	rdma_free_devices(devices);
}

TEST(bind__refuses_what_it_cannot_have_and_leaves_the_id_new)
{
	client.id = new_id(client.channel);
	assert_fails(rdma_bind_addr(client.id, NULL), EINVAL);
	assert_fails(rdma_bind_addr(client.id, &(struct sockaddr){.sa_family = AF_IB}), EINVAL);
	assert_fails(rdma_bind_addr(client.id, at(variable("UNSERVED_ADDRESS"), 0)), ENODEV);
	assert_fails(rdma_bind_addr(client.id, at(variable("PEER_ADDRESS"), 0)), EADDRNOTAVAIL);
	assert_fails(rdma_bind_addr(client.id, at(OWN_ADDRESS, port_of(listener))), EADDRINUSE);

	uint16_t port = port_of(listener);

	drop_listener();
	assert_ok(rdma_bind_addr(client.id, at(OWN_ADDRESS, port)));
	expect_address(rdma_get_local_addr(client.id), OWN_ADDRESS, port);
}

TEST(bind__shares_a_port_with_reuseaddr_until_one_would_listen)
{
	client.id = new_id(client.channel);
	server.id = new_id(server.channel);
	switch_on(client.id, RDMA_OPTION_ID_REUSEADDR);
	assert_ok(rdma_bind_addr(client.id, at(OWN_ADDRESS, 0)));
	assert_fails(rdma_bind_addr(server.id, at(OWN_ADDRESS, port_of(client.id))), EADDRINUSE);
	switch_on(server.id, RDMA_OPTION_ID_REUSEADDR);
	assert_ok(rdma_bind_addr(server.id, at(OWN_ADDRESS, port_of(client.id))));
	assert_fails(rdma_listen(server.id, 0), EADDRINUSE);
	drop_id(&client);
	assert_ok(rdma_listen(server.id, 0));
}

TEST(listen__on_every_address_takes_both_families_and_loopback)
{
	expect_reached(OWN_ADDRESS);
	expect_reached(variable("OWN_ADDRESS_6"));
	expect_reached(variable("OWN_ALIAS"));
	expect_reached("127.0.0.1");
	expect_reached("::1");
}

TEST(listen__takes_requests_for_its_address)
{
	listen_at("0.0.0.0");
	expect_reached(OWN_ADDRESS);
	listen_at(variable("OWN_ADDRESS_6"));
	expect_reached(variable("OWN_ADDRESS_6"));
	listen_at("127.0.0.1");
	expect_reached("127.0.0.1");
	drop_listener();
	listener = new_id(server.channel);
	assert_ok(rdma_listen(listener, 0));
	expect_reached(OWN_ADDRESS);
}

TEST(connect__waits_for_a_server_that_is_about_to_listen)
{
	drop_listener();
	listener = new_id(server.channel);
	assert_ok(rdma_bind_addr(listener, at(OWN_ADDRESS, 0)));
	dial_listener(NULL);
	assert_false(has_event(client.channel, 20));
	assert_ok(rdma_listen(listener, 0));
	answer();
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
}

/* All at once, since each is repeated for a second. */
TEST(connect__is_rejected_if_nothing_listens_at_the_address)
{
	const struct {
		const char *bound;
		const char *called;
		bool listens;
	} cases[] = {
		{"0.0.0.0", variable("OWN_ADDRESS_6"), true},
		{variable("OWN_ADDRESS_6"), OWN_ADDRESS, true},
		{"127.0.0.1", OWN_ADDRESS, true},
		{OWN_ADDRESS, "127.0.0.1", true},
		{OWN_ADDRESS, OWN_ADDRESS, false},
		{NULL, variable("PEER_ADDRESS"), false},
	};
	struct rdma_cm_id *targets[ARRAY_LENGTH(cases)];
	struct end callers[ARRAY_LENGTH(cases)];

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		targets[i] = new_id(server.channel);
		if (cases[i].bound)
			assert_ok(rdma_bind_addr(targets[i], at(cases[i].bound, 0)));
		if (cases[i].listens)
			assert_ok(rdma_listen(targets[i], 0));
		callers[i] = (struct end){.channel = rdma_create_event_channel()};
		callers[i].id = call_without_qp(callers[i].channel, cases[i].called,
						cases[i].bound ? port_of(targets[i]) : 1);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		expect_event(&callers[i], RDMA_CM_EVENT_REJECTED, REJECTED_NO_LISTENER);
		assert_false(has_event(server.channel, 0));
		drop_id(&callers[i]);
		rdma_destroy_event_channel(callers[i].channel);
		assert_ok(rdma_destroy_id(targets[i]));
	}
}

TEST(listen__is_shared_by_a_listener_for_each_family)
{
	struct rdma_cm_id *six = new_id(server.channel);

	listen_at("0.0.0.0");
	assert_fails(rdma_bind_addr(six, at("::", port_of(listener))), EADDRINUSE);
	switch_on(six, RDMA_OPTION_ID_AFONLY);
	assert_ok(rdma_bind_addr(six, at("::", port_of(listener))));
	assert_ok(rdma_listen(six, 0));
	dial(variable("OWN_ADDRESS_6"), port_of(six), NULL);
	assert_ptr_equal(take_request().event.listen_id, six);
	dial_listener(NULL);
	assert_ptr_equal(take_request().event.listen_id, listener);
	assert_ok(rdma_destroy_id(six));
}

TEST(resolve__fills_in_the_route)
{
	const char *peer = variable("PEER_ADDRESS");
	struct mrc_address peer_gid = address_from_socket(at(peer, 0));
	struct ibv_port_attr port;
	union ibv_gid own_gid;

	resolve(peer, 7);

	const struct rdma_route *route = &client.id->route;

	expect_address(&route->addr.src_addr, OWN_ADDRESS, port_of(client.id));
	expect_address(&route->addr.dst_addr, peer, 7);
	assert_int_not_equal(port_of(client.id), 0);
	assert_int_equal(ntohs(rdma_get_dst_port(client.id)), 7);
	assert_int_equal(ibv_query_gid(client.id->verbs, client.id->port_num, 0, &own_gid), 0);
	assert_int_equal(ibv_query_port(client.id->verbs, client.id->port_num, &port), 0);
	assert_memory_equal(&route->addr.addr.ibaddr.sgid, &own_gid, sizeof(own_gid));
	assert_memory_equal(&route->addr.addr.ibaddr.dgid, &peer_gid, sizeof(peer_gid));
	assert_int_equal(route->num_paths, 1);
	assert_memory_equal(&route->path_rec->dgid, &peer_gid, sizeof(peer_gid));
	assert_int_equal(route->path_rec->mtu, port.active_mtu);
}

TEST(resolve__has_an_event_for_no_route_and_can_be_tried_again)
{
	client.id = new_id(client.channel);
	assert_fails(rdma_resolve_route(client.id, 1), EINVAL);
	assert_fails(rdma_resolve_addr(client.id, NULL, NULL, 1), EINVAL);
	assert_fails(rdma_resolve_addr(client.id, at("::", 0), at(OWN_ADDRESS, 1), 1), EINVAL);
	assert_ok(rdma_resolve_addr(client.id, NULL, at("203.0.113.1", 1), 1));
	expect_event(&client, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
	assert_null(client.id->verbs);
	assert_ok(rdma_resolve_addr(client.id, NULL, at(OWN_ADDRESS, 1), 1));
	expect_event(&client, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_fails(rdma_connect(client.id, &(struct rdma_conn_param){0}), EINVAL);
}

TEST(getaddrinfo__gives_a_source_or_a_destination)
{
	struct rdma_addrinfo hints = {.ai_flags = RAI_PASSIVE, .ai_family = AF_INET6};
	struct rdma_addrinfo *info;

	assert_ok(rdma_getaddrinfo(NULL, "7", &hints, &info));
	expect_address(info->ai_src_addr, "::", 7);
	assert_null(info->ai_dst_addr);
	assert_int_equal(info->ai_port_space, RDMA_PS_TCP);
	assert_int_equal(info->ai_qp_type, IBV_QPT_RC);
	rdma_freeaddrinfo(info);

	hints = (struct rdma_addrinfo){.ai_flags = RAI_NUMERICHOST,
				       .ai_src_addr = at(OWN_ADDRESS, 0),
				       .ai_src_len = sizeof(struct sockaddr_in)};
	assert_ok(rdma_getaddrinfo(variable("PEER_ADDRESS"), "8", &hints, &info));
	expect_address(info->ai_src_addr, OWN_ADDRESS, 0);
	expect_address(info->ai_dst_addr, variable("PEER_ADDRESS"), 8);
	rdma_freeaddrinfo(info);
	assert_int_equal(rdma_getaddrinfo("no number", "8", &hints, &info), EAI_NONAME);
	assert_fails(rdma_getaddrinfo(NULL, NULL, NULL, &info), EINVAL);
}
