/* Connecting with MROCE_CONNECT_NO_WAIT. */
#include <poll.h>

#include "abi/control.h"
#include "base/address.h"
#include "base/clock.h"
#include "fixture.h"

#define NO_WAIT(...) \
	MROCE_OPTIONS(mroce_connect_options, .flags = MROCE_CONNECT_NO_WAIT, __VA_ARGS__)
#define SAYING(text) \
	MROCE_OPTIONS(mroce_connect_options, .private_data = (text), .private_length = sizeof(text))

static int begin(const struct mroce_connect_options *options)
{
	return mroce_qp_connect(client.qp, server.address, mroce_listener_port(listener), options,
				NULL);
}

static uint64_t next_request(void)
{
	return expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request;
}

static void expect_address(const struct mroce_address *address, const char *text)
{
	struct mrc_address own = mrc_address_from_api(address);

	assert_string_equal(address_format(&own).text, text);
}

static struct mroce_event expect_failure(int error, uint32_t flags)
{
	struct mroce_event event = expect_event(&client, MROCE_EVENT_CONNECT_FAILED);

	assert_int_equal(event.error, error);
	assert_int_equal(event.flags, flags);
	assert_int_equal(query(&client).state, MROCE_QP_NEW);
	return event;
}

static void expect_success(void)
{
	assert_ok(begin(NO_WAIT()));
	assert_ok(mroce_qp_accept(server.qp, next_request(), NULL));
	expect_event(&client, MROCE_EVENT_CONNECTED);
	expect_working_connection();
}

TEST(no_wait__connects_and_tells_the_path_and_private_data)
{
	renew_qps();
	assert_ok(begin(NO_WAIT(.private_data = "may I", .private_length = 6)));
	assert_int_equal(query(&client).state, MROCE_QP_CONNECTING);
	assert_returns(begin(NO_WAIT()), -EISCONN);

	struct mroce_event event = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);

	assert_string_equal((char *)event.private_data.bytes, "may I");
	expect_no_event(&client);
	assert_ok(mroce_qp_accept(server.qp, event.request, SAYING("yes")));
	event = expect_event(&client, MROCE_EVENT_CONNECTED);
	assert_int_equal(event.error, 0);
	assert_int_equal(event.private_data.length, 4);
	assert_string_equal((char *)event.private_data.bytes, "yes");
	assert_string_equal(event.peer, server.address);
	expect_address(&event.path.local, client.address);
	expect_address(&event.path.peer, server.address);
	expect_working_connection();
}

TEST(no_wait__is_rejected_with_private_data)
{
	renew_qps();
	assert_ok(begin(NO_WAIT()));
	assert_ok(mroce_request_reject(server.context, next_request(), SAYING("no")));

	struct mroce_event event =
		expect_failure(-ECONNREFUSED, MROCE_EVENT_WAS_ANSWERED | MROCE_EVENT_WAS_REJECTED);

	assert_string_equal((char *)event.private_data.bytes, "no");
	expect_success();
}

TEST(no_wait__finds_no_listener)
{
	renew_qps();
	assert_ok(mroce_qp_connect(client.qp, server.address, 1, NO_WAIT(), NULL));

	struct mroce_event event = expect_failure(-ECONNREFUSED, MROCE_EVENT_WAS_ANSWERED);

	assert_contains(event.message, "nothing listens on port 1 ");
	expect_success();
}

TEST(no_wait__times_out)
{
	renew_qps();
	assert_ok(mroce_qp_connect(client.qp, silent_address, 1, NO_WAIT(.timeout_ms = 20), NULL));

	struct mroce_event event = expect_event(&client, MROCE_EVENT_CONNECT_FAILED);

	/* The kernel may have been asking for that neighbour since an earlier test. */
	assert_true(event.error == -ETIMEDOUT || event.error == -EHOSTUNREACH);
	assert_int_equal(event.flags, 0);
	assert_string_equal(event.peer, silent_address);
	expect_success();
}

TEST(no_wait__fails_at_once_and_with_no_event_if_it_cannot_begin)
{
	renew_qps();
	assert_returns(mroce_qp_connect(client.qp, "203.0.113.1", 1, NO_WAIT(), NULL),
		       -ENETUNREACH);
	assert_returns(begin(MROCE_OPTIONS(mroce_connect_options, .flags = 1ull << 32)), -EINVAL);
	assert_returns(mroce_qp_accept(server.qp, 1, NO_WAIT()), -EINVAL);
	assert_returns(mroce_request_reject(server.context, 1, NO_WAIT()), -EINVAL);
	expect_no_event(&client);
	expect_success();
}

TEST(no_wait__tells_of_the_connection_before_its_end)
{
	renew_qps();
	assert_ok(begin(NO_WAIT()));
	assert_ok(mroce_qp_accept(server.qp, next_request(), NULL));
	assert_ok(mroce_qp_disconnect(server.qp));
	expect_event(&client, MROCE_EVENT_CONNECTED);
	expect_event(&client, MROCE_EVENT_DISCONNECTED);
}

TEST(no_wait__leaves_no_event_to_a_qp_that_is_reset_or_destroyed)
{
	struct pollfd event = {.fd = mroce_context_fd(client.context), .events = POLLIN};

	renew_qps();
	assert_ok(mroce_qp_connect(client.qp, server.address, 1, NO_WAIT(), NULL));
	assert_int_equal(poll(&event, 1, PATIENCE_MS), 1);
	assert_ok(mroce_qp_reset(client.qp, 0));
	expect_no_event(&client);
	expect_success();

	renew_qps();
	assert_ok(begin(NO_WAIT()));
	next_request();
	assert_ok(mroce_qp_destroy(client.qp));
	expect_no_event(&client);
}

TEST(no_wait__cannot_pile_up_events_that_nobody_reads)
{
	uint16_t closed_port = mroce_listener_port(listener);
	int result = 0;

	renew_qps();
	assert_ok(mroce_listener_destroy(listener));
	for (uint32_t attempts = 0; !result; attempts++) {
		assert_in_range(attempts, 0, 10000);
		result = mroce_qp_connect(client.qp, server.address, closed_port, NO_WAIT(), NULL);
		for (uint64_t deadline = clock_deadline(PATIENCE_MS);
		     query(&client).state != MROCE_QP_NEW;)
			assert_true(clock_now() < deadline);
	}
	assert_returns(result, -EBUSY);
}
