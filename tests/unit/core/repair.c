/* The three ways to treat a gap (§4.6.1), and eager tail retransmission (§4.7). */
#include "../support/rig.h"

/* After one sample of the round trip: that, and four times half of it. */
#define TAIL_TIMEOUT (3 * RIG_ROUND_TRIP)

/* Twelve packets, each of which is answered, in a window of 16. */
static struct rig *send_twelve(struct rig *rig)
{
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, RIG_MTU, 12);
	assert_int_equal(rig_service(rig), 12);
	return rig;
}

static void sack__by_default_the_first_gap_is_a_loss(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack = settings_defaults.sack;
	rig->settings.sack_delay = settings_defaults.sack_delay;
	assert_int_equal(rig_deliver(send_twelve(rig), 0, 1), 1);
	assert_int_equal(rig_sent(rig, 12)->fsn, 0);
	assert_int_equal(rig_sent(rig, 12)->flags, FLAG_A | FLAG_R);
	rig_finish(rig);
}

static void sack__when_off_only_spares_what_arrived_from_the_timeout(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack = false;
	rig->settings.rto_burst = MRC_WINDOW;
	link_lose(&send_twelve(rig)->link, 0, 0);
	link_lose(&rig->link, 0, 5);
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[0].time + RIG_RTO);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 14);
	assert_int_equal(rig_sent(rig, 12)->fsn, 0);
	assert_int_equal(rig_sent(rig, 13)->fsn, 5);
	assert_int_equal(rig->requester.counters->retransmits_timeout, 2);
	assert_int_equal(rig->requester.counters->retransmits_sack, 0);
}

static void sack__when_off_a_trickle_does_not_put_the_timeout_off_for_long(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack = false;
	link_lose(&send_twelve(rig)->link, 0, 0);
	for (uint32_t i = 0; i < 16; i++) {
		rig_post(rig, MROCE_OP_WRITE, 1);
		rig_run_for(rig, RIG_RTO / 4);
	}
	assert_int_equal(rig_times_sent(rig, 0, 0), 2);
	rig_finish(rig);
}

static void sack__when_off_any_reordering_costs_nothing(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack = false;
	send_twelve(rig);
	for (uint16_t fsn = 12; fsn--;)
		assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	jobs_expect_success(&rig->jobs, 12);
	assert_int_equal(rig->sender->window.total, 16);
}

static void sack__when_delayed_the_gap_must_be_part_of_a_window_behind(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack_delay = FRACTION_ONE / 4;
	link_lose(&send_twelve(rig)->link, 0, 5);
	for (uint16_t fsn = 1; fsn <= 4; fsn++)
		assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	assert_int_equal(rig_deliver(rig, 0, 0), 0);
	for (uint16_t fsn = 6; fsn <= 9; fsn++)
		assert_int_equal(rig_deliver(rig, 0, fsn), 0);
	assert_int_equal(rig_deliver(rig, 0, 10), 1);
	assert_int_equal(rig_sent(rig, 12)->fsn, 5);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 13);
}

static void sack__when_delayed_a_gap_near_the_end_waits_for_the_timeout(void **state)
{
	struct rig *rig = *state;

	rig->settings.sack_delay = FRACTION_ONE / 4;
	link_lose(&send_twelve(rig)->link, 0, 7);
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[0].time + RIG_RTO);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 13);
}

/* Measures the round trip with FSN 0, and then loses all that it sends of a message. */
static struct rig *lose_a_flight(void **state, uint64_t tail_probe, uint32_t packets)
{
	struct rig *rig = *state;

	rig->settings.tail_probe = tail_probe;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 1);
	rig_finish(rig);
	rig_post(rig, MROCE_OP_WRITE, packets * RIG_MTU);
	rig_service(rig);
	link_lose_all(&rig->link);
	return rig;
}

static void tail_probe__by_default_recovers_a_lost_tail_with_no_timeout(void **state)
{
	struct rig *rig = lose_a_flight(state, settings_defaults.tail_probe, 4);
	const struct sighting *probe = rig_run_to_next_packet(rig);

	assert_int_equal(probe->time, rig->sent[4].time + TAIL_TIMEOUT);
	assert_int_equal(probe->packet.data.fsn, 4);
	assert_int_equal(probe->packet.data.flags, FLAG_A | FLAG_R);
	assert_int_equal(probe->envelope.source_port, rig->sent[4].envelope.source_port);
	assert_int_equal(rig->sender->window.total, 16);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	jobs_expect_success(&rig->jobs, 2);
	assert_int_equal(rig->requester.counters->retransmits_tail, 1);
	assert_int_equal(rig->requester.counters->retransmits_sack, 3);
	assert_int_equal(rig->requester.counters->timeouts, 0);
}

static void tail_probe__waits_its_number_of_round_trips_and_is_sent_once(void **state)
{
	struct rig *rig = lose_a_flight(state, 7, 4);

	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[4].time + 7 * RIG_ROUND_TRIP);
	link_lose_all(&rig->link);
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[5].time + RIG_RTO);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->retransmits_tail, 1);
}

static void expect_only_the_timeout(struct rig *rig)
{
	assert_int_equal(rig_run_to_next_packet(rig)->time, rig->sent[1].time + RIG_RTO);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->retransmits_tail, 0);
}

static void tail_probe__none_when_it_is_off(void **state)
{
	expect_only_the_timeout(lose_a_flight(state, 0, 4));
}

static void tail_probe__none_while_there_is_more_to_send(void **state)
{
	expect_only_the_timeout(lose_a_flight(state, 2, 40));
}

static void tail_probe__none_that_would_be_no_sooner_than_the_timeout(void **state)
{
	expect_only_the_timeout(lose_a_flight(state, RIG_RTO / RIG_ROUND_TRIP, 4));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(sack__by_default_the_first_gap_is_a_loss),
		RIG_TEST(sack__when_off_only_spares_what_arrived_from_the_timeout),
		RIG_TEST(sack__when_off_a_trickle_does_not_put_the_timeout_off_for_long),
		RIG_TEST(sack__when_off_any_reordering_costs_nothing),
		RIG_TEST(sack__when_delayed_the_gap_must_be_part_of_a_window_behind),
		RIG_TEST(sack__when_delayed_a_gap_near_the_end_waits_for_the_timeout),
		RIG_TEST(tail_probe__by_default_recovers_a_lost_tail_with_no_timeout),
		RIG_TEST(tail_probe__waits_its_number_of_round_trips_and_is_sent_once),
		RIG_TEST(tail_probe__none_when_it_is_off),
		RIG_TEST(tail_probe__none_while_there_is_more_to_send),
		RIG_TEST(tail_probe__none_that_would_be_no_sooner_than_the_timeout),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
