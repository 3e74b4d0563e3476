/* Tags that go their own ways, unordered completion (§3.3), and flushes (§5.3.3). */
#include "mroce/mroce.h"
#include "rows.h"

#define UNORDERED .setup.unordered = 1
#define ENDED(how, c, ...)                                            \
	{                                                             \
		.status = MROCE_STATUS_##how, .csn = (c), __VA_ARGS__ \
	}

static void whole_window_backwards(struct scene *scene)
{
	int32_t last = MRC_MESSAGE_WINDOW - 1;

	scene_post(scene, &(struct receives){.count = MRC_MESSAGE_WINDOW + 2, .length = 8});
	for (int32_t fsn = 0; fsn <= last; fsn++)
		PLAY(scene, SEND8(fsn, last - fsn, last - fsn), PLACED,
		     ACK(fsn, fsn == last ? last : -1), COMPLETES(SENT8(last - fsn)));
	/* These reuse the slots of the first two, which were settled in different ways. */
	PLAY(scene, SEND8(last + 1, last + 1, last + 1), PLACED, ACK(last + 1, last + 1),
	     COMPLETES(SENT8(last + 1)));
	PLAY(scene, SEND8(last + 2, last + 2, last + 2), PLACED, ACK(last + 2, last + 2),
	     COMPLETES(SENT8(last + 2)));
}

static void lap_of_csns_is_flushed(struct scene *scene)
{
	for (int32_t csn = 1; csn <= 65536; csn += MRC_MESSAGE_WINDOW)
		PLAY(scene, POST(MRC_MESSAGE_WINDOW), FLUSH(MROCE_STATUS_FLUSHED),
		     COMPLETES(ENDED(FLUSHED, csn, .more = MRC_MESSAGE_WINDOW - 1)));
}

static void no_slot_is_free(struct scene *scene)
{
	CHECK_EQUAL(scene_receive_ring(scene, 0)->device_index.value, scene->first_index);
}

static void every_slot_is_free(struct scene *scene)
{
	CHECK_EQUAL(scene_receive_ring(scene, 0)->device_index.value,
		    scene->first_index + scene->posted[0]);
}

static void fault_waits(struct scene *scene)
{
	CHECK_EQUAL(receiver_fault(scene->tags[0]), MRC_FAULT_NONE);
}

static void fault_is_due(struct scene *scene)
{
	CHECK_EQUAL(receiver_fault(scene->tags[0]), MRC_FAULT_REMOTE_ACCESS);
}

