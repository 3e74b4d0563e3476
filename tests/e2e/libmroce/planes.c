/* QPs between hosts with three planes. The fixture's TCP connection is on the first. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "daemon/handshake.h"
#include "exercise.h"
#include "planes.h"
#include "tag_pair.h"

#define PORTS(...)                                                                       \
	MROCE_OPTIONS(mroce_attach_options, .peer_ports = (const char *[]){__VA_ARGS__}, \
		      .peer_port_count = sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

void set_links(const char *settings)
{
	char command[1024];

	snprintf(command, sizeof(command), "%s %s", getenv("LAB_SET"), settings);
	assert_int_equal(system(command), 0);
}

void mend_links(void)
{
	set_links("--state up");
}

static char port_digit(const json_t *port)
{
	return json_is_integer(port) ? (char)('0' + json_integer_value(port)) : '-';
}

const char *pairs_of(const struct end *end)
{
	static char text[512];
	json_t *stats = read_stats(end);
	const json_t *pair;
	size_t length = 0;
	size_t i;

	json_array_foreach(json_object_get(own_qp(stats, end), "pairs"), i, pair)
		length += (size_t)snprintf(
			text + length, sizeof(text) - length, "%c %s%s,",
			port_digit(json_object_get(pair, "peer_port")),
			json_string_value(json_object_get(pair, "state")),
			json_integer_value(json_object_get(pair, "packets_sent")) ? "+" : "");
	json_decref(stats);
	return text;
}

void await_pairs(const struct end *end, const char *expected, void (*meanwhile)(void))
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	while (strcmp(pairs_of(end), expected) != 0 && clock_now() < deadline)
		meanwhile();
	assert_string_equal(pairs_of(end), expected);
}

void write_some(void)
{
	exercise(MROCE_OP_WRITE, REGION_BYTES / 4);
}

static void silence_first_plane(void)
{
	await_pairs(&client, "0 in use+,1 in use+,2 in use+,", write_some);
	undo_later(mend_links);
	set_links("--link plane0 --state silent");
}

TEST_IN(PLANES, close__is_told_though_its_plane_is_silent)
{
	silence_first_plane();
	exercise_all();
	assert_ok(mroce_qp_disconnect(server.qp));
	expect_event(&client, MROCE_EVENT_DISCONNECTED);
}

/* Neither failure sends a packet, so only the daemons' connection can tell of them. */
TEST_IN(PLANES, tags__fail_at_both_ends_at_once_while_the_plane_is_silent)
{
	struct tag_pair first = new_tag_pair(1);
	struct tag_pair second = new_tag_pair(2);
	struct mroce_send_request bad = request_for(1, MROCE_OP_WRITE, 0, 1);

	silence_first_plane();
	bad.buffer.key ^= 1;
	post_on(first.client, bad);
	post_on(second.server, bad);
	expect_on(&client, 1, 1, MROCE_STATUS_LOCAL_PROTECTION);
	expect_on(&server, 2, 1, MROCE_STATUS_LOCAL_PROTECTION);
	assert_int_equal(expect_event(&client, MROCE_EVENT_TAG_ERROR).tag, 1);
	assert_int_equal(expect_event(&server, MROCE_EVENT_TAG_ERROR).tag, 2);
	assert_int_equal(expect_event(&client, MROCE_EVENT_TAG_ERROR).tag, 2);
	assert_int_equal(expect_event(&server, MROCE_EVENT_TAG_ERROR).tag, 1);
	expect_working_connection();
	assert_ok(mroce_qp_disconnect(client.qp));
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
}

static void enable_ports(void)
{
	mend_links();
	assert_ok(mroce_port_enable(server.context, "eth1"));
}

static void await_port_failure(const struct end *end, size_t port)
{
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	for (bool has_failed = false; !has_failed; usleep(10000)) {
		json_t *stats = read_stats(end);

		has_failed = json_object_get(
			json_array_get(json_object_get(stats, "interfaces"), port), "failure");
		json_decref(stats);
		assert_true(clock_now() < deadline);
	}
}

/* By any program on the client's host. */
static uint64_t failed_dials(void)
{
	FILE *output = popen("awk '/^Tcp: [0-9]/ { print $8 }' /proc/net/snmp", "r");
	char count[32];

	assert_non_null(fgets(count, sizeof(count), output));
	pclose(output);
	return strtoull(count, NULL, 10);
}

/* A port that has lost its XDP program does not listen, and so refuses. */
TEST_IN(PLANES, close__is_told_though_one_pair_refuses_while_the_others_are_dead)
{
	await_pairs(&client, "0 in use+,1 in use+,2 in use+,", write_some);
	undo_later(enable_ports);
	assert_int_equal(system("$ON_SERVER ip link set eth1 xdp off"), 0);
	await_port_failure(&server, 1);
	set_links("--link a.0 --state down --link a.2 --state down");

	uint64_t before = failed_dials();
	uint64_t deadline = clock_deadline(PATIENCE_MS);

	assert_ok(mroce_qp_disconnect(client.qp));
	while (failed_dials() < before + 2 && clock_now() < deadline)
		usleep(10000);
	assert_true(failed_dials() >= before + 2);
	mend_links();
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
}

TEST_IN(PLANES, attach__spreads_over_the_ports_that_it_is_given)
{
	renew_qps();
	assert_ok(mroce_qp_attach(server.qp, client.address, mroce_qp_number(client.qp), NULL));
	assert_ok(mroce_qp_attach(client.qp, "198.18.2.2", mroce_qp_number(server.qp),
				  PORTS("198.18.0.2", NULL, "198.18.2.2")));
	await_pairs(&client, "2 in use+,0 in use+,", write_some);
	exercise_all();
	assert_string_equal(pairs_of(&server), "0 in use+,");
}

