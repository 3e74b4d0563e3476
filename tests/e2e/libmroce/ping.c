/* Echoes. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "fixture.h"
#include "tag_pair.h"

#define ASKING(...) \
	((struct mroce_ping_options){.size = sizeof(struct mroce_ping_options), __VA_ARGS__})

static struct mroce_ping_reply reply;

static int try_ping(const char *host, struct mroce_ping_options options)
{
	reply = (struct mroce_ping_reply){.size = sizeof(reply)};
	return mroce_ping(client.context, host, &options, &reply);
}

static uint32_t state_of(const char *host, uint32_t tag, uint32_t flow)
{
	assert_ok(try_ping(host, ASKING(.timeout_ms = PATIENCE_MS,
					.qp_number = mroce_qp_number(server.qp),
					.source_qp_number = mroce_qp_number(client.qp), .tag = tag,
					.flow = flow)));
	return reply.state;
}

static void echoes(const char *host, uint32_t length)
{
	assert_ok(try_ping(host, ASKING(.timeout_ms = PATIENCE_MS, .payload_length = length)));
	assert_int_equal(reply.state, MROCE_PING_UNKNOWN_QP);
	assert_int_equal(reply.payload_length, length);
	assert_in_range(reply.rtt_ns, 1, PATIENCE_MS * MILLISECOND);
	assert_string_equal(reply.peer, host);
}

TEST(ping__needs_no_qp)
{
	uint64_t answered = counter(&server, "echoes_answered");

	echoes(server.address, 0);
	echoes(server.address, 4);
	echoes(server.address, MTU);
	assert_int_equal(counter(&server, "echoes_answered"), answered + 3);
}

TEST(ping__reaches_its_own_daemon)
{
	echoes(client.address, 64);
}

TEST_IN(EQUIPPED, ping__carries_the_largest_payload)
{
	echoes(server.address, MROCE_MAX_PING_PAYLOAD);
}

TEST(ping__finds_a_connection_in_order)
{
	assert_int_equal(state_of(server.address, 0, 0), MROCE_PING_OK);
	assert_int_equal(reply.flows, 64);
	expect_working_connection();
}

TEST(ping__finds_an_unknown_tag)
{
	assert_int_equal(state_of(server.address, 5, 0), MROCE_PING_UNKNOWN_TAG);
	new_tag(&server, 5, TAG());
	assert_int_equal(state_of(server.address, 5, 0), MROCE_PING_OK);
}

TEST(ping__finds_an_unknown_flow)
{
	assert_int_equal(state_of(server.address, 0, 64), MROCE_PING_UNKNOWN_FLOW);
}

TEST(ping__finds_that_a_qp_has_gone)
{
	struct mroce_ping_options options =
		ASKING(.timeout_ms = PATIENCE_MS, .qp_number = mroce_qp_number(server.qp),
		       .source_qp_number = mroce_qp_number(client.qp));

	assert_ok(mroce_qp_destroy(server.qp));
	assert_ok(try_ping(server.address, options));
	assert_int_equal(reply.state, MROCE_PING_UNKNOWN_QP);
}

TEST(ping__finds_a_qp_connected_to_another_host)
{
	renew_qp(&server, QP());
	assert_ok(mroce_qp_attach(server.qp, silent_address, mroce_qp_number(client.qp), NULL));
	assert_int_equal(state_of(server.address, 0, 0), MROCE_PING_WRONG_SOURCE);
}

TEST_IN(EQUIPPED, ping__finds_a_flow_on_another_address)
{
	assert_int_equal(state_of(getenv("SERVER_ALIAS"), 0, 0), MROCE_PING_WRONG_DESTINATION);
}

TEST(ping__times_out)
{
	assert_returns(try_ping(silent_address, ASKING(.timeout_ms = 30)), -ETIMEDOUT);
	assert_string_equal(reply.peer, silent_address);
	echoes(server.address, 0);
}

static void ignore(int signal_number UNUSED)
{
}

TEST(ping__ends_on_a_signal)
{
	const struct itimerval often = {{.tv_usec = 5000}, {.tv_usec = 5000}};

	signal(SIGALRM, ignore);
	setitimer(ITIMER_REAL, &often, NULL);

	int result = try_ping(silent_address, ASKING(.timeout_ms = PATIENCE_MS));

	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	assert_returns(result, -EINTR);
	echoes(server.address, 0);
}

TEST(ping__refuses_bad_arguments)
{
	assert_returns(try_ping(server.address, ASKING(.payload_length = 3)), -EINVAL);
	assert_returns(try_ping(server.address, ASKING(.tag = MROCE_MAX_TAGS)), -EINVAL);
	assert_returns(try_ping(server.address, ASKING(.flow = 4096)), -EINVAL);
	assert_returns(try_ping(server.address, ASKING(.payload_length = MROCE_MAX_PING_PAYLOAD)),
		       -EMSGSIZE);
	assert_returns(try_ping("203.0.113.1", ASKING()), -ENETUNREACH);
	assert_returns(try_ping(NULL, ASKING()), -ENXIO);
}
