/* Recovery from loss: by selective acknowledgment (§4.6) and by timeout (§4.5). */
#include "../support/rig.h"

/* Each packet is a message, so that the responder answers every one. */
static void send_packets(struct rig *rig, uint32_t count)
{
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, RIG_MTU, count);
	rig_service(rig);
}

static void deliver_unanswered(struct rig *rig, uint16_t fsn)
{
	rig->link.acks.drop = ALWAYS;
	assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	rig->link.acks.drop = 0;
}

static void expect_sent(const struct rig *rig, uint32_t index, uint16_t fsn, uint8_t flags)
{
	assert_int_equal(rig_sent(rig, index)->fsn, fsn);
	assert_int_equal(rig_sent(rig, index)->flags, flags);
}

static void flow_next_repair__figure_4_10(void **state)
{
	struct rig *rig = *state;

	rig->settings.rto_burst = 5;
	send_packets(rig, 16);
	/* The sender only learns after the timeout that these two arrived. */
	deliver_unanswered(rig, 6);
	deliver_unanswered(rig, 7);
	link_lose_all(&rig->link);

	rig_run_to_next_packet(rig);
	assert_int_equal(rig->sent_count, 16 + 5);
	assert_int_equal(rig->sender->flows[0].cur, 5);
	for (uint16_t fsn = 0; fsn < 5; fsn++)
		expect_sent(rig, 16u + fsn, fsn, FLAG_A | FLAG_R | FLAG_T);

	assert_true(rig_deliver(rig, 0, 0) >= 1);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 16 + 14);
	assert_int_equal(rig_sent(rig, 21)->fsn, 5);
	for (uint16_t fsn = 8; fsn < 16; fsn++) {
		assert_int_equal(rig_sent(rig, 14u + fsn)->fsn, fsn);
		assert_true(rig_sent(rig, 14u + fsn)->flags & FLAG_R);
	}
	assert_int_equal(rig->requester.counters->timeouts, 1);
}

static void flow_next_repair__a_hole_is_filled_once_on_the_same_path(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 16);
	link_lose(&rig->link, 0, 1);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->sacks_sent, 14);
	assert_int_equal(rig->sent_count, 17);
	expect_sent(rig, 16, 1, FLAG_A | FLAG_R);
	assert_int_equal(rig_sent(rig, 16)->msn, 1);
	assert_int_equal(rig->sent[16].time, rig->sent[0].time + 2 * RIG_DELAY);
	assert_int_equal(rig->sent[16].envelope.source_port, rig->sent[0].envelope.source_port);
	assert_int_equal(rig->requester.counters->retransmits_sack, 1);
	assert_int_equal(rig->requester.counters->timeouts, 0);
}

static void flow_next_repair__nothing_past_the_max_fsn(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 8);
	assert_int_equal(rig_deliver(rig, 0, 2), 2);
	expect_sent(rig, 8, 0, FLAG_A | FLAG_R);
	expect_sent(rig, 9, 1, FLAG_A | FLAG_R);
}

static void flow_on_timeout__recovers_a_lost_retransmission(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 8);
	link_lose(&rig->link, 0, 1);
	assert_int_equal(rig_run_to_next_packet(rig)->packet.data.fsn, 1);
	link_lose(&rig->link, 0, 1);
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[8].time + RIG_RTO);
	expect_sent(rig, 9, 1, FLAG_A | FLAG_R | FLAG_T);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 10);
}

/* Every new packet restarts the timer, so a steady stream could put the timeout off for long. */
static void trickle_behind_a_lost_retransmission(struct rig *rig)
{
	send_packets(rig, 2);
	link_lose(&rig->link, 0, 0);
	rig_run_to_next_packet(rig);
	link_lose(&rig->link, 0, 0);
	for (uint32_t i = 0; i < 6; i++) {
		rig_run_for(rig, RIG_RTO / 2);
		rig_post(rig, MROCE_OP_WRITE, 1);
	}
}

static void flow_on_timeout__new_data_does_not_starve_a_lost_retransmission(void **state)
{
	struct rig *rig = *state;

	trickle_behind_a_lost_retransmission(rig);
	assert_true(rig->jobs.sent >= 2);
	rig_finish(rig);
}

static void flow_room__the_pause_for_a_timeout_can_be_turned_off(void **state)
{
	struct rig *rig = *state;

	rig->settings.pause_for_timeouts = false;
	trickle_behind_a_lost_retransmission(rig);
	assert_int_equal(rig->requester.counters->timeouts, 0);
	rig_finish(rig);
}

static void flow_on_timeout__recovers_a_lost_tail(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 8);
	for (uint16_t fsn = 5; fsn < 8; fsn++)
		link_lose(&rig->link, 0, fsn);
	/* §4.5.2: the acknowledgments in between did not restart the timer. */
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[7].time + RIG_RTO);
	assert_int_equal(rig->jobs.sent, 5);
	assert_int_equal(rig->sent_count, 9);
	expect_sent(rig, 8, 5, FLAG_A | FLAG_R | FLAG_T);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 11);
	assert_int_equal(rig->requester.counters->timeouts, 1);
	assert_int_equal(rig->requester.counters->retransmits_timeout, 1);
}

static void flow_on_timeout__can_repeat_a_whole_window(void **state)
{
	struct rig *rig = *state;

	rig->settings.rto_burst = MRC_WINDOW;
	rig->settings.fast_start_burst = 40;
	send_packets(rig, 40);
	link_lose_all(&rig->link);
	rig_run_to_next_packet(rig);
	for (uint16_t fsn = 0; fsn < 40; fsn++)
		expect_sent(rig, 40u + fsn, fsn, FLAG_A | FLAG_R | FLAG_T);
	rig_finish(rig);
}

