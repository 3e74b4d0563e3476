#include "turn.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

static const struct mrc_tag *tag_before(const struct turn *turn)
{
	return &turn->before.tags[turn->stream];
}

static void check_frame(const struct turn *turn)
{
	const struct outcome *outcome = &turn->outcome;
	struct frame expected = turn->frame;

	check_number("the enum fate", outcome->fate, target_fate(turn->taker, turn->step->fate));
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
		uint32_t at = frame_udp(&expected) + 8 + (turn->step->vlan_tag ? 4 : 0);

		scene_frame(turn->scene, &this_host, &reply, NULL, &expected);
		frame_add_tag(&expected, turn->step->vlan_tag);
		/* The likeliest differences first, where they are easiest to read. */
		check_number("the status", outcome->frame.bytes[at + 18], turn->out.status);
		check_bytes("the acknowledgment", outcome->frame.bytes + at, expected.bytes + at,
			    expected.length - at);
	}
	check_number("the frame's length", outcome->frame.length, expected.length);
	check_bytes("the frame", outcome->frame.bytes, expected.bytes, expected.length);
}

/* Receives leave the SRQ oldest first, and take the tag's next CSNs. */
static void check_draws(const struct turn *turn)
{
	struct scene *scene = turn->scene;

	for (uint32_t i = 0; i < turn->step->draws; i++)
		scene->receives[turn->stream][scene->posted[turn->stream]++ % RING_DEPTH] =
			scene->receives[SRQ][story.drawn++ % RING_DEPTH];
	CHECK_EQUAL(turn->tag->drawn - tag_before(turn)->drawn, turn->step->draws);
	CHECK_EQUAL(scene->srq->taken - scene->first_index, story.drawn);
	CHECK_EQUAL(scene_receive_ring(scene, SRQ)->device_index.value, scene->srq->taken);
	CHECK_EQUAL(scene->srq->lock & 1, turn->before.srq.lock & 1);
}

static struct buffers destination(const struct turn *turn)
{
	const struct packet *in = &turn->in;

	if (is_send(in->opcode))
		return turn->scene->receives[turn->stream][in->csn % RING_DEPTH];
	if (is_response(in->opcode))
		return turn->scene->requests[in->tag][in->msn % SEND_RING_DEPTH];
	return (struct buffers){.only = {in->at, in->length, in->key}};
}

/* An atomic's original value lands in the host's byte order. */
static void expect_bytes(const struct turn *turn, uint32_t bytes)
{
	struct buffers buffers = destination(turn);
	const struct span *span = buffers.list.spans ? buffers.list.spans : &buffers.only;
	const uint8_t *from = turn->in.opcode == OP_ATOMIC_RESPONSE
				      ? (const uint8_t *)&turn->in.operand
				      : turn->payload;
	uint32_t skip = turn->in.posn * turn->scene->setup.mtu;

	for (; bytes; span++) {
		uint32_t skipped = MIN(skip, span->length);
		uint32_t part = MIN(bytes, span->length - skipped);

		memcpy(story.memory + (REGION_OFFSET + span->at + skipped), from, part);
		skip -= skipped;
		from += part;
		bytes -= part;
	}
}

static uint32_t bytes_placed(const struct turn *turn)
{
	if (!turn->step->placed)
		return 0;
	return turn->in.opcode == OP_ATOMIC_RESPONSE ? 8 : turn->in.bytes - turn->step->trimmed;
}

static void check_memory(const struct turn *turn, uint32_t bytes)
{
	if (bytes)
		expect_bytes(turn, bytes);
	check_bytes("client memory", turn->scene->memory, story.memory, PIECE_BYTES);
}

static void check_completion(const struct turn *turn, const struct completions *run, int32_t csn)
{
	const struct scene *scene = turn->scene;
	const struct mrc_completion_entry *entry = scene_completion(scene, story.completions++);
	uint32_t immediate = run->immediate;

	if (!entry)
		check_fail("the receive for CSN %d did not complete", csn);
	CHECK_EQUAL(entry->id, scene->receives[turn->stream][csn % RING_DEPTH].id);
	CHECK_EQUAL(entry->status, run->status);
	CHECK_EQUAL(entry->source, MRC_FROM_RECEIVE_QUEUE);
	CHECK_EQUAL(entry->opcode, run->opcode);
	CHECK_EQUAL(entry->length, run->length);
	CHECK_EQUAL(entry->qp_number, turn->qp->number);
	CHECK_EQUAL(entry->tag, turn->in.tag);
	/* §8.4: an immediate keeps the order of the wire. */
	if (run->opcode != OP_SEND_INVALIDATE)
		put_big_endian((uint8_t *)&immediate, sizeof(immediate), run->immediate);
	CHECK_EQUAL(entry->immediate, immediate);
}

