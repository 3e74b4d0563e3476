#include "session.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "commands.h"
#include "device.h"
#include "objects.h"

#define MAX_WAIT_MS 60000
#define SHORTEST_NAP_US 50
#define LONGEST_NAP_US 2000

static const struct {
	const char *verb;
	command *run;
} commands[] = {
	{"device", command_device}, {"gids", command_gids},
	{"pd", command_pd},	    {"cq", command_cq},
	{"srq", command_srq},	    {"qp", command_qp},
	{"tag", command_tag},	    {"destroy", command_destroy},
	{"region", command_region}, {"deregister", command_deregister},
	{"fill", command_fill},	    {"check", command_check},
	{"write", command_write},   {"read", command_read},
	{"modify", command_modify}, {"connect", command_connect},
	{"query", command_query},   {"send", command_send},
	{"recv", command_recv},	    {"poll", command_poll},
	{"event", command_event},
};

static uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

struct wait wait_start(struct request *request, uint32_t default_ms)
{
	uint64_t timeout_ms = request_amount(request, "timeout", default_ms, MAX_WAIT_MS);

	return (struct wait){now_us(), timeout_ms * 1000};
}

/* Naps grow with the wait, since the device may be software that needs this CPU. */
bool wait_more(const struct session *session, const struct wait *wait)
{
	uint64_t waited = now_us() - wait->start_us;
	uint64_t nap = SHORTEST_NAP_US + waited / 8;
	char byte;
	ssize_t waiting = recv(session->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);

	if (waited >= wait->timeout_us || !waiting || (waiting < 0 && errno != EAGAIN))
		return false;
	usleep((unsigned int)(nap < LONGEST_NAP_US ? nap : LONGEST_NAP_US));
	return true;
}

static void obey(struct session *session, struct request *request)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		if (strcmp(commands[i].verb, request->verb) != 0)
			continue;
		if (session->context || device_open(session, request))
			commands[i].run(session, request);
		return;
	}
	request_fail(request, BAD_LINE, "there is no verb '%.40s'", request->verb);
}

/* Of a line that is too long, the start is kept and the whole length is given. */
static bool read_line(FILE *input, char line[LINE_BYTES], size_t *length)
{
	int byte;

	for (*length = 0; (byte = getc(input)) != EOF && byte != '\n'; ++*length) {
		if (*length < LINE_BYTES)
			line[*length] = (char)byte;
	}
	return byte != EOF;
}

static bool send_answer(int socket, struct request *request)
{
	size_t length = request->answer_length + 1;

	request->answer[request->answer_length] = '\n';
	for (size_t sent = 0; sent < length;) {
		ssize_t part = send(socket, request->answer + sent, length - sent, MSG_NOSIGNAL);

		if (part < 0 && errno != EINTR)
			return false;
		sent += part < 0 ? 0 : (size_t)part;
	}
	return true;
}

void session_serve(struct session *session)
{
	struct request *request = &session->request;
	FILE *input = fdopen(session->socket, "r");
	size_t length;

	if (!input) {
		close(session->socket);
		return;
	}
	while (read_line(input, session->line, &length)) {
		request_parse(request, session->line, length);
		if (!request->has_failed)
			obey(session, request);
		if (!send_answer(session->socket, request))
			break;
	}
	objects_destroy_all(session);
	if (session->context)
		ibv_close_device(session->context);
	fclose(input);
}
