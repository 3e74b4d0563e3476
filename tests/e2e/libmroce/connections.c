/* Making connections, and ending them. */
#include <poll.h>

#include <netdb.h>
#include <unistd.h>

#include "daemon/handshake.h"
#include "fixture.h"

#define DEFAULTS ((struct mroce_connect_options){0})

static struct mroce_connect_options saying(const void *bytes, uint32_t length)
{
	return (struct mroce_connect_options){.size = sizeof(struct mroce_connect_options),
					      .private_data = bytes,
					      .private_length = length};
}

static int connect_to(uint16_t port)
{
	return mroce_qp_connect(client.qp, server.address, port, NULL, NULL);
}

static uint64_t next_request(void)
{
	return expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request;
}

static void expect_qps_as_new(void)
{
	assert_int_equal(query(&client).state, MROCE_QP_NEW);
	connect_qps();
	expect_working_connection();
}

TEST(connect__carries_private_data_both_ways)
{
	struct mroce_connect_options reply = saying("yes", 3);
	struct mroce_private_data answer;

	renew_qps();

	struct dial *dial = dial_start(listener, saying(client.bytes, MROCE_MAX_PRIVATE_DATA));
	struct mroce_event event = expect_event(&server, MROCE_EVENT_CONNECT_REQUEST);

	assert_int_equal(query(&client).state, MROCE_QP_CONNECTING);
	assert_ok(mroce_qp_accept(server.qp, event.request, &reply));
	assert_int_equal(dial_finish(dial, &answer), 0);
	assert_ptr_equal(event.listener, listener);
	assert_ptr_equal(event.user, &listener);
	assert_string_equal(event.peer, client.address);
	assert_int_equal(event.private_data.length, MROCE_MAX_PRIVATE_DATA);
	assert_memory_equal(event.private_data.bytes, client.bytes, MROCE_MAX_PRIVATE_DATA);
	assert_int_equal(answer.length, 3);
	assert_memory_equal(answer.bytes, "yes", 3);
}

TEST(connect__agrees_on_the_smaller_mtu)
{
	renew_qp(&client, (struct mroce_qp_options){.flows = 64});
	renew_qp(&server, (struct mroce_qp_options){.flows = 1, .max_mtu = 2048});
	connect_qps();
	post(request_for(1, MROCE_OP_WRITE, 0, REGION_BYTES));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(0, REGION_BYTES);

	struct mroce_qp_info info = query(&client);

	assert_int_equal(info.state, MROCE_QP_CONNECTED);
	assert_int_equal(info.peer_number, mroce_qp_number(server.qp));
	assert_int_equal(info.mtu, 2048);
	assert_int_equal(info.flows, 64);
	assert_int_equal(info.max_message, 65536 * 2048);
	assert_int_equal(info.packets_sent - info.retransmits, REGION_BYTES / 2048);
	assert_int_equal(query(&server).mtu, 2048);
	assert_int_equal(query(&server).flows, 1);
}

TEST(accept__lets_work_be_posted_at_once)
{
	struct mroce_send_request greeting = {.id = 1};

	renew_qps();
	post_receive(&client, 2, 0, 0);

	struct dial *dial = dial_start(listener, DEFAULTS);

	assert_ok(mroce_qp_accept(server.qp, next_request(), NULL));
	assert_returns(mroce_qp_post_send(server.qp, &greeting, 1), 1);
	assert_int_equal(dial_finish(dial, NULL), 0);
	expect_completion(&server, 1, MROCE_STATUS_SUCCESS);
	expect_completion(&client, 2, MROCE_STATUS_SUCCESS);
}

TEST(connect__is_rejected_with_private_data)
{
	struct mroce_connect_options reply = saying("no", 2);
	struct mroce_private_data answer;

	renew_qps();

	struct dial *dial = dial_start(listener, DEFAULTS);
	uint64_t request = next_request();

	assert_ok(mroce_request_reject(server.context, request, &reply));
	assert_int_equal(dial_finish(dial, &answer), -ECONNREFUSED);
	assert_int_equal(answer.length, 2);
	assert_memory_equal(answer.bytes, "no", 2);
	assert_returns(mroce_request_reject(server.context, request, NULL), -ECONNABORTED);
	assert_returns(mroce_qp_accept(server.qp, request, NULL), -ECONNABORTED);
	expect_qps_as_new();
}

TEST(connect__finds_no_listener)
{
	renew_qps();
	assert_returns(connect_to(1), -ECONNREFUSED);
	assert_contains(mroce_error_message(), "nothing listens on port 1 ");
	expect_qps_as_new();
}

TEST(connect__times_out)
{
	struct mroce_listener *deaf;
	struct mroce_context *other = open_context(&server);

	renew_qps();
	assert_ok(mroce_listener_create(other, 0, NULL, &deaf));
	assert_returns(mroce_qp_connect(client.qp, server.address, mroce_listener_port(deaf),
					MROCE_OPTIONS(mroce_connect_options, .timeout_ms = 50),
					NULL),
		       -ETIMEDOUT);
	expect_qps_as_new();
	mroce_context_close(other);
}

