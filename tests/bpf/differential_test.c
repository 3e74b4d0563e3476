/*
 * Random packets, most of them plausible, through both builds at once: whatever the answer is, it
 * must be the same. $MROCE_SEED picks other packets.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rig/check.h"
#include "rig/random.h"
#include "rig/scene.h"

/* Short episodes, since a tag that has failed takes nothing more. */
#define EPISODES 120
#define EPISODE_PACKETS 150
#define FLOWS 3

static uint64_t generator;
static struct scene kernel;
static struct scene host;
static struct mrc_counters totals;

static uint32_t below(uint32_t limit)
{
	return random_below(&generator, limit);
}

static bool one_in(uint32_t chances)
{
	return !below(chances);
}

/* Mostly `number` or just past it; now and then a little behind, or far ahead. */
static int32_t near(int32_t number)
{
	if (one_in(12))
		return number - 4 + (int32_t)below(one_in(2) ? 4 : 600);
	return number + (int32_t)(one_in(2) ? 0 : below(4));
}

static void make_data(struct packet *packet)
{
	static const uint32_t opcodes[] = {OP_WRITE, OP_WRITE,	   OP_WRITE_IMMEDIATE_LAST,
					   OP_SEND,  OP_SEND_LAST, OP_SEND_IMMEDIATE};
	uint32_t mtu = host.setup.mtu;

	packet->opcode = opcodes[below(ARRAY_LENGTH(opcodes))];
	packet->tag = one_in(50) ? TAG_COUNT : below(TAG_COUNT);

	const struct mrc_tag *tag = host.tags[packet->tag % TAG_COUNT];
	int32_t expected = host.qp->rx_flows[packet->flow].cumulative_fsn + 1 - host.first_fsn;

	packet->fsn = near(expected);
	packet->una = one_in(4) ? packet->fsn : expected;
	packet->msn = near((int32_t)tag->cdmsn + 1 - host.first_msn);
	packet->csn = (int32_t)(tag->receives_done - host.first_index) + one_in(20);
	packet->quiet = one_in(2);
	packet->retransmitted = one_in(8);
	packet->posn = one_in(5);
	packet->bytes = one_in(3) ? mtu : 1 + below(one_in(2) ? mtu : 64);
	packet->pad = one_in(4) ? 0 : -packet->bytes % 4;
	packet->length = packet->posn * mtu + packet->bytes;
	if (packet->opcode == OP_WRITE && packet->bytes == mtu && one_in(2))
		packet->length += mtu;
	packet->at = ELEMENT_END + 64 - (int64_t)below(3 * 4096);
	packet->immediate = (uint32_t)random_next(&generator);
}

static void make_ack(struct packet *packet)
{
	static const uint32_t statuses[] = {STATUS_ACK,	 STATUS_ACK,	  STATUS_SACK,
					    STATUS_SACK, STATUS_BRNR + 3, STATUS_ACCESS};
	struct mrc_tx_flow *flow = &host.qp->tx_flows[packet->flow];
	struct ack *ack = &packet->ack;

	flow->snd_nxt = (uint16_t)(flow->acked.snd_una + 1 + below(256));
	kernel.qp->tx_flows[packet->flow].snd_nxt = flow->snd_nxt;
	packet->opcode = OP_ACK;
	ack->status = statuses[below(ARRAY_LENGTH(statuses))];
	ack->ce = below(16);
	ack->cumulative = near(flow->acked.snd_una - 1 - host.first_fsn);
	ack->max = ack->cumulative + (ack->status ? (int32_t)below(200) - 4 : 0);
	ack->cdmsn = (int32_t)below(MESSAGES_SENT + 1);
	for (uint32_t i = 0; i < 8; i++) {
		ack->delivered[i] = (uint32_t)random_next(&generator);
		ack->refused[i] = (uint32_t)random_next(&generator) & ~ack->delivered[i];
	}
	packet->cut = one_in(3) ? below(21) : 0;
}

