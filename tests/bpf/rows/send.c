/* Send, and the three ways in which one ends (§8.8.3). */
#include "rows.h"

#define FULL(f, p) IN(OP_SEND, .fsn = (f), .posn = (p), .bytes = MTU)

/* One message of three packets in each of the six orders, one after the other. */
static void every_order(struct scene *scene, uint32_t last_opcode, uint32_t immediate)
{
	static const uint32_t orders[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
					      {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};

	scene_post(scene, &(struct receives){.count = 6, .length = 4 * MTU});
	for (int32_t fsn = 0; fsn < 18; fsn++) {
		int32_t msn = fsn / 3;
		uint32_t posn = orders[msn][fsn % 3];
		bool makes_whole = fsn % 3 == 2;
		struct step step = {
			IN(OP_SEND, .fsn = fsn, .msn = msn, .csn = msn, .posn = posn, .bytes = MTU),
			PLACED, ACK(fsn, msn - !makes_whole)};

		if (posn == 2) {
			step.in.opcode = last_opcode;
			step.in.immediate = immediate;
			step.in.bytes = 6;
			step.in.pad = 2;
		}
		if (makes_whole)
			step.completes[0] = (struct completions){last_opcode, msn, 2 * MTU + 6,
								 .immediate = immediate};
		step_play(scene, &step);
	}
}

static void every_order_plain(struct scene *scene)
{
	every_order(scene, OP_SEND, 0);
}

static void every_order_marked(struct scene *scene)
{
	every_order(scene, OP_SEND_LAST, 0);
}

static void every_order_immediate(struct scene *scene)
{
	every_order(scene, OP_SEND_IMMEDIATE, IMMEDIATE);
}

static void client_shrinks_the_receive(struct scene *scene)
{
	const struct mrc_ring *ring = &scene->tags[0]->receives;
	uint8_t *header = (uint8_t *)scene_receive_ring(scene, 0);

	((struct mrc_work *)(header +
			     mrc_ring_slot(ring->depth, scene->first_index, ring->entry_bytes)))
		->length--;
}

/* A message of one packet, and a receive of `room` bytes that gets `got` of them. */
#define RECEIVED(code, room, got, ...)                                       \
	POST(1, .length = (room)), IN(code, __VA_ARGS__), PLACED, ACK(0, 0), \
		COMPLETES({code, .length = (got)})

static const struct row rows[] = {
	{"send__short_packet_ends_it", STEPS({RECEIVED(OP_SEND, 4 * MTU, 100, .bytes = 100)})},
	{"send__short_packet_ends_it_with_exact_sends", .setup.exact_sends = true,
	 STEPS({RECEIVED(OP_SEND, 4 * MTU, 100, .bytes = 100)})},
	{"send__padding_does_not_make_a_packet_full",
	 STEPS({RECEIVED(OP_SEND, 4 * MTU, MTU - 1, .bytes = MTU - 1, .pad = 1)})},
	{"send__zero_length", STEPS({RECEIVED(OP_SEND, 64, 0)})},
	{"send__full_receive_ends_it",
	 STEPS({POST(1, .length = 2 * MTU), FULL(0, 0), PLACED, ACK(0, -1)},
	       {FULL(1, 1), PLACED, ACK(1, 0), COMPLETES({OP_SEND, .length = 2 * MTU})})},
	{"send__full_receive_waits_for_the_mark_with_exact_sends", .setup.exact_sends = true,
	 STEPS({POST(1, .length = MTU), FULL(0, 0), PLACED, ACK(0, -1)},
	       {IN(OP_SEND_LAST, .fsn = 1, .posn = 1, .bytes = 4), TOO_LONG})},
	{"send__empty_packet_after_full_ones_ends_it",
	 STEPS({POST(1, .length = 4 * MTU), FULL(0, 0), PLACED, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .posn = 1), PLACED, ACK(1, 0),
		COMPLETES({OP_SEND, .length = MTU})})},
	{"send__every_order", .generate = every_order_plain},
	{"send__three_undisclosed_bytes",
	 STEPS({RECEIVED(OP_SEND, 5, 5, .bytes = 8), .trimmed = 3})},
	{"send__undisclosed_padding_fills_the_packet",
	 STEPS({RECEIVED(OP_SEND, MTU - 1, MTU - 1, .bytes = MTU), .trimmed = 1})},
	{"send__undisclosed_padding_that_fits_is_data",
	 STEPS({RECEIVED(OP_SEND, 64, 8, .bytes = 8)})},
	{"send__four_bytes_too_many",
	 STEPS({POST(1, .length = 4), IN(OP_SEND, .bytes = 8), TOO_LONG})},
	/* §8.2: a nonzero pad is authoritative. */
	{"send__one_byte_too_many_with_disclosed_padding",
	 STEPS({POST(1, .length = 5), IN(OP_SEND, .bytes = 6, .pad = 2), TOO_LONG})},
	{"send__one_byte_too_many_with_exact_sends", .setup.exact_sends = true,
	 STEPS({POST(1, .length = 7), SEND8(0, 0, 0), TOO_LONG})},
	{"send__receive_needs_no_remote_rights",
	 STEPS({POST(1, .length = 8, .key = LOCAL_WRITE_KEY), SEND8(0, 0, 0), PLACED, ACK(0, 0),
		COMPLETES(SENT8(0))})},
	{"send_last__padding_is_not_placed",
	 STEPS({RECEIVED(OP_SEND_LAST, 64, 1, .bytes = 1, .pad = 3)})},
	{"send_last__padding_past_the_receive",
	 STEPS({RECEIVED(OP_SEND_LAST, 1, 1, .bytes = 1, .pad = 15)})},
	{"send_last__only_padding", STEPS({RECEIVED(OP_SEND_LAST, 64, 0, .pad = 14)})},
	{"send_last__zero_length_into_an_empty_receive", STEPS({RECEIVED(OP_SEND_LAST, 0, 0)})},
	{"send_last__full_packet_into_a_longer_receive",
	 STEPS({RECEIVED(OP_SEND_LAST, 4 * MTU, MTU, .bytes = MTU)})},
	{"send_last__exact_fit_with_exact_sends", .setup.exact_sends = true,
	 STEPS({RECEIVED(OP_SEND_LAST, MTU, MTU, .bytes = MTU)})},
	{"send_last__undisclosed_padding",
	 STEPS({RECEIVED(OP_SEND_LAST, 6, 6, .bytes = 8), .trimmed = 2})},
	{"send_last__every_order", .generate = every_order_marked},
	{"send_last__every_order_with_exact_sends", .setup.exact_sends = true,
	 .generate = every_order_marked},
	/* §5.5, step 3. Counted, the stray packet would stand in for POSN 0, which has not come. */
	{"send_last__posn_past_the_marked_end",
	 STEPS({POST(1, .length = 4 * MTU), IN(OP_SEND_LAST, .posn = 1, .bytes = 8), PLACED,
		ACK(0, -1)},
	       {FULL(1, 2), INVALID})},
	{"send_last__marked_end_before_a_posn_that_came",
	 STEPS({POST(1, .length = 4 * MTU), FULL(0, 2), PLACED, ACK(0, -1)},
	       {IN(OP_SEND_LAST, .fsn = 1, .posn = 1, .bytes = 8), PLACED, ACK(1, -1),
		.fault = MRC_FAULT_INVALID_REQUEST, ADVANCE})},
	/* Two ends would add up to the opcode and length of neither. */
	{"send_last__ended_again_by_a_longer_write",
	 STEPS({POST(1, .length = MTU + 8), IN(OP_SEND_LAST, .posn = 1, .bytes = 8), PLACED,
		ACK(0, -1)},
	       {IN(OP_WRITE, .fsn = 1, .posn = 1, .length = 2 * MTU, .bytes = MTU), .spilled = MTU,
		INVALID},
	       {FULL(2, 0), NAK(STATUS_INVALID)})},
	{"send_last__ended_again_by_a_short_packet",
	 STEPS({POST(1, .length = 4 * MTU), IN(OP_SEND_LAST, .posn = 2, .bytes = 8), PLACED,
		ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .bytes = 8), .spilled = 8, INVALID})},
	{"send_last__never_claims_more_than_its_receive",
	 STEPS({POST(1, .length = MTU + 8), IN(OP_SEND_LAST, .posn = 1, .bytes = 8), PLACED,
		ACK(0, -1)},
	       {.before = client_shrinks_the_receive,
		FULL(1, 0),
		PLACED,
		ACK(1, -1),
		.fault = MRC_FAULT_INVALID_REQUEST,
		ADVANCE})},
	{"send_immediate__zero_length",
	 STEPS({POST(1), IN(OP_SEND_IMMEDIATE, .immediate = IMMEDIATE), PLACED, ACK(0, 0),
		COMPLETES({OP_SEND_IMMEDIATE, .immediate = IMMEDIATE})})},
	{"send_immediate__every_order", .generate = every_order_immediate},
};

TABLE(send_rows, rows);
