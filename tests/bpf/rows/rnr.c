/* Packets that are refused with a BRNR, and how the flow gets past them (§4.10). */
#include "rows.h"

/* Tags 0 and 1 carry Writes; tag 2 carries Sends, and has no receives. */
static const struct step figure_4_12[] = {
	{WRITE8(0, 0), PLACED, ACK(0, 0)},
	{WRITE8(1, 0, .tag = 1), PLACED, ACK(1, 0)},
	{SEND8(2, 0, 0, .tag = 2), STARVED, BRNR(1, 2, -1, 0x00, 0x01)},
	{WRITE8(3, 1), PLACED, BRNR(1, 3, 1, 0x02, 0x01)},
	{SEND8(4, 1, 1, .tag = 2), STARVED, BRNR(1, 4, -1, 0x02, 0x05)},
	{WRITE8(5, 1, .tag = 1), PLACED, BRNR(1, 5, 1, 0x0a, 0x05)},
	{WRITE8(6, 2), PLACED, BRNR(1, 6, 2, 0x1a, 0x05)},
	{SEND8(7, 2, 2, .tag = 2), STARVED, BRNR(1, 7, -1, 0x1a, 0x25)},
};

#define FIGURE_4_12 .steps = figure_4_12, .step_count = ARRAY_LENGTH(figure_4_12)

static void figure_4_13(struct scene *scene)
{
	scene_post(scene, &(struct receives){.count = 3, .length = 8, .tag = 2});
	for (int32_t i = 0; i < 3; i++)
		PLAY(scene, SEND8(8 + i, i, i, .tag = 2, .una = i ? 9 : 8), PLACED, ACK(8 + i, i),
		     COMPLETES(SENT8(i)));
}

static void probe_is_refused(struct scene *scene)
{
	PLAY(scene, SEND8(8, 0, 0, .tag = 2, .una = 8), STARVED, BRNR(7, 8, -1, 0, 1));
}

static void one_refusal_at_a_time(struct scene *scene)
{
	PLAY(scene, WRITE8(8, 3, .una = 2), PLACED, BRNR(1, 8, 3, 0x5a, 0x25));
	PLAY(scene, WRITE8(9, 4, .una = 3), PLACED, BRNR(3, 9, 4, 0x36, 0x09));
	PLAY(scene, WRITE8(10, 5, .una = 7), PLACED, BRNR(6, 10, 5, 0x0e, 0x01));
	PLAY(scene, WRITE8(11, 6, .una = 8), PLACED, ACK(11, 6));
}

/* The window's last FSN is the only one left to carry the UNA that frees it. */
static void whole_window_refused(struct scene *scene)
{
	struct step step = {SEND8(0, 0, 0), STARVED, BRNR(-1, 0, -1, 0, 0)};

	for (int32_t fsn = 0; fsn < 255; fsn++) {
		step.in.fsn = step.in.msn = step.in.csn = step.out.max = fsn;
		vector_set(step.out.refused, fsn);
		step_play(scene, &step);
	}
	PLAY(scene, SEND8(256, 0, 0, .una = 255), .counts.rx_out_of_window = 1, .fate = ANSWERED,
	     .out = step.out);
	PLAY(scene, POST(1, .length = 8), SEND8(255, 0, 0, .una = 255), PLACED, ACK(255, 0),
	     COMPLETES(SENT8(0)));
}

static void client_claims_too_many_receives(struct scene *scene)
{
	scene_receive_ring(scene, 0)->client_index.value += 1000;
}

