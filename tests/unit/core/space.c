/* Ordinary memory: what may happen before, during and after a batch of copies. */
#include "../support/rig.h"

#define ORDINARY_TARGET .remote_key = HOST_ORDINARY_KEY, .receive_key = HOST_ORDINARY_KEY

/* The test runs the batches of `host` by hand. */
static struct rig *connect_paused(struct rig *rig, struct host *host)
{
	rig->terms.tags = 2;
	rig_connect(rig);
	space_pause(&host->space, true);
	return rig;
}

static struct rig *pause_responder(void **state)
{
	struct rig *rig = *state;

	return connect_paused(rig, &rig->responder);
}

static struct rig *pause_requester(void **state)
{
	struct rig *rig = *state;

	return connect_paused(rig, &rig->requester);
}

static void finish_batch(struct rig *rig, struct host *host)
{
	host_finish_batch(host);
	rig_run_for(rig, RIG_DELAY);
}

static void space__carries_every_operation_over_a_bad_link(void **state)
{
	struct rig *rig = *state;

	rig->link.data = (struct faults){.drop = 10, .duplicate = 10, .max_lateness = RIG_RTO};
	rig->link.acks = rig->link.responses = rig->link.response_acks = rig->link.data;
	rig_connect_spread(rig);
	for (uint32_t i = 0; i < 90; i++) {
		enum mroce_opcode opcode = i % (MROCE_OP_COMPARE_SWAP + 1);

		if (opcode != MROCE_OP_SEND_INVALIDATE)
			RIG_POST(rig, opcode, opcode >= MROCE_OP_FETCH_ADD ? 8 : 1 + 100 * i,
				 ORDINARY_TARGET, .local_key = HOST_ORDINARY_KEY);
	}
	rig_finish(rig);
	assert_true(rig->requester.counters->ordinary_bytes &&
		    rig->responder.counters->ordinary_bytes);
}

static void space_finish__nothing_is_acknowledged_or_completed_before_it(void **state)
{
	struct rig *rig = pause_responder(state);

	RIG_POST(rig, MROCE_OP_SEND, 100, ORDINARY_TARGET);
	RIG_POST(rig, MROCE_OP_WRITE, 100, ORDINARY_TARGET);
	rig_run_for(rig, RIG_ROUND_TRIP);
	host_begin_batch(&rig->responder);
	assert_int_equal(rig->responder.space.copy_count, 2);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->responder.counters->acks_sent, 0);
	assert_receives(rig->jobs, NONE, NONE);
	finish_batch(rig, &rig->responder);
	jobs_expect_success(&rig->jobs, 2);
	assert_int_equal(rig->responder.counters->ordinary_bytes, 200);
}

static void space_add_frame__a_packet_that_overtakes_it_does_not_make_it_look_lost(void **state)
{
	struct rig *rig = pause_responder(state);

	RIG_POST(rig, MROCE_OP_WRITE, 100, ORDINARY_TARGET);
	rig_post(rig, MROCE_OP_SEND, 100);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	host_begin_batch(&rig->responder);
	rig_post(rig, MROCE_OP_SEND, 100);
	rig_run_for(rig, 2 * RIG_ROUND_TRIP);
	assert_int_equal(rig->last_reply.packet.ack.max_fsn, UINT16_MAX);
	assert_receives(rig->jobs, NONE, NONE, NONE);
	finish_batch(rig, &rig->responder);
	jobs_expect_success(&rig->jobs, 3);
	assert_int_equal(rig->sent_count, 3);
}

static struct held hold_a_send(struct rig *rig)
{
	RIG_POST(rig, MROCE_OP_SEND, 100, ORDINARY_TARGET);
	rig_service(rig);
	return rig_hold(rig, FRAME_DATA, 0, 0);
}

static void space_finish__a_duplicate_within_the_batch_counts_once(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig_inject(rig, &send);
	rig_inject(rig, &send);
	host_begin_batch(&rig->responder);
	finish_batch(rig, &rig->responder);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->rx_data, 1);
	assert_int_equal(rig->responder.counters->rx_duplicate, 1);
}

