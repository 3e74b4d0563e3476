/* What playing a row and checking it share. */
#pragma once

#include "row.h"

/* How long before it arrives a packet was stamped. */
#define PACKET_AGE_NS 1000000

/* What the row has led to so far. */
struct story {
	uint32_t steps;
	uint64_t random;
	uint8_t memory[PIECE_BYTES];
	uint32_t completions;
	uint32_t drawn; /* from the SRQ */
};

extern struct story story;

/* One step under way. */
struct turn {
	struct scene *scene;
	const struct step *step;
	const struct target *taker; /* the build that has the last word */
	uint32_t stream;
	struct mrc_qp *qp;
	struct mrc_tag *tag;
	struct packet in;
	struct ack out;
	uint8_t payload[FRAME_ROOM];
	struct frame frame;
	struct snapshot before;
	struct mrc_acked acked_before;
	bool was_sleeping;
	struct outcome outcome;
};

static inline struct mrc_tx_flow *tx_flow(const struct turn *turn)
{
	return &turn->qp->tx_flows[turn->in.flow % MRC_MAX_FLOWS];
}

/* The frame was left for later: as it came, unanswered, with its FSN marked and nothing counted. */
void check_left(const struct turn *turn, enum fate fate);

/* Everything that the step says, and that nothing else happened. */
void check_turn(const struct turn *turn);
