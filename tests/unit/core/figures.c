/* The specification's worked examples, step by step. */
#include "../support/rig.h"

struct cursors {
	uint16_t una;
	uint16_t cur;
	uint16_t nxt;
};

struct row {
	uint16_t cumulative_fsn;
	uint64_t vector;
	uint16_t max_fsn;
	struct cursors figure;
	struct cursors ours;
	uint32_t sent_count;
	uint16_t sent[2];
};

/*
 * The figure's sender fills one hole per acknowledgment, and takes two packets from its window for
 * three losses. The text asks for neither: this one fills every hole at once, and takes a packet
 * for each (§6.1.2).
 */
static const struct row figure_4_8[] = {
	{1, 0x00, 1, {2, 2, 12}, {2, 2, 12}, 2, {10, 11}},
	{1, 0x02, 3, {2, 3, 12}, {2, 3, 12}, 1, {2}},
	{1, 0x06, 4, {2, 3, 13}, {2, 3, 13}, 1, {12}},
	{1, 0x26, 7, {2, 6, 14}, {2, 7, 13}, 2, {5, 6}},
	{1, 0x66, 8, {2, 7, 14}, {2, 7, 13}, 0, {0}},
	{4, 0x1c, 9, {5, 7, 16}, {5, 7, 15}, 2, {13, 14}},
};

static void expect_cursors(const struct flow *flow, struct cursors cursors)
{
	assert_int_equal(flow->una, cursors.una);
	assert_int_equal(flow->cur, cursors.cur);
	assert_int_equal(flow->nxt, cursors.nxt);
}

static void deliver_unanswered(struct rig *rig, uint16_t fsn)
{
	rig->link.acks.drop = ALWAYS;
	assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	rig->link.acks.drop = 0;
}

static void play_row(struct rig *rig, const struct row *row)
{
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;
	const struct flow *flow = &rig->sender->flows[0];
	uint32_t first = rig->sent_count;

	assert_int_equal(rig_deliver(rig, 0, row->max_fsn), row->sent_count);
	assert_int_equal(ack->cumulative_fsn, row->cumulative_fsn);
	assert_int_equal(ack->delivered.word[0], row->vector);
	assert_int_equal(ack->max_fsn, row->max_fsn);
	for (uint32_t i = 0; i < row->sent_count; i++) {
		assert_int_equal(rig_sent(rig, first + i)->fsn, row->sent[i]);
		assert_int_equal(rig_sent(rig, first + i)->flags & (FLAG_R | FLAG_T),
				 row->sent[i] < row->max_fsn ? FLAG_R : 0);
	}
	expect_cursors(flow, row->ours);
	assert_int_equal(flow->una, row->figure.una);
	assert_in_range(flow->nxt, row->figure.nxt - 1, row->figure.nxt);
	for (uint16_t fsn = row->figure.cur; fsn != flow->cur; fsn++)
		assert_true(!flow_find(flow, fsn) || rig_times_sent(rig, 0, fsn) == 2);
}

static void figure_4_8__the_retransmission_cursor(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = 10;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, RIG_MTU, 16);
	assert_int_equal(rig_service(rig), 10);
	expect_cursors(&rig->sender->flows[0], (struct cursors){0, 0, 10});
	link_lose(&rig->link, 0, 2);
	link_lose(&rig->link, 0, 5);
	link_lose(&rig->link, 0, 6);
	deliver_unanswered(rig, 0);
	for (size_t i = 0; i < ARRAY_LENGTH(figure_4_8); i++) {
		if (figure_4_8[i].cumulative_fsn == 4)
			deliver_unanswered(rig, 2);
		play_row(rig, &figure_4_8[i]);
	}
	rig_finish(rig);
	for (uint16_t fsn = 0; fsn < 16; fsn++)
		assert_int_equal(rig_times_sent(rig, 0, fsn),
				 1 + (fsn == 2 || fsn == 5 || fsn == 6));
}

/* By FSN, in figures 4.12 and 4.13. */
static const struct {
	uint8_t tag;
	uint16_t msn;
} bindings[] = {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {2, 1}, {1, 1},
		{0, 2}, {2, 2}, {2, 0}, {2, 1}, {2, 2}};

static void expect_bound(const struct rig *rig, uint16_t fsn)
{
	const struct sent_packet *packet = flow_find(&rig->sender->flows[0], fsn);

	assert_true(packet && packet->message->stream->shared->number == bindings[fsn].tag &&
		    packet->message->msn == bindings[fsn].msn && packet->posn == 0);
	assert_int_equal(rig_sent(rig, fsn)->fsn, fsn);
	assert_int_equal(rig_sent(rig, fsn)->tag, bindings[fsn].tag);
	assert_int_equal(rig_sent(rig, fsn)->msn, bindings[fsn].msn);
	assert_int_equal(rig_sent(rig, fsn)->posn, 0);
	assert_int_equal(rig_sent(rig, fsn)->flags, FLAG_A);
}

