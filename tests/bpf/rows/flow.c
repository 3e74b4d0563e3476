/* A receive flow: its window, and when and what it acknowledges (§4.2.2, §4.2.3, §4.9). */
#include "rows.h"

#define OUT_OF_WINDOW .counts.rx_out_of_window = 1
#define MARKED .is_marked = true, .counts.rx_ce_marked = 1
/* A packet that ends no message, so nothing but the flow's rules can call for an answer. */
#define MIDDLE(f, ...)                                                                     \
	IN(OP_WRITE, .fsn = (f), .posn = (uint32_t)(f), .length = 100 * MTU, .bytes = MTU, \
	   __VA_ARGS__)

/* A window as §4.2.3 describes it, one flag for each FSN. */
struct window {
	bool has[2 * 256];
	int32_t cumulative;
	int32_t max;
};

/* Sends the message whose MSN is `fsn`, so the CDMSN follows the cumulative FSN. */
static void arrive(struct scene *scene, struct window *window, int32_t fsn)
{
	window->has[fsn] = true;
	window->max = MAX(window->max, fsn);
	while (window->has[window->cumulative + 1])
		window->cumulative++;

	int32_t cumulative = window->cumulative;
	struct step step = {WRITE8(fsn, fsn), PLACED,
			    ANSWER(REPORT(cumulative == window->max ? STATUS_ACK : STATUS_SACK,
					  cumulative, window->max, cumulative))};

	for (int32_t bit = 0; bit < 256; bit++) {
		if (window->has[cumulative + 1 + bit])
			vector_set(step.out.delivered, bit);
	}
	step_play(scene, &step);
}

static void every_bit_upwards(struct scene *scene)
{
	struct window window = {.cumulative = -1};

	for (int32_t fsn = 1; fsn <= 256; fsn++)
		arrive(scene, &window, fsn % 256);
}

/* Filling the holes lowest first slides the vector by 1, 62, 64 and 65 places, among others. */
static void slides_across_words(struct scene *scene)
{
	static const int32_t holes[] = {0, 1, 63, 127, 192, 224, 254};
	struct window window = {.cumulative = -1};
	size_t left = ARRAY_LENGTH(holes);

	for (int32_t fsn = 255; fsn >= 0; fsn--) {
		if (fsn == holes[left - 1])
			left--;
		else
			arrive(scene, &window, fsn);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(holes); i++)
		arrive(scene, &window, holes[i]);
}

/* §8.5.1. Unmarked packets in between do not count. */
static void fifteen_marks_twice(struct scene *scene)
{
	for (int32_t fsn = 0; fsn < 60; fsn += 2) {
		PLAY(scene, MIDDLE(fsn, .quiet = true), PLACED);
		if (fsn % 30 == 28)
			PLAY(scene, MIDDLE(fsn + 1, .quiet = true), MARKED, PLACED,
			     ANSWER(REPORT(STATUS_ACK, fsn + 1, fsn + 1, -1), .ce = 15));
		else
			PLAY(scene, MIDDLE(fsn + 1, .quiet = true), MARKED, PLACED);
	}
}

static void no_ecn_bits(struct scene *scene)
{
	scene->traffic_class = 0xfc;
}

