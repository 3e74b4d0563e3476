/* Acknowledgments at the sender: §4.2.3, §4.5.1, §4.6 and §8.5. */
#include <string.h>

#include "rows.h"

#define GOT(code, c, x, ...) IN(OP_ACK, .ack = {REPORT(code, c, x, -1), __VA_ARGS__})
#define GOT_ACK(c, ...) GOT(STATUS_ACK, c, c, __VA_ARGS__)
#define GOT_SACK(c, x, ...) GOT(STATUS_SACK, c, x, .delivered = {__VA_ARGS__})
#define GOT_BRNR(c, x, bits, rnr_bits) \
	GOT(STATUS_BRNR + 7, c, x, .delivered = {bits}, .refused = {rnr_bits})
#define GOT_CDMSN(t, m) IN(OP_ACK, .ack = {.tag = (t), .cdmsn = (m)})

/* snd.una and the cumulative FSN that the flow is left with. */
#define APPLIED(u, c, ...) \
	.counts.acks_received = 1, .sender = {.una = (u), .cumulative = (c), __VA_ARGS__}
#define LOSSES(n) .counts.losses_found = (n)

static void allow_no_age(struct scene *scene)
{
	scene->qp->tx_flows[0].max_ack_age_ns = 1;
}

/* A history that is far from the next sample, so that each weight shows. */
static void long_rtt_so_far(struct scene *scene)
{
	scene->qp->tx_flows[0].acked.srtt_ns = 80000000;
	scene->qp->tx_flows[0].acked.mdev_ns = 4000000;
}

static void short_rtt_so_far(struct scene *scene)
{
	scene->qp->tx_flows[0].acked.srtt_ns = 3000;
	scene->qp->tx_flows[0].acked.mdev_ns = 500;
}

/* Each bit in a vector that is cut short after its word (§8.5), and is the only bit there. */
static void every_bit_abbreviated(struct scene *scene)
{
	uint32_t settled[8] = {0};

	for (int32_t bit = 1; bit < 256; bit++) {
		struct step step = {
			.sent = 256, GOT(STATUS_SACK, -1, bit), APPLIED(0, -1), LOSSES(bit == 1)};

		step.in.cut = 28 - (uint32_t)bit / 32 * 4;
		vector_set(step.in.ack.delivered, bit);
		vector_set(settled, bit);
		memcpy(step.sender.settled, settled, sizeof(settled));
		step_play(scene, &step);
	}
	PLAY(scene, GOT_ACK(0), APPLIED(256, 0));
}

/* §8.5.6: a status that is not known is a NAK. */
static void every_other_status(struct scene *scene)
{
	for (uint32_t status = 2; status < 256; status++) {
		if (STATUS_CLASS(status) != STATUS_BRNR)
			PLAY(scene, .sent = 4, GOT(status, 2, 2), .fate = FOR_SENDER);
	}
}

static void every_flow(struct scene *scene)
{
	for (int32_t flow = 0; flow < TX_FLOWS; flow++)
		PLAY(scene, .sent = 10, GOT_ACK(flow), .in.flow = (uint32_t)flow,
		     APPLIED(flow + 1, flow));
}

