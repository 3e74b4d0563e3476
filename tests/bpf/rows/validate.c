/* Packet validation (§8.1.5), and how replies are addressed. */
#include "rows.h"

static void qp_not_ready(struct scene *scene)
{
	scene->qp->state = MRC_QP_CREATED;
}

static void qp_ready(struct scene *scene)
{
	scene->qp->state = MRC_QP_READY;
}

static void qp_freed(struct scene *scene)
{
	scene->qp->state = MRC_QP_FREE;
}

static void other_class_and_backoff(struct scene *scene)
{
	scene->target->tables->config->ack_traffic_class = 0xfc;
	scene->target->tables->config->hrnr_backoff = 15;
	scene->qp->rnr_backoff = 14;
}

static void lose_last_byte(struct frame *frame)
{
	frame->length--;
}

static void swap_crc(struct frame *frame)
{
	uint8_t *crc = frame->bytes + frame->length - 4;

	put_big_endian(crc, 4,
		       (uint32_t)crc[3] << 24 | (uint32_t)crc[2] << 16 | (uint32_t)crc[1] << 8 |
			       crc[0]);
}

/* At its shortest, a packet of each opcode gets as far as the QP lookup; one byte less does not. */
static void shortest_of_each_opcode(struct scene *scene)
{
	static const uint32_t data[] = {
		OP_SEND,	   OP_SEND_IMMEDIATE,  OP_WRITE_IMMEDIATE_LAST, OP_SEND_INVALIDATE,
		OP_SEND_LAST,	   OP_WRITE,	       OP_WRITE_IMMEDIATE,	OP_READ,
		OP_READ_IMMEDIATE, OP_READ_RESPONSE,   OP_ATOMIC_RESPONSE,	OP_FETCH_ADD,
		OP_COMPARE_SWAP,   OP_RELIABLE_CONTROL};
	static const uint32_t others[] = {OP_ACK, OP_RNR_CANCEL, OP_UNDEFINED};

	for (size_t i = 0; i < ARRAY_LENGTH(data); i++) {
		PLAY(scene, IN(data[i], .dest_qp = 1), HRNR, .counts.drop_unknown_qp = 1);
		PLAY(scene, IN(data[i], .dest_qp = 1, .cut = 1), .counts.drop_bad_length = 1);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++) {
		PLAY(scene, IN(others[i], .dest_qp = 1), .counts.drop_unknown_qp = 1);
		PLAY(scene, IN(others[i], .dest_qp = 1, .cut = 1), .counts.drop_bad_length = 1);
	}
	PLAY(scene, IN(OP_CONTROL), .fate = FOR_DAEMON);
	PLAY(scene, IN(OP_CONTROL, .cut = 1), .counts.drop_bad_length = 1);
}

static void every_other_transport(struct scene *scene)
{
	for (uint32_t opcode = 0; opcode < 256; opcode++) {
		if (opcode >> 5 != 6)
			PLAY(scene, IN(opcode, .bytes = 64), .counts.drop_bad_transport = 1);
	}
}

static void every_other_version(struct scene *scene)
{
	for (uint32_t version = 1; version < 16; version++)
		PLAY(scene, WRITE8(0, 0, .version = version), .counts.drop_bad_version = 1);
}

static void every_flow(struct scene *scene)
{
	for (int32_t flow = 0; flow < RX_FLOWS; flow++)
		PLAY(scene, WRITE8(0, flow, .flow = (uint32_t)flow), PLACED, ACK(0, flow));
}

/* The packet after the dropped one finds everything as it was. */
#define DROPS(name, ...) STEPS({__VA_ARGS__, .counts.name = 1}, {WRITE8(0, 0), PLACED, ACK(0, 0)})
#define BAD_FLOW NAK(STATUS_BAD_FLOW, .rate = RX_FLOWS)
#define NOT_READY HRNR, .counts.drop_unknown_qp = 1, .owes_cancel = true
#define IN_PAYLOAD (8 + 48 + 3)

