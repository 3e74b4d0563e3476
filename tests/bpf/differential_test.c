/*
 * Random packets, most of them plausible, through both builds at once: whatever the answer is, it
 * must be the same. What XDP hands over goes on to the host build, on the kernel's state.
 * $MROCE_SEED picks other packets.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "mroce/mroce.h"
#include "proto/progress.h"
#include "rig/check.h"
#include "rig/peer.h"
#include "rig/random.h"

/* Short episodes, since a tag that has failed takes nothing more. */
#define EPISODES 120
#define EPISODE_PACKETS 250

/* Each must occur. */
static struct seen {
	uint32_t busy, busy_srq, for_sender, control, no_room, released;
	uint32_t parts_written, parts_unwritable, longest_payload, scattered, drew_one,
		drew_several;
	uint32_t starved, completed_early, invalidated, flushed, complete_flushed;
	uint32_t response_whole, response_misfit, response_without_buffer, bad_opcode;
	uint32_t delivered[256]; /* by opcode */
	uint32_t faults[MRC_FAULTS];
	struct mrc_counters counts;
} seen;

static struct scene kernel;
static struct scene host;
static struct peer peer;
static uint32_t completions_read;
static bool has_completed[SRQ + 1][RING_DEPTH];

static bool one_in(uint64_t *choices, uint32_t chances)
{
	return !random_below(choices, chances);
}

static void client_acts(struct scene *scene, uint64_t *choices)
{
	struct span spans[MRC_MAX_SEGMENTS];
	uint32_t stream = random_below(choices, STREAM_COUNT);
	struct receives receives = {.count = 1, .tag = scene->tags[stream]->srq ? SRQ : stream};
	const struct mrc_ring *ring =
		receives.tag == SRQ ? &scene->srq->ring : &scene->tags[stream]->receives;
	const struct mrc_ring_header *header = scene_receive_ring(scene, receives.tag);
	uint32_t length = one_in(choices, 60) ? 40 : PEER_MAX_PACKETS * scene->setup.mtu;

	receives.list = random_list(choices, scene, length, spans);
	receives.length = one_in(choices, 60) ? (uint32_t)random_next(choices) : 0;
	receives.is_fenced = one_in(choices, 4);
	if (header->client_index.value - header->device_index.value < MIN(ring->depth, 5))
		scene_post(scene, &receives);
	scene->cq_header->armed.value = one_in(choices, 4);
	if (one_in(choices, 4))
		scene->cq_header->client_index.value = scene->cq->produced;
}

static void daemon_acts(struct scene *scene, uint64_t *choices)
{
	static struct outcome outcome;
	struct receiver *receiver = daemon_start(scene->target, &outcome);
	uint32_t stream = random_below(choices, STREAM_COUNT);
	struct mrc_tag *tag = scene->tags[stream];
	struct mrc_qp *qp = scene_qp(scene, stream);
	uint16_t next = (uint16_t)(tag->cdmsn + 1);
	uint64_t progress = mrc_tag_message(tag, next)->progress;
	uint8_t opcode = mrc_progress_opcode(progress);

	/* XDP may be the one to find the flag set. */
	if (!tag->closed && receiver_revoke(receiver, qp, tag))
		tag->is_revoked = 1;
	if (!tag->closed && one_in(choices, 2))
		receiver_advance(receiver, qp, tag);
	if (receiver_fault(tag) && one_in(choices, 8)) {
		tag->closed = one_in(choices, 8) ? MRC_CLOSED_IN_ORDER : MRC_CLOSED_BY_FAILURE;
		receiver_flush(receiver, qp, tag, MROCE_STATUS_FLUSHED);
	} else if (!tag->closed && is_request(opcode) && !mrc_progress_is_whole(progress)) {
		receiver_release(receiver, qp, tag, next);
		seen.released++;
	}
	tag->is_starved = 0;
	qp->state = one_in(choices, 100) ? MRC_QP_CREATED : MRC_QP_READY;
	the_daemon.on_next_request = one_in(choices, 10) ? MRC_ACK_HRNR : MRC_DELIVERED;
	the_daemon.on_later_request =
		one_in(choices, 10) ? MRC_REFUSED : the_daemon.on_next_request;
}

static void answer_bell(struct scene *scene, bool sleeps)
{
	struct mrc_bell *bell = scene->target->tables->bell;

	*bell = (struct mrc_bell){.sleeping = sleeps, .purges = bell->purges};
	for (uint32_t i = 0; i < STREAM_COUNT; i++) {
		struct mrc_qp *qp = scene_qp(scene, i);

		qp->acked_flows = qp->news = qp->owes_cancel = scene->tags[i]->news = 0;
		qp->lacked_tags = (struct mrc_bits){0};
	}
}