/* §4.8 */
static void flow_on_timeout__changes_only_that_flows_source_port(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 2;
	rig->settings.burst = 1;
	send_packets(rig, 2);
	for (uint16_t port = 49154; port < 49157; port++) {
		link_lose(&rig->link, 1, 0);

		const struct sighting *again = rig_run_to_next_packet(rig);

		assert_int_equal(again->envelope.source_port, port);
		assert_int_equal(again->packet.flow, 1);
		assert_int_equal(again->packet.data.fsn, 0);
	}
	rig_finish(rig);
	assert_int_equal(rig->last_reply.envelope.source_port, 49156);
	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	rig_finish(rig);
	assert_int_equal(rig->sent[5].envelope.source_port, 49152);
	assert_int_equal(rig->sent[6].envelope.source_port, 49156);
}

static void flow_on_sent__a_new_packet_restarts_the_timer(void **state)
{
	struct rig *rig = *state;

	rig->link.data.drop = ALWAYS;
	send_packets(rig, 1);
	rig_run_for(rig, RIG_RTO / 2);
	rig_post(rig, MROCE_OP_WRITE, 1);
	assert_int_equal(rig_service(rig), 1);
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[1].time + RIG_RTO);
}

static void flow_harvest__one_acknowledgment_makes_up_for_lost_ones(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 8);
	for (uint16_t fsn = 0; fsn < 7; fsn++)
		deliver_unanswered(rig, fsn);
	assert_int_equal(rig->jobs.sent, 0);
	assert_int_equal(rig_deliver(rig, 0, 7), 0);
	assert_int_equal(rig->jobs.sent, 8);
	assert_int_equal(rig->deadline, NEVER);
}

static void flow_harvest__one_duplicate_recovers_when_every_acknowledgment_is_lost(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 8);
	for (uint16_t fsn = 0; fsn < 8; fsn++)
		deliver_unanswered(rig, fsn);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 9);
	assert_int_equal(rig->responder.counters->rx_data, 8);
	assert_int_equal(rig->responder.counters->rx_retransmit_spurious, 1);
}

static void flow_harvest__an_acknowledgment_of_unsent_data_completes_nothing(void **state)
{
	struct rig *rig = *state;

	send_packets(rig, 4);

	struct mrc_ack_fields ack = {.cumulative_fsn = 4, .max_fsn = 4, .echo = (uint32_t)rig->now};

	assert_int_equal(rig_forge(rig, 0, &ack), 0);
	assert_int_equal(rig->jobs.sent, 0);
	assert_int_equal(rig->requester.counters->drop_ack_unsent_fsn, 1);
	rig_finish(rig);
}

/* §6.1.1: selective acknowledgments free window, but the peer tracks only 256 FSNs. */
static void flow_room__never_past_the_peers_vector(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = rig->settings.max_flow_window = MRC_WINDOW;
	send_packets(rig, 500);
	link_lose(&rig->link, 0, 0);
	assert_int_equal(rig_run_to_next_packet(rig)->packet.data.fsn, 0);
	link_lose(&rig->link, 0, 0);
	rig_run_for(rig, RIG_RTO / 2);
	assert_in_range(rig->sender->flows[0].nxt, 255, 256);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_out_of_window, 0);
}

static void flow_reserve__no_memory_fails_the_work(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post_many(rig, MROCE_OP_WRITE, 1, 2);
	heap_fail_allocation(1);
	assert_int_equal(rig_service(rig), 0);
	jobs_expect_failure(&rig->jobs, 0, MROCE_STATUS_LOCAL_OPERATION);
}

static void flow_harvest__an_idle_flow_holds_no_memory(void **state)
{
	struct rig *rig = rig_connect(*state);

	/* The first frame makes each device allocate its spare response. */
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_finish(rig);

	int64_t idle = heap_blocks();

	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(heap_blocks(), idle);
	assert_null(rig->sender->flows[0].sent);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(flow_next_repair__figure_4_10),
		RIG_TEST(flow_next_repair__a_hole_is_filled_once_on_the_same_path),
		RIG_TEST(flow_next_repair__nothing_past_the_max_fsn),
		RIG_TEST(flow_on_timeout__recovers_a_lost_retransmission),
		RIG_TEST(flow_on_timeout__new_data_does_not_starve_a_lost_retransmission),
		RIG_TEST(flow_room__the_pause_for_a_timeout_can_be_turned_off),
		RIG_TEST(flow_on_timeout__recovers_a_lost_tail),
		RIG_TEST(flow_on_timeout__can_repeat_a_whole_window),
		RIG_TEST(flow_on_timeout__changes_only_that_flows_source_port),
		RIG_TEST(flow_on_sent__a_new_packet_restarts_the_timer),
		RIG_TEST(flow_harvest__one_acknowledgment_makes_up_for_lost_ones),
		RIG_TEST(flow_harvest__one_duplicate_recovers_when_every_acknowledgment_is_lost),
		RIG_TEST(flow_harvest__an_acknowledgment_of_unsent_data_completes_nothing),
		RIG_TEST(flow_room__never_past_the_peers_vector),
		RIG_TEST(flow_reserve__no_memory_fails_the_work),
		RIG_TEST(flow_harvest__an_idle_flow_holds_no_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
