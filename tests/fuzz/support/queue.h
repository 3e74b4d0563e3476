/* What a client does to the rings that it shares with a device, honestly or not. */
#pragma once

#include "input.h"
#include "proto/ring.h"

/* What the targets' entries have room for, unless an input asks otherwise. */
#define QUEUE_SEGMENTS 3

struct queue {
	struct mrc_ring_header *header;
	uint32_t depth;
	uint32_t entry_bytes;
};

/* Whole regions to choose from, at least one. The first two should allow everything. */
struct buffers {
	const struct mrc_segment *list;
	uint32_t count;
};

/* Mostly a part of one of them, with the `length` asked for. */
struct mrc_segment buffers_pick(struct buffers buffers, struct input *input, uint32_t length);

/* A length of up to 16 KiB, often at the edge of a packet. */
uint32_t pick_length(struct input *input);

uint32_t pick_mtu(struct input *input);

/* Both return the entry's work, which its segments follow, or NULL if the ring is full. */
const struct mrc_work *queue_post_send(const struct queue *queue, struct input *input, uint64_t id,
				       struct buffers local, struct buffers remote);
const struct mrc_work *queue_post_receive(const struct queue *queue, struct input *input,
					  uint64_t id, struct buffers local);

/* Takes the next completion, if there is one. */
bool queue_poll(const struct queue *queue, struct mrc_completion_entry *completion);

/* Changes a word of the header or of an entry. */
void queue_scribble(const struct queue *queue, struct input *input);
