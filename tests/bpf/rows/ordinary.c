/* Ordinary memory: nothing is acknowledged until the daemon has written it. */
#include "rows.h"

#define ORDINARY .key = ORDINARY_KEY
#define WRITTEN .parts = PARTS_WRITTEN
#define UNWRITABLE .parts = PARTS_UNWRITABLE

static const struct span mixed[] = {
	{900, 3, GOOD_KEY}, {500, 7, ORDINARY_KEY}, {700, 2, GOOD_KEY}, {100, 4, ORDINARY_KEY}};
static const struct span mapped_first[] = {{900, MTU, GOOD_KEY}, {5000, 8, ORDINARY_KEY}};
static const struct span bad_tail[] = {{900, 4, ORDINARY_KEY}, {100, 4, UNKNOWN_KEY}};

static void most_parts(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS];

	for (int32_t i = 0; i < MRC_MAX_SEGMENTS; i++)
		spans[i] = (struct span){90000 - 300 * i, 256, ORDINARY_KEY};
	PLAY(scene, POST(1, SPANS(spans)), IN(OP_SEND_LAST, .bytes = 8192), WRITTEN, PLACED,
	     ACK(0, 0), COMPLETES({OP_SEND_LAST, .length = 8192}));
}

static void deregister(struct scene *scene)
{
	tables_region(scene->target->tables, ORDINARY_KEY)->key = 0;
}

static const struct row rows[] = {
	{"ordinary__write",
	 STEPS({IN(OP_WRITE, ORDINARY, .at = 33, .posn = 1, .length = MTU + 5, .bytes = 5,
		   .pad = 3),
		WRITTEN, PLACED, ACK(0, -1)},
	       {IN(OP_WRITE, ORDINARY, .fsn = 1, .at = 33, .length = MTU + 5, .bytes = MTU),
		WRITTEN, PLACED, ACK(1, 0)})},
	{"ordinary__not_acknowledged_before_it_is_written",
	 STEPS({WRITE8(0, 0, ORDINARY), BY_DAEMON, .fate = FOR_DAEMON},
	       {WRITE8(1, 1), PLACED, ACK(-1, -1)},
	       {WRITE8(0, 0, ORDINARY), WRITTEN, PLACED, ACK(1, 1)})},
	{"ordinary__una_and_mark_count_once",
	 STEPS({WRITE8(4, 0, ORDINARY, .una = 4), .is_marked = true, WRITTEN, PLACED,
		.counts.rx_ce_marked = 1, ANSWER(REPORT(STATUS_ACK, 4, 4, 0), .ce = 1)})},
	{"ordinary__duplicate_is_answered_by_xdp",
	 STEPS({WRITE8(0, 0, ORDINARY), WRITTEN, PLACED, ACK(0, 0)},
	       {WRITE8(0, 0, ORDINARY), DUPLICATE, ACK(0, 0)})},
	{"ordinary__range_is_checked_by_xdp",
	 STEPS({IN(OP_WRITE, ORDINARY, .at = REGION_BYTES - 7, .length = 8, .bytes = 8),
		NO_ACCESS})},
	{"ordinary__deregistered_while_the_frame_waits",
	 STEPS({WRITE8(0, 0, ORDINARY), BY_DAEMON, .fate = FOR_DAEMON},
	       {.before = deregister, WRITE8(0, 0, ORDINARY), NO_ACCESS})},
	{"ordinary__empty_message_is_finished_by_xdp",
	 STEPS({POST(1, .length = 8, ORDINARY), IN(OP_SEND_LAST), PLACED, ACK(0, 0),
		COMPLETES({.opcode = OP_SEND_LAST})})},
	{"ordinary__send_with_undisclosed_padding",
	 STEPS({POST(1, .length = 5, ORDINARY), SEND8(0, 0, 0), WRITTEN, PLACED, .trimmed = 3,
		ACK(0, 0), COMPLETES({OP_SEND_LAST, .length = 5})})},
	{"ordinary__receive_from_the_srq", .setup.shared = 1,
	 STEPS({POST(2, .length = 8, .tag = SRQ, ORDINARY), SEND8(0, 0, 0), WRITTEN, .draws = 1,
		PLACED, ACK(0, 0), COMPLETES(SENT8(0))})},
	{"ordinary__list_of_both_kinds", .setup.segments = 4,
	 STEPS({POST(1, SPANS(mixed)), IN(OP_SEND_LAST, .bytes = 16), WRITTEN, PLACED, ACK(0, 0),
		COMPLETES({OP_SEND_LAST, .length = 16})})},
	{"ordinary__only_the_packet_that_touches_it", .setup.segments = 2,
	 STEPS({POST(1, SPANS(mapped_first)), IN(OP_SEND, .bytes = MTU), PLACED, ACK(0, -1)},
	       {SEND8(1, 0, 0, .posn = 1), WRITTEN, PLACED, ACK(1, 0),
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"ordinary__list_with_a_bad_key", .setup.segments = 2,
	 STEPS({POST(1, SPANS(bad_tail)), SEND8(0, 0, 0), BAD_RECEIVE})},
	{"ordinary__32_parts", .setup = {.segments = 32, .mtu = 8192}, .generate = most_parts},
	{"ordinary__read_response",
	 STEPS({ASK_READ(0, 8, ORDINARY), IN(OP_READ_RESPONSE, .bytes = 8), WRITTEN, PLACED,
		ACK(0, -1), .tag_news = MRC_NEWS_ANSWER})},
	{"ordinary__atomic_response",
	 STEPS({ASK_ATOMIC(0, ORDINARY), IN(OP_ATOMIC_RESPONSE), WRITTEN, PLACED, ACK(0, -1),
		.tag_news = MRC_NEWS_ANSWER})},
	{"ordinary__unwritable_for_a_write", STEPS({WRITE8(0, 0, ORDINARY), UNWRITABLE, NO_ACCESS},
						   {WRITE8(0, 0, ORDINARY), NAK(STATUS_ACCESS)})},
	{"ordinary__unwritable_for_a_send",
	 STEPS({POST(1, .length = 8, ORDINARY), SEND8(0, 0, 0), UNWRITABLE, BAD_RECEIVE})},
	{"ordinary__unwritable_for_a_response",
	 STEPS({ASK_READ(0, 8, ORDINARY), IN(OP_READ_RESPONSE, .bytes = 8), UNWRITABLE,
		NAK(STATUS_OPERATIONAL), .answer = MRC_ANSWER_NO_BUFFER,
		.tag_news = MRC_NEWS_ANSWER})},
};

TABLE(ordinary_rows, rows);
