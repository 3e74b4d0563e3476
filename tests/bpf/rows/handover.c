/* Frames that XDP leaves to the daemon, unchanged and without effect. */
#include "rows.h"

/* A lock is held while its count is odd, so these take it and let it go in turn. */
static void toggle_rx_lock(struct scene *scene)
{
	scene->qp->rx_flows[0].lock++;
}

static void toggle_tx_lock(struct scene *scene)
{
	scene->qp->tx_flows[0].lock++;
}

static void receive_in_daemon(struct scene *scene)
{
	scene->target->tables->config->receive_in_daemon = 1;
}

static bool starts_quarter(const struct scene *scene, int32_t fsn)
{
	return (uint16_t)(scene->first_fsn + fsn) % 16384 < 256;
}

/* Goes on from `*stride`, in strides of 256 FSNs that each packet's UNA allows. */
static void stride_until(struct scene *scene, int32_t *stride, int32_t last, bool is_due)
{
	for (; *stride <= last; ++*stride) {
		int32_t fsn = 256 * *stride + 1;

		scene->target->tables->bell->sleeping = 1;
		PLAY(scene, WRITE8(fsn, *stride + 1, .una = fsn), PLACED, ACK(fsn, *stride + 1),
		     .wakes = is_due && starts_quarter(scene, fsn));
	}
	scene->target->tables->bell->sleeping = 0;
}

static void lap_calls_for_three_purges(struct scene *scene)
{
	const struct mrc_bell *bell = scene->target->tables->bell;
	int32_t stride = 1;

	for (uint32_t quarter = 1; quarter <= 4; quarter++) {
		stride_until(scene, &stride, 64 * (int32_t)quarter, quarter <= 3);
		CHECK_EQUAL(bell->purges, MIN(quarter, 3));
	}
}

/* A Read is for the daemon, which may have had it since the bell's count was `purges_done`. */
static void old_frames_are_purged(struct scene *scene)
{
	struct receiver *receiver = &the_daemon.receiver;
	struct mrc_bell *bell = scene->target->tables->bell;
	uint64_t first = bell->purges = scene->setup.wraps ? UINT32_MAX : 0;
	int32_t stride = 1;

	stride_until(scene, &stride, 64, true);
	receiver->is_behind_xdp = true;
	receiver->purges_done = first;
	PLAY(scene, IN(OP_READ, .fsn = 64 * 256 + 2, .msn = 66, WRONG_KEY, .length = 8, .tag = 1),
	     BY_DAEMON, NO_ACCESS);
	receiver->is_behind_xdp = false;
	stride_until(scene, &stride, 128, true);

	struct packet read = {OP_READ, .fsn = 128 * 256 + 2, .msn = 130, .length = 8};

	receiver->is_behind_xdp = true;
	PLAY(scene, .in = read, BY_DAEMON, .counts.drop_purged = 1);
	PLAY(scene, IN(OP_READ, .flow = 1, .tag = 2), BY_DAEMON, PLACED, ACK(0, 0));
	receiver->purges_done = first + 1;
	PLAY(scene, .in = read, BY_DAEMON, PLACED, ACK(read.fsn, 130));
}

static void lap_calls_for_no_purge(struct scene *scene)
{
	int32_t stride = 1;

	stride_until(scene, &stride, 64, false);
	CHECK_EQUAL(scene->target->tables->bell->purges, 0);
}

#define FINDS_FLOW_HELD .before = toggle_rx_lock, .fate = BUSY, .after = toggle_rx_lock

static const struct row rows[] = {
	{"handover__held_flow",
	 STEPS({POST(1, .length = 8), SEND8(0, 0, 0), .is_marked = true, FINDS_FLOW_HELD},
	       {SEND8(0, 0, 0), PLACED, ACK(0, 0), COMPLETES(SENT8(0))})},
	{"handover__multi_buffer_frame", .setup.mtu = 4096,
	 STEPS({IN(OP_WRITE, .length = 4096, .bytes = 4096), FINDS_FLOW_HELD})},
	{"handover__other_flows_go_on",
	 STEPS({.before = toggle_rx_lock, WRITE8(0, 0, .flow = 1), PLACED, ACK(0, 0)})},
	{"handover__overtakers_are_not_reported",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 1), FINDS_FLOW_HELD},
	       {WRITE8(2, 2), PLACED, ACK(0, 0)}, {SEND8(3, 3, 0), STARVED, ACK(0, 0)},
	       {WRITE8(1, 1), PLACED, BRNR(2, 3, 2, 0, 1)})},
	{"handover__earlier_gaps_are_still_reported",
	 STEPS({WRITE8(3, 3), FINDS_FLOW_HELD}, {WRITE8(1, 1), PLACED, SACK(-1, 1, -1, 0x2)},
	       {WRITE8(4, 4), PLACED, SACK(-1, 1, -1, 0x2)},
	       {WRITE8(3, 3), PLACED, SACK(-1, 4, -1, 0x1a)})},
	{"handover__two_frames_on_their_way",
	 STEPS({WRITE8(0, 0), FINDS_FLOW_HELD}, {WRITE8(100, 100), FINDS_FLOW_HELD},
	       {WRITE8(200, 200), PLACED, ACK(-1, -1)}, {WRITE8(2, 2), PLACED, ACK(-1, -1)},
	       {WRITE8(0, 0), PLACED, SACK(0, 2, 0, 0x2)})},
	{"handover__duplicate_hides_nothing",
	 STEPS({WRITE8(1, 1), PLACED, SACK(-1, 1, -1, 0x2)}, {WRITE8(1, 1), FINDS_FLOW_HELD},
	       {WRITE8(2, 2), PLACED, SACK(-1, 2, -1, 0x6)})},
	{"handover__mark_ends_with_the_frame",
	 STEPS({WRITE8(0, 0), FINDS_FLOW_HELD}, {WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {WRITE8(200, 1, .una = 200), PLACED, ACK(200, 1)},
	       {WRITE8(257, 2, .una = 256), PLACED, SACK(255, 257, 2, 0x2)})},
	{"handover__is_purged_before_a_wrap",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 1), FINDS_FLOW_HELD},
	       {WRITE8(1, 1), PLACED, ACK(1, 1)}),
	 .generate = lap_calls_for_three_purges},
	{"handover__frame_older_than_two_purges_is_dropped",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 1), FINDS_FLOW_HELD},
	       {WRITE8(1, 1), PLACED, ACK(1, 1)}),
	 .generate = old_frames_are_purged},
	{"handover__none_means_no_purge",
	 STEPS({WRITE8(0, 0), PLACED, ACK(0, 0)}, {WRITE8(1, 1), PLACED, ACK(1, 1)}),
	 .generate = lap_calls_for_no_purge},
	{"handover__ack_for_a_held_flow",
	 STEPS({.sent = 1, .before = toggle_tx_lock, IN(OP_ACK), .fate = BUSY},
	       {.before = toggle_tx_lock, IN(OP_ACK), .counts.acks_received = 1, .sender.una = 1})},
	{"handover__receive_in_daemon", .is_kernel_only = true,
	 STEPS({.before = receive_in_daemon, WRITE8(0, 0), .fate = HANDED_OVER},
	       {.sent = 1, IN(OP_ACK), .fate = HANDED_OVER},
	       {WRITE8(0, 0, .version = 1), .fate = HANDED_OVER},
	       {WRITE8(0, 0), .flip4 = {AT_UDP4 + 3, 1}, .flip6 = {AT_UDP6 + 3, 1},
		.fate = PASSED})},
};

TABLE(handover_rows, rows);