/* Changes any one byte of the headers, and sometimes makes the mCRC agree. */
static void mutate(struct frame *frame)
{
	uint32_t start = frame_udp(frame) + 8;
	uint32_t length = frame->length - start;
	uint32_t at = below(MIN(length, 52));

	frame->bytes[start + at] ^= (uint8_t)(1 << below(8));
	if (!one_in(4))
		datagram_seal(frame->bytes + start, length - 4);
}

static void make_frame(struct frame *frame)
{
	struct packet packet = {.flow = below(FLOWS), .timestamp = (uint32_t)clock_now()};
	uint8_t payload[MRC_MAX_MTU];

	if (one_in(4))
		make_ack(&packet);
	else
		make_data(&packet);
	random_fill(&generator, payload, packet.bytes);
	host.traffic_class = one_in(4) ? 3 : 2;
	scene_frame(&host, &peer_host, &packet, payload, frame);
	if (one_in(8))
		mutate(frame);
}

/* What the client, the daemon and another CPU do between two packets. */
static void act_on(struct scene *scene, uint64_t choices)
{
	struct receives receives = {
		.count = random_below(&choices, 2),
		.length = random_below(&choices, 30) ? 2 * scene->setup.mtu : 40,
		.tag = random_below(&choices, TAG_COUNT),
		.at = ELEMENT_END - (int64_t)random_below(&choices, 8192),
	};

	scene_post(scene, &receives);
	scene->cq_header->armed.value = !random_below(&choices, 4);
	if (!random_below(&choices, 12))
		scene->cq_header->client_index.value = scene->cq->produced;
	for (uint32_t i = 0; i < FLOWS; i++) {
		scene->qp->rx_flows[i].lock = !random_below(&choices, 60);
		scene->qp->tx_flows[i].lock = !random_below(&choices, 60);
	}
	memset(scene->target->tables->bell, 0, sizeof(struct mrc_bell));
	scene->qp->acked_flows = scene->qp->news = 0;
}

static void compare_outcomes(const struct outcome *got, struct outcome *expected)
{
	check_number("the enum fate", got->fate, target_fate(&kernel_target, expected->fate));
	expected->counts.handed_over = got->fate == HANDED_OVER;
	check_counters(&got->counts, &expected->counts);
#define ADD(name, help) totals.name += got->counts.name;
	MRC_COUNTERS(ADD, ADD)
#undef ADD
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

static void play_packet(void)
{
	static struct outcome got;
	static struct outcome expected;
	uint64_t choices = random_next(&generator);
	struct frame frame;

	act_on(&kernel, choices);
	act_on(&host, choices);
	make_frame(&frame);
	kernel_target.take(&frame, &got);
	host_target.take(&frame, &expected);
	compare_outcomes(&got, &expected);
	compare_state();
}

static void start_episode(uint32_t ip_version)
{
	struct setup setup = {.mtu = 1024u << below(3)};

	setup.cq_depth = one_in(4) ? 2 : 0;
	setup.exact_sends = one_in(2);
	setup.wraps = one_in(2);
	setup.in_later_chunks = one_in(2);
	scene_start(&kernel, &kernel_target, ip_version, &setup);
	scene_start(&host, &host_target, ip_version, &setup);
}

/* Two builds that drop everything would agree too. */
static void check_coverage(void)
{
#define SAW(name) check_number("whether " #name " moved", totals.name > 0, true)
	SAW(rx_messages), SAW(rx_out_of_order), SAW(rx_duplicate), SAW(rx_out_of_window);
	SAW(rx_refused), SAW(handed_over), SAW(acks_sent_with_ce), SAW(sacks_sent), SAW(hrnrs_sent);
	SAW(naks_sent), SAW(cq_overflows), SAW(losses_found), SAW(drop_bad_length);
	SAW(drop_bad_crc), SAW(drop_ack_stale), SAW(drop_ack_unsent_fsn), SAW(drop_ack_unsent_msn);
#undef SAW
	assert_true(totals.rx_data > EPISODES * EPISODE_PACKETS / 10);
}

static void compare_builds(uint32_t ip_version)
{
	const char *text = getenv("MROCE_SEED");
	uint64_t seed = text ? strtoull(text, NULL, 0) : 1;

	generator = seed << 8 | ip_version;
	totals = (struct mrc_counters){0};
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