/* A program that polls a flag and clears it must not see it set again. */
static void space_begin_next__a_duplicate_within_the_batch_is_not_copied(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig_inject(rig, &send);
	rig_inject(rig, &send);
	host_begin_batch(&rig->responder);
	assert_int_equal(rig->responder.space.copy_count, 1);
	finish_batch(rig, &rig->responder);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->ordinary_bytes, 100);
}

static void space_finish__a_duplicate_does_not_make_up_for_a_failed_copy(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig->responder.is_unmapped = true;
	rig_inject(rig, &send);
	rig_inject(rig, &send);
	host_begin_batch(&rig->responder);
	finish_batch(rig, &rig->responder);
	assert_int_equal(rig->responder.counters->rx_data, 0);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_PROTECTION);
}

static void space_begin_next__a_duplicate_from_during_the_last_batch_is_not_copied(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig_inject(rig, &send);
	host_begin_batch(&rig->responder);
	rig_inject(rig, &send);
	assert_int_equal(rig->responder.counters->acks_sent, 0);
	finish_batch(rig, &rig->responder);
	assert_receives(rig->jobs, OK);
	host_begin_batch(&rig->responder);
	assert_int_equal(rig->responder.space.copy_count, 0);
	finish_batch(rig, &rig->responder);
	rig_finish(rig);
	assert_int_equal(rig->responder.counters->acks_sent, 2);
}

static void space_begin_next__one_batch_at_a_time(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig_inject(rig, &send);
	assert_null(space_begin_next(&rig->responder.device));
	host_begin_batch(&rig->responder);
	space_pause(&rig->responder.space, false);
	RIG_POST(rig, MROCE_OP_WRITE, 100, ORDINARY_TARGET);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_null(space_begin_next(&rig->responder.device));
	host_finish_batch(&rig->responder);
	assert_int_equal(device_deadline(&rig->responder.device), rig->responder.device.now);
	rig_finish(rig);
}

static void space_begin_next__a_key_that_went_while_the_frame_waited(void **state)
{
	struct rig *rig = pause_responder(state);

	RIG_POST(rig, MROCE_OP_WRITE, 100, ORDINARY_TARGET);
	rig_run_for(rig, RIG_DELAY);
	tables_region(&rig->responder.tables, HOST_ORDINARY_KEY)->key = 0;
	host_begin_batch(&rig->responder);
	finish_batch(rig, &rig->responder);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
}

static void space_finish__an_ended_qp_gets_its_receives_back_only_then(void **state)
{
	struct rig *rig = pause_responder(state);
	struct held send = hold_a_send(rig);

	rig_inject(rig, &send);
	host_begin_batch(&rig->responder);
	endpoint_end(&rig->responder.endpoint);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_receives(rig->jobs, NONE);
	finish_batch(rig, &rig->responder);
	assert_receives(rig->jobs, FLUSHED);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION);
}

static void space_finish__a_failed_read_gets_its_buffer_back_only_then(void **state)
{
	struct rig *rig = *state;

	rig->settings.work_timeout = RIG_RTO / 2;
	RIG_POST(pause_requester(state), MROCE_OP_READ, 100, .local_key = HOST_ORDINARY_KEY);
	rig_run_for(rig, RIG_ROUND_TRIP);
	host_begin_batch(&rig->requester);
	assert_int_equal(rig->requester.space.copy_count, 1);
	/* The timeout passes, and the response comes again. */
	rig_run_for(rig, 2 * RIG_RTO);
	assert_requests(rig->jobs, NONE);
	finish_batch(rig, &rig->requester);
	assert_requests(rig->jobs, MROCE_STATUS_TIMEOUT);
	memset(jobs_destination(&rig->jobs, 0), 0, 100);
	space_pause(&rig->requester.space, false);
	rig_settle(rig);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
}

static void space_add_burst__leaves_after_its_batch_and_is_not_overtaken(void **state)
{
	struct rig *rig = pause_requester(state);

	RIG_POST(rig, MROCE_OP_WRITE, 2 * RIG_MTU, .local_key = HOST_ORDINARY_KEY);
	assert_int_equal(rig_service(rig), 0);
	RIG_POST(rig, MROCE_OP_WRITE, 1, .tag = 1);
	host_begin_batch(&rig->requester);
	rig_run_for(rig, 10 * RIG_RTO);
	assert_int_equal(rig->sent_count, 0);
	rig_service(rig);
	host_finish_batch(&rig->requester);
	assert_int_equal(rig_sent(rig, 0)->timestamp, (uint32_t)rig->now);
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 3);
	assert_int_equal(rig->requester.counters->timeouts, 0);
}

