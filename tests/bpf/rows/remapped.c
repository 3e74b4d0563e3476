/* A region with ordinary ends: only a packet that touches one is left to the daemon. */
#include "rows.h"

#define REMAPPED .key = REMAPPED_KEY
#define WRITTEN .parts = PARTS_WRITTEN
#define TAIL_AT (REGION_BYTES - EDGE_BYTES)
#define WRITE_AT(place) IN(OP_WRITE, REMAPPED, .at = (place), .length = 8, .bytes = 8)
#define ACROSS_THE_HEAD REMAPPED, .at = EDGE_BYTES - MTU, .length = 2 * MTU, .bytes = MTU
#define ACROSS_THE_TAIL REMAPPED, .at = TAIL_AT - MTU, .length = MTU + 8

static const struct span both_ends[] = {
	{EDGE_BYTES - 2, 4, REMAPPED_KEY}, {9000, 8, REMAPPED_KEY}, {TAIL_AT, 4, REMAPPED_KEY}};

static const struct row rows[] = {
	{"remapped__first_bytes", STEPS({WRITE_AT(0), WRITTEN, PLACED, ACK(0, 0)})},
	{"remapped__one_byte_in_the_head",
	 STEPS({WRITE_AT(EDGE_BYTES - 1), WRITTEN, PLACED, ACK(0, 0)})},
	{"remapped__first_mapped_bytes", STEPS({WRITE_AT(EDGE_BYTES), PLACED, ACK(0, 0)})},
	{"remapped__last_mapped_bytes", STEPS({WRITE_AT(TAIL_AT - 8), PLACED, ACK(0, 0)})},
	{"remapped__one_byte_in_the_tail",
	 STEPS({WRITE_AT(TAIL_AT - 7), WRITTEN, PLACED, ACK(0, 0)})},
	{"remapped__last_bytes", STEPS({WRITE_AT(REGION_BYTES - 8), WRITTEN, PLACED, ACK(0, 0)})},
	{"remapped__past_the_tail", STEPS({WRITE_AT(REGION_BYTES - 7), NO_ACCESS})},
	{"remapped__before_the_head", STEPS({WRITE_AT(-1), NO_ACCESS})},
	{"remapped__write_is_judged_by_packet",
	 STEPS({IN(OP_WRITE, ACROSS_THE_HEAD), WRITTEN, PLACED, ACK(0, -1)},
	       {IN(OP_WRITE, ACROSS_THE_HEAD, .fsn = 1, .posn = 1), PLACED, ACK(1, 0)})},
	{"remapped__send_is_judged_by_packet",
	 STEPS({POST(1, ACROSS_THE_TAIL), IN(OP_SEND, .bytes = MTU), PLACED, ACK(0, -1)},
	       {SEND8(1, 0, 0, .posn = 1), WRITTEN, PLACED, ACK(1, 0),
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"remapped__read_response_is_judged_by_packet",
	 STEPS({ASK_READ(0, MTU + 8, REMAPPED, .at = TAIL_AT - MTU),
		IN(OP_READ_RESPONSE, .bytes = MTU), PLACED, ACK(0, -1)},
	       {IN(OP_READ_RESPONSE, .fsn = 1, .posn = 1, .bytes = 8), WRITTEN, PLACED, ACK(1, -1),
		.tag_news = MRC_NEWS_ANSWER})},
	{"remapped__list_in_all_three_parts", .setup.segments = 3,
	 STEPS({POST(1, SPANS(both_ends)), IN(OP_SEND_LAST, .bytes = 16), WRITTEN, PLACED,
		ACK(0, 0), COMPLETES({OP_SEND_LAST, .length = 16})})},
};

TABLE(remapped_rows, rows);