TEST(attach__refuses_bad_ports)
{
	struct mroce_attach_options *too_many = PORTS(server.address);

	too_many->peer_port_count = MROCE_MAX_PORTS + 1;
	renew_qps();
	assert_returns(mroce_qp_attach(client.qp, server.address, 2, too_many), -EINVAL);
	assert_returns(mroce_qp_attach(client.qp, server.address, 2,
				       MROCE_OPTIONS(mroce_attach_options, .peer_port_count = 1)),
		       -EINVAL);
	assert_returns(mroce_qp_attach(client.qp, server.address, 2, PORTS(silent_address)),
		       -EINVAL);
	assert_contains(mroce_error_message(), "not among peer_ports");
	assert_returns(
		mroce_qp_attach(client.qp, server.address, 2, PORTS(server.address, "2001:db8::2")),
		-ENETUNREACH);
	assert_int_equal(query(&client).state, MROCE_QP_NEW);
}

/* The test plays the client's daemon. */

static int dial_server(void)
{
	struct sockaddr_in peer = {AF_INET, htons(MRC_UDP_PORT),
				   .sin_addr.s_addr = inet_addr(server.address)};
	struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&peer, sizeof(peer)), 0);
	return fd;
}

static void say(int fd, struct handshake message)
{
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(&message, bytes);
	assert_int_equal(write(fd, bytes, sizeof(bytes)), sizeof(bytes));
}

static struct handshake hear(int fd, enum handshake_type type)
{
	uint8_t bytes[HANDSHAKE_BYTES];
	struct handshake message;

	assert_int_equal(recv(fd, bytes, sizeof(bytes), MSG_WAITALL), sizeof(bytes));
	assert_int_equal(handshake_decode(&message, bytes), 0);
	assert_int_equal(message.type, type);
	return message;
}

/* Connects the server's new QP, and returns the ACCEPT. */
static struct handshake claim_ports(int fd, const char *const *addresses, uint32_t count)
{
	struct handshake ports = {.type = HANDSHAKE_PORTS, .ports.count = count};

	for (uint32_t i = 0; i < count; i++) {
		in_addr_t address = inet_addr(addresses[i]);

		ports.ports.addresses[i] = address_from_bytes(&address, sizeof(address));
	}
	renew_qps();
	say(fd, ports);
	assert_int_equal(hear(fd, HANDSHAKE_PORTS).ports.count, 3);
	say(fd, (struct handshake){.type = HANDSHAKE_REQUEST,
				   .port = mroce_listener_port(listener),
				   .terms = {1, MTU, MRC_MAX_FLOWS, 1, 1, 0, 0, false}});
	assert_ok(mroce_qp_accept(
		server.qp, expect_event(&server, MROCE_EVENT_CONNECT_REQUEST).request, NULL));
	say(fd, (struct handshake){.type = HANDSHAKE_READY, .sequence = 1});
	return hear(fd, HANDSHAKE_ACCEPT);
}

static void take_leave(int fd)
{
	say(fd, (struct handshake){.type = HANDSHAKE_CLOSE, .sequence = 2});
	hear(fd, HANDSHAKE_CLOSED);
	expect_event(&server, MROCE_EVENT_DISCONNECTED);
	close(fd);
}

static void rest(void)
{
	usleep(1000);
}

/* A daemon answers at 198.18.1.1, and has a QP that uses it, but not the QP that is claimed. */
TEST_IN(PLANES, ports__that_a_peer_names_get_no_data_unless_they_have_its_qp)
{
	static const char *const claims[] = {"198.18.0.1",  "198.18.1.1",     "198.18.2.255",
					     "198.18.2.2",  "224.0.0.1",      "127.0.0.1",
					     "203.0.113.1", "255.255.255.255"};
	struct mroce_send_request request = {.opcode = MROCE_OP_SEND};
	uint64_t echoes;
	struct mroce_ping_reply reply = {.size = sizeof(reply)};
	int fd = dial_server();

	await_pairs(&client, "0 in use+,1 in use+,2 in use+,", write_some);
	claim_ports(fd, claims, ARRAY_LENGTH(claims));
	assert_ok(mroce_ping(server.context, claims[1], NULL, &reply));
	echoes = counter(&client, "echoes_answered");
	request.buffer = mroce_mr_buffer(server.mr, 0, REGION_BYTES);
	assert_returns(mroce_qp_post_send(server.qp, &request, 1), 1);
	await_counter(&client, "echoes_answered", echoes, 2);
	await_pairs(&server, "0 in use+,1 unproved,", rest);
	take_leave(fd);
	expect_completion(&server, 0, MROCE_STATUS_FLUSHED);
}

TEST_IN(PLANES, resume__takes_the_token)
{
	struct handshake resume = {.type = HANDSHAKE_RESUME};
	int fds[] = {dial_server(), dial_server(), dial_server()};
	struct handshake accept = claim_ports(fds[0], &client.address, 1);

	memcpy(resume.token, accept.token, sizeof(resume.token));
	resume.token[HANDSHAKE_TOKEN_BYTES - 1] ^= 1;
	say(fds[1], resume);
	hear(fds[1], HANDSHAKE_REJECT);
	resume.token[HANDSHAKE_TOKEN_BYTES - 1] ^= 1;
	say(fds[2], resume);
	hear(fds[2], HANDSHAKE_RESUME);
	/* Had the server heard this twice, it would have hung up. */
	say(fds[2], (struct handshake){.type = HANDSHAKE_READY, .sequence = 1});
	take_leave(fds[2]);
	close(fds[0]);
	close(fds[1]);
}
