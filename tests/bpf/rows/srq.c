/* Drawing from a shared receive queue (§3.4.1), and telling the daemon of a want of receives. */
#include "rows.h"

#define ALL_SHARE .shared = ((1 << STREAM_COUNT) - 1)
#define SHARE(how_many, ...) POST(how_many, .tag = SRQ, .length = 8, __VA_ARGS__)
#define TAKES(count) .draws = (count), PLACED

static void toggle_lock(struct scene *scene)
{
	scene->srq->lock++;
}

static void daemon_reviews(struct scene *scene)
{
	scene->tags[0]->is_starved = 0;
}

static void daemon_sleeps(struct scene *scene)
{
	scene->target->tables->bell->sleeping = 1;
}

static void check_supply(struct scene *scene, uint32_t posted, uint32_t shared, int32_t csn)
{
	static struct outcome outcome;
	struct receive_supply supply =
		receiver_supply(daemon_start(scene->target, &outcome), scene->tags[0]);

	CHECK_EQUAL(supply.posted, scene->first_index + posted);
	CHECK_EQUAL(supply.shared, shared);
	CHECK_EQUAL(supply.csn, (uint16_t)(scene->first_csn + csn));
}

/* §4.10.1: the Posted CSN is that of the latest receive. */
static void own_supply(struct scene *scene)
{
	PLAY(scene, SEND8(0, 1, 1), FIRST_IS_STARVED);
	check_supply(scene, 0, 0, -1);
	scene_post(scene, &(struct receives){.count = 2});
	check_supply(scene, 2, 0, 1);
}

/* An SRQ's receives are anyone's, so a tag counts on one at most, and none while it is full. */
static void shared_supply(struct scene *scene)
{
	check_supply(scene, 0, 0, -1);
	PLAY(scene, SHARE(5), SEND8(0, 1, 0), TAKES(1), ACK(0, -1));
	check_supply(scene, 5, 4, 1);
	PLAY(scene, SEND8(1, 2, 1), TAKES(1), ACK(1, -1));
	check_supply(scene, 5, 0, 1);
}

static void whole_window_at_once(struct scene *scene)
{
	int32_t last = MRC_MESSAGE_WINDOW - 1;

	PLAY(scene, SHARE(MRC_MESSAGE_WINDOW), SEND8(0, last, last), TAKES(MRC_MESSAGE_WINDOW),
	     ACK(0, -1));
	PLAY(scene, SEND8(1, 0, 0), PLACED, ACK(1, 0), COMPLETES(SENT8(0)));
}

static void laps_with_long_lists(struct scene *scene)
{
	struct span spans[MRC_MAX_SEGMENTS];

	for (int32_t n = 0; n < SHORT_RING_DEPTH + 5; n++) {
		for (int32_t i = 0; i < MRC_MAX_SEGMENTS; i++)
			spans[i] = (struct span){100 * i + n, 2, 0};
		PLAY(scene, POST(1, .tag = SRQ, SPANS(spans)),
		     IN(OP_SEND_LAST, .fsn = n, .msn = n, .csn = n, .bytes = 64), TAKES(1),
		     ACK(n, n), COMPLETES({OP_SEND_LAST, n, .length = 64}));
	}
}

static void client_claims_too_many(struct scene *scene)
{
	scene_receive_ring(scene, SRQ)->client_index.value += 1u << 31;
}

