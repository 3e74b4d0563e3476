/* The receive core in several places at once, as it runs in XDP on each CPU and in the daemon. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "../support/rig.h"

#define THREADS 4
#define FLOWS 16
#define ROUNDS 100
#define MESSAGES 500 /* in each round */
#define MAX_PACKETS 3

struct worker {
	pthread_t thread;
	uint32_t number;
	struct receiver receiver;
	struct mrc_counters counters;
};

/* Static, because the threads outlive a test that fails. */
static struct {
	struct worker workers[THREADS];
	uint32_t threads;
	uint32_t started;
	uint32_t finished;
	bool all_take_all;
	uint32_t frame_count;
	struct frame *frames[MESSAGES * MAX_PACKETS];
} race;

static void *work(void *context)
{
	struct worker *worker = context;

	mrc_fetch_add(&race.started, 1);
	while (mrc_load(&race.started) < THREADS)
		sched_yield();
	for (uint32_t i = 0; i < race.frame_count; i++) {
		const struct frame *frame = race.frames[i];

		if (!race.all_take_all && frame->packet.flow % THREADS != worker->number)
			continue;
		while (receiver_take(&worker->receiver, frame->bytes, frame->length, 0) == MRC_BUSY)
			sched_yield();
	}
	mrc_fetch_add(&race.finished, 1);
	return NULL;
}

static void join_workers(void)
{
	mrc_store(&race.started, THREADS);
	while (race.threads)
		pthread_join(race.workers[--race.threads].thread, NULL);
}

/* Polls while the threads run, so that a completion which comes before its data shows. */
static void run_workers(struct rig *rig)
{
	race.started = race.finished = 0;
	for (; race.threads < THREADS; race.threads++) {
		struct worker *worker = &race.workers[race.threads];

		worker->number = race.threads;
		worker->receiver.tables = &rig->responder.tables;
		worker->receiver.counters = &worker->counters;
		assert_int_equal(pthread_create(&worker->thread, NULL, work, worker), 0);
	}
	while (mrc_load(&race.finished) < THREADS) {
		jobs_poll(&rig->jobs);
		sched_yield();
	}
	join_workers();
	/* The core may leave completions to the daemon, but only if it says so. */
	device_take_news(&rig->responder.device);
	jobs_poll(&rig->jobs);
}

static void play_round(struct rig *rig, uint64_t *random)
{
	for (uint32_t i = 1; i < MESSAGES; i++) {
		enum mroce_opcode opcode = random_between(random, 0, MROCE_OP_WRITE_IMMEDIATE);

		rig_post(rig, opcode, random_between(random, 1, MAX_PACKETS * RIG_MTU));
	}
	rig_post(rig, MROCE_OP_SEND, 1);
	for (uint32_t count = rig_service(rig); race.frame_count < count;)
		race.frames[race.frame_count++] = link_take_first(&rig->link);
	run_workers(rig);
	assert_int_equal(rig->jobs.receive_statuses[rig->jobs.posted - 1], OK);
	/* The threads' answers were thrown away; duplicates draw new ones. */
	while (race.frame_count)
		rig_arrive(rig, race.frames[--race.frame_count]);
	rig_settle(rig);
	jobs_expect_success(&rig->jobs, rig->jobs.posted);
}

static void play_rounds(struct rig *rig, bool all_take_all)
{
	uint64_t random = 1;
	uint64_t packets = 0;
	uint64_t messages = 0;

	memset(&race, 0, sizeof(race));
	race.all_take_all = all_take_all;
	rig->settings.tx_flows = FLOWS;
	rig->settings.burst = 1;
	rig->settings.fast_start_burst = 128;
	rig->terms.first_msn = rig->terms.first_csn = 60000;
	rig_connect(rig);
	for (uint32_t round = 0; round < ROUNDS; round++)
		play_round(rig, &random);
	for (uint32_t i = 0; i < THREADS; i++) {
		packets += race.workers[i].counters.rx_data;
		messages += race.workers[i].counters.rx_messages;
	}
	assert_int_equal(packets, rig->sent_count);
	assert_int_equal(messages + rig->responder.counters->rx_messages, ROUNDS * MESSAGES);
}

static void receiver_take__each_thread_has_some_of_the_flows(void **state)
{
	play_rounds(*state, false);
}

static void receiver_take__every_thread_has_a_copy_of_every_packet(void **state)
{
	play_rounds(*state, true);
}

static enum mrc_verdict take_frame(struct receiver *receiver, const struct frame *frame)
{
	return receiver_take(receiver, frame->bytes, frame->length, 0);
}

/* The rig's receiver stands for XDP, and the daemon is stopped with one frame in its socket. */
static void receiver_take__frame_that_waited_through_a_wrap(void **state)
{
	struct rig *rig = *state;
	struct host *host = &rig->responder;
	struct mrc_rx_flow *flow = &host->qp.rx_flows[0];
	struct receiver daemon = {&host->tables, &host->device.counters, .is_behind_xdp = true};

	rig->settings.tx_flows = 1;
	rig_connect(rig);
	rig_post(rig, MROCE_OP_WRITE, RIG_MTU);
	assert_int_equal(rig_service(rig), 1);

	struct frame *waiting = link_take_first(&rig->link);

	flow->lock++;
	assert_int_equal(take_frame(&host->device.receiver, waiting), MRC_BUSY);
	flow->lock++;
	rig_post(rig, MROCE_OP_WRITE, (65535 - 4) * RIG_MTU);
	rig_finish(rig);
	assert_int_equal((uint16_t)(waiting->packet.data.fsn - flow->cumulative_fsn), 5);

	assert_int_equal(take_frame(&daemon, waiting), MRC_FINISHED);
	free(waiting);
	assert_int_equal(host->counters->drop_purged, 1);
	assert_int_equal(flow->cumulative_fsn, 65535 - 4);
	assert_false(flow->has_gap);

	/* Having found its socket empty, the daemon takes frames again. */
	daemon.purges_done = host->bell.purges;
	rig_post(rig, MROCE_OP_WRITE, RIG_MTU);
	assert_int_equal(rig_service(rig), 1);
	waiting = link_take_first(&rig->link);
	assert_int_equal(take_frame(&daemon, waiting), MRC_REPLY);
	free(waiting);
	rig_post(rig, MROCE_OP_WRITE, 50 * RIG_MTU);
	rig_finish(rig);
}

static int teardown(void **state)
{
	join_workers();
	while (race.frame_count)
		free(race.frames[--race.frame_count]);
	return rig_teardown(state);
}

#define RACE_TEST(function) cmocka_unit_test_setup_teardown(function, rig_setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RACE_TEST(receiver_take__each_thread_has_some_of_the_flows),
		RACE_TEST(receiver_take__every_thread_has_a_copy_of_every_packet),
		RIG_TEST(receiver_take__frame_that_waited_through_a_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
