#include "daemon/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "daemon/ending.h"
#include "daemon/listener.h"
#include "daemon/refusal.h"
#include "daemon/switchboard.h"

#define DEFAULT_TIMEOUT_MS 10000
/* How long a connection may wait for its peer with no QP or listener behind it. */
#define LOOSE_TIMEOUT (10 * SECOND)
/* Without READY an accepted QP starts to send anyway; HRNRs then hold it, or fail it in time. */
#define READY_TIMEOUT SECOND
/* TCP gives a peer up this much later than a busy QP would, whose error says more. */
#define EXTRA_SILENCE (5 * SECOND)

static uint64_t patience(const struct settings *settings)
{
	return MAX(settings_patience(settings), LOOSE_TIMEOUT);
}

uint64_t connection_silence_limit(const struct settings *settings)
{
	return patience(settings) + EXTRA_SILENCE;
}

static struct connection *connection_of(struct tether *tether)
{
	return CONTAINER_OF(tether, struct connection, tether);
}

static void set_qp(struct connection *connection, struct qp *qp)
{
	if (connection->qp)
		connection->qp->connection = NULL;
	connection->qp = qp;
	if (qp)
		qp->connection = connection;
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
	lobby_leave(&daemon->lobby, &connection->caller);
	bill_close(&connection->bill);
	loop_set_alarm(&daemon->loop, &connection->alarm, NEVER);
	tether_close(&connection->tether);
	close_fd(&connection->result_fd);
	LIST_REMOVE(connection, link);
	free(connection->request);
	free(connection);
}

static void reset_and_destroy(struct connection *connection)
{
	tcp_reset_on_close(connection->tether.watch.fd);
	destroy(connection);
}

/* The peer answers with a reset, so that many short connections leave none in TIME_WAIT. */
static void send_last_message(struct connection *connection, const struct handshake *message)
{
	tether_send(&connection->tether, message);
	set_qp(connection, NULL);
	set_state(connection, CONNECTION_CLOSING, LOOSE_TIMEOUT);
}

int connection_charge(struct connection *connection, struct tenant *user)
{
	bill_open(&connection->bill, user);

	int error = bill_charge(&connection->bill, RESOURCE_CONNECTIONS, 1);

	error = error ? error : bill_charge(&connection->bill, RESOURCE_DESCRIPTORS, 1);
	if (error)
		bill_close(&connection->bill);
	else
		lobby_leave(&connection->daemon->lobby, &connection->caller);
	return error;
}

/* Strangers get half of the descriptors that users have left. */
static struct lobby_limits lobby_limits(const struct daemon *daemon)
{
	const struct quotas *quotas = &daemon->quotas;
	uint64_t spare =
		quotas->capacity[RESOURCE_DESCRIPTORS] - quotas->used[RESOURCE_DESCRIPTORS];

	return (struct lobby_limits){MIN(daemon->settings.half_open_limit, spare / 2 + 1),
				     daemon->settings.half_open_per_source};
}

/* May destroy it, or others in the lobby. */
static void send_to_lobby(struct connection *connection)
{
	struct daemon *daemon = connection->daemon;

	bill_close(&connection->bill);
	if (!connection->caller.source &&
	    lobby_enter(&daemon->lobby, &connection->caller, &connection->route.peer))
		destroy(connection);
	for (struct caller *caller;
	     (caller = lobby_find_excess(&daemon->lobby, lobby_limits(daemon)));) {
		daemon->engine.device.counters.half_open_dropped++;
		reset_and_destroy(CONTAINER_OF(caller, struct connection, caller));
	}
}

static bool is_connecting(const struct connection *connection)
{
	return connection->state <= CONNECTION_REQUESTED;
}

static bool has_reached_peer(const struct handshake *answer)
{
	return answer && answer->reason != REASON_UNSERVED_ADDRESS;
}

/* For a client that is waiting in mroce_qp_connect(). */
static void respond_with_result(struct connection *connection, int error,
				const struct handshake *answer)
{
	struct engine *engine = &connection->daemon->engine;
	struct call call = {.response.peer_answered = has_reached_peer(answer)};

	if (answer)
		call.response.private_data = answer->private_data;
	if (!error) {
		engine_lock(engine);
		call.response.qp = qp_info(connection->qp);
		engine_unlock(engine);
	}
	call_respond(&call, connection->result_fd, error);
	bill_refund(&connection->bill, RESOURCE_DESCRIPTORS, 1);
	close_fd(&connection->result_fd);
}