static const struct row rows[] = {
	{"srq__in_order", .setup = {ALL_SHARE},
	 STEPS({SHARE(3), SEND8(0, 0, 0), TAKES(1), ACK(0, 0), COMPLETES(SENT8(0))},
	       {WRITE8(1, 1, .csn = 1), PLACED, ACK(1, 1)},
	       {IN(OP_WRITE_IMMEDIATE_LAST, .fsn = 2, .msn = 2, .csn = 1), TAKES(1), ACK(2, 2),
		COMPLETES({OP_WRITE_IMMEDIATE_LAST, .csn = 1})})},
	{"srq__one_draw_for_a_whole_message", .setup = {ALL_SHARE},
	 STEPS({POST(2, .tag = SRQ, .length = 2 * MTU), SEND8(0, 0, 0, .posn = 1), TAKES(1),
		ACK(0, -1)},
	       {SEND8(0, 0, 0, .posn = 1), DUPLICATE, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .bytes = MTU), PLACED, ACK(1, 0),
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"srq__skipped_csns_are_drawn_too", .setup = {ALL_SHARE},
	 STEPS({SHARE(4), SEND8(0, 2, 2), TAKES(3), ACK(0, -1)},
	       {SEND8(1, 0, 0, .tag = 1), TAKES(1), ACK(1, 0), COMPLETES(SENT8(0))},
	       {SEND8(2, 1, 1), PLACED, ACK(2, -1)},
	       {SEND8(3, 0, 0), PLACED, ACK(3, 2), COMPLETES(SENT8(0), SENT8(1), SENT8(2))})},
	{"srq__empty", .setup = {ALL_SHARE}, STEPS({SEND8(0, 0, 0), FIRST_IS_STARVED})},
	{"srq__too_few_draws_none", .setup = {ALL_SHARE},
	 STEPS({SHARE(2), SEND8(0, 2, 2), FIRST_IS_STARVED},
	       {SEND8(1, 0, 0, .una = 1), TAKES(1), ACK(1, 0), COMPLETES(SENT8(0))},
	       {SHARE(1), SEND8(2, 2, 2), TAKES(2), ACK(2, 0)})},
	{"srq__tag_is_full", .setup = {ALL_SHARE, .rq_depth = 2},
	 STEPS({SHARE(8), SEND8(0, 2, 2), FIRST_IS_STARVED},
	       {SEND8(1, 1, 1, .una = 1), TAKES(2), ACK(1, -1)},
	       {SEND8(2, 2, 2), STARVED, BRNR(1, 2, -1, 0, 1)},
	       {SEND8(3, 0, 0, .una = 3), PLACED, ACK(3, 1), COMPLETES(SENT8(0), SENT8(1))},
	       {SEND8(4, 2, 2), TAKES(1), ACK(4, 2), COMPLETES(SENT8(2))})},
	{"srq__csn_of_a_completed_receive", .setup = {ALL_SHARE},
	 STEPS({SHARE(8), SEND8(0, 0, 0), TAKES(1), ACK(0, 0), COMPLETES(SENT8(0))},
	       {SEND8(1, 1, 0), STARVED, BRNR(0, 1, 0, 0, 1)})},
	{"srq__untracked_msn_draws_nothing", .setup = {ALL_SHARE},
	 STEPS({SHARE(1), SEND8(0, -1, 0), FIRST_IS_REFUSED})},
	{"srq__lock_is_taken", .setup = {ALL_SHARE},
	 STEPS({SHARE(2), .before = toggle_lock, SEND8(1, 1, 1), .is_marked = true, .fate = BUSY},
	       {WRITE8(2, 0, .tag = 1), PLACED, ACK(-1, 0)},
	       {.before = toggle_lock, SEND8(1, 1, 1), TAKES(2), SACK(-1, 2, -1, 0x6)})},
	{"srq__drawn_receive_needs_no_lock", .setup = {ALL_SHARE},
	 STEPS({SHARE(2), SEND8(0, 1, 1), TAKES(2), ACK(0, -1)}, {.before = toggle_lock,
								  SEND8(1, 0, 0),
								  PLACED,
								  ACK(1, 1),
								  COMPLETES(SENT8(0), SENT8(1))})},
	{"srq__several_tags_and_qps", .setup = {ALL_SHARE},
	 STEPS({SHARE(5), SEND8(0, 0, 0, .tag = 2), TAKES(1), ACK(0, 0), COMPLETES(SENT8(0))},
	       {SEND8(0, 1, 1, .dest_qp = OTHER_QP), TAKES(2), ACK(0, -1)},
	       {SEND8(1, 0, 0), TAKES(1), ACK(1, 0), COMPLETES(SENT8(0))},
	       {SEND8(2, 1, 1, .tag = 2), TAKES(1), ACK(2, 1), COMPLETES(SENT8(1))},
	       {SEND8(3, 0, 0, .tag = 1), STARVED, BRNR(2, 3, -1, 0, 1)},
	       {SEND8(1, 0, 0, .dest_qp = OTHER_QP), PLACED, ACK(1, 1),
		COMPLETES(SENT8(0), SENT8(1))})},
	{"srq__not_for_a_tag_with_its_own_queue", .setup.shared = 1 << 1,
	 STEPS({SHARE(1), SEND8(0, 0, 0), FIRST_IS_STARVED})},
	{"srq__unordered_tag", .setup = {ALL_SHARE, .unordered = 1},
	 STEPS({SHARE(2), SEND8(0, 1, 1), TAKES(2), ACK(0, -1), COMPLETES(SENT8(1))},
	       {SHARE(1, .is_fenced = true), SEND8(1, 2, 2), TAKES(1), ACK(1, -1)},
	       {SEND8(2, 0, 0), PLACED, ACK(2, 2), COMPLETES(SENT8(0), SENT8(2))})},
	{"srq__failed_message_keeps_its_receive", .setup = {ALL_SHARE},
	 STEPS({SHARE(2), IN(OP_SEND_LAST, .bytes = 12), .draws = 1, TOO_LONG},
	       {SEND8(1, 0, 0, .tag = 1, .una = 1), TAKES(1), ACK(1, 0), COMPLETES(SENT8(0))})},
	{"srq__whole_window_at_once", .setup = {ALL_SHARE}, .generate = whole_window_at_once},
	{"srq__csn_past_a_window_draws_none", .setup = {ALL_SHARE},
	 STEPS({.before = client_claims_too_many,
		SEND8(0, 0, MRC_MESSAGE_WINDOW),
		FIRST_IS_STARVED})},
	{"srq__laps_with_long_lists", .setup = {ALL_SHARE, .segments = 32, .rq_depth = 4},
	 .generate = laps_with_long_lists},
	{"srq__lying_client_cannot_overfill_a_tag", .setup = {ALL_SHARE, .rq_depth = 4},
	 STEPS({.before = client_claims_too_many, SEND8(0, 4, 4), FIRST_IS_STARVED})},
	{"starved__announced_once_until_reviewed",
	 STEPS({SEND8(0, 0, 0), FIRST_IS_STARVED},
	       {POST(1), SEND8(1, 3, 3), STARVED, BRNR(-1, 1, -1, 0, 0x3)},
	       {SEND8(2, 0, 0, .tag = 1), STARVED, BRNR(-1, 2, -1, 0, 0x7)},
	       {.before = daemon_reviews, SEND8(3, 2, 2), STARVED, BRNR(-1, 3, -1, 0, 0xf)})},
	{"starved__wakes_a_sleeping_daemon_once",
	 STEPS({.before = daemon_sleeps, SEND8(0, 0, 0), FIRST_IS_STARVED, .wakes = true},
	       {.before = daemon_sleeps, SEND8(0, 1, 1, .flow = 1), FIRST_IS_STARVED})},
	{"starved__supply_of_its_own_queue", .generate = own_supply},
	{"starved__supply_of_an_srq", .setup = {ALL_SHARE, .rq_depth = 2},
	 .generate = shared_supply},
};

TABLE(srq_rows, rows);