static void space_add_atomic__is_answered_and_holds_its_tag_until_it_is_done(void **state)
{
	struct rig *rig = pause_responder(state);

	RIG_POST(rig, MROCE_OP_FETCH_ADD, 8, ORDINARY_TARGET);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_run_for(rig, RIG_ROUND_TRIP);
	host_begin_batch(&rig->responder);
	rig_run_for(rig, RIG_ROUND_TRIP);
	assert_int_equal(rig->response_count, 0);
	assert_receives(rig->jobs, NONE, NONE);
	finish_batch(rig, &rig->responder);
	jobs_expect_success(&rig->jobs, 2);
}

static struct rig *connect_unmapped(struct rig *rig, struct host *host)
{
	rig->terms.tags = HOST_TAGS;
	rig_connect(rig);
	host->is_unmapped = true;
	return rig;
}

static void unmapped__a_target_fails_its_write_read_or_atomic(void **state)
{
	struct rig *rig = *state;

	RIG_POST(connect_unmapped(rig, &rig->responder), MROCE_OP_WRITE, 8, ORDINARY_TARGET);
	RIG_POST(rig, MROCE_OP_READ, 8, .tag = 1, ORDINARY_TARGET);
	RIG_POST(rig, MROCE_OP_FETCH_ADD, 8, .tag = 2, ORDINARY_TARGET);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_ACCESS, MROCE_STATUS_REMOTE_ACCESS,
			MROCE_STATUS_REMOTE_ACCESS);
	assert_int_equal(rig->responder.counters->ordinary_faults, 3);
	assert_events(rig->responder, 0, 1, 1);
}

static void unmapped__a_receive_fails_its_send(void **state)
{
	struct rig *rig = *state;

	RIG_POST(connect_unmapped(rig, &rig->responder), MROCE_OP_SEND, 8, ORDINARY_TARGET);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_REMOTE_OPERATION);
	assert_receives(rig->jobs, MROCE_STATUS_LOCAL_PROTECTION);
}

static void unmapped__a_requests_own_buffer_fails_it(void **state)
{
	struct rig *rig = *state;

	connect_unmapped(rig, &rig->requester);
	RIG_POST(rig, MROCE_OP_WRITE, 8, .local_key = HOST_ORDINARY_KEY);
	RIG_POST(rig, MROCE_OP_READ, 8, .tag = 1, .local_key = HOST_ORDINARY_KEY);
	RIG_POST(rig, MROCE_OP_WRITE, 8, .tag = 2);
	rig_settle(rig);
	assert_requests(rig->jobs, MROCE_STATUS_LOCAL_PROTECTION, MROCE_STATUS_LOCAL_PROTECTION,
			OK);
	assert_true(jobs_is_untouched(&rig->jobs, 0));
}

static struct rig *invalidate_during_a_batch(struct rig *rig, uint32_t key)
{
	tables_region(&rig->responder.tables, key)->access |= MRC_ACCESS_REMOTE_INVALIDATE;
	RIG_POST(rig, MROCE_OP_WRITE, 100, .tag = 1, ORDINARY_TARGET);
	rig_run_for(rig, RIG_DELAY);
	host_begin_batch(&rig->responder);
	RIG_POST(rig, MROCE_OP_SEND_INVALIDATE, 100, .remote_key = key);
	rig_post(rig, MROCE_OP_SEND, 100);
	rig_run_for(rig, RIG_ROUND_TRIP);
	return rig;
}

/* §8.8.4: the application may reuse the region as soon as it sees that completion. */
static void space_finish__a_send_with_invalidate_completes_only_then(void **state)
{
	struct rig *rig = invalidate_during_a_batch(pause_responder(state), HOST_ORDINARY_KEY);

	assert_int_equal(rig->responder.counters->rx_data, 2);
	assert_receives(rig->jobs, NONE, NONE, NONE);
	finish_batch(rig, &rig->responder);
	assert_receives(rig->jobs, NONE, OK, OK);
}