static const struct row rows[] = {
	{"ack__in_order",
	 STEPS({.sent = 10, GOT_ACK(0), APPLIED(1, 0)}, {GOT_ACK(9), APPLIED(10, 9)})},
	{"ack__every_flow", .generate = every_flow},
	{"ack__reserved_bits_set",
	 STEPS({.sent = 1, GOT_ACK(0, .ce = 2), .in.sets_reserved = true, APPLIED(1, 0)})},
	{"ack__ce_counts_add_up", STEPS({.sent = 2, GOT_ACK(0, .ce = 15), APPLIED(1, 0)},
					{GOT_ACK(1, .ce = 3), APPLIED(2, 1)})},
	{"ack__rtt_is_smoothed", STEPS({.sent = 3, GOT_ACK(0), APPLIED(1, 0)},
				       {.before = long_rtt_so_far, GOT_ACK(1), APPLIED(2, 1)},
				       {.before = short_rtt_so_far, GOT_ACK(2), APPLIED(3, 2)})},
	{"ack__discarded_as_stale", STEPS({.sent = 10, GOT_ACK(4), APPLIED(5, 4)},
					  {GOT_ACK(4, .ce = 1), .counts.drop_ack_stale = 1},
					  {GOT_SACK(1, 3, 0x2), .counts.drop_ack_stale = 1})},
	{"ack__discarded_for_an_unsent_cumulative_fsn",
	 STEPS({.sent = 10, GOT_ACK(10), .counts.drop_ack_unsent_fsn = 1},
	       {GOT(STATUS_ACK, 10, 9), .counts.drop_ack_unsent_fsn = 1})},
	{"ack__discarded_for_an_unsent_max_fsn",
	 STEPS({.sent = 10, GOT_SACK(8, 10, 0x2), .counts.drop_ack_unsent_fsn = 1})},
	{"ack__discarded_for_an_unsent_message",
	 STEPS({.sent = 1, GOT_CDMSN(1, MESSAGES_SENT), .counts.drop_ack_unsent_msn = 1},
	       {GOT_CDMSN(1, MESSAGES_SENT - 1), APPLIED(1, 0)})},
	{"ack__cdmsn_of_an_unknown_tag_is_no_ground",
	 STEPS({.sent = 1, GOT_CDMSN(TAG_COUNT, 1000), APPLIED(1, 0)})},
	{"ack__discarded_for_max_before_cumulative",
	 STEPS({.sent = 10, GOT(STATUS_ACK, 5, 4), .counts.drop_ack_bad_max = 1})},
	{"ack__discarded_as_too_old", STEPS({.sent = 1,
					     .before = allow_no_age,
					     GOT_ACK(0, .ce = 1),
					     .counts.drop_ack_too_old = 1})},
	{"ack__figure_4_8",
	 STEPS({.sent = 10, GOT_ACK(1), APPLIED(2, 1)},
	       {.sent = 12, GOT_SACK(1, 3, 0x02), APPLIED(2, 1, .settled = {0x02}), LOSSES(1)},
	       {GOT_SACK(1, 4, 0x06), APPLIED(2, 1, .settled = {0x06})},
	       {.sent = 13, GOT_SACK(1, 7, 0x26), APPLIED(2, 1, .settled = {0x26}), LOSSES(2)},
	       {.sent = 14, GOT_SACK(1, 8, 0x66), APPLIED(2, 1, .settled = {0x66})},
	       {GOT_SACK(4, 9, 0x1c), APPLIED(5, 4, .settled = {0x1c})})},
	{"ack__repeated_sack_finds_no_new_loss",
	 STEPS({.sent = 9, GOT_SACK(-1, 3, 0x8), APPLIED(0, -1, .settled = {0x8}), LOSSES(3)},
	       {GOT_SACK(-1, 3, 0x8), APPLIED(0, -1, .settled = {0x8})})},
	{"ack__loss_after_a_recovery",
	 STEPS({.sent = 99, GOT_SACK(-1, 1, 0x2), APPLIED(0, -1, .settled = {0x2}), LOSSES(1)},
	       {GOT_SACK(70, 73, 0x4), APPLIED(71, 70, .settled = {0x4}), LOSSES(2)})},
	{"ack__overtaken_sack_takes_nothing_back",
	 STEPS({.sent = 9, GOT_SACK(2, 6, 0x8), APPLIED(3, 2, .settled = {0x8}), LOSSES(3)},
	       {GOT_SACK(0, 4, 0xa), APPLIED(3, 2, .settled = {0xa})})},
	{"ack__bit_zero_set",
	 STEPS({.sent = 9, GOT_SACK(0, 4, 0xb), APPLIED(3, 0, .settled = {0x2}), LOSSES(1)})},
	{"ack__bits_past_max_fsn_are_ignored", STEPS({.sent = 3,
						      GOT_SACK(-1, 1, 0xfffffffe, 1),
						      APPLIED(0, -1, .settled = {0x2}),
						      LOSSES(1)})},
	{"ack__max_fsn_past_the_vector",
	 STEPS({.sent = 400, GOT_SACK(0, 300, 0x2), APPLIED(1, 0, .settled = {0x2}), LOSSES(1)})},
	{"ack__top_bit_of_the_vector", STEPS({.sent = 256,
					      GOT_SACK(-1, 255, [7] = 0x80000000),
					      APPLIED(0, -1, .settled = {[7] = 0x80000000}),
					      LOSSES(255)})},
	{"ack__every_bit_of_an_abbreviated_vector", .generate = every_bit_abbreviated},
	/* The whole vector before it is what a decoder that read too far would find. */
	{"ack__mcrc_is_not_read_as_a_vector", STEPS({.sent = 256,
						     GOT_SACK(-1, 255, 0, ~0u, ~0u),
						     .in.flow = TX_FLOWS,
						     .counts.drop_bad_flow = 1},
						    {.sent = 256,
						     GOT_SACK(-1, 255, 0x2),
						     .in.cut = 28,
						     APPLIED(0, -1, .settled = {0x2}),
						     LOSSES(1)})},
	{"ack__sack_without_a_vector",
	 STEPS({.sent = 40, GOT_SACK(3, 35, 0x2), .in.cut = 32, APPLIED(4, 3)})},
	{"ack__vectors_that_the_status_does_not_call_for",
	 STEPS({.sent = 99, GOT(STATUS_ACK, 3, 60), .in.bytes = 64, APPLIED(4, 3)},
	       {GOT_SACK(3, 60, 0x2), .in.bytes = 32, APPLIED(4, 3, .settled = {0x2}), LOSSES(1)})},
	{"ack__brnr_of_figure_4_12",
	 STEPS({.sent = 9,
		GOT_BRNR(1, 7, 0x1a, 0x25),
		APPLIED(8, 1, .refused = 0x94, .backoff = 7)},
	       {GOT_BRNR(1, 7, 0x1a, 0x25), .counts.drop_ack_stale = 1},
	       {GOT_ACK(8), APPLIED(9, 8, .refused = 0x94, .backoff = 7)})},
	{"ack__brnr_past_a_loss",
	 STEPS({.sent = 9,
		GOT_BRNR(-1, 2, 0x2, 0x4),
		LOSSES(1),
		APPLIED(0, -1, .settled = {0x6}, .refused = 0x4, .backoff = 7)},
	       {GOT_BRNR(1, 4, 0x2, 0x5), APPLIED(5, 1, .refused = 0x14, .backoff = 7)})},
	{"ack__brnr_with_an_abbreviated_rnr_vector",
	 STEPS({.sent = 99,
		GOT_BRNR(-1, 70, 0x2, 0x1),
		.in.cut = 28,
		APPLIED(2, -1, .refused = 0x1, .backoff = 7)})},
	/* §8.5.10 */
	{"ack__brnr_without_an_rnr_vector", STEPS({.sent = 99,
						   GOT_BRNR(0, 32, 0x2, 0x1),
						   .in.cut = 32,
						   APPLIED(1, 0, .settled = {0x2}),
						   LOSSES(1)})},
	{"ack__brnr_too_short_for_its_fsn_vector",
	 STEPS({.sent = 9, GOT_BRNR(0, 2, 0x2, 0x1), .in.cut = 36, APPLIED(1, 0)})},
	{"ack__every_nak_and_hrnr_is_handed_over", .generate = every_other_status},
	{"ack__nak_from_the_wrong_qp_is_dropped", STEPS({.sent = 4,
							 GOT(STATUS_ACCESS, 2, 2),
							 .in.source_qp = 1,
							 .counts.drop_bad_source_qp = 1})},
};

TABLE(ack_rows, rows);
