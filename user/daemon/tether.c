#include "daemon/tether.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/error.h"

/* For a message to be acknowledged, and for the kernel to have said so if it was not. */
#define SHORT_SILENCE SECOND
#define HASTE (3 * SECOND)
/* For a keep-alive to be answered. The kernel can send it half a second late. */
#define SHORT_IDLE_SILENCE ((TCP_PROBE_AFTER_S + TCP_PROBE_INTERVAL_S) * SECOND + SECOND / 2)
/* For one connection, while the peer answers others. */
#define LONG_SILENCE (1800 * SECOND)
/* Time for TCP to send its SYN twice. */
#define DIAL_TIMEOUT (1200 * MILLISECOND)
#define PAUSE (500 * MILLISECOND)

static void set_state(struct tether *tether, enum tether_state state, uint64_t timeout)
{
	tether->state = state;
	loop_set_alarm(&tether->daemon->loop, &tether->alarm,
		       timeout == NEVER ? NEVER : clock_now() + timeout);
}

static void hang_up(struct tether *tether)
{
	vigil_leave(&tether->member);
	loop_remove(&tether->daemon->loop, &tether->watch);
	tether->received = 0;
}

/* With a reset, or else the kernel would go on trying a plane that is dead. */
static void abandon(struct tether *tether)
{
	if (tether->watch.fd >= 0)
		tcp_reset_on_close(tether->watch.fd);
	hang_up(tether);
}

