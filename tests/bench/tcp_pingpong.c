/* Times round trips of 64 bytes on one TCP connection, with both ends spinning. */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "peer.h"

static const char usage[] = "usage: tcp_pingpong serve ADDRESS PORT\n"
			    "       tcp_pingpong run ADDRESS PORT MILLISECONDS LEAST-ROUND-TRIPS\n";

enum {
	MESSAGE_BYTES = 64,
	MAX_ROUND_TRIPS = 10000000,
};

/* Returns false if the other end has closed. */
static bool spin_for_message(int fd, uint8_t *message)
{
	for (size_t have = 0; have < MESSAGE_BYTES;) {
		ssize_t got = recv(fd, message + have, MESSAGE_BYTES - have, MSG_DONTWAIT);

		if (got == 0)
			return false;
		if (got > 0)
			have += (size_t)got;
		else if (errno != EAGAIN)
			err(EXIT_FAILURE, "cannot receive");
	}
	return true;
}

static void serve(int fd)
{
	uint8_t message[MESSAGE_BYTES];

	peer_limit_time(MAX_RUN_MS);
	for (uint32_t i = 0; i <= MAX_ROUND_TRIPS && spin_for_message(fd, message); i++)
		peer_send(fd, message, sizeof(message));
}

static void round_trip(int fd, uint64_t number)
{
	uint8_t ping[MESSAGE_BYTES] = {0}, pong[MESSAGE_BYTES];

	memcpy(ping, &number, sizeof(number));
	peer_send(fd, ping, sizeof(ping));
	if (!spin_for_message(fd, pong) || memcmp(ping, pong, sizeof(ping)) != 0)
		errx(EXIT_FAILURE, "the server did not echo the message");
}

static int compare_times(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static double percentile_us(const uint64_t *sorted, uint64_t count, uint64_t percent)
{
	uint64_t rank = (count * percent + 99) / 100;

	return (double)sorted[rank - 1] / MICROSECOND;
}

static void run(int fd, uint64_t milliseconds, uint64_t least)
{
	uint64_t *times = malloc(MAX_ROUND_TRIPS * sizeof(*times)), count = 0;

	if (!times)
		errx(EXIT_FAILURE, "out of memory");
	peer_limit_time(milliseconds);
	round_trip(fd, UINT64_MAX); /* untimed, as the server may not have accepted yet */

	uint64_t now = clock_now(), end = now + milliseconds * MILLISECOND;

	do {
		uint64_t sent = now;

		round_trip(fd, count);
		now = clock_now();
		times[count++] = now - sent;
	} while (count < MAX_ROUND_TRIPS && (now < end || count < least));
	qsort(times, count, sizeof(*times), compare_times);
	printf("{\"round_trips\": %ju, \"p50_us\": %.3f, \"p99_us\": %.3f}\n", (uintmax_t)count,
	       percentile_us(times, count, 50), percentile_us(times, count, 99));
	free(times);
}

int main(int argc, char **argv)
{
	if (argc == 4 && strcmp(argv[1], "serve") == 0) {
		serve(peer_accept(argv[2], argv[3]));
	} else if (argc == 6 && strcmp(argv[1], "run") == 0) {
		uint64_t milliseconds = peer_number(argv[4], 1, MAX_RUN_MS);
		uint64_t least = peer_number(argv[5], 1, MAX_ROUND_TRIPS);

		run(peer_connect(argv[2], argv[3]), milliseconds, least);
	} else {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