static void check_completions(const struct turn *turn)
{
	const struct step *step = turn->step;
	struct scene *scene = turn->scene;

	for (size_t i = 0; i < ARRAY_LENGTH(step->completes); i++) {
		const struct completions *run = &step->completes[i];

		if (!run->opcode && !run->status)
			break;
		for (int32_t csn = run->csn; csn <= run->csn + (int32_t)run->more; csn++)
			check_completion(turn, run, csn);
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
	counts->naks_sent_flow = out->status == STATUS_BAD_FLOW;
	counts->naks_sent_invalid = out->status == STATUS_INVALID;
	counts->naks_sent_access = out->status == STATUS_ACCESS;
	counts->naks_sent_operational = out->status == STATUS_OPERATIONAL;
	if (counts->hrnrs_sent || counts->naks_sent)
		return;
	counts->rx_out_of_order = turn->step->placed && out->cumulative < turn->in.fsn;
	counts->rx_messages = (uint16_t)((uint32_t)(turn->scene->first_msn + out->cdmsn) -
					 tag_before(turn)->cdmsn);
}

static void check_counts(const struct turn *turn)
{
	const struct step *step = turn->step;
	struct mrc_counters counts = step->counts;

	counts.handed_over = turn->outcome.fate == HANDED_OVER;
	if (step->placed) {
		counts.rx_data = 1;
		counts.rx_bytes = bytes_placed(turn);
	}
	if (step->fate == ANSWERED)
		count_reply(turn, &counts);
	if (turn->in.opcode == OP_ACK && counts.acks_received)
		counts.brnrs_received = STATUS_CLASS(turn->in.ack.status) == STATUS_BRNR;
	check_counters(&turn->outcome.counts, &counts);
	CHECK_EQUAL((uint16_t)(turn->tag->cdmsn - tag_before(turn)->cdmsn), counts.rx_messages);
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
	return step->placed || step->chore || step->draws || step->news || step->tag_news ||
	       step->out.ce || step->counts.rx_refused || step->counts.rx_ce_marked ||
	       step->counts.acks_received;
}

static void check_tag(const struct turn *turn)
{
	const struct step *step = turn->step;
	const struct scene *scene = turn->scene;
	const struct mrc_tag *before = tag_before(turn);
	struct mrc_tag *tag = turn->tag;
	uint16_t msn = (uint16_t)(scene->first_msn + turn->in.msn);
	uint32_t supply =
		scene_receive_ring(scene, tag->srq ? SRQ : turn->stream)->client_index.value;

	CHECK_EQUAL(tag->failure,
		    step->fault ? (uint32_t)step->fault << 16 | msn : before->failure);
	CHECK_EQUAL(mrc_tag_answer(tag, msn)->ticket,
		    step->answer ? mrc_ticket(step->answer, msn)
				 : before->answers[msn % MRC_MESSAGE_WINDOW].ticket);
	CHECK_EQUAL(scene_receive_ring(scene, turn->stream)->device_index.value,
		    tag->receives_done);
	CHECK_EQUAL(tag->is_starved, before->is_starved || step->starves);
	CHECK_EQUAL(tag->starved_csn, step->starves ? (uint16_t)(scene->first_csn + turn->in.csn)
						    : before->starved_csn);
	CHECK_EQUAL(tag->starved_at,
		    step->starves && !before->is_starved ? supply : before->starved_at);
}

/* Apart from the traces of a hand-over, which the rows check by their effect. */
static void check_unchanged(const struct turn *turn, struct snapshot *after)
{
	uint32_t qp = turn->stream == OTHER_STREAM;
	uint32_t flow = turn->in.flow % MRC_MAX_FLOWS;

	after->qps[qp].handed_over[flow] = turn->before.qps[qp].handed_over[flow];
	after->qps[qp].rx_flows[flow].purges_due = turn->before.qps[qp].rx_flows[flow].purges_due;
	check_snapshots(after, &turn->before);
}

static void check_state(const struct turn *turn)
{
	static struct snapshot after;
	uint32_t qp = turn->stream == OTHER_STREAM;
	uint32_t flow = turn->in.flow % MRC_MAX_FLOWS;

	scene_snapshot(turn->scene, &after);
	CHECK_EQUAL(after.qps[qp].rx_flows[flow].lock, turn->before.qps[qp].rx_flows[flow].lock);
	CHECK_EQUAL(after.qps[qp].tx_flows[flow].lock, turn->before.qps[qp].tx_flows[flow].lock);
	if (turn->step->counts.acks_received)
		check_sender(turn);
	else
		CHECK_EQUAL(tx_flow(turn)->acked.srtt_ns, turn->acked_before.srtt_ns);
	if (!may_change_state(turn->step))
		check_unchanged(turn, &after);
}

static void check_index(void *expected, uint32_t index)
{
	check_number("the index in the bell", index, *(uint32_t *)expected);
}

/* Answers the bell as the daemon would, so that each step rings it anew. */
static void check_bell(const struct turn *turn)
{
	const struct step *step = turn->step;
	struct mrc_bell *bell = turn->scene->target->tables->bell;
	struct mrc_qp *qp = turn->qp;
	bool starts_starving = step->starves && !tag_before(turn)->is_starved;
	uint32_t tag_news = step->tag_news | (starts_starving ? MRC_NEWS_STARVED : 0);

	CHECK_EQUAL(turn->tag->news, tag_news);
	check_number("the tag's bell",
		     mrc_pending_drain(&bell->tags, check_index, &turn->tag->index), tag_news != 0);
	check_number("the QP's bell", mrc_pending_drain(&bell->qps, check_index, &qp->index),
		     step->news || step->counts.acks_received);
	check_number("the CQ's bell",
		     mrc_pending_drain(&bell->cqs, check_index, &(uint32_t){CQ_INDEX}),
		     step->rings_cq);
	CHECK_EQUAL(qp->news, step->news);
	CHECK_EQUAL(qp->owes_cancel, step->owes_cancel);
	CHECK_EQUAL(mrc_bits_count(&qp->lacked_tags),
		    step->counts.rx_refused && turn->in.tag >= TAG_COUNT);
	CHECK_EQUAL(mrc_bits_test(&qp->lacked_tags, (uint32_t)turn->in.tag),
		    mrc_bits_any(&qp->lacked_tags));
	CHECK_EQUAL(qp->acked_flows, step->counts.acks_received << turn->in.flow % 64);
	CHECK_EQUAL(bell->sleeping, turn->was_sleeping && !step->wakes);
	CHECK_EQUAL(turn->outcome.wakes, step->wakes && turn->taker->is_kernel);
	turn->tag->news = qp->news = qp->owes_cancel = 0;
	qp->lacked_tags = (struct mrc_bits){0};
	qp->acked_flows = 0;
}

static bool is_marked(const struct turn *turn)
{
	return mrc_bits_test(mrc_handed_over(turn->qp, turn->in.flow),
			     (uint16_t)(turn->scene->first_fsn + turn->in.fsn));
}

void check_left(const struct turn *turn, enum fate fate)
{
	static struct snapshot after;
	const struct outcome *outcome = &turn->outcome;

	check_number("the enum fate at first", outcome->fate, fate);
	CHECK_EQUAL(outcome->frame.length, turn->frame.length);
	check_bytes("the frame", outcome->frame.bytes, turn->frame.bytes, turn->frame.length);
	check_counters(&outcome->counts,
		       &(struct mrc_counters){.handed_over = fate == HANDED_OVER});
	CHECK_EQUAL(is_marked(turn), true);
	/* Which of a list's mapped spans are written by now is left open. */
	if (!turn->step->parts || !destination(turn).list.spans)
		check_memory(turn, 0);
	if (turn->step->draws)
		return;
	scene_snapshot(turn->scene, &after);
	check_unchanged(turn, &after);
}

void check_turn(const struct turn *turn)
{
	check_frame(turn);
	check_draws(turn);
	check_memory(turn, MAX(bytes_placed(turn), turn->step->spilled));
	check_completions(turn);
	check_counts(turn);
	check_tag(turn);
	check_bell(turn);
	check_state(turn);
	if (turn->step->is_for_daemon || turn->step->parts)
		CHECK_EQUAL(is_marked(turn), turn->outcome.fate == FOR_DAEMON);
}
