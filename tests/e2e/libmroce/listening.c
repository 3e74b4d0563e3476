/* Listeners' addresses, withdrawn requests, sources and confirmation. */
#include "abi/control.h"
#include "base/address.h"
#include "fixture.h"

static struct mroce_address ip(const char *text)
{
	struct addrinfo *list;

	assert_int_equal(getaddrinfo(text, NULL, NULL, &list), 0);

	struct mrc_address address = address_from_socket(list->ai_addr);

	freeaddrinfo(list);
	return mrc_address_to_api(&address);
}

static int listen_at(const char *text, uint16_t port, uint64_t flags, struct mroce_listener **made)
{
	struct mroce_address address = ip(text);

	return mroce_listener_create(
		server.context, port,
		MROCE_OPTIONS(mroce_listener_options, .address = &address, .flags = flags), made);
}

static int begin(const struct mroce_listener *to, uint64_t flags, const struct mroce_path *source)
{
	return mroce_qp_connect(client.qp, server.address, mroce_listener_port(to),
				MROCE_OPTIONS(mroce_connect_options,
					      .flags = MROCE_CONNECT_NO_WAIT | flags,
					      .source = source),
				NULL);
}

TEST(listener__shares_its_port_with_those_of_other_addresses)
{
	struct mroce_listener *own, *other;

	assert_ok(listen_at(server.address, 0, 0, &own));

	uint16_t port = mroce_listener_port(own);

	assert_returns(listen_at(server.address, port, MROCE_LISTENER_OVERLAP, &other),
		       -EADDRINUSE);
	assert_returns(listen_at("0.0.0.0", port, 0, &other), -EADDRINUSE);
	assert_returns(mroce_listener_create(server.context, port, NULL, &other), -EADDRINUSE);
	assert_returns(listen_at(client.address, port, 0, &other), -EADDRNOTAVAIL);
	assert_returns(listen_at("::", port, 1 << 9, &other), -EINVAL);
	assert_ok(listen_at("::", port, 0, &other));
	assert_ok(listen_at("127.0.0.1", port, 0, &other));
	renew_qps();
	assert_ok(begin(own, 0, NULL));
	assert_ptr_equal(expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).listener, own);
}

TEST(listener__hears_of_a_withdrawal_only_if_it_asks)
{
	struct mroce_listener *curious;

	assert_ok(listen_at(server.address, 0, MROCE_LISTENER_WITHDRAWALS, &curious));
	renew_qps();
	assert_ok(begin(listener, 0, NULL));
	expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);
	assert_ok(mroce_qp_flush(client.qp));
	renew_qps();
	assert_ok(begin(curious, 0, NULL));

	uint64_t request = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request;

	assert_ok(mroce_qp_flush(client.qp));

	struct mroce_event event = expect_event(&server, MROCE_EVENT_REQUEST_WITHDRAWN);

	assert_int_equal(event.request, request);
	assert_ptr_equal(event.listener, curious);
}

TEST(connect__refuses_a_source_that_it_cannot_use)
{
	renew_qps();
	assert_returns(begin(listener, 0, &(struct mroce_path){.local = ip(server.address)}),
		       -EADDRNOTAVAIL);
	assert_returns(
		begin(listener, 0, &(struct mroce_path){.port = 1, .local = ip(client.address)}),
		-ENODEV);
	assert_returns(begin(listener, 0, &(struct mroce_path){.local = ip("127.0.0.1")}),
		       -ENETUNREACH);
	connect_qps();
}

TEST(confirm__tells_the_peer_once_with_private_data)
{
	renew_qps();
	assert_ok(begin(listener, MROCE_CONNECT_CONFIRM, NULL));

	uint64_t request = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request;

	assert_returns(mroce_qp_confirm(client.qp, NULL), -ENOTCONN);
	assert_ok(mroce_qp_accept(
		server.qp, request,
		MROCE_OPTIONS(mroce_connect_options, .flags = MROCE_CONNECT_CONFIRM)));
	expect_event(&client, MROCE_EVENT_CONNECTED);
	assert_returns(mroce_qp_confirm(server.qp, NULL), -EINVAL);
	assert_ok(mroce_qp_confirm(
		client.qp,
		MROCE_OPTIONS(mroce_connect_options, .private_data = "go", .private_length = 3)));
	assert_string_equal((char *)expect_event(&server, MROCE_EVENT_CONNECTED).private_data.bytes,
			    "go");
	assert_returns(mroce_qp_confirm(client.qp, NULL), -EINVAL);
	expect_working_connection();
}
