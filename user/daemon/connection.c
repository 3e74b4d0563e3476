#include "daemon/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/ending.h"
#include "daemon/listener.h"
#include "daemon/refusal.h"
#include "io/tcp.h"

#define DEFAULT_TIMEOUT_MS 10000
/* How long a connection may wait for its peer with no QP or listener behind it. */
#define LOOSE_TIMEOUT (10 * SECOND)
/* Without READY an accepted QP starts to send anyway; HRNRs then hold it, or fail it in time. */
#define READY_TIMEOUT SECOND
/* TCP gives a peer up this much later than a busy QP would, whose error says more. */
#define EXTRA_SILENCE (5 * SECOND)

static uint64_t silence_limit(const struct settings *settings)
{
	return MAX(settings_patience(settings), LOOSE_TIMEOUT) + EXTRA_SILENCE;
}

static struct tcp_service service_of(const struct daemon *daemon)
{
	return (struct tcp_service){daemon->interface.index, (uint16_t)daemon->settings.port,
				    silence_limit(&daemon->settings)};
}

static void set_qp(struct connection *connection, struct qp *qp)
{
	if (connection->qp) {
		connection->qp->connection = NULL;
		connection->daemon->loose_connections++;
	}
	connection->qp = qp;
	if (qp) {
		qp->connection = connection;
		connection->daemon->loose_connections--;
	}
}

static void set_state(struct connection *connection, enum connection_state state, uint64_t timeout)
{
	connection->state = state;
	loop_set_alarm(&connection->daemon->loop, &connection->alarm,
		       timeout == NEVER ? NEVER : clock_now() + timeout);
}

static void destroy(struct connection *connection)
{
	struct daemon *daemon = connection->daemon;

	offer_withdraw(connection->offer);
	set_qp(connection, NULL);
	daemon->loose_connections--;
	loop_set_alarm(&daemon->loop, &connection->alarm, NEVER);
	loop_remove(&daemon->loop, &connection->watch);
	close_fd(&connection->result_fd);
	LIST_REMOVE(connection, link);
	free(connection->request);
	free(connection);
}

/* Messages are few and small, so they always fit. A failure shows when the socket is next read. */
static void send_message(struct connection *connection, const struct handshake *message)
{
	uint8_t bytes[HANDSHAKE_BYTES];

	handshake_encode(message, bytes);
	if (send(connection->watch.fd, bytes, sizeof(bytes), MSG_NOSIGNAL) != sizeof(bytes))
		shutdown(connection->watch.fd, SHUT_RDWR);
}

/* The peer answers with a reset, so that many short connections leave none in TIME_WAIT. */
static void send_last_message(struct connection *connection, const struct handshake *message)
{
	send_message(connection, message);
	set_qp(connection, NULL);
	if (connection->daemon->loose_connections > MAX_LOOSE_CONNECTIONS)
		destroy(connection);
	else
		set_state(connection, CONNECTION_CLOSING, LOOSE_TIMEOUT);
}

static bool is_connecting(const struct connection *connection)
{
	return connection->state == CONNECTION_DIALLING ||
	       connection->state == CONNECTION_REQUESTED;
}

/* Tells the client that is waiting in mroce_qp_connect(). */
static void give_result(struct connection *connection, int error, const struct handshake *answer)
{
	struct engine *engine = &connection->daemon->engine;
	struct call call = {0};

	if (answer) {
		call.response.peer_answered = answer->reason != REASON_UNSERVED_ADDRESS;
		call.response.private_data = answer->private_data;
	}
	if (error) {
		connection->qp->state = MROCE_QP_NEW;
	} else {
		engine_lock(engine);
		call.response.qp = qp_info(connection->qp);
		engine_unlock(engine);
	}
	call_respond(&call, connection->result_fd, error);
	close_fd(&connection->result_fd);
	free(connection->request);
	connection->request = NULL;
}

