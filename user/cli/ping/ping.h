/* mroce ping */
#pragma once

#include <netdb.h>

#include "cli/cli.h"

/* As ping has them. */
#define PING_EXIT_UNANSWERED 1
#define PING_EXIT_ERROR 2

struct ping_options {
	const char *host;
	int family;
	uint64_t count; /* zero for no limit */
	uint64_t interval;
	uint64_t timeout;
	uint64_t size;
	uint64_t qp; /* zero if none is asked about */
	uint64_t source_qp;
	uint64_t tag;
	uint64_t flow;
	bool quiet;
	bool json;
};

struct ping_run {
	const struct ping_options *options;
	char address[NI_MAXHOST];
	uint64_t started;
	uint64_t ended;
	uint64_t transmitted;
	uint64_t received;
	uint64_t errors; /* requests that could not be sent, or came back changed */
	uint64_t complaints;
	struct mroce_ping_reply answer; /* the latest complaint, or else the latest reply */
	/* Round trips, in nanoseconds. */
	uint64_t shortest;
	uint64_t longest;
	double mean;
	double squared_deviations;
};

/* Returns the exit status. */
int ping_run(const struct ping_options *options);

struct ping_words {
	char text[160];
};

bool ping_is_complaint(const struct ping_options *options, const struct mroce_ping_reply *reply);

/* What the peer said of the QP, tag and flow. */
struct ping_words ping_answer(const struct ping_options *options,
			      const struct mroce_ping_reply *reply);

/* Each prints what the options call for, which may be nothing. */
void ping_print_header(const struct ping_run *run);
void ping_print_reply(const struct ping_run *run, const struct mroce_ping_reply *reply);
void ping_print_miss(const struct ping_run *run, int error);
void ping_print_statistics(const struct ping_run *run);