/* The latest acknowledgment, and the receiver's state, which is the same. */
static void expect_receiver(const struct rig *rig, uint16_t cumulative_fsn, uint16_t max_fsn,
			    uint64_t delivered, uint64_t refused)
{
	const struct mrc_ack_fields *ack = &rig->last_reply.packet.ack;
	const struct mrc_rx_flow *flow = &rig->responder.qp.rx_flows[0];

	assert_int_equal(ack->status, refused ? 0x44 : 0x00);
	assert_int_equal(ack->cumulative_fsn, cumulative_fsn);
	assert_int_equal(ack->max_fsn, max_fsn);
	assert_memory_equal(&ack->delivered, &(struct mrc_bits){{delivered}},
			    sizeof(ack->delivered));
	assert_memory_equal(&ack->refused, &(struct mrc_bits){{refused}}, sizeof(ack->refused));
	assert_int_equal(flow->cumulative_fsn, cumulative_fsn);
	assert_memory_equal(&flow->delivered, &ack->delivered, sizeof(ack->delivered));
	assert_memory_equal(&flow->refused, &ack->refused, sizeof(ack->refused));
}

/* Leaves the acknowledgments on the link. */
static struct rig *play_figure_4_12(void **state)
{
	static const uint64_t vectors[8][2] = {
		{0x00, 0x00}, {0x00, 0x00}, {0x00, 0x01}, {0x02, 0x01},
		{0x02, 0x05}, {0x0a, 0x05}, {0x1a, 0x05}, {0x1a, 0x25},
	};
	struct rig *rig = *state;

	rig->terms.tags = 3;
	rig->link.controls.drop = ALWAYS;
	rig_connect(rig);
	for (uint16_t fsn = 0; fsn < 8; fsn++) {
		RIG_POST(rig, MROCE_OP_SEND, 64, .tag = bindings[fsn].tag,
			 .lacks_receive = bindings[fsn].tag == 2);
		assert_int_equal(rig_service(rig), 1);
	}
	for (uint16_t fsn = 0; fsn < 8; fsn++) {
		rig_arrive(rig, link_take_data(&rig->link, FRAME_DATA, 0, fsn));
		expect_receiver(rig, MIN(fsn, 1), fsn, vectors[fsn][0], vectors[fsn][1]);
	}
	return rig;
}

static void figure_4_12__one_tag_of_three_lacks_receives(void **state)
{
	struct rig *rig = play_figure_4_12(state);

	for (uint16_t fsn = 0; fsn < 8; fsn++)
		expect_bound(rig, fsn);
	assert_requests(rig->jobs, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE);
	assert_receives(rig->jobs, OK, OK, NONE, OK, NONE, OK, OK, NONE);
}

/* Takes the acknowledgments, and waits for the BRNR timer to send FSN 8. */
static struct rig *play_to_the_probe(void **state)
{
	struct rig *rig = play_figure_4_12(state);
	const struct flow *flow = &rig->sender->flows[0];

	rig_run_for(rig, RIG_DELAY);
	assert_int_equal(rig->sent_count, 8);
	assert_int_equal(flow->una, 8);
	assert_int_equal(flow->in_flight, 0);
	assert_requests(rig->jobs, OK, OK, NONE, OK, NONE, OK, OK, NONE);

	uint64_t refused_at = rig->now;

	assert_int_equal(rig_run_to_next_packet(rig)->time, refused_at + RIG_BACKOFF);
	assert_int_equal(rig->sent_count, 9);
	expect_bound(rig, 8);
	assert_int_equal(rig_sent(rig, 8)->una, 8);
	return rig;
}

static void figure_4_13__the_probe_is_delivered_and_the_rest_follow(void **state)
{
	struct rig *rig = play_to_the_probe(state);

	jobs_post_receives(&rig->jobs, 3);
	assert_int_equal(rig_deliver(rig, 0, 8), 2);
	expect_receiver(rig, 8, 8, 0, 0);
	for (uint16_t fsn = 9; fsn <= 10; fsn++) {
		expect_bound(rig, fsn);
		assert_int_equal(rig_sent(rig, fsn)->una, 9);
		assert_int_equal(rig_deliver(rig, 0, fsn), 0);
		expect_receiver(rig, fsn, fsn, 0, 0);
	}
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 11);
}

static void figure_4_13__the_probe_is_refused_too(void **state)
{
	struct rig *rig = play_to_the_probe(state);

	assert_int_equal(rig_deliver(rig, 0, 8), 0);
	expect_receiver(rig, 7, 8, 0, 1);
	jobs_post_receives(&rig->jobs, 3);
	rig_finish(rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(figure_4_8__the_retransmission_cursor),
		RIG_TEST(figure_4_12__one_tag_of_three_lacks_receives),
		RIG_TEST(figure_4_13__the_probe_is_delivered_and_the_rest_follow),
		RIG_TEST(figure_4_13__the_probe_is_refused_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