static void announce_result(const struct connection *connection, int error,
			    const struct handshake *answer)
{
	const struct qp *qp = connection->qp;
	struct mrc_event event = {
		.type = error ? MROCE_EVENT_CONNECT_FAILED : MROCE_EVENT_CONNECTED,
		.resets = qp->resets,
		.object = qp->object.id,
		.error = error,
		.flags = has_reached_peer(answer) ? MROCE_EVENT_WAS_ANSWERED : 0,
		.path = route_describe(&connection->route),
		.source = connection->source,
		.destination = connection->destination,
	};

	if (answer)
		event.private_data = answer->private_data;
	if (answer && answer->type == HANDSHAKE_REJECT && answer->reason == REASON_APPLICATION)
		event.flags |= MROCE_EVENT_WAS_REJECTED;
	if (error)
		snprintf(event.message, sizeof(event.message), "%s", error_message());
	else
		snprintf(event.message, sizeof(event.message), "connected to %s",
			 address_format(&connection->route.peer).text);
	client_send_event(qp->object.client, &event);
}

static void give_result(struct connection *connection, int error, const struct handshake *answer)
{
	if (error)
		connection->qp->state = MROCE_QP_NEW;
	if (connection->result_fd >= 0)
		respond_with_result(connection, error, answer);
	else
		announce_result(connection, error, answer);
	free(connection->request);
	connection->request = NULL;
}

static void on_broken(struct tether *tether, int error)
{
	struct connection *connection = connection_of(tether);
	char what[MRC_MESSAGE_BYTES];

	if (connection->state == CONNECTION_DIALLING && error != -ECONNREFUSED)
		error = switchboard_dial_elsewhere(connection, error);
	if (!error)
		return;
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
		on_broken(&connection->tether, -ETIMEDOUT);
}

/* Finds the connection's route. Returns an enum handshake_reason or -1. */
static int survey(struct connection *connection)
{
	struct route *route = &connection->route;
	int fd = connection->tether.watch.fd;

	if (tcp_addresses(fd, &route->local, &route->peer) || !route_is_served(route))
		return REASON_UNSERVED_ADDRESS;
	route->mtu = tcp_path_mtu(fd, address_is_ipv4(&route->peer) ? 4 : 6);
	return route_mtu(route).mtu ? -1 : REASON_MTU;
}

static void send_ports(struct connection *connection)
{
	struct handshake message = {.type = HANDSHAKE_PORTS};

	pairing_list_ports(&connection->route, &message.ports);
	tether_send(&connection->tether, &message);
}

static void on_dialled(struct tether *tether)
{
	struct connection *connection = connection_of(tether);
	int obstacle = survey(connection);

	if (obstacle >= 0) {
		give_result(connection, refusal_at_this_end(connection, (uint8_t)obstacle), NULL);
		destroy(connection);
		return;
	}
	if (!route_is_looped(&connection->route))
		connection->source = connection->route.local;
	connection->state = CONNECTION_GREETING;
	loop_set_alarm(&connection->daemon->loop, &connection->alarm, connection->deadline);
	send_ports(connection);
}

static void send_request(struct connection *connection, const struct port_list *peer_ports)
{
	const struct qp *qp = connection->qp;
	struct pairing_plan plan;

	connection->peer_ports = *peer_ports;
	pairing_plan(&connection->route, peer_ports, &plan);
	connection->request->source = connection->source;
	connection->request->destination = connection->destination;
	connection->request->terms = qp->terms;
	connection->request->terms.mtu = (uint16_t)MIN(plan.mtu.mtu, qp->mtu.mtu);
	connection->state = CONNECTION_REQUESTED;
	tether_send(&connection->tether, connection->request);
}

static int join(struct connection *connection, struct qp *qp, const struct qp_terms *peer_terms)
{
	struct endpoint_terms terms = {
		.peer_number = peer_terms->number,
		.tx_flows = peer_terms->rx_flows,
		.limits = {peer_terms->message_window, peer_terms->served_reads},
		.sequence = {qp->terms.first_msn, qp->terms.first_csn, peer_terms->first_msn,
			     peer_terms->first_csn},
		.exact_sends = peer_terms->marks_sends,
		.answers_echoes = true,
		.has_farewell = true,
	};
	struct pairing_plan plan;

	pairing_plan(&connection->route, &connection->peer_ports, &plan);
	mtu_choice_limit(&plan.mtu, qp->mtu.mtu, qp->mtu.reason);
	if (!plan.mtu.mtu || (is_connecting(connection) && plan.mtu.mtu < peer_terms->mtu))
		return FAIL(EMSGSIZE, "a link's MTU was lowered while connecting; try again");
	mtu_choice_limit(&plan.mtu, peer_terms->mtu, "the peer's limit");
	tether_set_silence_limit(&connection->tether, connection_silence_limit(&qp->settings));
	return qp_connect(qp, &plan, terms, plan.mtu);
}