/* Stands for a daemon that is stopped after its request. Its QP is unknown, so data draws HRNRs. */
TEST(accept__sends_though_the_peer_never_says_ready)
{
	struct handshake request = {.type = HANDSHAKE_REQUEST,
				    .port = mroce_listener_port(listener),
				    .terms = {.number = 1,
					      .mtu = MTU,
					      .rx_flows = 1,
					      .message_window = 1,
					      .served_reads = 1}};
	uint64_t before = statistic(&server, "counters", "hrnrs_received");
	uint8_t bytes[HANDSHAKE_BYTES];
	struct addrinfo *peer;

	assert_int_equal(getaddrinfo(server.address, "2766", NULL, &peer), 0);

	int fd = socket(peer->ai_family, SOCK_STREAM, 0);

	assert_int_equal(connect(fd, peer->ai_addr, peer->ai_addrlen), 0);
	freeaddrinfo(peer);
	handshake_encode(&(struct handshake){.type = HANDSHAKE_PORTS, .ports.count = 1}, bytes);
	assert_int_equal(write(fd, bytes, sizeof(bytes)), sizeof(bytes));
	handshake_encode(&request, bytes);
	assert_int_equal(write(fd, bytes, sizeof(bytes)), sizeof(bytes));
	renew_qps();
	assert_ok(mroce_qp_accept(server.qp, next_request(), NULL));
	assert_returns(mroce_qp_post_send(server.qp, &(struct mroce_send_request){.id = 7}, 1), 1);
	await_statistic(&server, "counters", "hrnrs_received", before + 1, UINT64_MAX);
	close(fd);
	expect_completion(&server, 7, MROCE_STATUS_FLUSHED);
	expect_event(&server, MROCE_EVENT_PEER_LOST);
}

/* The second connection shows that the server's daemon has heard of the first one's end. */
TEST(accept__comes_after_the_sender_gave_up)
{
	renew_qps();

	struct dial *dial = dial_start(listener, (struct mroce_connect_options){.timeout_ms = 500});
	uint64_t request = next_request();

	assert_int_equal(dial_finish(dial, NULL), -ETIMEDOUT);
	assert_returns(connect_to(1), -ECONNREFUSED);
	assert_returns(mroce_qp_accept(server.qp, request, NULL), -ECONNABORTED);
	expect_qps_as_new();
}

TEST(connect__refuses_bad_arguments)
{
	struct mroce_connect_options too_long = saying(client.bytes, MROCE_MAX_PRIVATE_DATA + 1);
	struct mroce_connect_options missing = saying(NULL, 1);

	assert_returns(connect_to(1), -EISCONN);
	assert_returns(mroce_qp_accept(server.qp, 1, NULL), -EISCONN);
	renew_qps();
	assert_returns(mroce_qp_connect(client.qp, server.address, 1, &too_long, NULL), -EINVAL);
	assert_returns(mroce_qp_connect(client.qp, server.address, 1, &missing, NULL), -EINVAL);
	assert_returns(mroce_qp_connect(client.qp, "203.0.113.1", 1, NULL, NULL), -ENETUNREACH);
	assert_returns(mroce_qp_disconnect(client.qp), -ENOTCONN);
	expect_qps_as_new();
}

TEST(request__is_only_for_its_listener_to_answer)
{
	struct mroce_context *other = open_context(&server);

	renew_qps();

	struct dial *dial = dial_start(listener, DEFAULTS);
	uint64_t request = next_request();

	assert_returns(mroce_request_reject(other, request, NULL), -ECONNABORTED);
	assert_ok(mroce_qp_accept(server.qp, request, NULL));
	assert_int_equal(dial_finish(dial, NULL), 0);
	mroce_context_close(other);
}

TEST(listener__turns_requests_away_past_its_backlog_and_when_destroyed)
{
	struct mroce_listener *small;

	assert_ok(mroce_listener_create(
		server.context, 7, MROCE_OPTIONS(mroce_listener_options, .backlog = 1), &small));
	renew_qps();

	struct dial *waiting = dial_start(small, DEFAULTS);

	next_request();
	renew_qps();
	assert_returns(connect_to(7), -ECONNREFUSED);
	assert_contains(mroce_error_message(), "too many requests");
	assert_ok(mroce_listener_destroy(small));
	assert_int_equal(dial_finish(waiting, NULL), -ECONNREFUSED);
}

TEST(listener__holds_its_port_until_destroyed)
{
	uint16_t port = mroce_listener_port(listener);
	struct mroce_listener *second;

	assert_returns(mroce_listener_create(server.context, port, NULL, &second), -EADDRINUSE);
	assert_ok(mroce_listener_destroy(listener));
	assert_ok(mroce_listener_create(server.context, port, NULL, &second));
	assert_int_equal(mroce_listener_port(second), port);
}

