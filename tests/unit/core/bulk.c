/* What the core tells its owner and its client, so that they can move a lot cheaply. */
#include "../support/rig.h"

#define SHORT 64

static struct device_ops ops;
static uint8_t choices;

static uint8_t choose_thread(struct device *device UNUSED)
{
	return ++choices;
}

static struct rig *connect_with_threads(void **state)
{
	struct rig *rig = rig_connect(*state);

	choices = 0;
	ops = *rig->requester.device.ops;
	ops.choose_thread = choose_thread;
	rig->requester.device.ops = &ops;
	return rig;
}

/* The thread of the latest packet, or -1 if it was not bulk. */
static int32_t latest_thread(const struct rig *rig)
{
	return rig->requester.lane & LANE_BULK ? (int32_t)lane_thread(rig->requester.lane) : -1;
}

static int32_t send_packets(struct rig *rig, uint32_t count)
{
	rig_post(rig, MROCE_OP_WRITE, count * RIG_MTU);
	assert_int_equal(rig_service(rig), count);
	return latest_thread(rig);
}

static void bulk__begins_at_three_packets(void **state)
{
	struct rig *rig = connect_with_threads(state);

	assert_int_equal(send_packets(rig, 2), -1);
	rig_finish(rig);
	assert_int_equal(send_packets(rig, 3), 1);
	rig_finish(rig);
}

static void bulk__keeps_its_way_and_thread_while_any_is_in_flight(void **state)
{
	struct rig *rig = connect_with_threads(state);

	assert_int_equal(send_packets(rig, 3), 1);
	assert_int_equal(send_packets(rig, 1), 1);
	assert_int_equal(send_packets(rig, 4), 1);
	rig_finish(rig);
	assert_int_equal(send_packets(rig, 1), -1);
	rig_finish(rig);
	assert_int_equal(send_packets(rig, 3), 2);
	rig_finish(rig);
}

static void bulk__does_not_overtake_what_may_still_be_in_the_host(void **state)
{
	struct rig *rig = connect_with_threads(state);

	rig->link.delay = 400 * MICROSECOND;
	assert_int_equal(send_packets(rig, 1), -1);
	rig_run_for(rig, 100 * MICROSECOND);
	assert_int_equal(send_packets(rig, 3), -1);
	rig_run_for(rig, 500 * MICROSECOND);
	assert_int_equal(send_packets(rig, 3), 1);
	assert_int_equal(rig->sender->flows[0].in_flight, 7);
	rig_finish(rig);
}

static void lose_a_burst(struct rig *rig)
{
	uint16_t first = rig->sender->flows[0].nxt;

	assert_int_not_equal(send_packets(rig, 3), -1);
	for (uint16_t i = 0; i < 3; i++)
		link_lose(&rig->link, 0, first + i);
	rig_finish(rig);
}

static void bulk__that_alone_keeps_timing_out_is_given_up_for_a_while(void **state)
{
	struct rig *rig = *state;

	rig->settings.min_window = 16;
	rig->settings.rto_burst = 3;
	connect_with_threads(state);
	for (uint32_t i = 0; i < 5; i++)
		lose_a_burst(rig);
	send_packets(rig, 3);
	rig_finish(rig);
	for (uint32_t i = 0; i < 6; i++)
		lose_a_burst(rig);
	assert_int_equal(rig->requester.counters->bulk_given_up, 1);
	assert_int_equal(send_packets(rig, 3), -1);
	rig_run_for(rig, 10 * SECOND);
	assert_int_not_equal(send_packets(rig, 3), -1);
	rig_finish(rig);
}

static void bulk__a_repair_follows_it(void **state)
{
	struct rig *rig = connect_with_threads(state);

	send_packets(rig, 8);
	link_lose(&rig->link, 0, 1);
	link_lose(&rig->link, 0, 7);
	assert_int_equal(rig_run_to_next_packet(rig)->packet.data.fsn, 1);
	assert_int_equal(latest_thread(rig), 1);
	rig_finish(rig);
}

static void bulk__ends_at_a_timeout(void **state)
{
	struct rig *rig = *state;

	rig->settings.rto_burst = 4;
	send_packets(connect_with_threads(state), 4);
	for (uint16_t fsn = 0; fsn < 4; fsn++)
		link_lose(&rig->link, 0, fsn);
	assert_true(rig_run_to_next_packet(rig)->packet.data.flags & FLAG_T);
	assert_int_equal(rig->sent_count, 8);
	assert_int_equal(latest_thread(rig), -1);
	rig_finish(rig);
}

