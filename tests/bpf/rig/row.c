/* Plays a row, and checks every step against a target. */
#include "row.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "random.h"

/* How long before it arrives a packet was stamped. */
#define PACKET_AGE_NS 1000000

/* What the row has led to so far. */
static struct {
	uint32_t steps;
	uint64_t random;
	uint8_t memory[PIECE_BYTES];
	uint32_t completions;
	int32_t cdmsn[TAG_COUNT];
} story;

/* One step under way. */
struct turn {
	struct scene *scene;
	const struct step *step;
	struct packet in;
	struct ack out;
	uint8_t payload[FRAME_ROOM];
	struct frame frame;
	struct snapshot before;
	struct mrc_acked acked_before;
	bool was_sleeping;
	struct outcome outcome;
};

static struct mrc_tx_flow *tx_flow(const struct turn *turn)
{
	return &turn->scene->qp->tx_flows[turn->in.flow % MRC_MAX_FLOWS];
}

static void prepare_state(struct turn *turn)
{
	const struct step *step = turn->step;
	struct scene *scene = turn->scene;

	scene_post(scene, &step->post);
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
	scene->traffic_class = (scene->traffic_class & ~1u) | step->is_marked;
	scene_frame(scene, &peer_host, &turn->in, turn->payload, &turn->frame);
	turn->frame.bytes[flip->at] ^= flip->mask;
	frame_set_checksum(&turn->frame, 20);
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

static void check_frame(const struct turn *turn)
{
	const struct outcome *outcome = &turn->outcome;
	struct frame expected = turn->frame;

	check_number("the enum fate", outcome->fate,
		     target_fate(turn->scene->target, turn->step->fate));
	if (outcome->fate == DROPPED)
		return;
	if (outcome->fate == ANSWERED) {
		struct packet reply = {
			.opcode = OP_ACK,
			.flow = turn->in.flow,
			.dest_qp = turn->in.source_qp,
			.source_qp = turn->in.dest_qp,
			.timestamp = turn->step->out_has_no_echo ? 0 : turn->in.timestamp,
			.ack = turn->out,
		};
		uint32_t at = frame_udp(&expected) + 8;

		scene_frame(turn->scene, &this_host, &reply, NULL, &expected);
		/* The likeliest differences first, where they are easiest to read. */
		check_number("the status", outcome->frame.bytes[at + 18], turn->out.status);
		check_bytes("the acknowledgment", outcome->frame.bytes + at, expected.bytes + at,
			    expected.length - at);
	}
	check_number("the frame's length", outcome->frame.length, expected.length);
	check_bytes("the frame", outcome->frame.bytes, expected.bytes, expected.length);
}

static void check_memory(const struct turn *turn)
{
	const struct packet *in = &turn->in;
	const struct scene *scene = turn->scene;
	uint32_t bytes = in->bytes - turn->step->trimmed;

	if (turn->step->placed && bytes) {
		bool is_send = in->opcode == OP_SEND || in->opcode == OP_SEND_LAST ||
			       in->opcode == OP_SEND_IMMEDIATE;
		int64_t at = is_send ? scene->receive_at[in->tag][in->csn % RING_DEPTH] : in->at;

		at += REGION_OFFSET + (int64_t)in->posn * scene->setup.mtu;
		memcpy(story.memory + at, turn->payload, bytes);
	}
	check_bytes("client memory", scene->memory, story.memory, PIECE_BYTES);
}

static void check_completion(const struct scene *scene, uint32_t tag, const struct completions *run,
			     int32_t csn)
{
	const struct mrc_completion_entry *entry = scene_completion(scene, story.completions++);
	uint8_t immediate[4];

	if (!entry)
		check_fail("the receive for CSN %d did not complete", csn);
	CHECK_EQUAL(entry->id, scene_receive_id(tag, csn));
	CHECK_EQUAL(entry->status, 0);
	CHECK_EQUAL(entry->source, MRC_FROM_RECEIVE_QUEUE);
	CHECK_EQUAL(entry->opcode, run->opcode);
	CHECK_EQUAL(entry->length, run->length);
	CHECK_EQUAL(entry->qp_number, OUR_QP);
	CHECK_EQUAL(entry->tag, tag);
	/* §8.4: in the order of the wire. */
	put_big_endian(immediate, sizeof(immediate), run->immediate);
	check_bytes("the immediate", &entry->immediate, immediate, sizeof(immediate));
}

void client_polls(struct scene *scene)
{
	scene->cq_header->client_index.value = scene->first_index + story.completions;
}

static void check_completions(const struct turn *turn)
{
	const struct step *step = turn->step;
	struct scene *scene = turn->scene;

	for (size_t i = 0; i < ARRAY_LENGTH(step->completes) && step->completes[i].opcode; i++) {
		const struct completions *run = &step->completes[i];

		for (int32_t csn = run->csn; csn <= run->csn + (int32_t)run->more; csn++)
			check_completion(scene, turn->in.tag, run, csn);
	}
	if (scene_completion(scene, story.completions))
		check_fail("there is a completion too many");
	if (!scene->setup.cq_depth)
		client_polls(scene);
}

static void count_reply(const struct turn *turn, struct mrc_counters *counts)
{
	const struct ack *out = &turn->out;
	uint32_t class = STATUS_CLASS(out->status);

	counts->acks_sent = 1;
	counts->acks_sent_with_ce = out->ce != 0;
	counts->sacks_sent = out->status == STATUS_SACK;
	counts->brnrs_sent = class == STATUS_BRNR;
	counts->hrnrs_sent = class == STATUS_HRNR;
	counts->naks_sent = class == STATUS_BAD_FLOW;
	if (counts->hrnrs_sent || counts->naks_sent)
		return;
	counts->rx_out_of_order = turn->step->placed && out->cumulative < turn->in.fsn;
	counts->rx_messages = (uint64_t)(out->cdmsn - story.cdmsn[out->tag]);
	story.cdmsn[out->tag] = out->cdmsn;
}

static void check_counts(const struct turn *turn)
{
	const struct step *step = turn->step;
	struct mrc_counters counts = step->counts;

	counts.handed_over = turn->outcome.fate == HANDED_OVER;
	if (step->placed) {
		counts.rx_data = 1;
		counts.rx_bytes = turn->in.bytes - step->trimmed;
	}
	if (step->fate == ANSWERED)
		count_reply(turn, &counts);
	check_counters(&turn->outcome.counts, &counts);
}

/* §4.5.1 and §4.5.2, with the weights of RFC 6298. Shifts may round each term by one. */
static void check_rtt(const struct turn *turn, const struct mrc_acked *acked)
{
	const struct mrc_acked *before = &turn->acked_before;
	int64_t sample = acked->rtt_ns;
	int64_t srtt = sample;
	int64_t mdev = sample / 2;
	uint32_t elapsed = (uint32_t)clock_now() - turn->in.timestamp - PACKET_AGE_NS;

	if (acked->rtt_ns - PACKET_AGE_NS > elapsed)
		check_fail("the RTT is %u ns, not %u to %u more", acked->rtt_ns, PACKET_AGE_NS,
			   elapsed);
	if (before->acks) {
		srtt = (7 * (int64_t)before->srtt_ns + sample) / 8;
		mdev = (3 * (int64_t)before->mdev_ns + imaxabs(sample - before->srtt_ns)) / 4;
	}
	if (imaxabs(acked->srtt_ns - srtt) > 1 || imaxabs(acked->mdev_ns - mdev) > 1)
		check_fail("srtt and mdev are %u and %u, not %jd and %jd", acked->srtt_ns,
			   acked->mdev_ns, (intmax_t)srtt, (intmax_t)mdev);
}

static void check_sender(const struct turn *turn)
{
	const struct sender *sender = &turn->step->sender;
	const struct mrc_acked *acked = &tx_flow(turn)->acked;
	const struct mrc_acked *before = &turn->acked_before;
	int32_t first = turn->scene->first_fsn;
	uint32_t refused[8] = {0};

	for (int32_t i = 0; i < 32; i++) {
		if (sender->refused >> i & 1)
			vector_set(refused, (first + i) % 256);
	}
	CHECK_EQUAL(acked->snd_una, (uint16_t)(first + sender->una));
	CHECK_EQUAL(acked->cumulative_fsn, (uint16_t)(first + sender->cumulative));
	check_bytes("the settled FSNs", &acked->settled, sender->settled, sizeof(acked->settled));
	check_bytes("the refused FSNs", &acked->refused, refused, sizeof(refused));
	CHECK_EQUAL(acked->rnr_backoff, sender->backoff);
	CHECK_EQUAL(acked->acks, before->acks + 1);
	CHECK_EQUAL(acked->ce_marks, before->ce_marks + turn->in.ack.ce);
	CHECK_EQUAL(acked->losses, before->losses + turn->step->counts.losses_found);
	CHECK_EQUAL(acked->echo, turn->in.timestamp);
	check_rtt(turn, acked);
}

static bool may_change_state(const struct step *step)
{
	return step->placed || step->news || step->out.ce || step->counts.rx_refused ||
	       step->counts.rx_ce_marked || step->counts.acks_received;
}

static void check_state(struct turn *turn)
{
	const struct step *step = turn->step;
	const struct scene *scene = turn->scene;
	uint32_t flow = turn->in.flow % MRC_MAX_FLOWS;
	struct snapshot after;

	scene_snapshot(scene, &after);
	CHECK_EQUAL(after.qp.rx_flows[flow].lock, turn->before.qp.rx_flows[flow].lock);
	CHECK_EQUAL(after.qp.tx_flows[flow].lock, turn->before.qp.tx_flows[flow].lock);
	if (step->fault) {
		uint32_t failure = scene->tags[turn->in.tag]->failure;

		CHECK_EQUAL(mrc_failure_fault(failure), step->fault);
		CHECK_EQUAL(mrc_failure_msn(failure), (uint16_t)(scene->first_msn + turn->in.msn));
	}
	if (step->counts.acks_received)
		check_sender(turn);
	else
		CHECK_EQUAL(tx_flow(turn)->acked.srtt_ns, turn->acked_before.srtt_ns);
	if (may_change_state(step))
		return;
	/* The one trace of a frame that is handed over; the rows check it by its effect. */
	after.qp.rx_flows[flow].handed_over = turn->before.qp.rx_flows[flow].handed_over;
	check_snapshots(&after, &turn->before);
}

static void check_index(void *expected, uint32_t index)
{
	check_number("the index in the bell", index, *(uint32_t *)expected);
}

/* Answers the bell as the daemon would, so that each step rings it anew. */
static void check_bell(const struct turn *turn)
{
	const struct step *step = turn->step;
	const struct target *target = turn->scene->target;
	struct mrc_bell *bell = target->tables->bell;
	struct mrc_qp *qp = turn->scene->qp;

	check_number("the QP's bell",
		     mrc_pending_drain(&bell->qps, check_index, &(uint32_t){QP_INDEX}),
		     step->news || step->counts.acks_received);
	check_number("the CQ's bell",
		     mrc_pending_drain(&bell->cqs, check_index, &(uint32_t){CQ_INDEX}),
		     step->rings_cq);
	CHECK_EQUAL(qp->news, step->news);
	CHECK_EQUAL(qp->acked_flows, step->counts.acks_received << turn->in.flow % 64);
	CHECK_EQUAL(bell->sleeping, turn->was_sleeping && !step->wakes);
	CHECK_EQUAL(turn->outcome.wakes, step->wakes && target->is_kernel);
	qp->news = 0;
	qp->acked_flows = 0;
}

void step_play(struct scene *scene, const struct step *step)
{
	static struct turn turn;

	check_context("step %u", ++story.steps);
	turn.scene = scene;
	turn.step = step;
	turn.in = step->in;
	turn.out = expected_ack(step);
	prepare_state(&turn);
	prepare_frame(&turn);
	scene->target->take(&turn.frame, &turn.outcome);
	check_frame(&turn);
	check_memory(&turn);
	check_completions(&turn);
	check_counts(&turn);
	check_state(&turn);
	check_bell(&turn);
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
	story.steps = story.completions = 0;
	story.random = 0;
	memcpy(story.memory, scene.memory, PIECE_BYTES);
	for (uint32_t i = 0; i < TAG_COUNT; i++)
		story.cdmsn[i] = -1;
	for (size_t i = 0; i < row->step_count; i++)
		step_play(&scene, &row->steps[i]);
	if (row->generate)
		row->generate(&scene);
	if (!story.steps)
		check_fail("the row has no steps");
}
