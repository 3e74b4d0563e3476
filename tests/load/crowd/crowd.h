/* Many pairs of QPs between two daemons, with both ends in this process. */
#pragma once

#include "../must.h"

#define MAX_PAIRS 16384
#define SIDES 2

struct side {
	const char *socket_path;
	const char *address;
	struct mroce_context *context;
	struct mroce_cq *cq;
	struct mroce_mr *data; /* only while there is traffic */
};

struct pair {
	struct mroce_qp *qp[SIDES];
	uint32_t rounds;  /* that have been verified */
	uint32_t awaited; /* completions of this round */
};

struct crowd {
	struct side side[SIDES]; /* the first one calls */
	struct mroce_listener *listener;
	uint64_t seed;
	uint32_t count;
	struct pair pairs[MAX_PAIRS];
};

void crowd_open(struct crowd *crowd);
void crowd_close(struct crowd *crowd);

/* Adds pairs with default queues, connected by the daemons or attached by hand. */
void crowd_connect(struct crowd *crowd, uint32_t count);
void crowd_attach(struct crowd *crowd, uint32_t count);

/* Destroys every pair. Either side goes first, in turn. */
void crowd_disband(struct crowd *crowd);

/*
 * In a round, each end of a pair does a Write, a Read and a Send of `bytes`, and every byte is
 * compared. All pairs keep a round under way until the slowest has done `rounds`. Returns the
 * number of rounds that were verified.
 */
uint64_t crowd_exchange(struct crowd *crowd, uint32_t rounds, uint32_t bytes);
