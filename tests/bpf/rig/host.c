/* The host build of the receive core, over plain memory. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "check.h"
#include "target.h"

#define CHUNK_ENTRIES (MRC_FIRST_CHUNK_ENTRIES << (TARGET_CHUNKS - 1))

static struct mrc_config config;
static struct mrc_bell bell;
static struct mrc_qp_index qp_index;
static struct mrc_region regions[MRC_RANDOM_SLOTS];
static struct mrc_cq cqs[MRC_MAX_CQS];
static struct mrc_srq srqs[MRC_MAX_SRQS];
static struct mrc_qp qps[TARGET_CHUNKS][CHUNK_ENTRIES];
static struct mrc_tag tags[TARGET_CHUNKS][CHUNK_ENTRIES];

static struct tables tables = {
	.config = &config,
	.bell = &bell,
	.qp_index = &qp_index,
	.regions = regions,
	.cqs = cqs,
	.srqs = srqs,
};

/* Lives on from frame to frame, as the daemon's does, so that stale fields can show. */
struct daemon the_daemon;
static uint8_t *frame_copy;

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
	free(frame_copy);
	frame_copy = NULL;
	free(tables.pieces[RING_PIECE]);
	free(tables.pieces[DATA_PIECE]);
}

static int judge_request(struct receiver *receiver UNUSED, const struct mrc_qp *qp UNUSED,
			 bool is_next)
{
	return is_next ? the_daemon.on_next_request : the_daemon.on_later_request;
}

struct receiver *daemon_start(const struct target *target, struct outcome *outcome)
{
	struct receiver *receiver = &the_daemon.receiver;

	*outcome = (struct outcome){0};
	receiver->tables = target->tables;
	receiver->counters = &outcome->counts;
	receiver->judge_request = judge_request;
	return receiver;
}

/* Of the exact size, so that a sanitizer sees any read past the frame. Lasts until the next. */
static const uint8_t *copy_frame(const struct frame *frame)
{
	free(frame_copy);
	frame_copy = malloc(frame->length);
	if (!frame_copy)
		check_fail("out of memory");
	return memcpy(frame_copy, frame->bytes, frame->length);
}

static void report(enum mrc_verdict verdict, const struct frame *frame, struct outcome *outcome)
{
	static const enum fate fates[] = {
		[MRC_FINISHED] = DROPPED,      [MRC_REPLY] = ANSWERED,	      [MRC_BUSY] = BUSY,
		[MRC_FOR_SENDER] = FOR_SENDER, [MRC_FOR_DAEMON] = FOR_DAEMON,
	};
	const struct receiver *receiver = &the_daemon.receiver;

	outcome->fate = fates[verdict];
	outcome->frame = *frame;
	outcome->decoded = receiver->arrival.packet;
	if (outcome->fate == ANSWERED)
		outcome->frame.length = receiver_write_reply(receiver, outcome->frame.bytes);
}

void daemon_take(const struct target *target, const struct frame *frame, struct outcome *outcome)
{
	struct receiver *receiver = daemon_start(target, outcome);

	report(receiver_take(receiver, copy_frame(frame), frame->length, clock_now()), frame,
	       outcome);
}

static void write_parts(const struct receiver *receiver)
{
	for (uint32_t i = 0; i < receiver->part_count; i++) {
		const struct payload_part *part = &receiver->parts[i];
		uint64_t offset = part->address - ORDINARY_ADDRESS;

		if (offset > PIECE_BYTES - part->length)
			check_fail("part %u is outside the client's memory", i);
		memcpy(receiver->tables->pieces[DATA_PIECE] + offset,
		       receiver_payload(receiver) + part->from, part->length);
	}
}

void daemon_retake(const struct target *target, const struct frame *frame,
		   enum ordinary_parts state, struct outcome *outcome)
{
	struct receiver *receiver = daemon_start(target, outcome);

	if (state == PARTS_WRITTEN)
		write_parts(receiver);
	report(receiver_retake(receiver, copy_frame(frame), frame->length, clock_now(), state),
	       frame, outcome);
}

static void take(const struct frame *frame, struct outcome *outcome)
{
	daemon_take(&host_target, frame, outcome);
}

const struct target host_target = {.name = "host", .tables = &tables, .take = take};
