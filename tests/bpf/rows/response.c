/* Responses to this host's own Reads and atomics (§5.4). They move no CDMSN. */
#include "rows.h"

#define RESPONSE(f, m, p, n, ...) \
	IN(OP_READ_RESPONSE, .fsn = (f), .msn = (m), .posn = (p), .bytes = (n), __VA_ARGS__)
#define WHOLE .tag_news = MRC_NEWS_ANSWER
#define UNEXPECTED .counts.drop_unexpected = 1
#define MISFIT NAK(STATUS_INVALID), .answer = MRC_ANSWER_MISFIT, .tag_news = MRC_NEWS_ANSWER
#define NO_BUFFER \
	NAK(STATUS_OPERATIONAL), .answer = MRC_ANSWER_NO_BUFFER, .tag_news = MRC_NEWS_ANSWER

static const struct span three[] = {
	{9000, 5, GOOD_KEY}, {ELEMENT_END - 700, MTU + 100, GOOD_KEY}, {40, MTU - 99, GOOD_KEY}};
static const struct span second_is_bad[] = {{9000, 5, GOOD_KEY}, {40, 3, READ_ONLY_KEY}};

static void every_order(struct scene *scene, struct list list)
{
	static const uint32_t orders[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
					      {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};

	for (int32_t msn = 0; msn < 6; msn++)
		scene_ask(scene,
			  &(struct request){MRC_AWAITS_READ, msn, 2 * MTU + 6, .list = list});
	for (int32_t fsn = 0; fsn < 18; fsn++) {
		int32_t msn = 5 - fsn % 6;
		uint32_t posn = orders[msn][fsn / 6];

		PLAY(scene, RESPONSE(fsn, msn, posn, posn == 2 ? 6 : MTU, .pad = posn == 2 ? 2 : 0),
		     PLACED, ACK(fsn, -1), .tag_news = fsn >= 12 ? MRC_NEWS_ANSWER : 0);
	}
}

static void every_order_into_one_buffer(struct scene *scene)
{
	every_order(scene, (struct list){0});
}

static void every_order_into_a_list(struct scene *scene)
{
	every_order(scene, (struct list){three, ARRAY_LENGTH(three), 0});
}

static void laps_of_the_send_ring(struct scene *scene)
{
	for (int32_t n = 0; n < 3 * SEND_RING_DEPTH; n++)
		PLAY(scene, ASK_READ(n, 8), RESPONSE(n, n, 0, 8), PLACED, WHOLE, ACK(n, -1));
}

static void close_in_order(struct scene *scene)
{
	scene->tags[0]->closed = MRC_CLOSED_IN_ORDER;
}

static void abandon(struct scene *scene)
{
	uint16_t msn = (uint16_t)scene->first_msn;

	mrc_tag_answer(scene->tags[0], msn)->ticket = mrc_ticket(MRC_ANSWER_ABANDONED, msn);
}

static const struct row rows[] = {
	{"response__one_packet",
	 STEPS({ASK_READ(3, 5, .tag = 2), RESPONSE(0, 3, 0, 5, .pad = 3, .tag = 2), PLACED, WHOLE,
		ACK(0, -1)})},
	{"response__zero_length_needs_no_key",
	 STEPS({ASK_READ(0, 0, WRONG_KEY), RESPONSE(0, 0, 0, 0), PLACED, WHOLE, ACK(0, -1)})},
	{"response__needs_no_remote_rights",
	 STEPS({ASK_READ(0, 8, .key = LOCAL_WRITE_KEY), RESPONSE(0, 0, 0, 8), PLACED, WHOLE,
		ACK(0, -1)})},
	{"response__takes_no_receive_or_msn",
	 STEPS({POST(1, .length = 8), ASK_READ(0, 8), RESPONSE(0, 0, 0, 8), PLACED, WHOLE,
		ACK(0, -1)},
	       {SEND8(1, 0, 0), PLACED, ACK(1, 0), COMPLETES(SENT8(0))})},
	{"response__answered_unasked_once_whole",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 1, MTU, .quiet = true), PLACED},
	       {RESPONSE(1, 0, 0, MTU, .quiet = true), PLACED, WHOLE, ACK(1, -1)})},
	{"response__sprayed_over_flows_at_mtu_8192", .setup.mtu = 8192,
	 STEPS({ASK_READ(0, 2 * 8192, .at = ELEMENT_END - 9000), RESPONSE(1, 0, 1, 8192, .flow = 3),
		PLACED, SACK(-1, 1, -1, 0x2)},
	       {RESPONSE(0, 0, 0, 8192), PLACED, WHOLE, ACK(0, -1)})},
	{"response__every_order", .generate = every_order_into_one_buffer},
	{"response__every_order_into_a_list", .setup.segments = 3,
	 .generate = every_order_into_a_list},
	{"response__laps_of_the_send_ring", .generate = laps_of_the_send_ring},
	{"response__duplicate_is_not_written_or_counted",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 0, MTU), PLACED, ACK(0, -1)},
	       {RESPONSE(0, 0, 0, MTU), DUPLICATE, ACK(0, -1)},
	       {RESPONSE(1, 0, 1, MTU), PLACED, WHOLE, ACK(1, -1)},
	       {RESPONSE(1, 0, 1, MTU), DUPLICATE, ACK(1, -1)})},
	/* §5.2.5 */
	{"response__three_undisclosed_bytes",
	 STEPS({ASK_READ(0, 5), RESPONSE(0, 0, 0, 8), PLACED, .trimmed = 3, WHOLE, ACK(0, -1)})},
	{"response__four_bytes_too_many", STEPS({ASK_READ(0, 4), RESPONSE(0, 0, 0, 8), MISFIT})},
	{"response__too_long_with_disclosed_padding",
	 STEPS({ASK_READ(0, 6), RESPONSE(0, 0, 0, 7, .pad = 1), MISFIT})},
	{"response__too_short", STEPS({ASK_READ(0, 9), RESPONSE(0, 0, 0, 8), MISFIT})},
	{"response__earlier_packet_not_full",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 0, MTU - 4), MISFIT})},
	{"response__packet_over_the_mtu",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 0, 2 * MTU), MISFIT})},
	{"response__posn_at_the_end", STEPS({ASK_READ(0, MTU), RESPONSE(0, 0, 1, 0), MISFIT})},
	{"response__posn_far_past_the_end",
	 STEPS({ASK_READ(0, MTU), RESPONSE(0, 0, 65535, MTU), MISFIT})},
	{"response__misfit_fails_only_its_read",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 0, 8), MISFIT},
	       {RESPONSE(1, 0, 1, MTU), NAK(STATUS_OPERATIONAL)},
	       {ASK_READ(1, 8), RESPONSE(2, 1, 0, 8, .una = 2), PLACED, WHOLE, ACK(2, -1)},
	       {WRITE8(3, 0), PLACED, ACK(3, 0)})},
	{"response__unknown_local_key",
	 STEPS({ASK_READ(0, 8, WRONG_KEY), RESPONSE(0, 0, 0, 8), NO_BUFFER},
	       {RESPONSE(0, 0, 0, 8), NAK(STATUS_OPERATIONAL)})},
	{"response__buffer_not_writable",
	 STEPS({ASK_READ(0, 8, .key = READ_ONLY_KEY), RESPONSE(0, 0, 0, 8), NO_BUFFER})},
	{"response__buffer_in_another_domain",
	 STEPS({ASK_READ(0, 8, .key = OTHER_DOMAIN_KEY), RESPONSE(0, 0, 0, 8), NO_BUFFER})},
	{"response__buffer_past_its_region",
	 STEPS({ASK_READ(0, 8, .at = REGION_BYTES - 7), RESPONSE(0, 0, 0, 8), NO_BUFFER})},
	{"response__bad_key_in_its_list", .setup.segments = 2,
	 STEPS({ASK_READ(0, 8, SPANS(second_is_bad)), RESPONSE(0, 0, 0, 8), .spilled = 5,
		NO_BUFFER})},
	{"response__list_counts_more_than_its_entry_holds",
	 STEPS({ASK_READ(0, 2 * MTU + 6, SPANS(three)), RESPONSE(0, 0, 0, MTU), .spilled = 5,
		NO_BUFFER})},
	/* Each is dropped unacknowledged, so its FSN is still free. */
	{"response__msn_that_names_nothing",
	 STEPS({ASK_READ(1, 8), RESPONSE(0, 0, 0, 8), UNEXPECTED},
	       {RESPONSE(0, 2, 0, 8), UNEXPECTED},
	       {RESPONSE(0, 1 + MRC_MESSAGE_WINDOW, 0, 8), UNEXPECTED},
	       {RESPONSE(5, 1, 0, 8, .tag = 1, .una = 5), .is_marked = true, UNEXPECTED},
	       {RESPONSE(0, 1, 0, 8, .tag = TAG_COUNT), UNEXPECTED},
	       {RESPONSE(0, 1, 0, 8), PLACED, WHOLE, ACK(0, -1)})},
	{"response__msn_of_the_wrong_kind",
	 STEPS({ASK_ATOMIC(0), RESPONSE(0, 0, 0, 8), UNEXPECTED},
	       {ASK_READ(1, 8), IN(OP_ATOMIC_RESPONSE, .msn = 1), UNEXPECTED})},
	{"response__after_the_read_is_whole",
	 STEPS({ASK_READ(0, 8), RESPONSE(0, 0, 0, 8), PLACED, WHOLE, ACK(0, -1)},
	       {RESPONSE(1, 0, 0, 8), UNEXPECTED}, {RESPONSE(1, 0, 7, 100), UNEXPECTED})},
	{"response__abandoned_draws_a_nak",
	 STEPS({ASK_READ(0, 2 * MTU), RESPONSE(0, 0, 0, MTU), PLACED, ACK(0, -1)},
	       {.before = abandon, RESPONSE(1, 0, 1, MTU), NAK(STATUS_OPERATIONAL)},
	       {IN(OP_ATOMIC_RESPONSE, .fsn = 1), NAK(STATUS_OPERATIONAL)})},
	{"response__to_a_tag_closed_in_order",
	 STEPS({ASK_READ(0, 8), .before = close_in_order, RESPONSE(0, 0, 0, 8), UNEXPECTED})},
	{"response__lands_while_a_failure_waits_its_turn",
	 STEPS({WRITE8(0, 1, WRONG_KEY, .flow = 1), NO_ACCESS},
	       {ASK_READ(4, 8), RESPONSE(0, 4, 0, 8), PLACED, WHOLE, ACK(0, -1)})},
	{"atomic_response__is_placed_by_the_daemon",
	 STEPS({ASK_ATOMIC(0, .at = ELEMENT_END - 3), IN(OP_ATOMIC_RESPONSE), BY_DAEMON, PLACED,
		WHOLE, ACK(0, -1)},
	       {IN(OP_ATOMIC_RESPONSE), DUPLICATE, ACK(0, -1)},
	       {IN(OP_ATOMIC_RESPONSE, .fsn = 1), UNEXPECTED})},
	{"atomic_response__into_a_list", .setup.segments = 3,
	 STEPS({ASK_ATOMIC(0, SPANS(three)), IN(OP_ATOMIC_RESPONSE), BY_DAEMON, PLACED, WHOLE,
		ACK(0, -1)})},
	{"atomic_response__with_a_payload",
	 STEPS({ASK_ATOMIC(0), IN(OP_ATOMIC_RESPONSE, .bytes = 4), BY_DAEMON, MISFIT})},
	{"atomic_response__with_a_posn",
	 STEPS({ASK_ATOMIC(0), IN(OP_ATOMIC_RESPONSE, .posn = 1), BY_DAEMON, MISFIT})},
	{"atomic_response__unknown_local_key",
	 STEPS({ASK_ATOMIC(0, WRONG_KEY), IN(OP_ATOMIC_RESPONSE), BY_DAEMON, NO_BUFFER})},
};

TABLE(response_rows, rows);
