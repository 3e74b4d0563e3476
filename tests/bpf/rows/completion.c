/* Completions: their order (§3.3.1), their queue (§5.3.5), and the bell that tells the daemon. */
#include "rows.h"

/* Message `n`, in order, into the next receive. */
#define NEXT(n) POST(1, .length = 8), SEND8(n, n, n), PLACED, ACK(n, n)
#define OVERFLOWS .counts.cq_overflows = 1, .tag_news = MRC_NEWS_OVERFLOW

static void arm(struct scene *scene)
{
	scene->cq_header->armed.value = 1;
}

static void daemon_sleeps(struct scene *scene)
{
	scene->target->tables->bell->sleeping = 1;
}

static void arm_and_sleep(struct scene *scene)
{
	arm(scene);
	daemon_sleeps(scene);
}

static void is_armed(struct scene *scene)
{
	CHECK_EQUAL(scene->cq_header->armed.value, 1);
}

static void has_failed(struct scene *scene)
{
	CHECK_EQUAL(scene->cq_header->failed.value, 1);
}

static void has_not_failed(struct scene *scene)
{
	CHECK_EQUAL(scene->cq_header->failed.value, 0);
}

static void kept_its_entries(struct scene *scene)
{
	has_failed(scene);
	for (int32_t csn = 0; csn < 2; csn++) {
		const struct mrc_completion_entry *entry = scene_completion(scene, (uint32_t)csn);

		CHECK_EQUAL(entry ? entry->id : 0, scene_receive_id(0, csn));
	}
}

static void all_receive_slots_are_free(struct scene *scene)
{
	struct mrc_ring_header *ring = scene_receive_ring(scene, 0);

	CHECK_EQUAL(ring->device_index.value, ring->client_index.value);
}

static void toggle_tag_lock(struct scene *scene)
{
	scene->tags[0]->lock++;
}

static void whole_window_released(struct scene *scene)
{
	int32_t last = MRC_MESSAGE_WINDOW - 1;

	scene_post(scene, &(struct receives){.count = MRC_MESSAGE_WINDOW, .length = 8});
	for (int32_t fsn = 0; fsn < last; fsn++)
		PLAY(scene, SEND8(fsn, last - fsn, last - fsn), PLACED, ACK(fsn, -1));
	PLAY(scene, SEND8(last, 0, 0), PLACED, ACK(last, last),
	     COMPLETES({OP_SEND_LAST, .length = 8, .more = (uint32_t)last}),
	     .after = all_receive_slots_are_free);
	/* This one reuses the first message's slot. */
	PLAY(scene, NEXT(last + 1), COMPLETES(SENT8(last + 1)));
}

static void laps_of_small_rings(struct scene *scene)
{
	for (int32_t n = 0; n < 13; n++)
		PLAY(scene, .before = client_polls, NEXT(n), COMPLETES(SENT8(n)),
		     .after = all_receive_slots_are_free);
}

static void each_tag_in_turn(struct scene *scene)
{
	for (int32_t fsn = 0; fsn < 2 * TAG_COUNT; fsn++) {
		uint32_t tag = (uint32_t)fsn % TAG_COUNT;
		int32_t n = fsn / TAG_COUNT;

		PLAY(scene, POST(1, .length = 8, .tag = tag), SEND8(fsn, n, n, .tag = tag), PLACED,
		     ACK(fsn, n), COMPLETES(SENT8(n)));
	}
}