/* Both ends come to the same decision. */
static void secure(struct connection *connection, const uint8_t *token)
{
	const struct qp *qp = connection->qp;

	if (connection->daemon->interface_count * connection->peer_ports.count > 1 &&
	    !route_is_looped(&connection->route))
		tether_secure(&connection->tether, qp->legs, token, is_connecting(connection),
			      patience(&qp->settings));
}

static void establish(struct connection *connection)
{
	set_state(connection, CONNECTION_ESTABLISHED, NEVER);
	tether_hasten(&connection->tether);
	qp_start(connection->qp);
}

static void on_answer(struct connection *connection, const struct handshake *answer)
{
	int error;

	if (answer->type == HANDSHAKE_REJECT)
		error = refusal_from_peer(connection, answer->reason);
	else if (answer->terms.mtu > connection->request->terms.mtu)
		error = refusal_from_socket(connection,
					    FAIL(EPROTO, "it chose an MTU that was not offered"));
	else
		error = join(connection, connection->qp, &answer->terms);
	if (!error) {
		secure(connection, answer->token);
		if (!connection->is_to_be_confirmed)
			tether_send(&connection->tether,
				    &(struct handshake){.type = HANDSHAKE_READY});
		establish(connection);
	}
	give_result(connection, error, answer);
	if (error)
		reset_and_destroy(connection);
}

static void on_greeting(struct connection *connection, const struct port_list *peer_ports)
{
	int obstacle = survey(connection);

	if (obstacle >= 0) {
		connection_reject(connection, (enum handshake_reason)obstacle, NULL);
		return;
	}
	connection->peer_ports = *peer_ports;
	connection->state = CONNECTION_GREETED;
	send_ports(connection);
}

/* A caller is believed only from this host, and about this host's addresses. */
static void on_request(struct connection *connection, const struct handshake *request)
{
	const struct route *route = &connection->route;
	bool is_believed = route_is_looped(route) &&
			   route_stays_here(connection->daemon, &request->source) &&
			   route_stays_here(connection->daemon, &request->destination);

	connection->source = is_believed ? request->source : route->peer;
	connection->destination = is_believed ? request->destination : route->local;
	set_state(connection, CONNECTION_OFFERED, NEVER);
	listener_offer(connection, request);
}

static void on_ready(struct connection *connection, const struct handshake *ready)
{
	establish(connection);
	if (connection->is_to_be_confirmed)
		announce_result(connection, 0, ready);
	connection->is_to_be_confirmed = false;
}

static void on_resume(struct connection *caller, const uint8_t *token)
{
	struct connection *connection;

	LIST_FOREACH(connection, &caller->daemon->connections, link) {
		if (tether_has_token(&connection->tether, token))
			break;
	}
	if (connection && tether_resume(&connection->tether, &caller->tether))
		destroy(caller);
	else
		connection_reject(caller, connection ? REASON_BUSY : REASON_EXITED, NULL);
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
	/* A reset alone would have the peer dial again. */
	if (connection->tether.lifeline)
		tether_send(&connection->tether, &(struct handshake){.type = HANDSHAKE_CLOSED});
	reset_and_destroy(connection);
}

static void on_message(struct tether *tether, const struct handshake *message)
{
	struct connection *connection = connection_of(tether);
	enum connection_state state = connection->state;
	enum handshake_type type = message->type;

	if (state == CONNECTION_INCOMING && type == HANDSHAKE_PORTS) {
		on_greeting(connection, &message->ports);
	} else if (state == CONNECTION_INCOMING && type == HANDSHAKE_RESUME) {
		on_resume(connection, message->token);
	} else if (state == CONNECTION_GREETING && type == HANDSHAKE_PORTS) {
		send_request(connection, &message->ports);
	} else if (state == CONNECTION_GREETED && type == HANDSHAKE_REQUEST) {
		on_request(connection, message);
	} else if ((state == CONNECTION_REQUESTED && type == HANDSHAKE_ACCEPT) ||
		   (is_connecting(connection) && type == HANDSHAKE_REJECT)) {
		on_answer(connection, message);
	} else if (state == CONNECTION_ACCEPTED && type == HANDSHAKE_READY) {
		on_ready(connection, message);
	} else if (state >= CONNECTION_ACCEPTED && handshake_has_farewells(message->type)) {
		on_close(connection, message);
	} else if (state != CONNECTION_CLOSING) {
		on_broken(tether, FAIL(EPROTO, "it spoke out of turn"));
	} else if (type == HANDSHAKE_CLOSED) {
		reset_and_destroy(connection);
	}
}