static const struct row rows[] = {
	{"brnr__send_without_a_receive", STEPS({SEND8(0, 0, 0, .quiet = true), FIRST_IS_STARVED})},
	{"brnr__write_immediate_without_a_receive",
	 STEPS({IN(OP_WRITE_IMMEDIATE, .length = MTU + 8, .bytes = MTU), FIRST_IS_STARVED},
	       {IN(OP_WRITE_IMMEDIATE_LAST, .fsn = 1, .posn = 1, .length = MTU + 8, .bytes = 8),
		STARVED, BRNR(-1, 1, -1, 0, 0x3)})},
	{"brnr__csn_past_the_posted_receives",
	 STEPS({POST(2, .length = 8), SEND8(0, 2, 2), FIRST_IS_STARVED})},
	{"brnr__csn_of_a_completed_receive",
	 STEPS({POST(2, .length = 8), SEND8(0, 0, 0), PLACED, ACK(0, 0), COMPLETES(SENT8(0))},
	       {SEND8(1, 1, 0), STARVED, BRNR(0, 1, 0, 0, 1)})},
	{"brnr__receive_of_another_tag",
	 STEPS({POST(1, .length = 8, .tag = 1), SEND8(0, 0, 0), FIRST_IS_STARVED})},
	{"brnr__csn_past_the_depth_of_the_ring", .setup.rq_depth = 4,
	 STEPS({POST(4, .length = 8), .before = client_claims_too_many_receives, SEND8(0, 4, 4),
		FIRST_IS_STARVED})},
	{"brnr__cumulative_fsn_is_frozen",
	 STEPS({SEND8(0, 0, 0), FIRST_IS_STARVED},
	       {WRITE8(1, 0, .tag = 1, .quiet = true), PLACED, BRNR(-1, 1, 0, 0x2, 1)},
	       {WRITE8(2, 1, .tag = 1), PLACED, BRNR(-1, 2, 1, 0x6, 1)})},
	{"brnr__cumulative_fsn_moves_up_to_the_refusal",
	 STEPS({SEND8(2, 2, 0), STARVED, BRNR(-1, 2, -1, 0, 0x4)},
	       {WRITE8(0, 0), PLACED, BRNR(0, 2, 0, 0, 0x2)},
	       {WRITE8(1, 1), PLACED, BRNR(1, 2, 1, 0, 0x1)})},
	/* §4.10.2: its data is coming under another FSN. */
	{"brnr__refusal_outlasts_a_new_receive",
	 STEPS({SEND8(0, 0, 0), FIRST_IS_STARVED},
	       {POST(1, .length = 8), SEND8(0, 0, 0), DUPLICATE, BRNR(-1, 0, -1, 0, 1)},
	       {SEND8(0, 0, 0, .flow = 1), PLACED, ACK(0, 0), COMPLETES(SENT8(0))})},
	{"brnr__receive_posted_within_a_message",
	 STEPS({IN(OP_SEND, .bytes = MTU), FIRST_IS_STARVED},
	       {POST(1, .length = 2 * MTU), SEND8(1, 0, 0, .posn = 1), PLACED,
		BRNR(-1, 1, -1, 0x2, 1)},
	       {IN(OP_SEND, .fsn = 2, .una = 2, .bytes = MTU), PLACED, ACK(2, 0),
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"brnr__figures_4_12_and_4_13", FIGURE_4_12, .generate = figure_4_13},
	{"brnr__figure_4_12_and_a_refused_probe", FIGURE_4_12, .generate = probe_is_refused},
	{"brnr__figure_4_12_released_in_parts", FIGURE_4_12, .generate = one_refusal_at_a_time},
	{"brnr__whole_window_refused", .generate = whole_window_refused},
	/* §5.2.2. The tag field only scopes the CDMSN (§8.5.2), so it names a tag that exists. */
	{"brnr__unknown_tag",
	 STEPS({WRITE8(0, 0, .tag = TAG_COUNT), FIRST_IS_REFUSED, .out_has_tag_zero = true},
	       {WRITE8(1, 0, .tag = 255), REFUSED, BRNR(-1, 1, -1, 0, 0x3),
		.out_has_tag_zero = true})},
	{"brnr__msn_at_the_cdmsn",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 0), REFUSED, BRNR(0, 1, 0, 0, 1)},
	       {WRITE8(2, 1, .una = 2), PLACED, ACK(2, 1)})},
	{"brnr__msn_long_past", STEPS({WRITE8(0, -MRC_MESSAGE_WINDOW), FIRST_IS_REFUSED})},
	{"brnr__msn_past_the_window",
	 STEPS({WRITE8(0, MRC_MESSAGE_WINDOW), FIRST_IS_REFUSED},
	       {WRITE8(1, MRC_MESSAGE_WINDOW - 1, .una = 1), PLACED, ACK(1, -1)})},
};

TABLE(rnr_rows, rows);