static const struct row rows[] = {
	{"complete__in_msn_order",
	 STEPS({POST(3, .length = 8), SEND8(0, 2, 2), PLACED, ACK(0, -1)},
	       {SEND8(1, 0, 0), PLACED, ACK(1, 0), COMPLETES(SENT8(0))},
	       {SEND8(2, 1, 1), PLACED, ACK(2, 2), COMPLETES(SENT8(1), SENT8(2))})},
	/* §3.2.1 */
	{"complete__immediate_waits_for_an_earlier_write",
	 STEPS({POST(2, .length = 8), IN(OP_WRITE_IMMEDIATE_LAST, .msn = 1, .immediate = IMMEDIATE),
		PLACED, ACK(0, -1)},
	       {SEND8(1, 2, 1), PLACED, ACK(1, -1)},
	       {WRITE8(0, 0, .flow = 5), PLACED, ACK(0, 2),
		COMPLETES({OP_WRITE_IMMEDIATE_LAST, .immediate = IMMEDIATE}, SENT8(1))})},
	{"complete__by_a_packet_that_is_not_answered",
	 STEPS({POST(1, .length = 2 * MTU), SEND8(0, 0, 0, .posn = 1), PLACED, ACK(0, -1)},
	       {IN(OP_SEND, .fsn = 1, .bytes = MTU, .quiet = true), PLACED, .counts.rx_messages = 1,
		COMPLETES({OP_SEND_LAST, .length = MTU + 8})})},
	{"complete__tags_do_not_wait_for_each_other",
	 STEPS({POST(2, .length = 8), SEND8(0, 1, 1), PLACED, ACK(0, -1)},
	       {POST(1, .length = 8, .tag = 1), SEND8(1, 0, 0, .tag = 1), PLACED, ACK(1, 0),
		COMPLETES(SENT8(0))})},
	{"complete__never_skips_a_receive",
	 STEPS({POST(2, .length = 8), SEND8(0, 0, 1), PLACED, ACK(0, -1),
		.fault = MRC_FAULT_INVALID_REQUEST, ADVANCE})},
	{"complete__left_to_whoever_holds_the_tag",
	 STEPS({POST(2, .length = 8), .before = toggle_tag_lock, SEND8(0, 0, 0), PLACED,
		ACK(0, -1)},
	       {.before = toggle_tag_lock,
		SEND8(1, 1, 1),
		PLACED,
		ACK(1, 1),
		COMPLETES(SENT8(0), SENT8(1))})},
	{"complete__one_packet_releases_512", .generate = whole_window_released},
	{"complete__laps_of_small_rings", .setup = {.cq_depth = 2, .rq_depth = 4},
	 .generate = laps_of_small_rings},
	{"complete__fsn_msn_and_csn_wrap_out_of_order", .setup.wraps = true,
	 STEPS({POST(4, .length = 8), SEND8(3, 3, 3), PLACED, SACK(-1, 3, -1, 0x8)},
	       {SEND8(2, 2, 2), PLACED, SACK(-1, 3, -1, 0xc)},
	       {SEND8(0, 0, 0), PLACED, SACK(0, 3, 0, 0x6), COMPLETES(SENT8(0))},
	       {SEND8(1, 1, 1), PLACED, ACK(3, 3), COMPLETES(SENT8(1), SENT8(2), SENT8(3))},
	       {SEND8(1, 1, 1), DUPLICATE, ACK(3, 3)})},
	{"complete__qp_and_tags_in_the_first_chunk", .generate = each_tag_in_turn},
	{"complete__qp_and_tags_in_later_chunks", .setup.in_later_chunks = true,
	 .generate = each_tag_in_turn},
	{"cq__overflow_is_acknowledged_and_announced_once", .setup.cq_depth = 2,
	 STEPS({NEXT(0), COMPLETES(SENT8(0))},
	       {NEXT(1), COMPLETES(SENT8(1)), .after = has_not_failed},
	       {NEXT(2), OVERFLOWS, .rings_cq = true, .after = has_failed},
	       {NEXT(3), OVERFLOWS, .after = kept_its_entries})},
	{"cq__overflow_is_for_good", .setup.cq_depth = 1,
	 STEPS({NEXT(0), COMPLETES(SENT8(0))}, {NEXT(1), OVERFLOWS, .rings_cq = true},
	       {.before = client_polls, NEXT(2), OVERFLOWS, .after = has_failed})},
	{"cq__armed_rings_once",
	 STEPS({.before = arm, NEXT(0), COMPLETES(SENT8(0)), .rings_cq = true},
	       {NEXT(1), COMPLETES(SENT8(1))},
	       {.before = arm, NEXT(2), COMPLETES(SENT8(2)), .rings_cq = true})},
	{"cq__armed_is_silent_for_a_write",
	 STEPS({.before = arm_and_sleep, WRITE8(0, 0), PLACED, ACK(0, 0), .after = is_armed})},
	{"bell__completion_wakes_a_sleeping_daemon", STEPS({.before = arm_and_sleep,
							    NEXT(0),
							    COMPLETES(SENT8(0)),
							    .rings_cq = true,
							    .wakes = true})},
	{"bell__unarmed_queue_lets_the_daemon_sleep",
	 STEPS({.before = daemon_sleeps, NEXT(0), COMPLETES(SENT8(0))})},
	{"bell__failure_wakes_a_sleeping_daemon",
	 STEPS({.before = daemon_sleeps,
		WRITE8(0, 0, .key = ZERO_KEY),
		FAILS(STATUS_ACCESS, MRC_FAULT_REMOTE_ACCESS),
		.wakes = true})},
	{"bell__ack_wakes_a_sleeping_daemon", STEPS({.before = daemon_sleeps,
						     .sent = 1,
						     IN(OP_ACK),
						     .counts.acks_received = 1,
						     .sender.una = 1,
						     .wakes = true})},
};

TABLE(completion_rows, rows);
