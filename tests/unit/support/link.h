/* A network in virtual time, which loses, repeats, reorders, marks and damages frames. */
#pragma once

#include <sys/queue.h>

#include "core/datagram.h"
#include "test.h"

#define ALWAYS 100

/* Chances, in percent. */
struct faults {
	uint32_t drop;
	uint32_t duplicate;
	uint32_t reorder;
	uint32_t mark;
	uint32_t corrupt;
	uint64_t max_lateness; /* of a reordered frame or a duplicate */
};

struct frame {
	TAILQ_ENTRY(frame) link;
	uint64_t due;
	bool is_data;
	uint16_t flow;
	uint16_t fsn;
	uint32_t length;
	_Alignas(2) uint8_t bytes[];
};

struct link {
	TAILQ_HEAD(frames, frame) frames; /* by due time */
	uint64_t delay;			  /* one way */
	struct faults data;
	struct faults acks;
	uint64_t random;
};

/* A frame as an observer on the link sees it. */
struct sighting {
	uint64_t time;
	uint32_t frame_length;
	struct mrc_envelope envelope;
	struct mrc_packet packet;
};

void link_init(struct link *link);

/* Takes a sound frame, and returns what it says. */
struct sighting link_send(struct link *link, const uint8_t *bytes, uint32_t length, uint64_t now);

uint64_t link_next_due(const struct link *link);

/* These take a frame off the link, for the caller to free, or return NULL. */
struct frame *link_take_first(struct link *link);
struct frame *link_take_data(struct link *link, uint16_t flow, uint16_t fsn);
struct frame *link_take_ack(struct link *link);

void link_lose(struct link *link, uint16_t flow, uint16_t fsn);
void link_lose_all(struct link *link);