/* Other CPUs hold each lock once in `rarity` times, or never if that is zero. */
static void set_locks(struct scene *scene, uint64_t *choices, uint32_t rarity)
{
	for (uint32_t i = 0; i < PEER_FLOWS; i++) {
		scene->qp->rx_flows[i].lock = rarity && one_in(choices, rarity);
		scene->qp->tx_flows[i].lock = rarity && one_in(choices, rarity);
		scene->tags[i]->lock = rarity && one_in(choices, rarity);
	}
	scene->srq->lock = rarity && one_in(choices, rarity / 4);
}

static void act_on(struct scene *scene, uint64_t choices)
{
	set_locks(scene, &choices, 0);
	client_acts(scene, &choices);
	daemon_acts(scene, &choices);
	answer_bell(scene, one_in(&choices, 2));
	set_locks(scene, &choices, 60);
}

static bool is_data(const struct mrc_packet *packet)
{
	return packet->layout.headers & MRC_HAS_METH;
}

/*
 * As the daemon takes a frame, but that it may lose one that has to wait. Returns the first fate.
 */
static enum fate daemon_finishes(struct scene *scene, const struct frame *frame, uint64_t choices,
				 struct outcome *outcome)
{
	daemon_take(scene->target, frame, outcome);

	enum fate first = outcome->fate;

	if (first == BUSY && !one_in(&choices, 4)) {
		set_locks(scene, &choices, 0);
		daemon_take(scene->target, frame, outcome);
	}
	if (outcome->fate == FOR_DAEMON && is_data(&outcome->decoded) && !one_in(&choices, 8)) {
		bool is_written = !one_in(&choices, 30);

		daemon_retake(scene->target, frame, is_written ? PARTS_WRITTEN : PARTS_UNWRITABLE,
			      outcome);
		++*(is_written ? &seen.parts_written : &seen.parts_unwritable);
	}
	return first;
}

static struct mrc_qp *qp_of(const struct scene *scene, const struct mrc_packet *packet)
{
	return packet->dest_qp == OTHER_QP ? scene->other_qp : scene->qp;
}

/* The host's state gets XDP's mark too, since that decides whether the flow calls for purges. */
static void follow_hand_over(const struct frame *frame, uint64_t choices, struct outcome *got,
			     struct outcome *expected)
{
	struct mrc_packet packet = got->decoded;

	CHECK_EQUAL(got->frame.length, frame->length);
	check_bytes("the frame handed over", got->frame.bytes, frame->bytes, frame->length);
	check_counters(&got->counts, &(struct mrc_counters){.handed_over = 1});
	if (is_data(&packet)) {
		CHECK_EQUAL(mrc_bits_test(&qp_of(&kernel, &packet)->handed_over[packet.flow],
					  packet.data.fsn),
			    true);
		mrc_bits_set(&qp_of(&host, &packet)->handed_over[packet.flow], packet.data.fsn);
	}

	bool is_flow_free =
		is_data(&packet) && !(qp_of(&host, &packet)->rx_flows[packet.flow].lock & 1);
	enum fate first = daemon_finishes(&kernel, frame, choices, got);

	check_number("the daemon's first enum fate", first,
		     daemon_finishes(&host, frame, choices, expected));
	if (first < HANDED_OVER && !is_request(packet.opcode) &&
	    packet.opcode != OP_ATOMIC_RESPONSE)
		check_fail("XDP handed over a frame that it could have finished");
	seen.busy += first == BUSY;
	seen.busy_srq += first == BUSY && is_flow_free;
	seen.for_sender += first == FOR_SENDER;
	seen.control += first == FOR_DAEMON && !is_data(&packet);
}

static void compare_outcomes(const struct outcome *got, const struct outcome *expected)
{
	check_number("the enum fate", got->fate, expected->fate);
	check_counters(&got->counts, &expected->counts);
	if (got->fate == DROPPED)
		return;
	CHECK_EQUAL(got->frame.length, expected->frame.length);
	check_bytes("the frame", got->frame.bytes, expected->frame.bytes, got->frame.length);
}

