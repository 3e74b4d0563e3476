/* Read and atomic requests: XDP leaves them to the daemon, whose build judges them (§5.5). */
#include "rows.h"

#define READ(f, m, ...) IN(OP_READ, .fsn = (f), .msn = (m), __VA_ARGS__), BY_DAEMON
#define READ8(f, m, ...) READ(f, m, .length = 8, __VA_ARGS__)
#define READ_IMMEDIATE(f, m, c, ...)                                            \
	IN(OP_READ_IMMEDIATE, .fsn = (f), .msn = (m), .csn = (c), .length = 77, \
	   .immediate = IMMEDIATE, __VA_ARGS__)
#define READ_COMPLETES(c)                                                           \
	{                                                                           \
		OP_READ_IMMEDIATE, .csn = (c), .length = 77, .immediate = IMMEDIATE \
	}
#define ADD_AT(where, f, m, ...) \
	IN(OP_FETCH_ADD, .fsn = (f), .msn = (m), .at = (where), __VA_ARGS__), BY_DAEMON
#define ADD(f, m, ...) ADD_AT(ALIGNED_AT, f, m, __VA_ARGS__)
#define NO_ROOM HRNR, .owes_cancel = true

static void has_no_room(struct scene *scene UNUSED)
{
	the_daemon.on_next_request = the_daemon.on_later_request = MRC_ACK_HRNR;
}

static void has_room(struct scene *scene UNUSED)
{
	the_daemon.on_next_request = the_daemon.on_later_request = MRC_DELIVERED;
}

static void has_room_for_next(struct scene *scene UNUSED)
{
	the_daemon.on_later_request = MRC_REFUSED;
}

static void responder_gets_the_operands(struct scene *scene UNUSED)
{
	const struct mrc_arrival *arrival = &the_daemon.receiver.arrival;

	CHECK_EQUAL(arrival->is_delivered, true);
	CHECK_EQUAL(arrival->packet.data.operand, 0x0102030405060708);
	CHECK_EQUAL(arrival->packet.data.compare, 0xf1f2f3f4f5f6f7f8);
}

static void responder_gets_nothing(struct scene *scene UNUSED)
{
	CHECK_EQUAL(the_daemon.receiver.arrival.is_delivered, false);
}

/* A count left in the slot would go to the message a window later. */
static void slot_is_clean(struct scene *scene)
{
	CHECK_EQUAL(mrc_tag_message(scene->tags[0], (uint16_t)scene->first_msn)->progress, 0);
}

static void every_misalignment(struct scene *scene)
{
	for (int32_t i = 1; i < 8; i++)
		PLAY(scene, ADD_AT(ALIGNED_AT + i, 0, 8 - i), FORBIDDEN);
}

