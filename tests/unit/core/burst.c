/* What the sender puts on the wire when nothing goes wrong. */
#include "../support/rig.h"

static const struct mrc_packet *packet_at(const struct rig *rig, uint32_t index)
{
	return &rig->sent[index].packet;
}

/* Bit i is set if packet i asked for an acknowledgment. */
static uint64_t ack_requests(const struct rig *rig)
{
	uint64_t mask = 0;

	for (uint32_t i = 0; i < rig->sent_count; i++)
		mask |= rig_sent(rig, i)->flags & FLAG_A ? mrc_bit(i) : 0;
	return mask;
}

static void sender_next_burst__fills_every_packet_but_the_last(void **state)
{
	static const struct {
		uint32_t length, packets, last, pad;
	} cases[] = {
		{0, 1, 0, 0},	    {1, 1, 1, 3},    {2, 1, 2, 2},    {2047, 1, 2047, 1},
		{2048, 1, 2048, 0}, {2049, 2, 1, 3}, {4100, 3, 4, 0}, {6144, 3, 2048, 0},
	};
	struct rig *rig = *state;

	rig->terms.mtu = 2048;
	rig_connect(rig);
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		uint32_t first = rig->sent_count;

		rig_post(rig, MROCE_OP_SEND, cases[i].length);
		assert_int_equal(rig_service(rig), cases[i].packets);
		for (uint32_t posn = 0; posn < cases[i].packets; posn++) {
			const struct mrc_packet *packet = packet_at(rig, first + posn);
			bool is_last = posn + 1 == cases[i].packets;

			assert_int_equal(packet->data.posn, posn);
			assert_int_equal(packet->payload_length, is_last ? cases[i].last : 2048);
			assert_int_equal(packet->data.pad, is_last ? cases[i].pad : 0);
		}
		rig_finish(rig);
	}
}

/* Table 8.1. A frame is 62 bytes of framing, the headers, the payload and the mCRC. */
static void sender_next_burst__opcodes_and_headers(void **state)
{
	static const struct {
		uint8_t opcode;
		uint32_t header_bytes;
	} expected[] = {
		{0xc0, 32}, {0xc4, 32}, {0xc0, 32}, {0xc1, 36},
		{0xc6, 48}, {0xc6, 48}, {0xc7, 48}, {0xc2, 52},
	};
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_SEND, 2 * RIG_MTU);
	rig_post(rig, MROCE_OP_SEND_IMMEDIATE, 2 * RIG_MTU);
	rig_post(rig, MROCE_OP_WRITE, 2 * RIG_MTU);
	rig_post(rig, MROCE_OP_WRITE_IMMEDIATE, 2 * RIG_MTU);
	assert_int_equal(rig_service(rig), ARRAY_LENGTH(expected));
	for (uint32_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		assert_int_equal(packet_at(rig, i)->opcode, expected[i].opcode);
		assert_int_equal(rig->sent[i].frame_length,
				 62 + expected[i].header_bytes + RIG_MTU + 4);
		assert_int_equal(packet_at(rig, i)->dest_qp, RIG_RESPONDER_QP);
		assert_int_equal(packet_at(rig, i)->source_qp, RIG_REQUESTER_QP);
		assert_int_equal(rig_sent(rig, i)->fsn, i);
		assert_int_equal(rig_sent(rig, i)->timestamp, (uint32_t)rig->now);
	}
	rig_finish(rig);
}

static void sender_next_burst__empty_messages_are_one_last_packet(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_SEND_IMMEDIATE, 0);
	rig_post(rig, MROCE_OP_WRITE_IMMEDIATE, 0);
	assert_int_equal(rig_service(rig), 2);
	assert_int_equal(packet_at(rig, 0)->opcode, 0xc1);
	assert_int_equal(packet_at(rig, 1)->opcode, 0xc2);
	rig_finish(rig);
}

static void sender_next_burst__every_reth_describes_the_whole_message(void **state)
{
	struct rig *rig = rig_connect(*state);
	uint32_t id = rig_post(rig, MROCE_OP_WRITE, 2500);
	uint64_t address = HOST_REGION_ADDRESS + HOST_AREA_BYTES + rig->jobs.list[id].offset;

	assert_int_equal(rig_service(rig), 3);
	for (uint32_t i = 0; i < 3; i++) {
		assert_int_equal(rig_sent(rig, i)->address, address);
		assert_int_equal(rig_sent(rig, i)->rkey, HOST_KEY);
		assert_int_equal(rig_sent(rig, i)->length, 2500);
	}
}

static void sender_next_burst__only_messages_that_take_a_receive_take_a_csn(void **state)
{
	struct rig *rig = *state;

	rig->terms.first_msn = 100;
	rig->terms.first_csn = 7000;
	rig_connect(rig);
	rig_post(rig, MROCE_OP_SEND, 1);
	rig_post(rig, MROCE_OP_WRITE, 1);
	rig_post(rig, MROCE_OP_WRITE_IMMEDIATE, 1);
	rig_post(rig, MROCE_OP_SEND_IMMEDIATE, 1);
	rig_finish(rig);
	for (uint32_t i = 0; i < 4; i++)
		assert_int_equal(rig_sent(rig, i)->msn, 100 + i);
	assert_int_equal(rig_sent(rig, 0)->csn, 7000);
	assert_int_equal(rig_sent(rig, 2)->csn, 7001);
	assert_int_equal(rig_sent(rig, 3)->csn, 7002);
}

