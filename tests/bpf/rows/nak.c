/* Errors at the responder (§5.5). No step here that draws a NAK may write a byte. */
#include "rows.h"

#define EMPTY FORBIDDEN, .counts.rx_forbidden_empty = 1
/* The packet's FSN, MSN and tag all differ, so that the NAK is seen to name each. */
#define BAD(code, ...) IN(code, .fsn = 5, .msn = 3, .tag = 1, __VA_ARGS__)
#define BAD_WRITE(...) BAD(OP_WRITE, .length = 8, .bytes = 8, __VA_ARGS__)

static void close_tag(struct scene *scene)
{
	scene->tags[0]->closed = MRC_CLOSED_BY_FAILURE;
}

static void close_tag_in_order(struct scene *scene)
{
	scene->tags[0]->closed = MRC_CLOSED_IN_ORDER;
}

/* §5.5.2: made from the receiver's own state, with nothing from past the base header. */
static void every_undefined_opcode(struct scene *scene)
{
	static const uint32_t opcodes[] = {0xc5, 0xc8, 0xc9, 0xca, 0xcb, 0xce, 0xd3, 0xd6,
					   0xd7, 0xd8, 0xd9, 0xda, 0xdb, 0xdc, 0xdd};

	PLAY(scene, WRITE8(0, 0, .flow = 1), PLACED, ACK(0, 0));
	PLAY(scene, WRITE8(0, 1), PLACED, ACK(0, 1));
	for (uint32_t i = 0; i < ARRAY_LENGTH(opcodes); i++)
		PLAY(scene, IN(opcodes[i], .flow = 1, .bytes = 8 * i),
		     ANSWER(REPORT(STATUS_INVALID, 1, 1, 2)), .out_has_no_echo = true,
		     .news = MRC_NEWS_BAD_OPCODE);
}