/* The connection broke, with `error` from the socket or -EPROTO and a message. */
static void on_broken(struct connection *connection, int error)
{
	char what[MRC_MESSAGE_BYTES];

	if (is_connecting(connection)) {
		give_result(connection, refusal_from_socket(connection, error), NULL);
	} else if (connection->qp) {
		snprintf(what, sizeof(what), "the peer's daemon or host is gone (%s)",
			 error == -EPROTO ? error_message() : strerror(-error));
		ending_by_peer(connection->qp, MROCE_EVENT_PEER_LOST, what);
	}
	destroy(connection);
}

static void on_timeout(struct alarm *alarm)
{
	struct connection *connection = CONTAINER_OF(alarm, struct connection, alarm);

	if (connection->state == CONNECTION_ACCEPTED)
		qp_start(connection->qp);
	else
		on_broken(connection, -ETIMEDOUT);
}

/* Finds the addresses and the largest QP MTU for them. Returns an enum handshake_reason or -1. */
static int survey(struct connection *connection)
{
	struct daemon *daemon = connection->daemon;
	struct route route;

	if (tcp_addresses(connection->watch.fd, &route.local, &route.peer))
		return REASON_UNSERVED_ADDRESS;
	connection->peer = route.peer;
	if (!path_is_served(daemon, &route))
		return REASON_UNSERVED_ADDRESS;
	route.mtu = tcp_path_mtu(connection->watch.fd, address_is_ipv4(&route.peer) ? 4 : 6);
	connection->local = route.local;
	connection->mtu = path_mtu_choice(daemon, &route);
	return connection->mtu.mtu ? -1 : REASON_MTU;
}

static void on_dialled(struct connection *connection)
{
	struct qp *qp = connection->qp;
	int error = tcp_result(connection->watch.fd);

	if (error) {
		on_broken(connection, error);
		return;
	}

	int obstacle = survey(connection);

	if (obstacle >= 0) {
		give_result(connection, refusal_at_this_end(connection, (uint8_t)obstacle), NULL);
		destroy(connection);
		return;
	}
	mtu_choice_limit(&connection->mtu, qp->mtu.mtu, qp->mtu.reason);
	connection->request->terms = qp->terms;
	connection->request->terms.mtu = (uint16_t)connection->mtu.mtu;
	connection->state = CONNECTION_REQUESTED;
	loop_modify(&connection->daemon->loop, &connection->watch, EPOLLIN);
	send_message(connection, connection->request);
}

static int join(struct connection *connection, struct qp *qp, const struct qp_terms *peer_terms)
{
	struct mtu_choice mtu = connection->mtu;
	struct endpoint_terms terms = {
		.peer_number = peer_terms->number,
		.tx_flows = peer_terms->rx_flows,
		.limits = {peer_terms->message_window, peer_terms->served_reads},
		.sequence = {qp->terms.first_msn, qp->terms.first_csn, peer_terms->first_msn,
			     peer_terms->first_csn},
		.exact_sends = peer_terms->marks_sends,
		.has_farewell = true,
	};

	mtu_choice_limit(&mtu, qp->mtu.mtu, qp->mtu.reason);
	mtu_choice_limit(&mtu, peer_terms->mtu, "the peer's limit");
	tcp_set_silence_limit(connection->watch.fd, silence_limit(&qp->settings));
	return qp_connect(qp, &connection->local, &connection->peer, terms, mtu);
}

static void on_answer(struct connection *connection, const struct handshake *answer)
{
	int error;

	if (answer->type == HANDSHAKE_REJECT)
		error = refusal_from_peer(connection, answer->reason);
	else if (answer->terms.mtu > connection->mtu.mtu)
		error = refusal_from_socket(connection,
					    FAIL(EPROTO, "it chose an MTU that was not offered"));
	else
		error = join(connection, connection->qp, &answer->terms);
	if (!error) {
		set_state(connection, CONNECTION_ESTABLISHED, NEVER);
		send_message(connection, &(struct handshake){.type = HANDSHAKE_READY});
		qp_start(connection->qp);
	}
	give_result(connection, error, answer);
	if (error) {
		tcp_reset_on_close(connection->watch.fd);
		destroy(connection);
	}
}

static void on_request(struct connection *connection, const struct handshake *request)
{
	int obstacle = survey(connection);

	if (obstacle >= 0) {
		connection_reject(connection, (enum handshake_reason)obstacle, NULL);
		return;
	}
	set_state(connection, CONNECTION_OFFERED, NEVER);
	listener_offer(connection, request);
}