static const struct row rows[] = {
	{"tags__same_msn_and_csn_in_each",
	 STEPS({POST(2, .length = 8, .tag = 2), SEND8(0, 1, 1, .tag = 2), PLACED, ACK(0, -1)},
	       {POST(2, .length = 8, .tag = 1), SEND8(1, 1, 1, .tag = 1), PLACED, ACK(1, -1)},
	       {POST(1, .length = 8), SEND8(2, 0, 0), PLACED, ACK(2, 0), COMPLETES(SENT8(0))},
	       {SEND8(3, 0, 0, .tag = 1), PLACED, ACK(3, 1), COMPLETES(SENT8(0), SENT8(1))},
	       {SEND8(4, 0, 0, .tag = 2), PLACED, ACK(4, 1), COMPLETES(SENT8(0), SENT8(1))})},
	{"tags__each_fails_in_its_own_way",
	 STEPS({WRITE8(0, 0, WRONG_KEY), NO_ACCESS},
	       {POST(1, .tag = 1), SEND8(1, 0, 0, .tag = 1), TOO_LONG},
	       {WRITE8(2, 0, .tag = 2, .una = 2), PLACED, ACK(2, 0)},
	       {WRITE8(3, 0), NAK(STATUS_ACCESS)}, {WRITE8(3, 0, .tag = 1), NAK(STATUS_INVALID)},
	       {WRITE8(0, 0, .dest_qp = OTHER_QP), PLACED, ACK(0, 0)})},
	{"tags__fault_is_due_after_the_earlier_messages",
	 STEPS({WRITE8(1, 1, WRONG_KEY), NO_ACCESS, .after = fault_waits},
	       {WRITE8(0, 0), PLACED, ACK(0, 0), ADVANCE, .after = fault_is_due})},
	{"tags__only_the_unordered_one_completes_early", .setup.unordered = 1 << 1,
	 STEPS({POST(2, .length = 8), SEND8(0, 1, 1), PLACED, ACK(0, -1)},
	       {POST(2, .length = 8, .tag = 1), SEND8(1, 1, 1, .tag = 1), PLACED, ACK(1, -1),
		COMPLETES(SENT8(1))})},
	{"unordered__completes_as_messages_come", UNORDERED,
	 STEPS({POST(3, .length = 8), SEND8(0, 2, 2), PLACED, ACK(0, -1), COMPLETES(SENT8(2))},
	       {SEND8(1, 1, 1), PLACED, ACK(1, -1), COMPLETES(SENT8(1)), .after = no_slot_is_free},
	       {SEND8(2, 0, 0), PLACED, ACK(2, 2), COMPLETES(SENT8(0)),
		.after = every_slot_is_free})},
	{"unordered__only_whole_messages_complete", UNORDERED,
	 STEPS({POST(1, .length = 2 * MTU), SEND8(0, 1, 0, .posn = 1), PLACED, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .msn = 1, .bytes = MTU), PLACED, ACK(1, -1),
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"unordered__immediate_overtakes_an_earlier_write", UNORDERED,
	 STEPS({POST(1), IN(OP_WRITE_IMMEDIATE_LAST, .msn = 2, .immediate = IMMEDIATE), PLACED,
		ACK(0, -1), COMPLETES({OP_WRITE_IMMEDIATE_LAST, .immediate = IMMEDIATE})},
	       {WRITE8(1, 1), PLACED, ACK(1, -1)},
	       {WRITE8(2, 0), PLACED, ACK(2, 2), .after = every_slot_is_free})},
	{"unordered__fence_waits_for_every_earlier_message", UNORDERED,
	 STEPS({POST(1, .length = 8), SEND8(0, 1, 0), PLACED, ACK(0, -1), COMPLETES(SENT8(0))},
	       {POST(1, .length = 8, .is_fenced = true), SEND8(1, 2, 1), PLACED, ACK(1, -1)},
	       {POST(1, .length = 8), SEND8(2, 3, 2), PLACED, ACK(2, -1), COMPLETES(SENT8(2))},
	       {WRITE8(3, 0), PLACED, ACK(3, 3), COMPLETES(SENT8(1)),
		.after = every_slot_is_free})},
	{"unordered__fence_in_its_turn", UNORDERED,
	 STEPS({POST(1, .length = 8, .is_fenced = true), SEND8(0, 0, 0), PLACED, ACK(0, 0),
		COMPLETES(SENT8(0))})},
	{"unordered__whole_window_backwards", UNORDERED, .generate = whole_window_backwards},
	{"unordered__completed_message_is_not_written_again", UNORDERED,
	 STEPS({POST(1, .length = 8), SEND8(0, 1, 0), PLACED, ACK(0, -1), COMPLETES(SENT8(0))},
	       {SEND8(1, 1, 0), STARVED, BRNR(0, 1, -1, 0, 1)},
	       {SEND8(2, 2, 0), STARVED, BRNR(0, 2, -1, 0, 0x3)},
	       {WRITE8(3, 0, .una = 3), PLACED, ACK(3, 1)})},
	{"unordered__two_messages_cannot_complete_one_receive", UNORDERED,
	 STEPS({POST(1, .length = 2 * MTU), SEND8(0, 2, 0, .posn = 1), PLACED, ACK(0, -1)},
	       {SEND8(1, 1, 0), PLACED, ACK(1, -1), COMPLETES(SENT8(0))},
	       {IN(OP_WRITE, .fsn = 2, .msn = 2, .length = 2 * MTU, .bytes = MTU), PLACED,
		ACK(2, -1)})},
	{"unordered__unsound_message_does_not_complete", UNORDERED,
	 STEPS({POST(1, .length = 4 * MTU), IN(OP_SEND, .msn = 1, .posn = 2, .bytes = MTU), PLACED,
		ACK(0, -1)},
	       {SEND8(1, 1, 0, .posn = 1), PLACED, ACK(1, -1)})},
	{"flush__oldest_receive_gets_the_status",
	 STEPS({POST(3, .length = 4), SEND8(0, 0, 0), TOO_LONG},
	       {FLUSH(MROCE_STATUS_LOCAL_LENGTH),
		COMPLETES(ENDED(LOCAL_LENGTH, 0), ENDED(FLUSHED, 1, .more = 1)),
		.after = every_slot_is_free},
	       {FLUSH(MROCE_STATUS_FLUSHED)},
	       {POST(1), FLUSH(MROCE_STATUS_FLUSHED), COMPLETES(ENDED(FLUSHED, 3))})},
	{"flush__whole_message_is_complete_flushed",
	 STEPS({POST(4, .length = 2 * MTU), SEND8(0, 1, 1), PLACED, ACK(0, -1)},
	       {SEND8(1, 2, 2, .posn = 1), PLACED, ACK(1, -1)},
	       {WRITE8(2, 3, .csn = 3), PLACED, ACK(2, -1)},
	       {FLUSH(MROCE_STATUS_FLUSHED),
		COMPLETES(ENDED(FLUSHED, 0), ENDED(COMPLETE_FLUSHED, 1),
			  ENDED(FLUSHED, 2, .more = 1))},
	       {SEND8(3, 0, 0), NAK(STATUS_OPERATIONAL)})},
	{"flush__whole_message_behind_a_failed_write",
	 STEPS({POST(1, .length = 8), SEND8(0, 1, 0), PLACED, ACK(0, -1)},
	       {WRITE8(1, 0, WRONG_KEY), NO_ACCESS},
	       {FLUSH(MROCE_STATUS_FLUSHED), COMPLETES(ENDED(COMPLETE_FLUSHED, 0))})},
	{"flush__early_completion_is_not_repeated", UNORDERED,
	 STEPS({POST(2, .length = 8), SEND8(0, 1, 1), PLACED, ACK(0, -1), COMPLETES(SENT8(1))},
	       {POST(2, .length = 8, .is_fenced = true), SEND8(1, 2, 2), PLACED, ACK(1, -1)},
	       {FLUSH(MROCE_STATUS_FLUSHED),
		COMPLETES(ENDED(FLUSHED, 0), ENDED(COMPLETE_FLUSHED, 2), ENDED(FLUSHED, 3)),
		.after = every_slot_is_free})},
	{"flush__read_immediate_that_is_still_held",
	 STEPS({POST(1), IN(OP_READ_IMMEDIATE), BY_DAEMON, PLACED, ACK(0, -1)},
	       {FLUSH(MROCE_STATUS_FLUSHED), COMPLETES(ENDED(FLUSHED, 0))})},
	{"flush__more_receives_than_a_window",
	 STEPS({POST(RING_DEPTH), FLUSH(MROCE_STATUS_FLUSHED),
		COMPLETES(ENDED(FLUSHED, 0, .more = RING_DEPTH - 1))})},
	{"flush__forgets_a_whole_message_before_its_csn_comes_again",
	 STEPS({POST(1, .length = 8), SEND8(0, 1, 0), PLACED, ACK(0, -1)},
	       {FLUSH(MROCE_STATUS_FLUSHED), COMPLETES(ENDED(COMPLETE_FLUSHED, 0))}),
	 .generate = lap_of_csns_is_flushed},
	{"flush__leaves_other_tags",
	 STEPS({POST(1, .length = 8), FLUSH(MROCE_STATUS_FLUSHED, .tag = 1)},
	       {SEND8(0, 0, 0), PLACED, ACK(0, 0), COMPLETES(SENT8(0))})},
	/* §5.3.4 */
	{"flush__only_what_was_drawn_from_the_srq", .setup.shared = 0x3,
	 STEPS({POST(3, .length = 8, .tag = SRQ), SEND8(0, 1, 1), .draws = 2, PLACED, ACK(0, -1)},
	       {FLUSH(MROCE_STATUS_FLUSHED),
		COMPLETES(ENDED(FLUSHED, 0), ENDED(COMPLETE_FLUSHED, 1))},
	       {SEND8(1, 2, 2), NAK(STATUS_OPERATIONAL)},
	       {SEND8(1, 0, 0, .tag = 1), .draws = 1, PLACED, ACK(1, 0), COMPLETES(SENT8(0))})},
};

TABLE(order_rows, rows);
