/*
 * The handshake target: peers that say anything, in any pieces, to both ends of the daemon's
 * connections, while an application uses them.
 */
#include "daemon/handshake.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/address.h"
#include "daemon/connection.h"
#include "daemon/qp.h"
#include "io/tcp.h"
#include "rig/rig.h"
#include "rig/user.h"

#define PEERS 4
/* The daemon dials the port that it is set to, which would otherwise be its own. */
#define DIALLED_PORT (MRC_UDP_PORT + 1)
/* Those of a message's 16-bit words that can hold what the encoder would never write. */
#define HEADER_WORDS 24
#define BIT(type) (1u << HANDSHAKE_##type)
#define ENDINGS (BIT(TAG_FAILED) | BIT(FAREWELL) | BIT(CLOSE) | BIT(CLOSED))

enum host {
	HOST_OWN,   /* 127.0.0.1 */
	HOST_OTHER, /* 127.0.0.2, which the daemon does not serve */
	HOST_IPV6,
};

/* The far end of one TCP connection. */
struct peer {
	int fd;
	uint32_t expected; /* a bit for each type that the daemon may send next */
	uint8_t next_type; /* what an honest peer would say */
	bool has_dialled;
	uint32_t received;
	uint8_t incoming[HANDSHAKE_BYTES];
	uint8_t heard[HANDSHAKE_BYTES]; /* the daemon's latest whole message */
	uint32_t unsent;
	uint8_t outgoing[HANDSHAKE_BYTES];
};

static struct peer peers[PEERS];
static int listeners[2];
static uint8_t token[HANDSHAKE_TOKEN_BYTES]; /* of the latest ACCEPT */

static struct peer *pick_peer(struct input *body)
{
	return &peers[input_below(body, PEERS)];
}

static union socket_address address_of(enum host host, uint16_t port)
{
	if (host == HOST_IPV6)
		return (union socket_address){
			.v6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
	return (union socket_address){
		.v4 = {AF_INET, htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK + host)}};
}

static void peer_close(struct peer *peer)
{
	if (peer->fd >= 0)
		tcp_reset_on_close(peer->fd);
	close_fd(&peer->fd);
}

