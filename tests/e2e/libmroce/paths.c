/* Ports as clients see them, and QPs that are given their paths. */
#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi/control.h"
#include "by_hand.h"
#include "exercise.h"
#include "planes.h"
#include "refusal.h"

#define PATHS(...)                                                             \
	TERMS(.paths = (const struct mroce_path[]){__VA_ARGS__},               \
	      .path_count = sizeof((const struct mroce_path[]){__VA_ARGS__}) / \
			    sizeof(struct mroce_path))

static struct mroce_address parse(const char *text)
{
	struct mroce_address address = {{[10] = 0xff, 0xff}};
	bool is_ipv6 = strchr(text, ':');

	assert_int_equal(
		inet_pton(is_ipv6 ? AF_INET6 : AF_INET, text, address.bytes + (is_ipv6 ? 0 : 12)),
		1);
	return address;
}

static struct mroce_path path(uint32_t port, const char *local, const char *peer)
{
	return (struct mroce_path){port, parse(local), parse(peer)};
}

static void expect_path(struct mroce_path found, struct mroce_path expected)
{
	assert_memory_equal(&found, &expected, sizeof(found));
}

static struct mroce_port_info query_port(const struct end *end, uint32_t port)
{
	struct mroce_port_info info = {.size = sizeof(info)};

	assert_ok(mroce_port_query(end->context, port, &info));
	return info;
}

static int attach_client(const struct mroce_attach_options *options)
{
	return mroce_qp_attach(client.qp, NULL, mroce_qp_number(server.qp), options);
}

TEST(port_query__describes_the_interface)
{
	struct mroce_port_info info = query_port(&client, 0);

	assert_int_equal(info.port_count, 1);
	assert_int_equal(info.state, MROCE_PORT_READY);
	assert_string_equal(info.interface, "eth0");
	assert_int_equal(info.ifindex, if_nametoindex("eth0"));
	assert_int_equal(info.mtu, query(&client).mtu);
	assert_true(leading_zeros(info.mac, sizeof(info.mac)) < sizeof(info.mac));
	assert_true(info.address_count >= 2);
	assert_memory_equal(&info.addresses[0], parse(client.address).bytes, 16);
	assert_memory_equal(&info.addresses[1], parse("2001:db8::").bytes, 4);
	assert_returns(mroce_port_query(client.context, 1, &info), -ENODEV);
	assert_returns(mroce_port_query(client.context, 0, &(struct mroce_port_info){0}), -EINVAL);
}

static struct mroce_path find(const char *peer, int result)
{
	struct mroce_address address = parse(peer);
	struct mroce_path found = {0};

	assert_returns(mroce_path_find(client.context, &address, &found), result);
	return found;
}

TEST(path_find__gives_the_way_that_a_connection_takes)
{
	struct mroce_path outward = path(0, client.address, server.address);

	expect_path(find(server.address, 0), outward);
	expect_path(find("127.0.0.1", 0), path(0, client.address, client.address));
	find("203.0.113.1", -ENETUNREACH);
	post(aimed_at(request_for(1, MROCE_OP_WRITE, 0, 1), new_window(1, 0), 0));
	expect_path(expect_event(&client, MROCE_EVENT_QP_ERROR).path, outward);
}

TEST(paths__of_both_ip_versions_are_each_taken_once)
{
	struct mroce_path ipv4 = path(0, client.address, server.address);
	struct mroce_path ipv6 = {0, query_port(&client, 0).addresses[1],
				  query_port(&server, 0).addresses[1]};

	renew_qps();
	assert_ok(try_attach(&server, NULL));
	assert_ok(attach_client(PATHS(ipv4, ipv6, ipv4)));
	await_pairs(&client, "- in use+,- in use+,", write_some);
	exercise_all();
}

TEST(paths__to_this_host_are_one_loop)
{
	struct mroce_send_request write = request_for(1, MROCE_OP_WRITE, 0, LENGTH);
	struct mroce_address ipv6 = query_port(&client, 0).addresses[1];

	renew_qp(&client, QP());
	assert_ok(mroce_qp_attach(client.qp, NULL, mroce_qp_number(client.qp),
				  PATHS(path(0, client.address, client.address), {0, ipv6, ipv6})));
	complete(aimed_at(write, client.mr, LENGTH));
	assert_memory_equal(client.bytes, client.bytes + LENGTH, LENGTH);
	assert_string_equal(pairs_of(&client), "- in use+,");
}

TEST(paths__that_are_wrong_are_refused_wherever_they_stand)
{
	struct mroce_path good = path(0, client.address, server.address);
	struct mroce_attach_options *too_many = PATHS(good);
	const struct {
		struct mroce_path path;
		int error;
	} cases[] = {
		{path(1, client.address, server.address), -ENODEV},
		{path(0, server.address, server.address), -EADDRNOTAVAIL},
		{path(0, client.address, "2001:db8::2"), -EINVAL},
		{path(0, client.address, "203.0.113.1"), -ENETUNREACH},
		{path(0, client.address, "255.255.255.255"), -ENETUNREACH},
		{path(0, client.address, "0.0.0.0"), -ENETUNREACH},
	};

	renew_qps();
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		assert_returns(attach_client(PATHS(cases[i].path)), cases[i].error);
		assert_returns(attach_client(PATHS(good, cases[i].path)), cases[i].error);
	}
	assert_returns(attach_client(PATHS(good, path(0, client.address, client.address))),
		       -EINVAL);
	assert_returns(attach_client(TERMS(.path_count = 1)), -EINVAL);
	too_many->path_count = MROCE_MAX_PATHS + 1;
	assert_returns(attach_client(too_many), -EINVAL);
	assert_ok(try_attach(&server, NULL));
	assert_ok(attach_client(PATHS(good)));
	expect_working_connection();
}

