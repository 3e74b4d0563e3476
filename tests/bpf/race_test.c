/* Two CPUs in the XDP program at once, with a flow each, on the same messages, tags and SRQ. */
#include <bpf/bpf.h>
#include <pthread.h>
#include <sched.h>

#include "rig/check.h"
#include "rig/scene.h"

#define RACERS 2
#define ROUNDS 100
#define TAGS 2
#define MESSAGES 256 /* of each tag in a round */
#define MTU 1024
#define MAX_TRIES 1000000 /* of a frame that finds the SRQ's lock taken */

struct racer {
	uint32_t flow;
	size_t cpu;
	struct frame frames[TAGS * MESSAGES];
	uint32_t acknowledged;
};

static struct scene scene;
static struct racer racers[RACERS];
static pthread_barrier_t start;

static bool is_acknowledged(const struct frame *frame)
{
	uint8_t reply[FRAME_ROOM];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->length,
		    .data_out = reply, .retval = XDP_REDIRECT);

	for (uint32_t i = 0; i < MAX_TRIES && run.retval == XDP_REDIRECT; i++) {
		run.data_size_out = sizeof(reply);
		if (bpf_prog_test_run_opts(kernel_program_fd(), &run))
			return false;
	}
	return run.retval == XDP_TX && reply[frame_udp(frame) + 8 + 18] == STATUS_ACK;
}

static void *race(void *argument)
{
	struct racer *racer = argument;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(racer->cpu, &cpus);

	bool is_pinned = !sched_setaffinity(0, sizeof(cpus), &cpus);

	racer->acknowledged = 0;
	pthread_barrier_wait(&start);
	for (size_t i = 0; is_pinned && i < ARRAY_LENGTH(racer->frames); i++)
		racer->acknowledged += is_acknowledged(&racer->frames[i]);
	return NULL;
}

/* Each racer has one packet of every message. The second swaps pairs, so messages overtake. */
static void make_frames(struct racer *racer)
{
	static const uint8_t payload[MTU];

	for (uint32_t i = 0; i < ARRAY_LENGTH(racer->frames); i++) {
		int32_t msn = (int32_t)(i / TAGS ^ racer->flow);
		uint32_t posn = (i / TAGS / 2 + racer->flow) % 2;
		struct packet packet = {posn ? OP_SEND_LAST : OP_SEND,
					.flow = racer->flow,
					.fsn = (int32_t)i,
					.tag = i % TAGS,
					.msn = msn,
					.csn = msn,
					.posn = posn,
					.bytes = posn ? 8 : MTU};

		scene_frame(&scene, &peer_host, &packet, payload, &racer->frames[i]);
	}
}

/* A tag's receives have rising numbers, even when they come from the SRQ. */
static void check_completions(void)
{
	bool has_completed[SRQ + 1][TAGS * MESSAGES] = {0};
	uint32_t next[TAGS] = {0};

	for (uint32_t i = 0; i < TAGS * MESSAGES; i++) {
		const struct mrc_completion_entry *entry = scene_completion(&scene, i);

		if (!entry)
			check_fail("only %u receives completed", i);

		uint32_t queue = scene.setup.shared ? SRQ : entry->tag;
		uint32_t number = (uint32_t)entry->id;

		assert_in_range(entry->tag, 0, TAGS - 1);
		assert_in_range(number, scene.setup.unordered ? 0 : next[entry->tag],
				scene.posted[queue] - 1);
		CHECK_EQUAL(entry->id, scene_receive_id(queue, (int32_t)number));
		CHECK_EQUAL(entry->length, MTU + 8);
		CHECK_EQUAL(has_completed[queue][number], false);
		has_completed[queue][number] = true;
		next[entry->tag] = number + 1;
	}
	CHECK_EQUAL(scene.cq->produced - scene.first_index, TAGS * MESSAGES);
}

static void play_round(const struct setup *setup)
{
	pthread_t threads[RACERS];

	scene_start(&scene, &kernel_target, 6, setup);
	for (uint32_t tag = 0; tag < TAGS; tag++)
		scene_post(&scene, &(struct receives){MESSAGES, 2 * MTU, setup->shared ? SRQ : tag,
						      .at = 1});
	for (uint32_t i = 0; i < RACERS; i++)
		CHECK_EQUAL(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
	for (uint32_t i = 0; i < RACERS; i++)
		pthread_join(threads[i], NULL);
	for (uint32_t i = 0; i < RACERS; i++)
		CHECK_EQUAL(racers[i].acknowledged, TAGS * MESSAGES);
	for (uint32_t i = 0; i < TAGS; i++) {
		CHECK_EQUAL(scene.tags[i]->cdmsn, (uint16_t)(scene.first_msn + MESSAGES - 1));
		CHECK_EQUAL(scene.tags[i]->receives_done, scene.first_index + MESSAGES);
		CHECK_EQUAL(scene.tags[i]->news, 0);
	}
	check_completions();
}

static bool find_cpus(void)
{
	uint32_t found = 0;
	cpu_set_t cpus;

	CHECK_EQUAL(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	for (size_t cpu = 0; cpu < CPU_SETSIZE && found < RACERS; cpu++) {
		if (CPU_ISSET(cpu, &cpus))
			racers[found++].cpu = cpu;
	}
	return found == RACERS;
}

static void play(void **state)
{
	const struct setup *setup = *state;

	if (!find_cpus())
		skip();
	scene_start(&scene, &kernel_target, 6, setup);
	for (uint32_t i = 0; i < RACERS; i++) {
		racers[i].flow = i;
		make_frames(&racers[i]);
	}
	pthread_barrier_init(&start, NULL, RACERS);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		check_context("round %u", round);
		play_round(setup);
	}
	pthread_barrier_destroy(&start);
}

#define RACE(name, ...)                                      \
	{                                                    \
		name, play, .initial_state = &(struct setup) \
		{                                            \
			.wraps = true, __VA_ARGS__           \
		}                                            \
	}

int main(void)
{
	const struct CMUnitTest races[] = {
		RACE("race__ordered_tags"),
		RACE("race__unordered_tags", .unordered = 0x3),
		RACE("race__ordered_tags_on_an_srq", .shared = 0x3),
		RACE("race__unordered_tags_on_an_srq", .unordered = 0x3, .shared = 0x3),
	};

	return cmocka_run_group_tests(races, targets_open, targets_close) != 0;
}