static const struct row rows[] = {
	{"validate__shortest_of_each_opcode", .generate = shortest_of_each_opcode},
	{"validate__only_an_mcrc", DROPS(drop_bad_length, IN(OP_SEND, .cut = 32))},
	{"validate__longer_than_any_packet",
	 DROPS(drop_bad_length, IN(OP_SEND, .bytes = MRC_MAX_DATAGRAM - 36 + 1))},
	{"validate__frame_shorter_than_datagram",
	 DROPS(drop_bad_length, WRITE8(0, 0), .damage = lose_last_byte)},
	{"validate__udp_and_ip_lengths_differ",
	 DROPS(drop_bad_length, WRITE8(0, 0), .flip4 = {AT_IP + 3, 1}, .flip6 = {AT_IP + 5, 1})},
	{"validate__pad_exceeds_payload",
	 DROPS(drop_bad_length, IN(OP_SEND_LAST, .pad = 3, .cut = 1), POST(1, .length = 8))},
	{"validate__payload_corrupted",
	 DROPS(drop_bad_crc, WRITE8(0, 0), .flip4 = {AT_UDP4 + IN_PAYLOAD, 4},
	       .flip6 = {AT_UDP6 + IN_PAYLOAD, 4})},
	{"validate__mcrc_big_endian", DROPS(drop_bad_crc, WRITE8(0, 0), .damage = swap_crc)},
	{"validate__mcrc_checked_before_version",
	 DROPS(drop_bad_crc, WRITE8(0, 0), .flip4 = {AT_UDP4 + 10, 0x10},
	       .flip6 = {AT_UDP6 + 10, 0x10})},
	{"validate__every_other_transport", .generate = every_other_transport},
	{"validate__every_other_version", .generate = every_other_version},
	{"validate__version_checked_before_qp",
	 DROPS(drop_bad_version, WRITE8(0, 0, .version = 1, .dest_qp = 1))},
	{"validate__reserved_bits_set",
	 STEPS({WRITE8(0, 0, .sets_reserved = true), PLACED, ACK(0, 0)})},
	{"validate__wrong_source_qp",
	 DROPS(drop_bad_source_qp, WRITE8(0, 0, .source_qp = PEER_QP ^ 0x80000000))},
	{"validate__source_qp_checked_before_flow",
	 DROPS(drop_bad_source_qp, WRITE8(0, 0, .source_qp = 1, .flow = RX_FLOWS))},
	{"validate__every_flow", .generate = every_flow},
	{"validate__flow_past_the_last",
	 DROPS(drop_bad_flow, WRITE8(7, 9, .flow = RX_FLOWS, .tag = 1), BAD_FLOW)},
	{"validate__flow_that_aliases_flow_zero",
	 DROPS(drop_bad_flow, WRITE8(0, 0, .flow = 0x800), BAD_FLOW)},
	{"validate__ack_on_unknown_flow_is_not_answered",
	 DROPS(drop_bad_flow, IN(OP_ACK, .flow = TX_FLOWS))},
	{"validate__unknown_qp",
	 DROPS(drop_unknown_qp,
	       WRITE8(100, 3, .dest_qp = 77, .source_qp = 88, .flow = 900, .tag = 9), HRNR)},
	{"validate__unknown_qp_in_the_slot_of_ours",
	 DROPS(drop_unknown_qp, WRITE8(0, 0, .dest_qp = OUR_QP ^ 0x10000), HRNR)},
	{"validate__unready_qp", STEPS({.before = qp_not_ready, WRITE8(0, 0), NOT_READY},
				       {.before = qp_ready, WRITE8(0, 0), PLACED, ACK(0, 0)})},
	{"validate__unready_qp_holds_every_kind_of_data",
	 STEPS({.before = qp_not_ready, POST(1, .length = 8), SEND8(0, 0, 0), NOT_READY},
	       {IN(OP_READ, .length = 8), NOT_READY},
	       {ASK_READ(0, 8), IN(OP_READ_RESPONSE, .bytes = 8), NOT_READY},
	       {WRITE8(0, 0, .source_qp = 1, .flow = RX_FLOWS), NOT_READY})},
	{"validate__freed_qp_owes_nothing",
	 STEPS({.before = qp_freed, WRITE8(0, 0), HRNR, .counts.drop_unknown_qp = 1})},
	{"validate__ack_or_nak_for_unknown_qp_is_not_answered",
	 STEPS({IN(OP_ACK, .dest_qp = 77), .counts.drop_unknown_qp = 1},
	       {IN(OP_ACK, .dest_qp = 77, .ack.status = STATUS_HRNR), .counts.drop_unknown_qp = 1},
	       {.before = qp_not_ready,
		IN(OP_ACK, .ack.status = STATUS_ACCESS),
		.counts.drop_unknown_qp = 1,
		.owes_cancel = true})},
	{"rnr_cancel__is_for_the_sender", STEPS({IN(OP_RNR_CANCEL), .fate = FOR_SENDER})},
	{"rnr_cancel__from_the_wrong_qp",
	 DROPS(drop_bad_source_qp, IN(OP_RNR_CANCEL, .source_qp = 1))},
	/* §8.7: it need not name a connection. */
	{"control__is_for_the_daemon",
	 STEPS({IN(OP_CONTROL, .bytes = 8), .fate = FOR_DAEMON},
	       {IN(OP_CONTROL, .bytes = 8192, .dest_qp = 1, .source_qp = 2, .flow = 999),
		.fate = FOR_DAEMON},
	       {.before = qp_not_ready, IN(OP_CONTROL, .bytes = 8), .fate = FOR_DAEMON})},
	{"control__is_validated_first",
	 DROPS(drop_bad_version, IN(OP_CONTROL, .bytes = 8, .version = 1))},
	/* §5.4: dropped unacknowledged, so the FSN is still free. */
	{"validate__read_response_to_nothing",
	 DROPS(drop_unexpected, IN(OP_READ_RESPONSE, .bytes = 8), POST(1, .length = 8))},
	{"validate__atomic_response_to_nothing", DROPS(drop_unexpected, IN(OP_ATOMIC_RESPONSE))},
	{"reply__configured_class_and_backoff",
	 STEPS({.before = other_class_and_backoff, WRITE8(0, 0), PLACED, ACK(0, 0)},
	       {WRITE8(0, 0, .dest_qp = 1), NAK(0x2f), .counts.drop_unknown_qp = 1},
	       {SEND8(1, 1, 0), STARVED, ANSWER(REPORT(0x4e, 0, 1, 0), .refused = {1})})},
	{"reply__longer_than_the_frame", STEPS({IN(OP_SEND_LAST), STARVED, BRNR(-1, 0, -1, 0, 1)})},
	{"reply__as_long_as_the_frame", STEPS({IN(OP_SEND_LAST), POST(1), PLACED, ACK(0, 0),
					       COMPLETES({.opcode = OP_SEND_LAST})})},
	{"reply__to_a_multi_buffer_frame", .setup.mtu = 4096,
	 STEPS({IN(OP_SEND, .bytes = 4096), STARVED, BRNR(-1, 0, -1, 0, 1)})},
};

TABLE(validate_rows, rows);