TEST(disconnect__flushes_both_ends_and_tells_only_the_peer)
{
	post_receive(&client, 1, 0, 0);
	post(request_for(2, MROCE_OP_SEND, 0, 1));
	assert_ok(mroce_qp_disconnect(server.qp));
	assert_string_equal(expect_event(&client, MROCE_EVENT_DISCONNECTED).peer, server.address);

	struct mroce_completion first = next_completion(client.cq);

	assert_int_equal(first.status, MROCE_STATUS_FLUSHED);
	expect_completion(&client, first.id == 1 ? 2 : 1, MROCE_STATUS_FLUSHED);
	assert_int_equal(query(&client).state, MROCE_QP_CLOSED);
	assert_int_equal(query(&server).state, MROCE_QP_CLOSED);
	expect_no_event(&server);
}

/* The answer to a packet that meets the closed QP races the farewell, which goes by TCP. */
TEST(disconnect__is_no_error_for_a_peer_with_work_in_flight)
{
	for (int round = 0; round < 100; round++) {
		post(request_for(1, MROCE_OP_WRITE, 0, round % 2 ? REGION_BYTES : 1));
		post(request_for(2, MROCE_OP_SEND, 0, 1));
		assert_ok(mroce_qp_disconnect(server.qp));
		expect_event(&client, MROCE_EVENT_DISCONNECTED);
		assert_in_range(next_completion(client.cq).status, MROCE_STATUS_SUCCESS,
				MROCE_STATUS_FLUSHED);
		expect_completion(&client, 2, MROCE_STATUS_FLUSHED);
		renew_qps();
		connect_qps();
	}
}

static void flushes_new_work(const struct end *end)
{
	struct mroce_send_request send = {.id = 1};

	assert_returns(mroce_qp_post_send(end->qp, &send, 1), 1);
	expect_completion(end, 1, MROCE_STATUS_FLUSHED);
	post_receive(end, 2, 0, 1);
	expect_completion(end, 2, MROCE_STATUS_FLUSHED);
}

TEST(disconnect__flushes_what_is_posted_afterwards)
{
	post_receive(&client, 3, 0, 1);
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_completion(&client, 3, MROCE_STATUS_FLUSHED);
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	flushes_new_work(&client);
	flushes_new_work(&server);
	assert_returns(connect_to(mroce_listener_port(listener)), -EISCONN);
}

TEST(destroy__disconnects_and_keeps_only_earlier_completions)
{
	uint32_t number = mroce_qp_number(server.qp);

	post_receive(&server, 1, 0, 0);
	post_receive(&server, 2, 0, 0);
	post(request_for(1, MROCE_OP_SEND, 0, 0));
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_ok(mroce_qp_destroy(server.qp));
	expect_event(&client, MROCE_EVENT_DISCONNECTED);
	assert_int_equal(next_completion(server.cq).qp_number, number);
	expect_no_completion(&server);
}

TEST(destroy__drops_the_events_of_the_qp)
{
	struct pollfd event = {.fd = mroce_context_fd(server.context), .events = POLLIN};

	assert_ok(mroce_qp_disconnect(client.qp));
	assert_int_equal(poll(&event, 1, PATIENCE_MS), 1);
	assert_ok(mroce_qp_destroy(server.qp));
	expect_no_event(&server);
}

TEST(close__of_a_context_disconnects_its_qps)
{
	post_receive(&server, 1, 0, 0);
	mroce_context_close(client.context);
	client.context = NULL;
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	expect_completion(&server, 1, MROCE_STATUS_FLUSHED);
}

/* The server closes as soon as it has the message, racing the acknowledgment with its farewell. */
TEST(connections__come_and_go_by_the_hundred)
{
	uint64_t memory = statistic(&server, "in_use", "memory_bytes");

	for (uint64_t id = 0; id < 300; id++) {
		post_receive(&server, id, id, 1);
		post(request_for(id, MROCE_OP_SEND, id, 1));
		expect_completion(&server, id, MROCE_STATUS_SUCCESS);
		assert_ok(mroce_qp_destroy(server.qp));
		expect_completion(&client, id, MROCE_STATUS_SUCCESS);
		expect_event(&client, MROCE_EVENT_DISCONNECTED);
		assert_ok(mroce_qp_destroy(client.qp));
		renew_qps();
		connect_qps();
	}
	assert_arrived(0, 300);
	assert_int_equal(statistic(&server, "in_use", "memory_bytes"), memory);
}

/* Far more than the event socket holds, so the daemon has to keep the rest. */
TEST(events__wait_for_a_client_that_is_slow_to_read_them)
{
	enum {
		COUNT = 400
	};
	struct mroce_event event = {.size = sizeof(event)};

	for (int i = 1; i < COUNT; i++) {
		renew_qps();
		connect_qps();
	}
	mroce_context_close(client.context);
	client.context = open_context(&client);
	await_statistic(&client, "in_use", "qps", 0, 0);
	for (int i = 0; i < COUNT; i++) {
		assert_returns(mroce_event_wait(server.context, &event, PATIENCE_MS), 1);
		assert_int_equal(event.type, MROCE_EVENT_DISCONNECTED);
	}
	expect_no_event(&server);
}
