/* The programs: connections that Write to each other, and the check of every byte that lands. */
#pragma once

#include "host.h"

/* One direction of a pair of QPs. */
struct connection {
	uint32_t from;
	uint32_t to;
	struct qp *qp; /* the sender's */
	struct event start;
	/* Counts of messages. */
	uint64_t released; /* that depend on nothing further */
	uint64_t posted;
	uint64_t completed;
	uint64_t completed_bytes;
	uint64_t completed_at; /* the latest */
	uint8_t *has_landed;   /* for each packet of each message that is posted */
};

/* Every connection sends the same: some steps, each of one chunk that is cut into messages. */
struct traffic {
	struct connection *connections; /* of an all-reduce, in the order of its ring */
	uint32_t count;
	uint32_t unfinished;
	uint64_t chunk;
	uint64_t messages_per_step;
	uint64_t messages; /* NEVER in a run of a set duration */
	uint64_t checked_bytes;
	uint64_t longest_stall; /* of any connection, between two completions */
};

extern struct traffic traffic;

/* Makes the hosts and their connections, and has those start. */
void traffic_init(void);

/* At the end of a run: counts the waits that are still going on. */
void traffic_stop(void);

uint32_t traffic_message_length(uint64_t message);
