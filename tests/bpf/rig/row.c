/* Plays a row, step by step, on a target. */
#include "row.h"

#include <string.h>

#include "base/clock.h"
#include "random.h"
#include "turn.h"

struct story story;

static void prepare_state(struct turn *turn)
{
	const struct step *step = turn->step;
	struct scene *scene = turn->scene;

	scene_post(scene, &step->post);
	if (step->ask.state)
		scene_ask(scene, &step->ask);
	if (step->sent)
		tx_flow(turn)->snd_nxt = (uint16_t)(scene->first_fsn + step->sent);
	if (step->before)
		step->before(scene);
	scene_snapshot(scene, &turn->before);
	turn->acked_before = tx_flow(turn)->acked;
	turn->was_sleeping = scene->target->tables->bell->sleeping;
}

/* Every step has a payload of its own, so a duplicate that is written again shows. */
static void prepare_frame(struct turn *turn)
{
	const struct step *step = turn->step;
	struct scene *scene = turn->scene;
	const struct flip *flip = scene->ip_version == 4 ? &step->flip4 : &step->flip6;

	random_fill(&story.random, turn->payload, turn->in.bytes);
	turn->in.timestamp = (uint32_t)clock_now() - PACKET_AGE_NS;
	if (turn->in.opcode == OP_ATOMIC_RESPONSE)
		turn->in.operand = random_next(&story.random);
	scene->traffic_class = (scene->traffic_class & ~1u) | step->is_marked;
	scene_frame(scene, &peer_host, &turn->in, turn->payload, &turn->frame);
	turn->frame.bytes[flip->at] ^= flip->mask;
	frame_set_checksum(&turn->frame, 20);
	frame_add_tag(&turn->frame, step->vlan_tag);
	if (step->damage)
		step->damage(&turn->frame);
}

static struct ack expected_ack(const struct step *step)
{
	struct ack ack = step->out;

	ack.tag = step->out_has_tag_zero ? 0 : step->in.tag;
	if (step->out_names_packet) {
		ack.cumulative = ack.max = step->in.fsn;
		ack.cdmsn = step->in.msn;
	}
	return ack;
}

void client_polls(struct scene *scene)
{
	scene->cq_header->client_index.value = scene->first_index + story.completions;
}

void daemon_releases(struct scene *scene, struct receiver *receiver, const struct packet *in)
{
	uint32_t stream = scene_stream(in);

	receiver_release(receiver, scene_qp(scene, stream), scene->tags[stream],
			 (uint16_t)(scene->first_msn + in->msn));
}

void daemon_flushes(struct scene *scene, struct receiver *receiver, const struct packet *in)
{
	uint32_t stream = scene_stream(in);

	scene->tags[stream]->closed = MRC_CLOSED_BY_FAILURE;
	receiver_flush(receiver, scene_qp(scene, stream), scene->tags[stream],
		       (uint8_t)in->immediate);
}

void daemon_revokes(struct scene *scene, struct receiver *receiver, const struct packet *in)
{
	uint32_t stream = scene_stream(in);
	struct mrc_tag *tag = scene->tags[stream];

	CHECK_EQUAL(receiver_revoke(receiver, scene_qp(scene, stream), tag), true);
	tag->is_revoked = 1;
	receiver_advance(receiver, scene_qp(scene, stream), tag);
}

static void take_frame(struct turn *turn)
{
	const struct step *step = turn->step;
	const struct target *target = turn->scene->target;

	target->take(&turn->frame, &turn->outcome);
	if (target->is_kernel && (step->is_for_daemon || step->parts)) {
		check_left(turn, HANDED_OVER);
		turn->taker = &host_target;
		daemon_take(target, &turn->frame, &turn->outcome);
	}
	if (step->parts) {
		check_left(turn, FOR_DAEMON);
		daemon_retake(target, &turn->frame, step->parts, &turn->outcome);
	}
}

void step_play(struct scene *scene, const struct step *step)
{
	static struct turn turn;

	check_context("step %u", ++story.steps);
	turn.scene = scene;
	turn.step = step;
	turn.taker = step->chore ? &host_target : scene->target;
	turn.in = step->in;
	turn.out = expected_ack(step);
	turn.stream = scene_stream(&step->in);
	turn.qp = scene_qp(scene, turn.stream);
	turn.tag = scene->tags[turn.stream];
	prepare_state(&turn);
	prepare_frame(&turn);
	if (step->chore)
		step->chore(scene, daemon_start(scene->target, &turn.outcome), &step->in);
	else
		take_frame(&turn);
	check_turn(&turn);
	if (step->after)
		step->after(scene);
}

void row_play(const struct row *row, const struct target *target, uint32_t ip_version, bool wraps)
{
	static struct scene scene;
	struct setup setup = row->setup;

	check_context("setup");
	setup.wraps |= wraps;
	scene_start(&scene, target, ip_version, &setup);
	story.steps = story.completions = story.drawn = 0;
	story.random = 0;
	memcpy(story.memory, scene.memory, PIECE_BYTES);
	for (size_t i = 0; i < row->step_count; i++)
		step_play(&scene, &row->steps[i]);
	if (row->generate)
		row->generate(&scene);
	if (!story.steps)
		check_fail("the row has no steps");
}