static const struct row rows[] = {
	{"flow__silent_until_asked",
	 STEPS({MIDDLE(0, .quiet = true), PLACED}, {MIDDLE(1, .quiet = true), PLACED},
	       {MIDDLE(2), PLACED, ACK(2, -1)})},
	{"flow__gap_is_reported_unasked",
	 STEPS({MIDDLE(1, .quiet = true), PLACED, SACK(-1, 1, -1, 0x2)},
	       {MIDDLE(3, .quiet = true), PLACED, SACK(-1, 3, -1, 0xa)},
	       {MIDDLE(0, .quiet = true), PLACED, SACK(1, 3, -1, 0x2)},
	       {MIDDLE(2, .quiet = true), PLACED, ACK(3, -1)}, {MIDDLE(4, .quiet = true), PLACED})},
	{"flow__each_has_its_own_window",
	 STEPS({WRITE8(1, 0, .flow = 3), PLACED, SACK(-1, 1, 0, 0x2)},
	       {WRITE8(0, 1, .flow = 4), PLACED, ACK(0, 1)},
	       {WRITE8(1, 2, .flow = 4), PLACED, ACK(1, 2)})},
	{"flow__duplicate_is_acknowledged_and_not_written",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {WRITE8(0, 0, .quiet = true), DUPLICATE, ACK(0, 0)})},
	{"flow__duplicate_past_a_gap", STEPS({WRITE8(2, 2), PLACED, SACK(-1, 2, -1, 0x4)},
					     {WRITE8(2, 2), DUPLICATE, SACK(-1, 2, -1, 0x4)})},
	{"flow__duplicate_send_takes_no_second_receive",
	 STEPS({POST(2, .length = 8), SEND8(0, 0, 0), PLACED, ACK(0, 0), COMPLETES(SENT8(0))},
	       {SEND8(0, 0, 0), DUPLICATE, ACK(0, 0)})},
	{"flow__duplicate_does_not_count_towards_its_message",
	 STEPS({IN(OP_WRITE, .posn = 1, .length = MTU + 4, .bytes = 4), PLACED, ACK(0, -1)},
	       {IN(OP_WRITE, .posn = 1, .length = MTU + 4, .bytes = 4), DUPLICATE, ACK(0, -1)})},
	{"flow__duplicate_is_not_examined",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {WRITE8(0, 1, .key = ZERO_KEY), DUPLICATE, ACK(0, 0)})},
	{"flow__duplicate_reports_its_own_tag",
	 STEPS({WRITE8(0, 0, .tag = 2), PLACED, ACK(0, 0)}, {WRITE8(1, 1), PLACED, ACK(1, -1)},
	       {WRITE8(0, 0, .tag = 2), DUPLICATE, ACK(1, 0)})},
	{"flow__retransmissions_are_counted",
	 STEPS({WRITE8(0, 0, .retransmitted = true), PLACED, ACK(0, 0),
		.counts.rx_retransmit_needed = 1},
	       {WRITE8(0, 0, .retransmitted = true), DUPLICATE, ACK(0, 0),
		.counts.rx_retransmit_spurious = 1})},
	{"flow__last_fsn_of_the_window",
	 STEPS({WRITE8(255, 0), PLACED,
		ANSWER(REPORT(STATUS_SACK, -1, 255, 0), .delivered = {[7] = 0x80000000})})},
	{"flow__first_fsn_past_the_window",
	 STEPS({WRITE8(256, 0, .quiet = true), OUT_OF_WINDOW, ACK(-1, -1)},
	       {WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {WRITE8(256, 1), PLACED,
		ANSWER(REPORT(STATUS_SACK, 0, 256, 1), .delivered = {[7] = 0x80000000})})},
	{"flow__out_of_window_stays_out_of_max_fsn",
	 STEPS({WRITE8(1, 1), PLACED, SACK(-1, 1, -1, 0x2)},
	       {WRITE8(400, 2), OUT_OF_WINDOW, SACK(-1, 1, -1, 0x2)})},
	{"flow__half_the_sequence_space_away", STEPS({WRITE8(32767, 0), OUT_OF_WINDOW, ACK(-1, -1)},
						     {WRITE8(32769, 0), DUPLICATE, ACK(-1, -1)},
						     {WRITE8(-256, 0), DUPLICATE, ACK(-1, -1)})},
	{"flow__every_bit_of_the_vector", .generate = every_bit_upwards},
	{"flow__vector_slides_across_words", .generate = slides_across_words},
	{"una__gives_up_missing_fsns", STEPS({WRITE8(5, 0, .una = 3), PLACED, SACK(2, 5, 0, 0x4)},
					     {WRITE8(1, 1), DUPLICATE, SACK(2, 5, 0, 0x4)},
					     {WRITE8(6, 1, .una = 5), PLACED, ACK(6, 1)})},
	{"una__lagging_is_no_reason_to_drop",
	 STEPS({WRITE8(0, 0, .una = -1000), PLACED, ACK(0, 0)},
	       {WRITE8(2, 1, .una = -1000), PLACED, SACK(0, 2, 1, 0x2)})},
	{"una__past_its_own_packet_is_ignored",
	 STEPS({WRITE8(2, 0, .una = 3), PLACED, SACK(-1, 2, 0, 0x4)})},
	/* §5.5: no field of a dropped packet is applied. */
	{"una__of_a_dropped_packet_is_not_applied",
	 STEPS({WRITE8(300, 0, .una = 200), OUT_OF_WINDOW, ACK(-1, -1)},
	       {WRITE8(2, 0), PLACED, SACK(-1, 2, 0, 0x4)},
	       {WRITE8(2, 0, .una = 2), DUPLICATE, SACK(-1, 2, 0, 0x4)})},
	{"ce__reported_once",
	 STEPS({MIDDLE(0, .quiet = true), MARKED, PLACED},
	       {MIDDLE(1), MARKED, PLACED, ANSWER(REPORT(STATUS_ACK, 1, 1, -1), .ce = 2)},
	       {MIDDLE(2), PLACED, ACK(2, -1)})},
	{"ce__counted_per_flow",
	 STEPS({MIDDLE(0, .quiet = true), MARKED, PLACED},
	       {WRITE8(0, 1, .flow = 1), PLACED, ACK(0, -1)},
	       {MIDDLE(1), PLACED, ANSWER(REPORT(STATUS_ACK, 1, 1, -1), .ce = 1)})},
	{"ce__on_a_duplicate", STEPS({WRITE8(-1, 0), MARKED, DUPLICATE,
				      ANSWER(REPORT(STATUS_ACK, -1, -1, -1), .ce = 1)})},
	{"ce__ect1_is_no_mark", STEPS({.before = no_ecn_bits,
				       WRITE8(0, 0),
				       .flip4 = {AT_IP + 1, 0x01},
				       .flip6 = {AT_IP + 1, 0x10},
				       PLACED,
				       ACK(0, 0)})},
	{"ce__fifteenth_mark_is_reported_unasked", .generate = fifteen_marks_twice},
};

TABLE(flow_rows, rows);