static void peer_open(struct peer *peer, int fd, uint32_t expected, uint8_t next_type)
{
	peer_close(peer);
	*peer = (struct peer){.fd = fd, .expected = expected, .next_type = next_type};
	setsockopt(fd, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* Whatever decodes must come out of the encoder the same, but for the bytes that are ignored. */
static void check_round_trip(const uint8_t bytes[HANDSHAKE_BYTES])
{
	uint8_t encoded[HANDSHAKE_BYTES];
	struct handshake first;
	struct handshake second;

	if (handshake_decode(&first, bytes))
		return;
	handshake_encode(&first, encoded);
	for (uint32_t i = 0; i < HANDSHAKE_BYTES; i++)
		CHECK(!(encoded[i] & ~bytes[i]));
	CHECK(!handshake_decode(&second, encoded));
	CHECK(first.type == second.type && first.reason == second.reason);
	CHECK(first.port == second.port && first.terms.marks_sends == second.terms.marks_sends);
	CHECK(!memcmp(&first.terms, &second.terms, offsetof(struct qp_terms, marks_sends)));
	CHECK(!memcmp(&first.private_data, &second.private_data, sizeof(first.private_data)));
	CHECK(first.sequence == second.sequence &&
	      !memcmp(first.token, second.token, sizeof(first.token)));
	CHECK(first.ports.count == second.ports.count &&
	      first.ports.carrier == second.ports.carrier);
	CHECK(!memcmp(first.ports.addresses, second.ports.addresses,
		      sizeof(first.ports.addresses)));
	CHECK(first.farewell_count == second.farewell_count);
	CHECK(!memcmp(first.farewells, second.farewells, sizeof(first.farewells)));
}

static void hear(struct peer *peer)
{
	static const uint32_t successors[HANDSHAKE_CLOSED + 1] = {
		[HANDSHAKE_REQUEST] = BIT(READY),
		[HANDSHAKE_ACCEPT] = ENDINGS,
		[HANDSHAKE_TAG_FAILED] = ENDINGS,
		[HANDSHAKE_READY] = ENDINGS,
		[HANDSHAKE_FAREWELL] = BIT(FAREWELL) | BIT(CLOSE),
		[HANDSHAKE_CLOSE] = BIT(CLOSED),
		[HANDSHAKE_RESUME] = BIT(READY) | ENDINGS,
	};
	struct handshake message;

	CHECK(!handshake_decode(&message, peer->incoming));
	CHECK(message.type <= HANDSHAKE_CLOSED && peer->expected >> message.type & 1);
	if (message.type == HANDSHAKE_PORTS)
		peer->expected = peer->has_dialled ? BIT(ACCEPT) | BIT(REJECT) : BIT(REQUEST);
	else
		peer->expected = successors[message.type];
	if (message.type == HANDSHAKE_ACCEPT)
		memcpy(token, message.token, sizeof(token));
	peer->received = 0;
	memcpy(peer->heard, peer->incoming, HANDSHAKE_BYTES);
}

static void settle(void)
{
	rig_settle();
	for (struct peer *peer = peers; peer < peers + PEERS; peer++) {
		ssize_t length;

		while (peer->fd >= 0 &&
		       (length = recv(peer->fd, peer->incoming + peer->received,
				      HANDSHAKE_BYTES - peer->received, MSG_DONTWAIT)) > 0) {
			peer->received += (uint32_t)length;
			if (peer->received == HANDSHAKE_BYTES)
				hear(peer);
		}
	}
}

static void push(struct peer *peer, uint32_t length)
{
	length = MIN(length, peer->unsent);
	if (length)
		send(peer->fd, peer->outgoing + HANDSHAKE_BYTES - peer->unsent, length,
		     MSG_DONTWAIT | MSG_NOSIGNAL);
	peer->unsent -= length;
}

static void change_word(uint8_t *bytes, struct input *body)
{
	uint8_t *word = bytes + sizeof(uint16_t) * input_below(body, HEADER_WORDS);
	uint64_t value = input_near(body, (uint64_t)(word[0] << 8 | word[1]) + 1);

	word[0] = (uint8_t)(value >> 8);
	word[1] = (uint8_t)value;
}

/* Sends all but `withheld` bytes, after changing the words that the rest of the body says. */
static void say(struct peer *peer, const uint8_t *bytes, uint32_t withheld, struct input *body)
{
	push(peer, HANDSHAKE_BYTES);
	memcpy(peer->outgoing, bytes, HANDSHAKE_BYTES);
	while (input_is_odd(body))
		change_word(peer->outgoing, body);
	check_round_trip(peer->outgoing);
	peer->unsent = HANDSHAKE_BYTES;
	push(peer, HANDSHAKE_BYTES - withheld);
}

static uint32_t pick_withheld(struct input *body)
{
	return input_is_odd(body) ? input_u16(body) % HANDSHAKE_BYTES : 0;
}

static void pick_terms(struct qp_terms *terms, struct input *body)
{
	terms->mtu = (uint16_t)input_near(body, pick_mtu(body));
	terms->rx_flows = (uint16_t)input_near(body, MRC_MAX_FLOWS);
	terms->message_window = (uint16_t)input_near(body, MRC_MESSAGE_WINDOW);
	terms->served_reads = (uint16_t)input_near(body, 2);
	terms->number = (uint32_t)input_near(body, 2);
	terms->marks_sends = input_byte(body) & 1;
}

/* A farewell is mostly about the messages that the daemon's QP has just been given. */
static void pick_farewells(struct handshake *message, struct input *body)
{
	const struct connection *connection;
	uint16_t first_msn = 0;

	LIST_FOREACH(connection, &rig_daemon()->connections, link) {
		if (connection->qp)
			first_msn = connection->qp->terms.first_msn;
	}
	message->farewell_count = input_below(body, 4);
	for (uint32_t i = 0; i < message->farewell_count; i++) {
		struct farewell *farewell = &message->farewells[i];

		farewell->cdmsn = (uint16_t)input_near(body, first_msn);
		farewell->nak =
			(uint8_t)input_near(body, input_byte(body) & 1 ? MRC_NAK_ACCESS : 0);
		farewell->tag = (uint8_t)input_near(body, i);
		farewell->finished_msn = (uint16_t)input_near(body, UINT16_MAX);
	}
}

static void pick_ports(struct port_list *ports, struct input *body)
{
	ports->count = 1 + input_below(body, MRC_MAX_PORTS);
	ports->carrier = (uint8_t)input_below(body, ports->count);
	for (uint32_t i = 0; i < ports->count; i++)
		ports->addresses[i] = pick_port_address(body);
}

/* The first words on a connection: PORTS, or RESUME with the daemon's token. */
static void greet(struct peer *peer, uint8_t type, struct input *body)
{
	struct handshake message = {.type = type};
	uint8_t bytes[HANDSHAKE_BYTES];

	if (input_is_odd(body))
		return;
	if (type == HANDSHAKE_PORTS)
		pick_ports(&message.ports, body);
	else
		memcpy(message.token, token, sizeof(token));
	handshake_encode(&message, bytes);
	say(peer, bytes, 0, body);
}

static void step_say(struct input *body)
{
	struct peer *peer = pick_peer(body);
	uint8_t type = (uint8_t)input_below(body, HANDSHAKE_CLOSED + 2);
	struct handshake message = {.type = type ? type : peer->next_type};
	uint8_t bytes[HANDSHAKE_BYTES];

	message.reason = (uint8_t)input_below(body, REASON_EXITED + 2);
	message.port = (uint16_t)input_near(body, USER_PORT);
	message.private_data.length = input_byte(body);
	pick_terms(&message.terms, body);
	if (handshake_has_farewells(message.type))
		pick_farewells(&message, body);
	if (message.type == HANDSHAKE_PORTS)
		pick_ports(&message.ports, body);
	message.sequence = input_below(body, 4) & UINT16_MAX;
	peer->next_type = message.type == HANDSHAKE_REQUEST ? HANDSHAKE_READY : HANDSHAKE_CLOSE;
	handshake_encode(&message, bytes);
	say(peer, bytes, pick_withheld(body), body);
}

/* A message that is as full as can be, with one word changed. */
static void step_overfill(struct input *body)
{
	struct handshake message = {
		.port = USER_PORT,
		.private_data.length = MROCE_MAX_PRIVATE_DATA,
		.farewell_count = HANDSHAKE_MAX_FAREWELLS,
		.ports.count = MRC_MAX_PORTS,
	};
	struct peer *peer = pick_peer(body);
	uint8_t bytes[HANDSHAKE_BYTES];

	message.type = (uint8_t)(HANDSHAKE_REQUEST + input_below(body, HANDSHAKE_CLOSED));
	pick_terms(&message.terms, &(struct input){body->bytes, 0});
	handshake_encode(&message, bytes);
	change_word(bytes, body);
	say(peer, bytes, 0, body);
}

/* Passes on what the daemon said to another peer, which can join two of its own QPs. */
static void step_relay(struct input *body)
{
	const struct peer *from = pick_peer(body);
	struct peer *to = pick_peer(body);

	say(to, from->heard, pick_withheld(body), body);
}

static void step_push(struct input *body)
{
	struct peer *peer = pick_peer(body);

	push(peer, HANDSHAKE_BYTES - input_u16(body) % HANDSHAKE_BYTES);
}

static void step_babble(struct input *body)
{
	struct peer *peer = pick_peer(body);

	send(peer->fd, body->bytes, body->left, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void dial(uint8_t greeting, struct input *body)
{
	static const enum host routes[][2] = {{HOST_OWN, HOST_OWN},
					      {HOST_OTHER, HOST_OWN},
					      {HOST_IPV6, HOST_IPV6},
					      {HOST_OTHER, HOST_OTHER}};
	struct peer *peer = pick_peer(body);
	const enum host *ends = INPUT_PICK(body, routes);
	union socket_address from = address_of(ends[0], 0);
	union socket_address to = address_of(ends[1], MRC_UDP_PORT);
	int fd = socket(from.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* A kernel may have no IPv6. */
	if (bind(fd, &from.any, sizeof(from)) || connect(fd, &to.any, sizeof(to)))
		close_fd(&fd);
	peer_open(peer, fd, BIT(PORTS) | BIT(RESUME) | BIT(REJECT),
		  greeting == HANDSHAKE_PORTS ? HANDSHAKE_REQUEST : HANDSHAKE_CLOSE);
	peer->has_dialled = true;
	greet(peer, greeting, body);
}

static void step_peer_dials(struct input *body)
{
	dial(HANDSHAKE_PORTS, body);
}

static void step_peer_resumes(struct input *body)
{
	dial(HANDSHAKE_RESUME, body);
}

static void pick_up(struct peer *peer, uint8_t greeting, struct input *body)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(listeners); i++) {
		int fd = accept4(listeners[i], NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0)
			continue;
		peer_open(peer, fd, BIT(PORTS) | BIT(RESUME),
			  greeting == HANDSHAKE_PORTS ? HANDSHAKE_ACCEPT : HANDSHAKE_CLOSE);
		greet(peer, greeting, body);
	}
}

static void step_daemon_dials(struct input *body)
{
	struct peer *peer = pick_peer(body);

	/* Nothing listens on the next port. */
	rig_daemon()->settings.port = DIALLED_PORT + input_is_odd(body);
	user_request(users, MRC_REQUEST_QP_CONNECT, body);
	pick_up(peer, HANDSHAKE_PORTS, body);
}

/* The daemon dials by itself when it loses a peer that has several ports. */
static void step_daemon_resumes(struct input *body)
{
	pick_up(pick_peer(body), HANDSHAKE_RESUME, body);
}

static void step_peer_leaves(struct input *body)
{
	struct peer *peer = pick_peer(body);

	if (input_byte(body) & 1)
		shutdown(peer->fd, SHUT_WR);
	else
		peer_close(peer);
}

static void step_application(struct input *body)
{
	static const uint32_t types[] = {
		MRC_REQUEST_QP_ACCEPT,	MRC_REQUEST_REJECT,	     MRC_REQUEST_QP_DISCONNECT,
		MRC_REQUEST_QP_RESET,	MRC_REQUEST_DESTROY,	     MRC_REQUEST_QP_CREATE,
		MRC_REQUEST_QP_QUERY,	MRC_REQUEST_LISTENER_CREATE, MRC_REQUEST_GOODBYE,
		MRC_REQUEST_TAG_CREATE,
	};

	user_request(users, INPUT_PICK(body, types), body);
}

/* Enough that their farewells take two messages. It is slow, and so is seldom chosen. */
static void step_many_tags(struct input *body)
{
	if (input_byte(body) != UINT8_MAX)
		return;
	for (uint32_t i = 0; i < HANDSHAKE_MAX_FAREWELLS; i++)
		user_request(users, MRC_REQUEST_TAG_CREATE, &(struct input){body->bytes, 0});
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	rig_open();
	for (uint32_t i = 0; i < ARRAY_LENGTH(listeners); i++) {
		struct tcp_service service = {rig_daemon()->interfaces[0].index, DIALLED_PORT, 0};

		listeners[i] = tcp_bind(i ? 6 : 4, service);
		CHECK(!listen(listeners[i], PEERS) || i);
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The kept inputs name steps by their place here. */
	static step_fn *const steps[] = {
		step_say,	   step_application,	step_peer_dials, step_daemon_dials,
		step_relay,	   step_push,		step_babble,	 step_peer_leaves,
		step_wait,	   step_post_send,	step_read,	 step_many_tags,
		step_post_receive, step_furnish,	step_overfill,	 step_application,
		step_peer_resumes, step_daemon_resumes,
	};
	uint8_t raw[HANDSHAKE_BYTES];

	input_fill(&(struct input){data, size}, raw, sizeof(raw));
	check_round_trip(raw);
	rig_begin();
	rig_daemon()->settings.port = DIALLED_PORT;
	for (uint32_t i = 0; i < PEERS; i++)
		peers[i] = (struct peer){.fd = -1};
	memset(token, 0, sizeof(token));
	users_begin();
	user_furnish(users);
	input_run(&(struct input){data, size}, steps, ARRAY_LENGTH(steps), settle);
	user_read(users);
	users_hang_up();
	rig_release();
	settle();
	for (uint32_t i = 0; i < PEERS; i++)
		peer_close(&peers[i]);
	for (uint32_t i = 0; i < ARRAY_LENGTH(listeners); i++) {
		for (int fd; (fd = accept4(listeners[i], NULL, NULL, SOCK_CLOEXEC)) >= 0;)
			close_fd(&fd);
	}
	rig_end();
	return 0;
}