static void compare_state(void)
{
	static struct snapshot got;
	static struct snapshot expected;
	const struct tables *left = kernel_target.tables;
	const struct tables *right = host_target.tables;

	scene_snapshot(&kernel, &got);
	scene_snapshot(&host, &expected);
	check_snapshots(&got, &expected);
	check_bytes("the bell", left->bell, right->bell, sizeof(*left->bell));
	check_bytes("the rings", left->pieces[RING_PIECE], right->pieces[RING_PIECE], PIECE_BYTES);
	check_bytes("client memory", kernel.memory, host.memory, PIECE_BYTES);
}

/* Whatever the peer does, no receive may complete twice. */
static void read_completions(void)
{
	for (const struct mrc_completion_entry *entry;
	     (entry = scene_completion(&host, completions_read)); completions_read++) {
		uint32_t queue = (uint8_t)(entry->id >> 32);
		uint32_t number = (uint32_t)entry->id;

		if (queue > SRQ || number >= host.posted[queue] || has_completed[queue][number])
			check_fail("the receive %#" PRIx64 " is not there to complete", entry->id);
		has_completed[queue][number] = true;
		seen.invalidated += entry->opcode == OP_SEND_INVALIDATE;
		seen.flushed += entry->status == MROCE_STATUS_FLUSHED;
		seen.complete_flushed += entry->status == MROCE_STATUS_COMPLETE_FLUSHED;
	}
}

static void note_tag(struct mrc_tag *tag, const struct mrc_packet *packet, bool is_delivered)
{
	enum mrc_answer_state answer =
		mrc_ticket_state(mrc_tag_answer(tag, packet->data.msn)->ticket);

	seen.faults[mrc_failure_fault(tag->failure)]++;
	seen.starved += (tag->news & MRC_NEWS_STARVED) != 0;
	seen.completed_early += mrc_tag_is_settled(tag, packet->data.msn, MRC_COMPLETED_EARLY);
	if (!(tag->news & MRC_NEWS_ANSWER))
		return;
	seen.response_whole += is_delivered;
	seen.response_misfit += answer == MRC_ANSWER_MISFIT;
	seen.response_without_buffer += answer == MRC_ANSWER_NO_BUFFER;
}

/* The host's scene is the last that the daemon worked on. */
static void note_outcome(const struct outcome *outcome, uint32_t draws)
{
	const struct mrc_packet *packet = &outcome->decoded;
	const struct mrc_target *last_part = &the_daemon.receiver.arrival.target;
	bool is_delivered = outcome->counts.rx_data;

#define ADD(name, help) seen.counts.name += outcome->counts.name;
	MRC_COUNTERS(ADD, ADD)
#undef ADD
	seen.drew_one += draws == 1;
	seen.drew_several += draws > 1;
	seen.bad_opcode += (host.qp->news & MRC_NEWS_BAD_OPCODE) != 0;
	seen.no_room += outcome->counts.hrnrs_sent && !outcome->counts.drop_unknown_qp;
	for (uint32_t i = 0; i < STREAM_COUNT; i++)
		note_tag(host.tags[i], packet, is_delivered);
	if (!is_delivered)
		return;
	peer_note_delivery(&peer);
	seen.delivered[packet->opcode]++;
	seen.longest_payload += packet->payload_length == MRC_MAX_MTU;
	seen.scattered += is_send(packet->opcode) && last_part->length < packet->payload_length;
}

static void play_packet(void)
{
	static struct outcome got;
	static struct outcome expected;
	uint64_t between = random_next(&peer.random);
	uint64_t meanwhile = random_next(&peer.random);
	uint32_t taken = host.srq->taken;
	struct frame frame;

	act_on(&kernel, between);
	act_on(&host, between);
	read_completions();
	peer_make_frame(&peer, &frame);
	kernel_target.take(&frame, &got);
	if (got.fate == HANDED_OVER)
		follow_hand_over(&frame, meanwhile, &got, &expected);
	else
		host_target.take(&frame, &expected);
	compare_outcomes(&got, &expected);
	compare_state();
	read_completions();
	note_outcome(&expected, host.srq->taken - taken);
}

static void start_episode(uint32_t ip_version)
{
	static const uint32_t honesties[] = {8, 30, 200};
	uint64_t choices = random_next(&peer.random);
	struct setup setup = {.mtu = 1024u << random_below(&choices, 4)};

	setup.cq_depth = one_in(&choices, 6) ? 2 : 0;
	setup.rq_depth = one_in(&choices, 4) ? 2 : 0;
	setup.segments = one_in(&choices, 3) ? 0 : 1u << random_below(&choices, 6);
	setup.unordered = random_below(&choices, 1 << STREAM_COUNT);
	setup.shared = random_below(&choices, 1 << STREAM_COUNT);
	setup.exact_sends = one_in(&choices, 2);
	setup.wraps = one_in(&choices, 2);
	setup.in_later_chunks = one_in(&choices, 2);
	scene_start(&kernel, &kernel_target, ip_version, &setup);
	scene_start(&host, &host_target, ip_version, &setup);
	peer = (struct peer){
		.random = peer.random,
		.honesty = honesties[random_below(&choices, ARRAY_LENGTH(honesties))],
		.scenes = {&host, &kernel},
	};
	completions_read = 0;
	memset(has_completed, 0, sizeof(has_completed));
}