static uint64_t ack_requests_of_short_writes(struct rig *rig, uint64_t ack_backlog, uint32_t count)
{
	uint64_t mask = 0;

	rig->settings.ack_backlog = ack_backlog;
	rig_post_many(rig_connect(rig), MROCE_OP_WRITE, SHORT, count);
	assert_int_equal(rig_service(rig), 16);
	for (uint32_t i = 0; i < 16; i++)
		mask |= rig_sent(rig, i)->flags & FLAG_A ? mrc_bit(i) : 0;
	rig_finish(rig);
	return mask;
}

static void ack_backlog__a_burst_of_short_packets_shares_one_acknowledgment(void **state)
{
	struct rig *rig = *state;

	assert_int_equal(ack_requests_of_short_writes(rig, 16, 32), 0x8000);
	assert_int_equal(rig->responder.counters->acks_sent, 1 + 16);
}

static void ack_backlog__the_last_of_the_queue_ask_for_their_own(void **state)
{
	assert_int_equal(ack_requests_of_short_writes(*state, 16, 20), 0xfff0);
}

static void ack_backlog__can_be_turned_off(void **state)
{
	assert_int_equal(ack_requests_of_short_writes(*state, 0, 32), 0xffff);
}

static void work_complete__tells_how_many_packets_wait(void **state)
{
	struct rig *rig = rig_connect(*state);
	struct host *host = &rig->requester;
	const struct mrc_ring *ring = &host->device.tables->cqs[host->tags[0].setup.send_cq].ring;
	const uint8_t *start = (const uint8_t *)tables_ring(host->device.tables, ring);
	const struct mrc_completion_entry *entries =
		(const void *)(start + mrc_ring_slot(ring->depth, 0, ring->entry_bytes));

	rig_post(rig, MROCE_OP_WRITE, 16 * RIG_MTU);
	rig_post(rig, MROCE_OP_WRITE, 100 * RIG_MTU);
	rig_finish(rig);
	assert_int_equal(entries[0].backlog, 100);
	assert_int_equal(entries[1].stamp, 2);
	assert_int_equal(entries[1].backlog, 0);
}

static void work_complete__expects_a_lull_only_behind_long_reads(void **state)
{
	struct rig *rig = rig_connect(*state);
	const struct device *device = &rig->requester.device;

	rig_post_many(rig, MROCE_OP_READ, 300 * RIG_MTU, 3);
	while (!rig->requester.counters->tx_messages)
		rig_run_for(rig, MICROSECOND);
	assert_true(device->lull_until > rig->now);
	rig_finish(rig);
	assert_int_equal(device->lull_until, 0);
}

static void steering_next_source_port__goes_round_and_passes_those_in_use(void **state)
{
	struct rig *rig = *state;

	rig->settings.source_ports = 128;
	rig->settings.tx_flows = 3;
	rig->terms.entropy = 16380;
	rig_connect(rig);
	for (uint32_t i = 0; i < 3 * 125; i++)
		assert_int_equal(steering_next_source_port(rig->sender),
				 MRC_FIRST_ENTROPY_PORT + (16380 + 3 + i % 125) % 16384);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(bulk__begins_at_three_packets),
		RIG_TEST(bulk__keeps_its_way_and_thread_while_any_is_in_flight),
		RIG_TEST(bulk__does_not_overtake_what_may_still_be_in_the_host),
		RIG_TEST(bulk__that_alone_keeps_timing_out_is_given_up_for_a_while),
		RIG_TEST(bulk__a_repair_follows_it),
		RIG_TEST(bulk__ends_at_a_timeout),
		RIG_TEST(ack_backlog__a_burst_of_short_packets_shares_one_acknowledgment),
		RIG_TEST(ack_backlog__the_last_of_the_queue_ask_for_their_own),
		RIG_TEST(ack_backlog__can_be_turned_off),
		RIG_TEST(work_complete__tells_how_many_packets_wait),
		RIG_TEST(work_complete__expects_a_lull_only_behind_long_reads),
		RIG_TEST(steering_next_source_port__goes_round_and_passes_those_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
