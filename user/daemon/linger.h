/*
 * What is left for a while of a QP that was attached by hand: its shared state, with every tag
 * closed. The peer is not told that it has gone, and may still be retransmitting a message that
 * arrived. These belong to no client, and give way to live QPs, and to their user's newer ones.
 */
#pragma once

#include <sys/queue.h>

#include "io/loop.h"
#include "io/maps.h"

/* Of QPs and tags together, at about 20 KB each. */
#define MAX_LINGERING_ENTRIES 4096

struct daemon;
struct qp;

struct lingering {
	TAILQ_HEAD(, remnant) remnants; /* oldest first */
	struct alarm alarm;
	uint32_t count;
};

void linger_init(struct lingering *lingering);

/*
 * After endpoint_retire() has returned true: takes the QP's index and its own and its tags' table
 * entries. One that `goes_on` gets others in their place. If that cannot be done the QP keeps what
 * it has, and is unpublished.
 */
void linger_begin(struct qp *qp, bool goes_on);

void linger_end_all(struct daemon *daemon);

/* As ids_take() and maps_take_entry(), at the expense of those that linger if need be. */
int linger_claim_index(struct daemon *daemon, uint32_t *index);
int linger_claim_entry(struct daemon *daemon, struct growing_table *table, mrc_handle *handle);