/* Two builds that drop everything would agree too. */
static void check_coverage(void)
{
	static const uint32_t opcodes[] = {
		OP_SEND,	   OP_SEND_IMMEDIATE, OP_WRITE_IMMEDIATE_LAST, OP_SEND_INVALIDATE,
		OP_SEND_LAST,	   OP_WRITE,	      OP_WRITE_IMMEDIATE,      OP_READ,
		OP_READ_IMMEDIATE, OP_READ_RESPONSE,  OP_ATOMIC_RESPONSE,      OP_FETCH_ADD,
		OP_COMPARE_SWAP};

#define SAW(name) check_number("whether there was " #name, seen.name > 0, true)
	SAW(busy), SAW(busy_srq), SAW(for_sender), SAW(control), SAW(no_room), SAW(released);
	SAW(parts_written), SAW(parts_unwritable), SAW(longest_payload), SAW(scattered);
	SAW(drew_one), SAW(drew_several), SAW(starved), SAW(completed_early), SAW(invalidated);
	SAW(flushed), SAW(complete_flushed), SAW(response_whole);
	SAW(response_misfit), SAW(response_without_buffer), SAW(bad_opcode);
#undef SAW
#define SAW(name) check_number("whether " #name " moved", seen.counts.name > 0, true)
	SAW(rx_messages), SAW(rx_out_of_order), SAW(rx_duplicate), SAW(rx_out_of_window);
	SAW(rx_refused), SAW(rx_forbidden_empty), SAW(acks_sent_with_ce), SAW(sacks_sent);
	SAW(naks_sent_flow), SAW(naks_sent_invalid), SAW(naks_sent_access),
		SAW(naks_sent_operational);
	SAW(cq_overflows), SAW(losses_found), SAW(brnrs_received), SAW(drop_bad_length),
		SAW(drop_bad_crc);
	SAW(drop_bad_transport), SAW(drop_bad_version), SAW(drop_unknown_qp),
		SAW(drop_bad_source_qp);
	SAW(drop_unexpected), SAW(drop_ack_stale), SAW(drop_ack_unsent_fsn),
		SAW(drop_ack_unsent_msn);
#undef SAW
	for (size_t i = 0; i < ARRAY_LENGTH(opcodes); i++) {
		if (!seen.delivered[opcodes[i]])
			check_fail("no packet with the opcode %#x was delivered", opcodes[i]);
	}
	/* Only the responder finds MRC_FAULT_RESPONSE. */
	for (uint32_t fault = 0; fault < MRC_FAULTS; fault++) {
		if (!seen.faults[fault] && fault != MRC_FAULT_RESPONSE)
			check_fail("no tag failed with the enum mrc_fault %u", fault);
	}
	assert_true(seen.counts.rx_data > EPISODES * EPISODE_PACKETS / 5);
}

static void compare_builds(uint32_t ip_version)
{
	const char *text = getenv("MROCE_SEED");
	uint64_t seed = text ? strtoull(text, NULL, 0) : 1;

	peer.random = seed << 8 | ip_version;
	seen = (struct seen){0};
	for (uint32_t episode = 0; episode < EPISODES; episode++) {
		start_episode(ip_version);
		for (uint32_t i = 0; i < EPISODE_PACKETS; i++) {
			check_context("MROCE_SEED=%" PRIu64
				      ", episode %u, packet %u, in the kernel",
				      seed, episode, i);
			play_packet();
		}
	}
	check_context("MROCE_SEED=%" PRIu64, seed);
	check_coverage();
}

static void receive__both_builds_agree_over_ipv4(void **state UNUSED)
{
	compare_builds(4);
}

static void receive__both_builds_agree_over_ipv6(void **state UNUSED)
{
	compare_builds(6);
}

int main(void)
{
	const struct CMUnitTest differential[] = {
		cmocka_unit_test(receive__both_builds_agree_over_ipv4),
		cmocka_unit_test(receive__both_builds_agree_over_ipv6),
	};

	return cmocka_run_group_tests(differential, targets_open, targets_close) != 0;
}