static const struct row rows[] = {
	{"read__does_not_hold_the_cdmsn",
	 STEPS({READ8(0, 0, .quiet = true), PLACED, ACK(0, 0)},
	       {POST(1, .length = 8), SEND8(1, 1, 0), PLACED, ACK(1, 1), COMPLETES(SENT8(0))})},
	{"read__releases_later_messages",
	 STEPS({POST(1, .length = 8), SEND8(1, 1, 0), PLACED, SACK(-1, 1, -1, 0x2)},
	       {READ8(0, 0), PLACED, ACK(1, 1), COMPLETES(SENT8(0))})},
	{"read__on_its_way_does_not_look_lost", .is_kernel_only = true,
	 STEPS({IN(OP_READ, .length = 8), .fate = HANDED_OVER}, {WRITE8(1, 1), PLACED, ACK(-1, -1)},
	       {READ8(0, 0), PLACED, ACK(1, 1)})},
	{"read__whole_region_that_is_read_only",
	 STEPS({READ(0, 0, .length = REGION_BYTES, .key = READ_ONLY_KEY), PLACED, ACK(0, 0)})},
	{"read__of_ordinary_memory", STEPS({READ8(0, 0, .key = ORDINARY_KEY), PLACED, ACK(0, 0)})},
	{"read__zero_length_needs_no_key", STEPS({READ(0, 0, .key = ZERO_KEY), PLACED, ACK(0, 0)})},
	{"read__longest_message", .setup.mtu = 4096,
	 STEPS({READ(0, 0, .key = HUGE_KEY, .at = HUGE_AT, .length = HUGE_BYTES), PLACED,
		ACK(0, 0)})},
	{"read__needs_more_posns_than_there_are",
	 STEPS({READ(0, 0, .key = HUGE_KEY, .at = HUGE_AT, .length = 65536 * MTU + 1), INVALID})},
	{"read__unknown_key",
	 STEPS({READ8(5, 3, WRONG_KEY, .tag = 1), NO_ACCESS, .after = responder_gets_nothing})},
	{"read__key_zero", STEPS({READ8(0, 0, .key = ZERO_KEY), NO_ACCESS})},
	{"read__other_domain", STEPS({READ8(0, 0, .key = OTHER_DOMAIN_KEY), NO_ACCESS})},
	{"read__region_not_readable", STEPS({READ8(0, 0, .key = WRITE_ONLY_KEY), NO_ACCESS})},
	{"read__one_byte_before_the_region", STEPS({READ8(0, 0, .at = -1), NO_ACCESS})},
	{"read__one_byte_past_the_region", STEPS({READ8(0, 0, .at = REGION_BYTES - 7), NO_ACCESS})},
	{"read__with_a_payload", STEPS({READ8(0, 0, .bytes = 4), INVALID})},
	{"read__with_a_posn", STEPS({READ8(0, 0, .posn = 1), INVALID})},
	{"read__duplicate_is_answered_by_xdp",
	 STEPS({READ8(0, 0), PLACED, ACK(0, 0)}, {IN(OP_READ, .length = 8), DUPLICATE, ACK(0, 0)})},
	{"read__msn_outside_the_window_is_refused_by_xdp",
	 STEPS({IN(OP_READ, .msn = -1), FIRST_IS_REFUSED},
	       {IN(OP_READ, .flow = 1, .msn = MRC_MESSAGE_WINDOW), FIRST_IS_REFUSED})},
	{"read__second_fsn_for_the_same_msn",
	 STEPS({READ8(0, 1), PLACED, ACK(0, -1)},
	       {READ8(1, 1), REFUSED, BRNR(0, 1, -1, 0, 1), .after = responder_gets_nothing})},
	{"read__hrnr_while_there_is_no_room",
	 STEPS({.before = has_no_room,
		READ8(2, 0, .una = 2, .tag = 1),
		NO_ROOM,
		.after = responder_gets_nothing},
	       {WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {.before = has_room, READ8(2, 0, .una = 2, .tag = 1), PLACED, ACK(2, 0)})},
	{"read__error_comes_before_want_of_room",
	 STEPS({.before = has_no_room, READ8(0, 0, WRONG_KEY), NO_ACCESS})},
	{"read_immediate__holds_the_cdmsn_until_released",
	 STEPS({POST(2, .length = 8), READ_IMMEDIATE(0, 0, 0), BY_DAEMON, PLACED, ACK(0, -1)},
	       {SEND8(1, 1, 1), PLACED, ACK(1, -1)},
	       {RELEASE(0), COMPLETES(READ_COMPLETES(0), SENT8(1)), .counts.rx_messages = 2})},
	{"read_immediate__released_before_its_turn",
	 STEPS({POST(1), READ_IMMEDIATE(0, 1, 0), BY_DAEMON, PLACED, ACK(0, -1)}, {RELEASE(1)},
	       {WRITE8(1, 0), PLACED, ACK(1, 1), COMPLETES(READ_COMPLETES(0))})},
	{"read_immediate__completes_early_in_an_unordered_tag", .setup.unordered = 1,
	 STEPS({POST(1), READ_IMMEDIATE(0, 1, 0), BY_DAEMON, PLACED, ACK(0, -1)},
	       {RELEASE(1), COMPLETES(READ_COMPLETES(0))}, {WRITE8(1, 0), PLACED, ACK(1, 1)})},
	{"read_immediate__without_a_receive", STEPS({READ_IMMEDIATE(0, 0, 0), FIRST_IS_STARVED})},
	{"read_immediate__draws_from_the_srq", .setup.shared = 1,
	 STEPS({POST(2, .tag = SRQ), READ_IMMEDIATE(0, 0, 0), BY_DAEMON, .draws = 1, PLACED,
		ACK(0, -1)},
	       {RELEASE(0), COMPLETES(READ_COMPLETES(0)), .counts.rx_messages = 1})},
	{"read_immediate__second_fsn_for_the_same_msn",
	 STEPS({POST(1), READ_IMMEDIATE(0, 0, 0), BY_DAEMON, PLACED, ACK(0, -1)},
	       {READ_IMMEDIATE(1, 0, 0), REFUSED, BRNR(0, 1, -1, 0, 1)})},
	{"read_immediate__unknown_key",
	 STEPS({POST(1), READ_IMMEDIATE(0, 0, 0, WRONG_KEY), BY_DAEMON, NO_ACCESS})},
	{"atomic__holds_the_cdmsn_until_released",
	 STEPS({ADD(0, 0, .key = ATOMIC_ONLY_KEY), PLACED, ACK(0, -1)},
	       {POST(1, .length = 8), SEND8(1, 1, 0), PLACED, ACK(1, -1), ADVANCE},
	       {RELEASE(0), COMPLETES(SENT8(0)), .counts.rx_messages = 2},
	       {RELEASE(0), .after = slot_is_clean})},
	/* §3.4.3 */
	{"atomic__daemon_is_called_when_its_turn_comes",
	 STEPS({ADD(0, 2), PLACED, ACK(0, -1)}, {WRITE8(1, 0), PLACED, ACK(1, 0)},
	       {WRITE8(2, 1), PLACED, ACK(2, 1), ADVANCE}, {RELEASE(2), .counts.rx_messages = 1})},
	{"atomic__waits_its_turn_in_an_unordered_tag", .setup.unordered = 1,
	 STEPS({ADD(0, 1), PLACED, ACK(0, -1)}, {ADD(1, 2), PLACED, ACK(1, -1)},
	       {WRITE8(2, 0), PLACED, ACK(2, 0), ADVANCE},
	       {RELEASE(1), .counts.rx_messages = 1, ADVANCE},
	       {RELEASE(2), .counts.rx_messages = 1})},
	{"atomic__compare_swap",
	 STEPS({IN(OP_COMPARE_SWAP, .at = ALIGNED_AT, .operand = 0x0102030405060708,
		   .compare = 0xf1f2f3f4f5f6f7f8),
		BY_DAEMON, PLACED, ACK(0, -1), .after = responder_gets_the_operands},
	       {RELEASE(0), .counts.rx_messages = 1})},
	{"atomic__second_fsn_for_the_same_msn",
	 STEPS({ADD(0, 0), PLACED, ACK(0, -1)},
	       {IN(OP_FETCH_ADD, .fsn = 1, .at = ALIGNED_AT), REFUSED, BRNR(0, 1, -1, 0, 1)},
	       {RELEASE(0), .counts.rx_messages = 1},
	       {IN(OP_FETCH_ADD, .fsn = 2, .at = ALIGNED_AT), REFUSED, BRNR(0, 2, 0, 0, 0x3)})},
	{"atomic__no_other_packet_stands_in_for_it",
	 STEPS({ADD(0, 0), PLACED, ACK(0, -1)},
	       {IN(OP_WRITE, .fsn = 1, .length = 2 * MTU, .bytes = MTU), REFUSED,
		BRNR(0, 1, -1, 0, 1)})},
	{"read_immediate__no_other_packet_stands_in_for_it",
	 STEPS({POST(1, .length = 2 * MTU), READ_IMMEDIATE(0, 0, 0), BY_DAEMON, PLACED, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .bytes = MTU), REFUSED, BRNR(0, 1, -1, 0, 1)})},
	{"atomic__misaligned", .generate = every_misalignment},
	{"atomic__with_a_payload", STEPS({ADD(0, 0, .bytes = 8), FORBIDDEN})},
	{"atomic__with_a_posn", STEPS({ADD(0, 0, .posn = 1), INVALID})},
	{"atomic__unknown_key", STEPS({ADD(0, 0, WRONG_KEY), NO_ACCESS})},
	{"atomic__region_not_writable", STEPS({ADD(0, 0, .key = READ_ONLY_KEY), NO_ACCESS})},
	{"atomic__region_only_writable", STEPS({ADD(0, 0, .key = WRITE_ONLY_KEY), NO_ACCESS})},
	{"atomic__across_the_end_of_the_region",
	 STEPS({ADD_AT(ALIGNED_AT + (REGION_BYTES - ALIGNED_AT) / 8 * 8, 0, 0), NO_ACCESS})},
	{"atomic__hrnr_while_there_is_no_room",
	 STEPS({.before = has_no_room, ADD(1, 1), NO_ROOM},
	       {.before = has_room, ADD(0, 0), PLACED, ACK(0, -1)})},
	{"atomic__refused_while_only_the_next_message_finds_room",
	 STEPS({.before = has_room_for_next,
		ADD(0, 1),
		FIRST_IS_REFUSED,
		.after = responder_gets_nothing},
	       {READ8(1, 0, .una = 1), PLACED, ACK(1, 0)}, {ADD(2, 1), PLACED, ACK(2, 0)})},
};

TABLE(request_rows, rows);