static const struct row rows[] = {
	{"nak__unknown_key", STEPS({BAD_WRITE(WRONG_KEY), NO_ACCESS})},
	{"nak__wrong_key_in_the_right_slot",
	 STEPS({BAD_WRITE(.key = GOOD_KEY ^ 0x80000000), NO_ACCESS})},
	{"nak__wrong_key_comes_before_a_wrong_posn",
	 STEPS({BAD_WRITE(WRONG_KEY, .posn = 3), NO_ACCESS})},
	{"nak__key_zero", STEPS({BAD_WRITE(.key = ZERO_KEY), NO_ACCESS})},
	{"nak__other_domain", STEPS({BAD_WRITE(.key = OTHER_DOMAIN_KEY), NO_ACCESS})},
	{"nak__no_remote_rights", STEPS({BAD_WRITE(.key = LOCAL_WRITE_KEY), NO_ACCESS})},
	{"nak__region_not_writable", STEPS({BAD_WRITE(.key = READ_ONLY_KEY), NO_ACCESS})},
	{"nak__write_to_a_region_for_atomics",
	 STEPS({BAD_WRITE(.key = ATOMIC_ONLY_KEY), NO_ACCESS})},
	{"nak__one_byte_before_the_region", STEPS({BAD_WRITE(.at = -1), NO_ACCESS})},
	{"nak__one_byte_past_the_region", STEPS({BAD_WRITE(.at = REGION_BYTES - 7), NO_ACCESS})},
	{"nak__address_wrong_in_its_high_word", STEPS({BAD_WRITE(.at = 1ll << 32), NO_ACCESS})},
	{"nak__address_overflows", STEPS({BAD_WRITE(.at = -REGION_ADDRESS - 4), NO_ACCESS})},
	{"nak__packet_fits_but_its_message_does_not",
	 STEPS({BAD(OP_WRITE, .at = REGION_BYTES - MTU, .length = MTU + 1, .bytes = MTU),
		NO_ACCESS})},
	{"nak__message_longer_than_the_region",
	 STEPS({BAD(OP_WRITE, .length = REGION_BYTES + 1, .bytes = MTU), NO_ACCESS})},
	{"nak__write_immediate_with_wrong_key",
	 STEPS({POST(1, .tag = 1), BAD(OP_WRITE_IMMEDIATE_LAST, .length = 8, .bytes = 8, WRONG_KEY),
		NO_ACCESS})},
	{"nak__posn_at_the_end_of_the_write",
	 STEPS({BAD(OP_WRITE, .posn = 1, .length = MTU), INVALID})},
	{"nak__posn_far_past_the_write",
	 STEPS({BAD(OP_WRITE, .posn = 65535, .length = MTU, .bytes = MTU), INVALID})},
	{"nak__write_needs_more_posns_than_there_are",
	 STEPS({BAD(OP_WRITE, .key = HUGE_KEY, .at = HUGE_AT, .length = 65536 * MTU + 1,
		    .bytes = MTU),
		INVALID})},
	{"nak__write_four_bytes_too_long",
	 STEPS({BAD(OP_WRITE, .length = 4, .bytes = 8), INVALID})},
	{"nak__write_too_long_with_disclosed_padding",
	 STEPS({BAD(OP_WRITE, .length = 6, .bytes = 7, .pad = 1), INVALID})},
	{"nak__write_too_short", STEPS({BAD(OP_WRITE, .length = 9, .bytes = 8), INVALID})},
	{"nak__earlier_write_packet_not_full",
	 STEPS({BAD(OP_WRITE, .length = 2 * MTU, .bytes = MTU - 4), INVALID})},
	{"nak__write_packet_over_the_mtu",
	 STEPS({BAD(OP_WRITE, .length = 2 * MTU, .bytes = 2 * MTU), INVALID})},
	/* Table 8.2. */
	{"nak__zero_length_write", STEPS({BAD(OP_WRITE), EMPTY})},
	{"nak__zero_length_write_immediate_without_its_immediate",
	 STEPS({POST(1, .tag = 1), BAD(OP_WRITE_IMMEDIATE), EMPTY})},
	{"nak__immediate_missing_from_the_last_packet",
	 STEPS({POST(1, .tag = 1), BAD(OP_WRITE_IMMEDIATE, .length = 8, .bytes = 8), INVALID})},
	{"nak__immediate_before_the_last_packet",
	 STEPS({POST(1, .tag = 1), BAD(OP_WRITE_IMMEDIATE_LAST, .length = 2 * MTU, .bytes = MTU),
		INVALID})},
	{"nak__send_posn_past_the_receive",
	 STEPS({POST(1, .tag = 1, .length = MTU), BAD(OP_SEND_LAST, .posn = 2, .bytes = 4),
		TOO_LONG})},
	{"nak__send_packet_over_the_mtu", STEPS({POST(1, .tag = 1, .length = 4 * MTU),
						 BAD(OP_SEND_LAST, .bytes = MTU + 4), INVALID})},
	{"nak__receive_with_unknown_key",
	 STEPS({POST(1, .length = 8, WRONG_KEY), SEND8(0, 0, 0), BAD_RECEIVE})},
	{"nak__receive_in_read_only_memory",
	 STEPS({POST(1, .length = 8, .key = READ_ONLY_KEY), SEND8(0, 0, 0), BAD_RECEIVE})},
	{"nak__receive_in_another_domain",
	 STEPS({POST(1, .length = 8, .key = OTHER_DOMAIN_KEY), SEND8(0, 0, 0), BAD_RECEIVE})},
	{"nak__receive_past_its_region",
	 STEPS({POST(1, .length = 9, .at = REGION_BYTES - 8), SEND8(0, 0, 0), BAD_RECEIVE})},
	{"nak__reliable_control", STEPS({BAD(OP_RELIABLE_CONTROL), FORBIDDEN})},
	{"nak__every_undefined_opcode", .generate = every_undefined_opcode},
	{"nak__drawn_without_an_ack_request",
	 STEPS({BAD_WRITE(WRONG_KEY, .quiet = true), NO_ACCESS})},
	{"nak__drawn_again_by_the_retransmission",
	 STEPS({WRITE8(0, 0, WRONG_KEY), NO_ACCESS},
	       {WRITE8(0, 0, WRONG_KEY, .retransmitted = true), NAK(STATUS_ACCESS)})},
	{"nak__rest_of_the_failed_message_is_not_placed",
	 STEPS({IN(OP_WRITE, .length = 2 * MTU, .bytes = 4), INVALID},
	       {IN(OP_WRITE, .fsn = 1, .posn = 1, .length = 2 * MTU, .bytes = MTU),
		NAK(STATUS_INVALID)})},
	{"nak__earlier_messages_still_complete",
	 STEPS({POST(2, .length = 8), WRITE8(2, 2, WRONG_KEY), NO_ACCESS},
	       {SEND8(1, 1, 1), PLACED, SACK(-1, 1, -1, 0x2), ADVANCE},
	       {SEND8(0, 0, 0), PLACED, ACK(1, 1), COMPLETES(SENT8(0), SENT8(1)), ADVANCE})},
	{"nak__later_messages_draw_an_operational_error",
	 STEPS({POST(1, .length = 8), WRITE8(0, 0, WRONG_KEY), NO_ACCESS},
	       {WRITE8(1, 1), NAK(STATUS_OPERATIONAL)},
	       {SEND8(0, 2, 0, .flow = 1), NAK(STATUS_OPERATIONAL)})},
	{"nak__later_message_that_came_first_does_not_complete",
	 STEPS({POST(1, .length = 8), SEND8(0, 2, 0), PLACED, ACK(0, -1)},
	       {WRITE8(0, 1, WRONG_KEY, .flow = 1), NO_ACCESS},
	       {WRITE8(1, 0), PLACED, ACK(1, 0), ADVANCE})},
	{"nak__earliest_failure_wins",
	 STEPS({WRITE8(2, 2, WRONG_KEY), NO_ACCESS}, {IN(OP_WRITE, .fsn = 0, .msn = 0), EMPTY},
	       {WRITE8(1, 1), NAK(STATUS_OPERATIONAL)})},
	{"nak__other_tags_go_on", STEPS({WRITE8(0, 0, WRONG_KEY), NO_ACCESS},
					{WRITE8(1, 0, .tag = 1), PLACED, SACK(-1, 1, 0, 0x2)},
					{WRITE8(2, 1, .tag = 1, .una = 2), PLACED, ACK(2, 1)})},
	{"nak__closed_tag", STEPS({.before = close_tag, WRITE8(0, 0), NAK(STATUS_OPERATIONAL)})},
	{"nak__not_from_a_tag_closed_in_order",
	 STEPS({.before = close_tag_in_order, WRITE8(0, 0), FIRST_IS_REFUSED})},
	/* A sender needs this to get a UNA through. */
	{"nak__not_for_a_completed_msn_of_a_failed_tag",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 1, WRONG_KEY), NO_ACCESS},
	       {.before = close_tag, WRITE8(2, 0, .una = 2), REFUSED, BRNR(1, 2, 0, 0, 1)})},
};

TABLE(nak_rows, rows);