static void space_finish__what_waited_for_an_invalidation_succeeds_in_an_ended_qp(void **state)
{
	struct rig *rig = invalidate_during_a_batch(pause_responder(state), HOST_ORDINARY_KEY);

	endpoint_end(&rig->responder.endpoint);
	assert_receives(rig->jobs, NONE, NONE, NONE);
	finish_batch(rig, &rig->responder);
	assert_receives(rig->jobs, NONE, OK, OK);
}

static void space__a_batch_does_not_hold_the_invalidation_of_kernel_mapped_memory(void **state)
{
	struct rig *rig = invalidate_during_a_batch(pause_responder(state), HOST_SPARE_KEY);

	assert_receives(rig->jobs, NONE, OK, OK);
	finish_batch(rig, &rig->responder);
}

static void give_ordinary_head(struct host *host, uint32_t key, uint64_t bytes)
{
	struct mrc_region *region = tables_region(&host->tables, key);

	region->head = bytes;
	region->offset += bytes;
	region->client_address = (uintptr_t)host->client.memory;
}

static void space_finish__the_invalidation_of_a_region_with_an_ordinary_end_waits(void **state)
{
	struct rig *rig = pause_responder(state);

	give_ordinary_head(&rig->responder, HOST_SPARE_KEY, 1);
	invalidate_during_a_batch(rig, HOST_SPARE_KEY);
	assert_receives(rig->jobs, NONE, NONE, NONE);
	finish_batch(rig, &rig->responder);
	assert_receives(rig->jobs, NONE, OK, OK);
}

static void space_add_burst__is_only_for_bursts_that_touch_an_ordinary_end(void **state)
{
	struct rig *rig = *state;

	rig->settings.burst = 1;
	pause_requester(state);
	give_ordinary_head(&rig->requester, HOST_KEY,
			   (uint64_t)HOST_ASKS * HOST_AREA_BYTES + RIG_MTU);
	rig_post(rig, MROCE_OP_WRITE, 4 * RIG_MTU);
	assert_int_equal(rig_service(rig), 0);
	host_begin_batch(&rig->requester);
	host_finish_batch(&rig->requester);
	rig_finish(rig);
	assert_int_equal(rig->requester.counters->ordinary_bytes, RIG_MTU);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(space__carries_every_operation_over_a_bad_link),
		RIG_TEST(space_finish__nothing_is_acknowledged_or_completed_before_it),
		RIG_TEST(space_add_frame__a_packet_that_overtakes_it_does_not_make_it_look_lost),
		RIG_TEST(space_finish__a_duplicate_within_the_batch_counts_once),
		RIG_TEST(space_begin_next__a_duplicate_within_the_batch_is_not_copied),
		RIG_TEST(space_finish__a_duplicate_does_not_make_up_for_a_failed_copy),
		RIG_TEST(space_begin_next__a_duplicate_from_during_the_last_batch_is_not_copied),
		RIG_TEST(space_finish__what_waited_for_an_invalidation_succeeds_in_an_ended_qp),
		RIG_TEST(space__a_batch_does_not_hold_the_invalidation_of_kernel_mapped_memory),
		RIG_TEST(space_finish__the_invalidation_of_a_region_with_an_ordinary_end_waits),
		RIG_TEST(space_add_burst__is_only_for_bursts_that_touch_an_ordinary_end),
		RIG_TEST(space_begin_next__one_batch_at_a_time),
		RIG_TEST(space_begin_next__a_key_that_went_while_the_frame_waited),
		RIG_TEST(space_finish__an_ended_qp_gets_its_receives_back_only_then),
		RIG_TEST(space_finish__a_failed_read_gets_its_buffer_back_only_then),
		RIG_TEST(space_add_burst__leaves_after_its_batch_and_is_not_overtaken),
		RIG_TEST(space_add_atomic__is_answered_and_holds_its_tag_until_it_is_done),
		RIG_TEST(unmapped__a_target_fails_its_write_read_or_atomic),
		RIG_TEST(unmapped__a_receive_fails_its_send),
		RIG_TEST(unmapped__a_requests_own_buffer_fails_it),
		RIG_TEST(space_finish__a_send_with_invalidate_completes_only_then),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