static void on_close(struct connection *connection, const struct handshake *message)
{
	if (connection->qp)
		ending_take_farewells(connection->qp, message);
	if (message->type != HANDSHAKE_CLOSE)
		return;
	if (connection->qp && message->reason == REASON_APPLICATION)
		ending_by_peer(connection->qp, MROCE_EVENT_DISCONNECTED, "the peer closed it");
	else if (connection->qp)
		ending_by_peer(connection->qp, MROCE_EVENT_PEER_LOST,
			       message->reason == REASON_QP_FAILED
				       ? "the peer's QP failed"
				       : "the peer's program or daemon ended without closing it");
	tcp_reset_on_close(connection->watch.fd);
	destroy(connection);
}

static void on_message(struct connection *connection, const struct handshake *message)
{
	enum connection_state state = connection->state;
	enum handshake_type type = message->type;

	if (state == CONNECTION_INCOMING && type == HANDSHAKE_REQUEST) {
		on_request(connection, message);
	} else if (state == CONNECTION_REQUESTED &&
		   (type == HANDSHAKE_ACCEPT || type == HANDSHAKE_REJECT)) {
		on_answer(connection, message);
	} else if (state == CONNECTION_ACCEPTED && type == HANDSHAKE_READY) {
		set_state(connection, CONNECTION_ESTABLISHED, NEVER);
		qp_start(connection->qp);
	} else if (state >= CONNECTION_ACCEPTED && handshake_has_farewells(message->type)) {
		on_close(connection, message);
	} else if (state != CONNECTION_CLOSING) {
		on_broken(connection, FAIL(EPROTO, "it spoke out of turn"));
	}
}

static void on_ready(struct watch *watch, uint32_t events UNUSED)
{
	struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
	struct handshake message;

	if (connection->state == CONNECTION_DIALLING) {
		on_dialled(connection);
		return;
	}

	ssize_t length = recv(watch->fd, connection->bytes + connection->received,
			      sizeof(connection->bytes) - connection->received, 0);

	if (length <= 0) {
		if (!length || errno != EAGAIN)
			on_broken(connection, length ? -errno : -ECONNRESET);
		return;
	}
	connection->received += (uint32_t)length;
	if (connection->received < sizeof(connection->bytes))
		return;
	connection->received = 0;
	if (handshake_decode(&message, connection->bytes))
		on_broken(connection, -EPROTO);
	else
		on_message(connection, &message);
}

static struct connection *create(struct daemon *daemon)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->daemon = daemon;
	connection->watch = (struct watch){-1, on_ready};
	connection->alarm.on_due = on_timeout;
	connection->result_fd = -1;
	daemon->loose_connections++;
	LIST_INSERT_HEAD(&daemon->connections, connection, link);
	return connection;
}

static int dial(struct call *call, struct connection *connection, const struct mrc_address *peer)
{
	const struct mrc_connect_request *request = &call->request->connect;
	struct daemon *daemon = connection->daemon;
	int fds[2];

	connection->peer = *peer;
	connection->request = malloc(sizeof(*connection->request));
	if (!connection->request)
		return FAIL(ENOMEM, "the daemon is out of memory");
	*connection->request = (struct handshake){
		.type = HANDSHAKE_REQUEST,
		.port = request->port,
		.private_data = request->private_data,
	};

	int error = channel_pair(fds);

	if (error)
		return error;
	connection->result_fd = fds[0];
	call_pass(call, fds[1]);
	connection->watch.fd = tcp_connect(&connection->peer, service_of(daemon));
	if (connection->watch.fd < 0)
		return refusal_from_socket(connection, connection->watch.fd);
	set_state(connection, CONNECTION_DIALLING,
		  (request->timeout_ms ? request->timeout_ms : DEFAULT_TIMEOUT_MS) * MILLISECOND);
	return loop_add(&daemon->loop, &connection->watch, EPOLLOUT);
}