static struct tether_hints get_hints(struct tether *tether)
{
	const struct qp *qp = connection_of(tether)->qp;
	struct tether_hints hints = {0};

	if (!qp)
		return hints;

	const struct pairs *pairs = &qp->endpoint.sender.steering.pairs;

	engine_lock(&tether->daemon->engine);
	hints.sound_pairs = pairs->ready & ~pairs->silent;
	for (uint32_t i = 0; i < pairs->count; i++)
		hints.answered_at = MAX(hints.answered_at, pairs->pair[i].answered_at);
	engine_unlock(&tether->daemon->engine);
	return hints;
}

static const struct tether_ops tether_ops = {on_dialled, on_message, on_broken, get_hints};

static struct connection *create(struct daemon *daemon)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->daemon = daemon;
	tether_init(&connection->tether, daemon, &tether_ops);
	connection->alarm.on_due = on_timeout;
	connection->result_fd = -1;
	LIST_INSERT_HEAD(&daemon->connections, connection, link);
	return connection;
}

static int open_result_socket(struct call *call, struct connection *connection)
{
	int fds[2];
	int error = bill_charge(&connection->bill, RESOURCE_DESCRIPTORS, 1);

	error = error ? error : channel_pair(fds);
	if (error)
		return error;
	connection->result_fd = fds[0];
	call_pass(call, fds[1]);
	return 0;
}

static int begin(struct call *call, struct connection *connection)
{
	const struct mrc_connect_request *request = &call->request->connect;

	connection->request = malloc(sizeof(*connection->request));
	if (!connection->request)
		return FAIL(ENOMEM, "the daemon is out of memory");
	*connection->request = (struct handshake){
		.type = HANDSHAKE_REQUEST,
		.port = request->port,
		.private_data = request->private_data,
	};
	connection->destination = request->address;
	connection->source = request->has_source ? mrc_address_from_api(&request->source.local)
						 : request->address;
	connection->is_bound =
		request->has_source && !route_stays_here(connection->daemon, &request->address);
	connection->is_to_be_confirmed = request->flags & MROCE_CONNECT_CONFIRM;

	int error =
		request->flags & MROCE_CONNECT_NO_WAIT ? 0 : open_result_socket(call, connection);

	if (error)
		return error;
	connection->deadline =
		clock_now() +
		(request->timeout_ms ? request->timeout_ms : DEFAULT_TIMEOUT_MS) * MILLISECOND;
	error = switchboard_dial(connection);
	return error ? refusal_from_socket(connection, error) : 0;
}

int connection_connect(struct call *call)
{
	struct daemon *daemon = call->client->daemon;
	const struct mrc_connect_request *request = &call->request->connect;
	struct mrc_address peer = request->address;
	struct route_choice choice;
	struct qp *qp;
	int error = qp_find_new(call, &qp);

	/* Or failed attempts could pile up their events without limit. */
	if (!error && client_has_queued_about(call->client, qp->object.id))
		error = FAIL(EBUSY, "the QP's last event is still unread; read the events first");
	error = error ? error : private_data_check(&request->private_data);
	if (!error)
		error = request->has_source
				? route_choose_from(daemon, &request->source, &peer, &choice)
				: route_choose(daemon, &peer, &choice);
	error = error ? error : qp_choose_profile(qp, &peer);
	if (error)
		return error;

	struct connection *connection = create(daemon);

	if (!connection)
		return FAIL(ENOMEM, "the daemon is out of memory");
	connection->route = (struct route){.interface = choice.best, .peer = peer};
	connection->dial_ports = choice.ports;
	error = connection_charge(connection, call->client->bill.user);
	error = error ? error : begin(call, connection);
	if (error) {
		destroy(connection);
		return error;
	}
	set_qp(connection, qp);
	qp->state = MROCE_QP_CONNECTING;
	return 0;
}

