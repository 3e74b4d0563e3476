/*
 * Streams Writes, Sends or Reads over libfabric, whose packages have only a ping-pong. Like the
 * benchmarks of UCX and perftest, it moves one buffer again and again.
 */
#include <err.h>
#include <poll.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "fabric_link.h"
#include "peer.h"

static const char usage[] = "usage: fabric_stream serve|run ADDRESS PORT PROVIDER write|send|read "
			    "BYTES DEPTH MILLISECONDS\n"
			    "Both ends take the same arguments.\n";

enum {
	MAX_BYTES = 1 << 30,
	MAX_MESSAGES = 2000000000,
	POLLS_PER_LOOK = 1024, /* at the control connection, which takes a system call */
	PATTERN = 0xa5,
};

enum operation {
	WRITE,
	SEND,
	READ
};

struct stream {
	struct link link;
	int control;
	enum operation operation;
	uint64_t bytes, depth, milliseconds;
};

static enum operation parse_operation(const char *name)
{
	static const char *const names[] = {[WRITE] = "write", [SEND] = "send", [READ] = "read"};

	for (enum operation operation = WRITE; operation <= READ; operation++)
		if (strcmp(name, names[operation]) == 0)
			return operation;
	errx(EXIT_FAILURE, "'%s' is not write, send or read", name);
}

static bool is_posted(ssize_t result)
{
	return result != -FI_EAGAIN && link_must(result, "post") == 0;
}

static bool post(struct stream *stream, uint64_t flags)
{
	struct link *link = &stream->link;
	struct iovec local = {link->buffer, stream->bytes};
	struct fi_rma_iov remote = {link->peer_buffer, stream->bytes, link->peer_key};
	struct fi_msg message = {.msg_iov = &local, .iov_count = 1, .addr = link->peer};
	struct fi_msg_rma access = {.msg_iov = &local,
				    .iov_count = 1,
				    .addr = link->peer,
				    .rma_iov = &remote,
				    .rma_iov_count = 1};

	flags |= FI_COMPLETION;
	if (stream->operation == SEND)
		return is_posted(fi_sendmsg(link->endpoint, &message, flags));
	if (stream->operation == WRITE)
		return is_posted(fi_writemsg(link->endpoint, &access, flags));
	return is_posted(fi_readmsg(link->endpoint, &access, FI_COMPLETION));
}

/* Only this one waits for the other end's word, which TCP's order makes good for all before it. */
static void deliver_one(struct stream *stream)
{
	while (!post(stream, FI_DELIVERY_COMPLETE))
		link_poll(&stream->link);
	while (!link_poll(&stream->link))
		continue;
}

static void check_arrival(const struct stream *stream)
{
	for (uint64_t i = 0; i < stream->bytes; i++)
		if (stream->link.buffer[i] != PATTERN)
			errx(EXIT_FAILURE, "byte %ju did not arrive", (uintmax_t)i);
}

static void run(struct stream *stream)
{
	uint64_t posted = 0, completed = 0, start, end;
	uint8_t word = 0;
	double seconds;

	peer_receive(stream->control, &word, sizeof(word));
	deliver_one(stream); /* untimed, as some providers connect on first use */
	start = clock_now();
	end = start + stream->milliseconds * MILLISECOND;
	while (posted < MAX_MESSAGES && clock_now() < end) {
		while (posted - completed < stream->depth && post(stream, FI_INJECT_COMPLETE))
			posted++;
		completed += link_poll(&stream->link);
	}
	while (completed < posted)
		completed += link_poll(&stream->link);
	deliver_one(stream);
	completed++;
	seconds = (double)(clock_now() - start) / SECOND;

	peer_send(stream->control, &word, sizeof(word));
	peer_receive(stream->control, &word, sizeof(word));
	check_arrival(stream);
	printf("{\"messages\": %ju, \"bytes\": %ju, \"gbps\": %.6f}\n", (uintmax_t)completed,
	       (uintmax_t)(completed * stream->bytes),
	       (double)(completed * stream->bytes) * 8 / 1e9 / seconds);
}

static void serve(struct stream *stream)
{
	struct link *link = &stream->link;
	struct pollfd control = {.fd = stream->control, .events = POLLIN};
	uint64_t receives = 0;
	uint8_t word = 0;

	peer_send(stream->control, &word, sizeof(word));
	for (uint64_t i = 1; i % POLLS_PER_LOOK || poll(&control, 1, 0) == 0; i++) {
		while (stream->operation == SEND && receives < LINK_MAX_DEPTH &&
		       is_posted(fi_recv(link->endpoint, link->buffer, stream->bytes, NULL,
					 FI_ADDR_UNSPEC, NULL)))
			receives++;
		receives -= link_poll(link);
	}
	peer_receive(stream->control, &word, sizeof(word));
	check_arrival(stream);
	peer_send(stream->control, &word, sizeof(word));
}

int main(int argc, char **argv)
{
	struct stream stream;
	bool is_server = argc > 1 && strcmp(argv[1], "serve") == 0;

	if (argc != 9 || (!is_server && strcmp(argv[1], "run") != 0)) {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	stream.operation = parse_operation(argv[5]);
	stream.bytes = peer_number(argv[6], 1, MAX_BYTES);
	stream.depth = peer_number(argv[7], 1, LINK_MAX_DEPTH);
	stream.milliseconds = peer_number(argv[8], 1, MAX_RUN_MS);
	stream.control = is_server ? peer_accept(argv[2], argv[3]) : peer_connect(argv[2], argv[3]);

	peer_limit_time(stream.milliseconds);
	link_open(&stream.link, stream.control, is_server, argv[4], stream.bytes);
	memset(stream.link.buffer, is_server == (stream.operation == READ) ? PATTERN : 0,
	       stream.bytes);
	if (is_server)
		serve(&stream);
	else
		run(&stream);
	link_close(&stream.link);
	return EXIT_SUCCESS;
}