int connection_connect(struct call *call)
{
	struct daemon *daemon = call->client->daemon;
	struct mrc_address peer = call->request->connect.address;
	struct qp *qp;
	int error = qp_find_new(call, &qp);

	error = error ? error : private_data_check(&call->request->connect.private_data);
	error = error ? error : path_check(daemon, &peer);
	if (error)
		return error;

	struct connection *connection = create(daemon);

	if (!connection)
		return FAIL(ENOMEM, "the daemon is out of memory");
	error = dial(call, connection, &peer);
	if (error) {
		destroy(connection);
		return error;
	}
	set_qp(connection, qp);
	qp->state = MROCE_QP_CONNECTING;
	return 0;
}

int connection_accept(struct connection *connection, struct qp *qp,
		      const struct qp_terms *peer_terms,
		      const struct mroce_private_data *private_data)
{
	struct handshake accept = {
		.type = HANDSHAKE_ACCEPT, .terms = qp->terms, .private_data = *private_data};
	int error = join(connection, qp, peer_terms);

	if (error)
		return error;
	accept.terms.mtu = (uint16_t)qp->mtu.mtu;
	offer_withdraw(connection->offer);
	set_qp(connection, qp);
	set_state(connection, CONNECTION_ACCEPTED,
		  MIN(READY_TIMEOUT, connection->daemon->settings.retry_timeout));
	send_message(connection, &accept);
	return 0;
}

void connection_reject(struct connection *connection, enum handshake_reason reason,
		       const struct mroce_private_data *private_data)
{
	struct handshake reject = {.type = HANDSHAKE_REJECT, .reason = (uint8_t)reason};

	if (private_data)
		reject.private_data = *private_data;
	offer_withdraw(connection->offer);
	send_last_message(connection, &reject);
}

void connection_tell_tag_failed(struct connection *connection, const struct tag *tag)
{
	send_message(connection, &(struct handshake){.type = HANDSHAKE_TAG_FAILED,
						     .farewell_count = 1,
						     .farewells = {tag_farewell(tag)}});
}

void connection_close(struct connection *connection, enum handshake_reason reason)
{
	struct handshake message = {.type = HANDSHAKE_FAREWELL, .reason = (uint8_t)reason};
	const struct qp_tag *tag;

	if (is_connecting(connection)) {
		destroy(connection);
		return;
	}
	TAILQ_FOREACH(tag, &connection->qp->tags, link) {
		if (message.farewell_count == HANDSHAKE_MAX_FAREWELLS) {
			send_message(connection, &message);
			message.farewell_count = 0;
		}
		message.farewells[message.farewell_count++] = tag_farewell(&tag->core);
	}
	message.type = HANDSHAKE_CLOSE;
	send_last_message(connection, &message);
}

static void on_accept(void *context, int fd)
{
	struct daemon *daemon = context;
	struct connection *connection =
		daemon->loose_connections < MAX_LOOSE_CONNECTIONS ? create(daemon) : NULL;

	if (!connection) {
		close(fd);
		return;
	}
	connection->watch.fd = fd;
	set_state(connection, CONNECTION_INCOMING, LOOSE_TIMEOUT);
	if (loop_add(&daemon->loop, &connection->watch, EPOLLIN))
		destroy(connection);
}

int connections_listen(struct daemon *daemon)
{
	uint16_t port = (uint16_t)daemon->settings.port;

	for (uint32_t i = 0; i < ARRAY_LENGTH(daemon->peer_acceptors); i++) {
		int fd = tcp_bind(i ? 6 : 4, service_of(daemon));

		if (fd == -EAFNOSUPPORT)
			continue;
		if (fd < 0)
			return FAIL(
				-fd,
				"cannot listen on TCP port %u of %s: %s; stop what uses it, or set "
				"another port on every host",
				port, daemon->interface.name, strerror(-fd));

		int error = acceptor_open(&daemon->peer_acceptors[i], &daemon->loop, fd, on_accept,
					  daemon);

		if (error)
			return error;
	}
	return 0;
}

void connections_close(struct daemon *daemon)
{
	for (uint32_t i = 0; i < ARRAY_LENGTH(daemon->peer_acceptors); i++)
		acceptor_close(&daemon->peer_acceptors[i]);
	for (struct connection *connection = LIST_FIRST(&daemon->connections), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, link);
		destroy(connection);
	}
}