static void run(const char *command)
{
	assert_int_equal(system(command), 0);
}

static struct end watcher;

static void stop_watching(void)
{
	mroce_context_close(watcher.context);
	run("ip address flush dev eth1 to 198.18.1.99 && ip link set eth1 mtu 4200");
	assert_ok(mroce_port_enable(client.context, "eth1"));
	mend_links();
}

static void watch_ports(void)
{
	assert_ok(mroce_context_open(MROCE_OPTIONS(mroce_context_options,
						   .socket_path = client.socket,
						   .flags = MROCE_CONTEXT_PORT_EVENTS),
				     &watcher.context));
	undo_later(stop_watching);
}

/* Returns what port 1 is like after its next event. */
static struct mroce_port_info await_change(void)
{
	struct mroce_event event = {.size = sizeof(event)};

	do {
		assert_returns(mroce_event_wait(watcher.context, &event, PATIENCE_MS), 1);
		assert_int_equal(event.type, MROCE_EVENT_PORT_CHANGED);
	} while (event.port != 1);
	return query_port(&watcher, 1);
}

static void await_state(enum mroce_port_state state)
{
	while (await_change().state != state)
		continue;
}

TEST_IN(PLANES, port_events__follow_the_state_the_addresses_and_the_mtu)
{
	struct mroce_address added = parse("198.18.1.99");

	watch_ports();
	assert_ok(mroce_port_drain(client.context, "eth1", 0));
	await_state(MROCE_PORT_DRAINED);
	assert_ok(mroce_port_enable(client.context, "eth1"));
	await_state(MROCE_PORT_READY);
	run("ip address add 198.18.1.99/24 dev eth1");
	while (memcmp(&added, await_change().addresses[1].bytes, sizeof(added)) != 0)
		continue;
	run("ip link set eth1 mtu 1500");
	while (await_change().mtu != 1024)
		continue;
	expect_no_event(&client);
}

TEST_IN(PLANES, port_events__do_not_pile_up_unread)
{
	struct mroce_event event = {.size = sizeof(event)};
	uint32_t count = 0;
	uint32_t socket_bytes;

	watch_ports();
	assert_int_equal(getsockopt(mroce_context_fd(watcher.context), SOL_SOCKET, SO_SNDBUF,
				    &socket_bytes, &(socklen_t){sizeof(socket_bytes)}),
			 0);

	uint32_t most = socket_bytes / sizeof(struct mrc_event) + 2;

	for (uint32_t changes = 0; changes <= most; changes += 2) {
		assert_ok(mroce_port_drain(client.context, "eth1", MROCE_DRAIN_FORCE));
		assert_ok(mroce_port_enable(client.context, "eth1"));
	}
	/* A query gives the daemon a turn to send what it has held back. */
	while (query_port(&watcher, 1).port_count &&
	       mroce_event_wait(watcher.context, &event, 0) == 1)
		count++;
	assert_in_range(count, 1, most);
}

static void enable_first_port(void)
{
	assert_ok(mroce_port_enable(server.context, "eth0"));
}

/* The server reports its port 0 as drained, which is not what the first path leads to. */
TEST_IN(PLANES, paths__are_exactly_those_given_whatever_the_peer_reports)
{
	undo_later(enable_first_port);
	renew_qps();
	assert_ok(mroce_qp_attach(server.qp, "198.18.2.1", mroce_qp_number(client.qp), NULL));
	assert_ok(mroce_port_drain(server.context, "eth0", MROCE_DRAIN_FORCE));
	assert_ok(attach_client(
		PATHS(path(2, "198.18.2.1", "198.18.2.2"), path(1, "198.18.1.1", "198.18.1.2"))));
	await_pairs(&client, "- in use+,- in use+,", write_some);
	exercise_all();
	await_pairs(&client, "- in use+,- in use+,", write_some);
}

TEST_IN(PLANES, paths__keep_one_whose_link_is_down)
{
	struct mroce_path down = path(1, "198.18.1.1", "198.18.1.2");

	watch_ports();
	set_links("--link a.1 --state down");
	await_state(MROCE_PORT_DOWN);
	renew_qps();
	assert_ok(try_attach(&server, NULL));
	assert_returns(attach_client(PATHS(down)), -ENETDOWN);
	assert_ok(attach_client(PATHS(down, path(0, "198.18.0.1", "198.18.0.2"))));
	await_pairs(&client, "- local port not ready,- in use+,", write_some);
	mend_links();
	await_pairs(&client, "- in use+,- in use+,", write_some);
}
