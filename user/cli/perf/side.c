#include "cli/perf/side.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/address.h"
#include "base/channel.h"
#include "base/clock.h"

#define PROTOCOL_VERSION 2
#define MAX_LINE 1024
#define CONNECT_TIMEOUT_S 10
#define KEEPALIVE_S 10
#define KEEPALIVE_PROBES 6

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

int side_listen(uint16_t port)
{
	union socket_address any = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
	int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0) {
		any.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
		fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	}
	set_option(fd, SOL_IPV6, IPV6_V6ONLY, 0);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (fd >= 0 && !bind(fd, &any.any, sizeof(any)) && !listen(fd, SOMAXCONN))
		return fd;
	close_fd(&fd);
	return FAIL(errno, "cannot listen on TCP port %u: %m; stop the other server, or use --port",
		    port);
}

void side_watch_peer(int fd)
{
	set_option(fd, SOL_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, SOL_TCP, TCP_KEEPIDLE, KEEPALIVE_S);
	set_option(fd, SOL_TCP, TCP_KEEPINTVL, KEEPALIVE_S);
	set_option(fd, SOL_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

static int connect_to(struct addrinfo *address, const char *host, uint16_t port)
{
	struct timeval timeout = {.tv_sec = CONNECT_TIMEOUT_S};
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* The port is at the same place in both families' addresses. */
	((struct sockaddr_in *)address->ai_addr)->sin_port = htons(port);
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (fd >= 0 && !connect(fd, address->ai_addr, address->ai_addrlen)) {
		side_watch_peer(fd);
		return fd;
	}
	close_fd(&fd);
	if (errno == ECONNREFUSED)
		return FAIL(errno,
			    "nothing listens on TCP port %u of %s; run mroce perf serve there",
			    port, host);
	if (errno == EINPROGRESS)
		errno = ETIMEDOUT;
	return FAIL(errno,
		    "cannot reach %s: %m; check the address and the link, and that TCP port %u is "
		    "let through",
		    host, port);
}

int side_connect(const char *host, uint16_t port)
{
	struct addrinfo *addresses;
	int fd = address_resolve(host, &addresses);

	if (fd)
		return fd;
	fd = -ENXIO;
	for (struct addrinfo *address = addresses; address && fd < 0; address = address->ai_next)
		fd = connect_to(address, host, port);
	freeaddrinfo(addresses);
	return fd;
}

static int hung_up(void)
{
	return FAIL(ECONNRESET, "the other end of mroce perf has gone; see its output");
}

int side_send(int fd, json_t *message)
{
	char line[MAX_LINE];
	size_t length = json_dumpb(message, line, sizeof(line), JSON_COMPACT);

	json_decref(message);
	if (!length || length >= sizeof(line))
		return FAIL(EMSGSIZE, "cannot encode a message");
	line[length++] = '\n';
	return send(fd, line, length, MSG_NOSIGNAL) == (ssize_t)length ? 0 : hung_up();
}

bool side_is_readable(int fd, int timeout_ms)
{
	struct pollfd readable = {.fd = fd, .events = POLLIN};
	uint64_t deadline = clock_deadline(timeout_ms);
	struct timespec left;
	int count;

	do
		count = ppoll(&readable, 1, clock_until(deadline, &left), NULL);
	while (count < 0 && errno == EINTR);
	return count;
}

static int read_message(int fd, int timeout_ms, json_t **message)
{
	char line[MAX_LINE];

	for (size_t length = 0; length < sizeof(line); length++) {
		if (!side_is_readable(fd, timeout_ms))
			return FAIL(ETIMEDOUT, "the other end of mroce perf does not answer; check "
					       "that it and its daemon run");
		if (recv(fd, &line[length], 1, 0) != 1)
			return hung_up();
		if (line[length] == '\n') {
			*message = json_loadb(line, length, 0, NULL);
			break;
		}
	}
	return 0;
}

int side_receive(int fd, int timeout_ms, const char *format, ...)
{
	json_t *message = NULL;
	const char *text = NULL;
	int is_mismatch = 0;
	va_list arguments;
	int error = read_message(fd, timeout_ms, &message);

	if (error)
		return error;
	va_start(arguments, format);
	if (!json_unpack(message, "{s:s, s:b}", "error", &text, "mismatch", &is_mismatch))
		error = FAIL(is_mismatch ? EBADMSG : EREMOTEIO, "the server says: %s", text);
	else if (json_vunpack_ex(message, NULL, 0, format, arguments))
		error = FAIL(EPROTO, "the other end is not this version of mroce perf");
	va_end(arguments);
	json_decref(message);
	return error;
}

void side_send_error(int fd, int error)
{
	side_send(fd,
		  json_pack("{s:s, s:b}", "error", error_message(), "mismatch", error == -EBADMSG));
}

#define PLAN_FORMAT "{s:i, s:i, s:b, s:b, s:b, s:I, s:I, s:I, s:I, s:I}"

int side_send_plan(int fd, const struct plan *plan)
{
	return side_send(fd, json_pack(PLAN_FORMAT, "version", PROTOCOL_VERSION, "operation",
				       (int)plan->operation, "ordinary", plan->is_ordinary,
				       "starved_tag", plan->has_starved_tag, "verify", plan->verify,
				       "size", (json_int_t)plan->size, "qps", (json_int_t)plan->qps,
				       "depth", (json_int_t)plan->depth, "seed",
				       (json_int_t)plan->seed, "flows", (json_int_t)plan->flows));
}

int side_receive_plan(int fd, int timeout_ms, struct plan *plan)
{
	int version = 0;
	int operation = 0;
	int is_ordinary = 0;
	int has_starved_tag = 0;
	int verify = 0;
	json_int_t size = 0;
	json_int_t qps = 0;
	json_int_t depth = 0;
	json_int_t seed = 0;
	json_int_t flows = 0;
	int error = side_receive(fd, timeout_ms, PLAN_FORMAT, "version", &version, "operation",
				 &operation, "ordinary", &is_ordinary, "starved_tag",
				 &has_starved_tag, "verify", &verify, "size", &size, "qps", &qps,
				 "depth", &depth, "seed", &seed, "flows", &flows);

	if (error)
		return error;
	if (version != PROTOCOL_VERSION || operation < 0 || operation >= OPERATION_COUNT)
		return FAIL(EPROTO,
			    "the two ends are of different versions; run the same mroce on both");
	*plan = (struct plan){
		.operation = (enum operation)operation,
		.is_ordinary = is_ordinary,
		.has_starved_tag = has_starved_tag,
		.verify = verify,
		.size = (uint64_t)size,
		.qps = (uint64_t)qps,
		.depth = (uint64_t)depth,
		.flows = (uint64_t)flows,
		.seed = (uint64_t)seed,
	};
	return plan_check(plan);
}

#define SUMMARY_FORMAT "{s:I, s:I, s:I, s:I, s:I}"

int side_send_summary(int fd, const struct summary *summary)
{
	return side_send(fd, json_pack(SUMMARY_FORMAT, "compared", (json_int_t)summary->compared,
				       "packets", (json_int_t)summary->traffic.packets,
				       "retransmits", (json_int_t)summary->traffic.retransmits,
				       "resume_median", (json_int_t)summary->resume.median,
				       "resume_longest", (json_int_t)summary->resume.longest));
}

int side_receive_summary(int fd, int timeout_ms, struct summary *summary)
{
	json_int_t compared = 0;
	json_int_t packets = 0;
	json_int_t retransmits = 0;
	json_int_t median = 0;
	json_int_t longest = 0;
	int error = side_receive(fd, timeout_ms, SUMMARY_FORMAT, "compared", &compared, "packets",
				 &packets, "retransmits", &retransmits, "resume_median", &median,
				 "resume_longest", &longest);

	*summary = (struct summary){
		.compared = (uint64_t)compared,
		.traffic = {(uint64_t)packets, (uint64_t)retransmits},
		.resume = {(uint64_t)median, (uint64_t)longest},
	};
	return error;
}