/* §4.2.1, here and in the next three. */
static void sender_next_burst__a_bit_ends_each_burst_and_the_data(void **state)
{
	struct rig *rig = *state;

	rig->settings.burst = 4;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 10 * RIG_MTU);
	assert_int_equal(rig_service(rig), 10);
	assert_int_equal(ack_requests(rig), 1 << 3 | 1 << 7 | 1 << 9);
}

static void sender_next_burst__a_bit_ends_the_window(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = 6;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 10 * RIG_MTU);
	assert_int_equal(rig_service(rig), 6);
	assert_int_equal(ack_requests(rig), 1 << 5);
}

static void sender_next_burst__a_bit_on_a_short_packet(void **state)
{
	struct rig *rig = rig_connect(*state);

	rig_post(rig, MROCE_OP_WRITE, 2 * RIG_MTU - 1);
	rig_post(rig, MROCE_OP_WRITE, 3 * RIG_MTU);
	assert_int_equal(rig_service(rig), 5);
	assert_int_equal(ack_requests(rig), 1 << 1 | 1 << 4);
}

static void sender_next_burst__a_bit_on_everything_in_a_window_below_four(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = 3;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 10 * RIG_MTU);
	assert_int_equal(rig_service(rig), 3);
	assert_int_equal(ack_requests(rig), 7);
}

/* §7.1, §7.2. The counter of source ports wraps within 49152 to 65535. */
static void sender_next_burst__rotates_over_flows_with_their_own_ports_and_fsns(void **state)
{
	static const uint16_t ports[] = {65534, 65535, 49152, 49153};
	struct rig *rig = *state;

	rig->settings.tx_flows = 4;
	rig->settings.burst = 2;
	rig->settings.fast_start_burst = 4;
	rig->terms.entropy = 16382;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 40 * RIG_MTU);
	assert_int_equal(rig_service(rig), 16);
	for (uint32_t i = 0; i < 16; i++) {
		assert_int_equal(packet_at(rig, i)->flow, i / 2 % 4);
		assert_int_equal(rig->sent[i].envelope.source_port, ports[i / 2 % 4]);
		assert_int_equal(rig_sent(rig, i)->fsn, i / 8 * 2 + i % 2);
		assert_int_equal(rig_sent(rig, i)->posn, i);
	}
	rig_finish(rig);
	assert_int_equal(rig->sent_count, 40);
}

static void sender_next_burst__passes_over_a_full_flow(void **state)
{
	struct rig *rig = *state;

	rig->settings.tx_flows = 3;
	rig->settings.fast_start_burst = rig->settings.max_flow_window = 1;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 10 * RIG_MTU);
	assert_int_equal(rig_service(rig), 3);
	assert_int_equal(rig_deliver(rig, 2, 0), 1);
	assert_int_equal(packet_at(rig, 3)->flow, 2);
}

/* Figure 4.11 */
static void sender_next_burst__una_follows_the_acknowledgments(void **state)
{
	struct rig *rig = *state;

	rig->settings.fast_start_burst = rig->settings.max_flow_window = 2;
	rig_post(rig_connect(rig), MROCE_OP_WRITE, 6 * RIG_MTU);
	assert_int_equal(rig_service(rig), 2);
	assert_int_equal(rig_sent(rig, 1)->una, 0);
	for (uint16_t fsn = 0; fsn < 4; fsn++) {
		assert_int_equal(rig_deliver(rig, 0, fsn), 1);
		assert_int_equal(rig_sent(rig, fsn + 2u)->una, fsn + 1);
	}
}

static void sender_next_burst__nothing_before_the_start(void **state)
{
	struct rig *rig = *state;

	rig->terms.holds_responder = true;
	assert_int_equal(rig_connect_host(rig_connect(rig), &rig->responder), 0);
	jobs_post(&rig->reverse_jobs, (struct job){.opcode = MROCE_OP_WRITE, .length = 1});
	rig_run_for(rig, SECOND);
	assert_int_equal(rig->response_count, 0);
	endpoint_start(&rig->responder.endpoint);
	rig_settle(rig);
	jobs_expect_success(&rig->reverse_jobs, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(sender_next_burst__fills_every_packet_but_the_last),
		RIG_TEST(sender_next_burst__opcodes_and_headers),
		RIG_TEST(sender_next_burst__empty_messages_are_one_last_packet),
		RIG_TEST(sender_next_burst__every_reth_describes_the_whole_message),
		RIG_TEST(sender_next_burst__only_messages_that_take_a_receive_take_a_csn),
		RIG_TEST(sender_next_burst__a_bit_ends_each_burst_and_the_data),
		RIG_TEST(sender_next_burst__a_bit_ends_the_window),
		RIG_TEST(sender_next_burst__a_bit_on_a_short_packet),
		RIG_TEST(sender_next_burst__a_bit_on_everything_in_a_window_below_four),
		RIG_TEST(sender_next_burst__rotates_over_flows_with_their_own_ports_and_fsns),
		RIG_TEST(sender_next_burst__passes_over_a_full_flow),
		RIG_TEST(sender_next_burst__una_follows_the_acknowledgments),
		RIG_TEST(sender_next_burst__nothing_before_the_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