int connection_confirm(struct call *call)
{
	struct handshake ready = {.type = HANDSHAKE_READY,
				  .private_data = call->request->connect.private_data};
	struct qp *qp = object_find(call->client, call->request->object, OBJECT_QP);
	int error = qp ? private_data_check(&ready.private_data) : -EINVAL;

	if (error)
		return error;
	if (!qp->connection || is_connecting(qp->connection))
		return FAIL(ENOTCONN, "the QP is not connected");
	if (qp->connection->state != CONNECTION_ESTABLISHED || !qp->connection->is_to_be_confirmed)
		return FAIL(EINVAL, "the connection is not this end's to confirm, or has been");
	qp->connection->is_to_be_confirmed = false;
	tether_send(&qp->connection->tether, &ready);
	return 0;
}

int connection_accept(struct connection *connection, struct qp *qp,
		      const struct qp_terms *peer_terms, const struct mrc_connect_request *answer)
{
	struct handshake accept = {.type = HANDSHAKE_ACCEPT, .private_data = answer->private_data};
	int error = qp_choose_profile(qp, &connection->route.peer);

	error = error ? error : join(connection, qp, peer_terms);
	if (error)
		return error;
	accept.terms = qp->terms;
	accept.terms.mtu = (uint16_t)qp->mtu.mtu;
	offer_close(connection->offer);
	connection->is_to_be_confirmed = answer->flags & MROCE_CONNECT_CONFIRM;
	set_qp(connection, qp);
	set_state(connection, CONNECTION_ACCEPTED,
		  MIN(READY_TIMEOUT, connection->daemon->settings.retry_timeout));
	arc4random_buf(accept.token, sizeof(accept.token));
	tether_send(&connection->tether, &accept);
	secure(connection, accept.token);
	return 0;
}

void connection_reject(struct connection *connection, enum handshake_reason reason,
		       const struct mroce_private_data *private_data)
{
	struct handshake reject = {.type = HANDSHAKE_REJECT, .reason = (uint8_t)reason};

	if (private_data)
		reject.private_data = *private_data;
	offer_close(connection->offer);
	send_last_message(connection, &reject);
	send_to_lobby(connection);
}

void connection_update_patience(struct connection *connection)
{
	const struct settings *settings = &connection->qp->settings;
	struct tether *tether = &connection->tether;

	if (tether->lifeline)
		tether->lifeline->patience = patience(settings);
	else
		tether_set_silence_limit(tether, connection_silence_limit(settings));
}

void connection_tell_tag_failed(struct connection *connection, const struct tag *tag)
{
	tether_send(&connection->tether, &(struct handshake){.type = HANDSHAKE_TAG_FAILED,
							     .farewell_count = 1,
							     .farewells = {tag_farewell(tag)}});
}

void connection_close(struct connection *connection, enum handshake_reason reason)
{
	struct handshake message = {.type = HANDSHAKE_FAREWELL, .reason = (uint8_t)reason};
	const struct qp_tag *tag;

	if (is_connecting(connection)) {
		if (connection->result_fd >= 0)
			call_respond(&(struct call){0}, connection->result_fd,
				     FAIL(ECANCELED, "the QP was ended while it was connecting"));
		destroy(connection);
		return;
	}
	TAILQ_FOREACH(tag, &connection->qp->tags, link) {
		if (message.farewell_count == HANDSHAKE_MAX_FAREWELLS) {
			tether_send(&connection->tether, &message);
			message.farewell_count = 0;
		}
		message.farewells[message.farewell_count++] = tag_farewell(&tag->core);
	}
	message.type = HANDSHAKE_CLOSE;
	send_last_message(connection, &message);
}

void connection_take(struct interface *interface, int fd)
{
	struct connection *connection = create(interface->daemon);

	if (!connection) {
		close(fd);
		return;
	}
	connection->route.interface = interface;
	set_state(connection, CONNECTION_INCOMING, LOOSE_TIMEOUT);
	if (tether_take(&connection->tether, fd) ||
	    tcp_addresses(fd, &connection->route.local, &connection->route.peer))
		destroy(connection);
	else
		send_to_lobby(connection);
}

void connections_close(struct daemon *daemon)
{
	FOR_EACH_INTERFACE(interface, daemon)
		switchboard_stop_listening(interface);
	for (struct connection *connection = LIST_FIRST(&daemon->connections), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, link);
		destroy(connection);
	}
}