/* Messages are few and small, so they always fit. */
static void send_bytes(struct tether *tether, const void *bytes, size_t length)
{
	if (length && send(tether->watch.fd, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
		shutdown(tether->watch.fd, SHUT_RDWR);
}

void tether_send(struct tether *tether, const struct handshake *message)
{
	struct lifeline *line = tether->lifeline;
	void *said = line ? reallocarray(line->said, line->said_count + 1u, HANDSHAKE_BYTES) : NULL;
	struct handshake numbered = *message;
	uint8_t bytes[HANDSHAKE_BYTES];

	/* With no memory to keep it, it goes once and has no number. */
	numbered.sequence = said ? ++line->said_count : 0;
	handshake_encode(&numbered, bytes);
	if (said) {
		line->said = said;
		memcpy(line->said[line->said_count - 1], bytes, sizeof(bytes));
	}
	if (tether->state != TETHER_HELD && tether->state != TETHER_RESUMING)
		return;
	if (line && line->is_hastened)
		tether_hasten(tether);
	send_bytes(tether, bytes, sizeof(bytes));
}

static void say_all_again(struct tether *tether)
{
	const struct lifeline *line = tether->lifeline;
	struct handshake resume = {.type = HANDSHAKE_RESUME};
	uint8_t bytes[HANDSHAKE_BYTES];

	memcpy(resume.token, line->token, sizeof(resume.token));
	handshake_encode(&resume, bytes);
	send_bytes(tether, bytes, sizeof(bytes));
	send_bytes(tether, line->said, (size_t)line->said_count * HANDSHAKE_BYTES);
}

int tether_dial(struct tether *tether, const struct mrc_address *source,
		const struct mrc_address *peer, struct tcp_service service)
{
	abandon(tether);
	set_state(tether, TETHER_DIALLING, NEVER);
	tether->watch.fd = tcp_connect(source, peer, service);
	return tether->watch.fd < 0 ? tether->watch.fd
				    : loop_add(&tether->daemon->loop, &tether->watch, EPOLLOUT);
}

int tether_take(struct tether *tether, int fd)
{
	abandon(tether);
	set_state(tether, TETHER_HELD, NEVER);
	tether->watch.fd = fd;
	return loop_add(&tether->daemon->loop, &tether->watch, EPOLLIN);
}

/* An address that has not proved itself is not shown the token. */
static void begin_round(struct lifeline *line)
{
	line->round_began_at = clock_now();
	line->untried = 0;
	for (uint32_t i = 0; i < line->legs->count; i++)
		line->untried |= line->legs->leg[i].is_proved ? mrc_bit(i) : 0;
	line->unrefused = line->untried;
}

static bool dial_next_pair(struct tether *tether, uint64_t sound_pairs)
{
	struct lifeline *line = tether->lifeline;
	uint64_t choice = line->untried & sound_pairs ? line->untried & sound_pairs : line->untried;

	do
		line->pair = (line->pair + 1) % line->legs->count;
	while (!(choice & mrc_bit(line->pair)));
	line->untried &= ~mrc_bit(line->pair);

	const struct path *path = line->legs->leg[line->pair].path;

	return path->next_hop.is_known && interface_is_live(path->interface) &&
	       !tether_dial(tether, NULL, &path->next_hop.envelope.dest,
			    route_service(path->interface, 2 * DIAL_TIMEOUT));
}

/*
 * One refusal is not the end: it may be a filter's, or from a port that has failed. But it mostly
 * means that the daemon has gone, which is to be said before a busy QP runs out of retries.
 */
static bool is_out_of_patience(const struct lifeline *line)
{
	return clock_now() >= line->alive_at + line->patience / (line->was_refused ? 2 : 1);
}

static void redial(struct tether *tether)
{
	struct lifeline *line = tether->lifeline;
	struct tether_hints hints = tether->ops->get_hints(tether);

	line->alive_at = MAX(line->alive_at, hints.answered_at);
	while (line->untried && !is_out_of_patience(line)) {
		if (dial_next_pair(tether, hints.sound_pairs)) {
			set_state(tether, TETHER_REDIALLING, DIAL_TIMEOUT);
			return;
		}
	}
	abandon(tether);
	set_state(tether, TETHER_BROKEN, PAUSE);
	if (is_out_of_patience(line))
		tether->ops->on_broken(tether, line->cause);
}

/* The pause after a round gives the QP time to show that the peer is there after all. */
static void on_due(struct alarm *alarm)
{
	struct tether *tether = CONTAINER_OF(alarm, struct tether, alarm);
	struct lifeline *line = tether->lifeline;

	if (tether->state == TETHER_HELD) {
		tether_set_silence_limit(tether, SHORT_IDLE_SILENCE);
		return;
	}
	if (tether->state == TETHER_BROKEN) {
		if (!line->unrefused &&
		    tether->ops->get_hints(tether).answered_at < line->round_began_at) {
			tether->ops->on_broken(tether, -ECONNRESET);
			return;
		}
		begin_round(line);
	}
	redial(tether);
}

static void on_error(struct tether *tether, int error)
{
	struct lifeline *line = tether->lifeline;
	bool was_hung_up_on = error == -ECONNRESET || error == -EPIPE;

	if (!line) {
		tether->ops->on_broken(tether, error);
		return;
	}
	/* A daemon that is stopped does not answer, but its kernel has shown that it is there. */
	if (tether->state == TETHER_HELD || (tether->state == TETHER_RESUMING && !was_hung_up_on)) {
		line->cause = error;
		line->alive_at = clock_now();
		line->was_refused = false;
		begin_round(line);
	} else if (error == -ECONNREFUSED) {
		line->unrefused &= ~mrc_bit(line->pair);
		line->was_refused = true;
	}
	redial(tether);
}

static void on_connected(struct tether *tether)
{
	int error = tcp_result(tether->watch.fd);

	if (error) {
		on_error(tether, error);
		return;
	}
	loop_modify(&tether->daemon->loop, &tether->watch, EPOLLIN);
	set_state(tether, tether->lifeline ? TETHER_RESUMING : TETHER_HELD, NEVER);
	tether_hasten(tether);
	if (tether->lifeline)
		say_all_again(tether);
	else
		tether->ops->on_dialled(tether);
}

static void on_resume_answer(struct tether *tether, const struct handshake *answer)
{
	if (answer->type == HANDSHAKE_RESUME && tether_has_token(tether, answer->token)) {
		tether->state = TETHER_HELD;
		tether->lifeline->resumptions++;
		tether_hasten(tether);
	} else if (answer->type == HANDSHAKE_REJECT && answer->reason == REASON_BUSY) {
		/* The peer's own call is on its way. */
		abandon(tether);
		set_state(tether, TETHER_BROKEN, PAUSE);
	} else if (answer->type == HANDSHAKE_REJECT) {
		tether->ops->on_broken(tether, -ECONNRESET);
	} else {
		on_error(tether, -ECONNRESET);
	}
}

static void on_whole_message(struct tether *tether)
{
	struct lifeline *line = tether->lifeline;
	struct handshake message;

	if (handshake_decode(&message, tether->bytes)) {
		tether->ops->on_broken(tether, -EPROTO);
	} else if (tether->state == TETHER_RESUMING) {
		on_resume_answer(tether, &message);
	} else if (!line || !message.sequence || message.sequence > line->heard_count) {
		if (line && message.sequence)
			line->heard_count = message.sequence;
		tether->ops->on_message(tether, &message);
	}
}

static void on_ready(struct watch *watch, uint32_t events UNUSED)
{
	struct tether *tether = CONTAINER_OF(watch, struct tether, watch);

	if (tether->state == TETHER_DIALLING || tether->state == TETHER_REDIALLING) {
		on_connected(tether);
		return;
	}

	ssize_t length = recv(watch->fd, tether->bytes + tether->received,
			      sizeof(tether->bytes) - tether->received, 0);

	if (length <= 0) {
		if (!length || errno != EAGAIN)
			on_error(tether, length ? -errno : -ECONNRESET);
		return;
	}
	tether->received += (uint32_t)length;
	if (tether->received < sizeof(tether->bytes))
		return;
	tether->received = 0;
	on_whole_message(tether);
}

static uint64_t heard_at(struct vigil_member *member)
{
	return clock_now() - tcp_silence(CONTAINER_OF(member, struct tether, member)->watch.fd);
}

static void on_silence(struct vigil_member *member)
{
	struct tether *tether = CONTAINER_OF(member, struct tether, member);

	tcp_reset_on_close(tether->watch.fd);
	on_error(tether, -ETIMEDOUT);
}

void tether_init(struct tether *tether, struct daemon *daemon, const struct tether_ops *ops)
{
	static const struct vigil_ops vigil_ops = {heard_at, on_silence};

	*tether = (struct tether){.ops = ops,
				  .daemon = daemon,
				  .watch = {-1, on_ready},
				  .alarm.on_due = on_due,
				  .member.ops = &vigil_ops};
}

void tether_set_silence_limit(struct tether *tether, uint64_t limit)
{
	struct daemon *daemon = tether->daemon;
	struct mrc_address local;
	struct mrc_address peer;

	tether->member.limit = limit;
	if (!tcp_addresses(tether->watch.fd, &local, &peer) &&
	    vigil_join(&daemon->vigils, &daemon->loop, &local, &peer, &tether->member))
		limit = MAX(limit, LONG_SILENCE);
	tcp_set_silence_limit(tether->watch.fd, limit);
}

void tether_close(struct tether *tether)
{
	hang_up(tether);
	set_state(tether, TETHER_BROKEN, NEVER);
	if (!tether->lifeline)
		return;
	legs_put(tether->lifeline->legs);
	free(tether->lifeline->said);
	free(tether->lifeline);
}

void tether_secure(struct tether *tether, struct legs *legs, const uint8_t *token,
		   bool has_priority, uint64_t patience)
{
	struct lifeline *line = calloc(1, sizeof(*line));

	if (!line)
		return;
	line->legs = legs_hold(legs);
	memcpy(line->token, token, sizeof(line->token));
	line->has_priority = has_priority;
	line->patience = patience;
	tether->lifeline = line;
}

void tether_hasten(struct tether *tether)
{
	if (!tether->lifeline)
		return;
	tether->lifeline->is_hastened = true;
	tcp_set_silence_limit(tether->watch.fd, SHORT_SILENCE);
	if (tether->state == TETHER_HELD)
		set_state(tether, TETHER_HELD, HASTE);
}

/* It takes as long wherever they differ. */
bool tether_has_token(const struct tether *tether, const uint8_t *token)
{
	uint8_t difference = 0;

	if (!tether->lifeline)
		return false;
	for (size_t i = 0; i < HANDSHAKE_TOKEN_BYTES; i++)
		difference |= tether->lifeline->token[i] ^ token[i];
	return !difference;
}

bool tether_resume(struct tether *tether, struct tether *caller)
{
	int fd = caller->watch.fd;

	if (tether->state == TETHER_RESUMING && tether->lifeline->has_priority)
		return false;
	loop_forget(&caller->daemon->loop, &caller->watch);
	caller->watch.fd = -1;
	if (tether_take(tether, fd)) {
		on_error(tether, -ENOMEM);
		return true;
	}
	tether->lifeline->resumptions++;
	tether_hasten(tether);
	say_all_again(tether);
	return true;
}
