/* The host build of the receive core, over plain memory. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "check.h"
#include "core/receiver.h"
#include "target.h"

#define CHUNK_ENTRIES (MRC_FIRST_CHUNK_ENTRIES << (TARGET_CHUNKS - 1))

static struct mrc_config config;
static struct mrc_bell bell;
static struct mrc_qp_index qp_index;
static struct mrc_region regions[MRC_RANDOM_SLOTS];
static struct mrc_cq cqs[MRC_MAX_CQS];
static struct mrc_qp qps[TARGET_CHUNKS][CHUNK_ENTRIES];
static struct mrc_tag tags[TARGET_CHUNKS][CHUNK_ENTRIES];

static struct tables tables = {
	.config = &config, .bell = &bell, .qp_index = &qp_index, .regions = regions, .cqs = cqs};

/* Lives on from frame to frame, as the daemon's does, so that stale fields can show. */
static struct receiver receiver = {.tables = &tables};

int host_open(void)
{
	for (uint32_t i = 0; i < TARGET_CHUNKS; i++) {
		tables.qps.chunk[i] = (uint8_t *)qps[i];
		tables.tags.chunk[i] = (uint8_t *)tags[i];
	}
	tables.pieces[RING_PIECE] = aligned_alloc(MRC_CACHE_LINE, PIECE_BYTES);
	tables.pieces[DATA_PIECE] = aligned_alloc(MRC_CACHE_LINE, PIECE_BYTES);
	if (!tables.pieces[RING_PIECE] || !tables.pieces[DATA_PIECE])
		return FAIL(ENOMEM, "out of memory");
	return 0;
}

void host_close(void)
{
	free(tables.pieces[RING_PIECE]);
	free(tables.pieces[DATA_PIECE]);
}

static void take(const struct frame *frame, struct outcome *outcome)
{
	static const enum fate fates[] = {
		[MRC_FINISHED] = DROPPED,
		[MRC_REPLY] = ANSWERED,
		[MRC_BUSY] = BUSY,
		[MRC_FOR_SENDER] = FOR_SENDER,
	};
	/* Of the exact size, so that a sanitizer sees any read past the frame. */
	uint8_t *copy = malloc(frame->length);

	if (!copy)
		check_fail("out of memory");
	memcpy(copy, frame->bytes, frame->length);
	*outcome = (struct outcome){.frame = *frame};
	receiver.counters = &outcome->counts;
	outcome->fate = fates[receiver_take(&receiver, copy, frame->length, clock_now())];
	outcome->decoded = receiver.arrival.packet;
	if (outcome->fate == ANSWERED)
		outcome->frame.length = receiver_write_reply(&receiver, outcome->frame.bytes);
	free(copy);
}

const struct target host_target = {.name = "host", .tables = &tables, .take = take};
