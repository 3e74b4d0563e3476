#include "conform/run/target.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conform/run/syntax.h"

/* With a timeout on the socket, even being stopped and continued interrupts it. */
static int connect_fully(int socket, const struct addrinfo *address)
{
	while (connect(socket, address->ai_addr, address->ai_addrlen)) {
		if (errno != EINTR)
			return -1;
	}
	return 0;
}

static int connect_to(const struct addrinfo *address, uint64_t timeout)
{
	struct timeval limit = {(time_t)(timeout / SECOND), (long)(timeout % SECOND / MICROSECOND)};
	int made = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int on = 1;

	if (made < 0)
		return error_negate(errno);
	if (!setsockopt(made, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) &&
	    !setsockopt(made, SOL_TCP, TCP_NODELAY, &on, sizeof(on)) &&
	    !connect_fully(made, address))
		return made;

	int result = error_negate(errno == EINPROGRESS || errno == EALREADY ? ETIMEDOUT : errno);

	close(made);
	return result;
}

int target_connect(struct target *target, const char *host, const char *port, uint64_t timeout)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *addresses;
	int code = getaddrinfo(host, port, &hints, &addresses);

	target->socket = -EHOSTUNREACH;
	target->length = 0;
	if (code)
		return FAIL(EHOSTUNREACH, "cannot find the host %s: %s", host, gai_strerror(code));
	for (const struct addrinfo *a = addresses; a && target->socket < 0; a = a->ai_next)
		target->socket = connect_to(a, timeout);
	freeaddrinfo(addresses);
	if (target->socket >= 0)
		return 0;
	errno = -target->socket;
	return FAIL(errno, "no agent at %s, port %s: %m; start mroce conform agent there", host,
		    port);
}

/* The agent closes once its QPs are gone, so that they cannot disturb the next case. */
void target_close(struct target *target, uint64_t timeout)
{
	struct pollfd closed = {target->socket, POLLRDHUP, 0};

	if (target->socket < 0)
		return;
	shutdown(target->socket, SHUT_WR);
	poll(&closed, 1, (int)(timeout / MILLISECOND));
	close(target->socket);
	target->socket = -1;
}

static void print_argument(FILE *line, const json_t *value)
{
	if (json_is_string(value))
		fputs(json_string_value(value), line);
	else if (json_is_integer(value))
		fprintf(line, "%ju", (uint64_t)json_integer_value(value));
	else if (has(value, OBJECT_NAME))
		fputs(get_text(value, OBJECT_NAME), line);
	else if (!json_is_array(value))
		fputs(value_show(value).text, line);
	for (size_t i = 0; i < json_array_size(value); i++) {
		fputs(i ? "," : "", line);
		print_argument(line, json_array_get(value, i));
	}
}

json_t *target_format(const char *verb, const json_t *keys)
{
	char *text = NULL;
	size_t length;
	FILE *line = open_memstream(&text, &length);
	const char *key;
	const json_t *value;

	if (!line)
		return NO_VALUE("out of memory");
	fputs(verb, line);
	json_object_foreach((json_t *)keys, key, value) {
		if (!strcmp(get_text(keys, key), "default"))
			continue;
		fprintf(line, " %s=", key);
		print_argument(line, value);
	}
	fclose(line);

	json_t *formatted = json_string_nocheck(text);

	free(text);
	return formatted;
}

int target_send(struct target *target, const char *line)
{
	struct iovec parts[] = {{(char *)line, strlen(line)}, {"\n", 1}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)};

	if (sendmsg(target->socket, &message, MSG_NOSIGNAL) != (ssize_t)parts[0].iov_len + 1)
		return FAIL_ERRNO("cannot write to the agent");
	return 0;
}

static json_t *parse_value(const char *key, char *text)
{
	if (is_listed("hex firmware", key))
		return json_string(text);
	if (!strchr(text, ','))
		return value_from_text(text);

	json_t *list = json_array();

	while (text)
		json_array_append_new(list, value_from_text(strsep(&text, ",")));
	return list;
}

static json_t *parse_reply(char *line)
{
	const char *result = strsep(&line, " ");
	bool ok = !strcmp(result, "ok");

	if (!is_listed("ok error unsupported", result))
		return NO_VALUE("what answered is not a conformance agent");

	json_t *reply = json_pack("{s:s}", "result", result);

	while (line && (ok || !strncmp(line, "errno=", strlen("errno=")))) {
		char *value = strsep(&line, " ");
		const char *key = strsep(&value, "=");

		if (value)
			json_object_set_new(reply, key, parse_value(key, value));
	}
	if (line)
		put_text(reply, "message", line);
	return reply;
}

int target_receive(struct target *target, json_t **reply)
{
	ssize_t got = recv(target->socket, target->unread + target->length,
			   sizeof(target->unread) - target->length, MSG_DONTWAIT);

	if (got < 0)
		return errno == EAGAIN ? 0 : FAIL_ERRNO("cannot read from the agent");
	if (!got)
		return FAIL(ECONNRESET, "the agent closed the connection, or its line is too long");
	target->length += (size_t)got;

	char *end = memchr(target->unread, '\n', target->length);

	if (!end)
		return 0;
	*end = '\0';
	target->length = 0;
	*reply = parse_reply(target->unread);
	return *reply ? 1 : -EPROTO;
}
