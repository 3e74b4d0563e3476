#include "frames.h"

#define TWO_SENDS "> send timestamp=10; > send fsn=1 msn=1 timestamp=20;"
#define THIRD_SEND "> send fsn=2 msn=2 timestamp=30;"
#define REFUSAL "< ack status=0x41 vector=32 rnr_vector=32 "
#define ECHO "> control id=1 control_timestamp=5 payload=4;"
#define ATOMICS \
	"> fetch_add operand=2; > fetch_add fsn=1 msn=1 operand=3; < atomic_response original=7;"

/* The script breaks the rule when its %u is `bad`, and no rule when that is `good`. */
static const struct breach {
	enum rule rule;
	uint32_t frame;
	const char *script;
	uint32_t bad, good;
	uint64_t also; /* a bit for each other rule that it cannot help breaking */
} breaches[] = {
	{RULE_RESERVED_ZERO, 1, "> send base_reserved=%u", 1, 0, 0},
	{RULE_RESERVED_ZERO, 1, "> send data_reserved=%u", 1, 0, 0},
	{RULE_RESERVED_ZERO, 1, "< ack rate_reserved=%u", 1, 0, 0},
	{RULE_RESERVED_ZERO, 1, "< ack status=%u", 0x64, 0x63, 0},
	{RULE_RESERVED_ZERO, 1, "> control echo_reserved=%u", 1, 0, 0},
	{RULE_LENGTH_ALIGNED, 1, "> send payload=%u", 5, 4, 0},
	{RULE_VERSION_ZERO, 1, "> send version=%u", 1, 0, 0},
	{RULE_QP_SWAPPED, 2, "> send timestamp=9; < ack dest_qp=3 source_qp=4 echo=%u", 9, 8, 0},
	{RULE_QP_SWAPPED, 2,
	 ECHO "< control type=1 dest_qp=3 source_qp=4 control_timestamp=5 id=%u", 1, 2, 0},
	{RULE_SEND_LAST_FINAL, 2, "> send_last posn=1; > send fsn=1 payload=1024 posn=%u", 2, 0, 0},
	{RULE_SEND_LAST_FINAL, 2, "> send posn=1 payload=1024; > send_invalidate fsn=1 posn=%u", 0,
	 2, 0},
	{RULE_UNA_ORDER, 1, "> send fsn=65535 una=%u", 0, 65535, 0},
	{RULE_DATA_TAG, 2, "> send; > send r=1 timestamp=1 tag=%u", 1, 0, 0},
	{RULE_TIMEOUT_FLAGS, 1, "> send t=1 r=%u", 0, 1, 0},
	{RULE_TIMEOUT_FLAGS, 2, "> send; > send r=1 t=1 timestamp=1 posn=%u", 1, 0, 0},
	{RULE_TIMEOUT_FLAGS, 2, "> send; > send r=1 t=1 timestamp=1 msn=%u", 1, 0, 0},
	{RULE_TIMEOUT_FLAGS, 4,
	 TWO_SENDS "< ack status=1 cumulative=65535 max=1 vector=4 bit=1 cdmsn=65535 echo=20; > "
		   "send timestamp=30 r=%u",
	 0, 1, 0},
	{RULE_PAD_COUNT, 1, "> send padding=4 pad=%u", 5, 4, 0},
	{RULE_PAD_COUNT, 1, "> write length=5 payload=5 padding=3 pad=%u", 2, 3, 0},
	{RULE_RESPONSE_MSN, 3,
	 "> write length=4 payload=4; > read fsn=1 msn=1; < read_response msn=%u", 0, 1, 0},
	{RULE_RESPONSE_MSN, 3, "> read; > fetch_add fsn=1 msn=1; < atomic_response msn=%u", 0, 1,
	 0},
	{RULE_WRITE_PAYLOAD, 1, "> write length=4 payload=%u", 0, 4, 0},
	{RULE_DESIRED_RATE, 1, "> send rate=%u", 101, 100, 0},
	{RULE_RETRANSMIT_TIMESTAMP, 2, "> send timestamp=0xffffffff; > send r=1 timestamp=%u",
	 0xffffffff, 3, 0},
	{RULE_RETH_IDENTICAL, 2,
	 "> write length=2048 payload=1024; > write fsn=1 posn=1 length=2048 payload=1024 "
	 "address=%u",
	 1024, 0, 0},
	{RULE_RETH_WHOLE_LENGTH, 1, "> write posn=1 payload=1024 length=%u", 1024, 2048, 0},
	{RULE_RETH_OVERRUN, 1, "> write posn=1 length=1028 payload=%u", 8, 4, 0},
	{RULE_RETH_OVERRUN, 2, "> read length=8; < read_response payload=%u", 12, 8, 0},
	{RULE_RETH_EXACT_END, 1, "> write length=12 payload=%u", 8, 12, 0},
	{RULE_RETH_EXACT_END, 2,
	 "> write length=2056 payload=1024; > write fsn=1 posn=2 length=2056 payload=%u", 4, 8, 0},
	{RULE_RETH_EXACT_END, 2,
	 "> write length=520 payload=256; > write fsn=1 posn=2 length=520 payload=%u", 4, 8, 0},
	{RULE_RETH_OVERRUN, 2,
	 "> write length=520 payload=512; > write fsn=1 posn=1 length=520 payload=%u", 12, 8, 0},
	{RULE_WRITE_IMMEDIATE_OPCODES, 1, "> write length=4 payload=4 opcode=%u", 0xc7, 0xc2, 0},
	{RULE_WRITE_IMMEDIATE_OPCODES, 2,
	 "> write_immediate_last posn=1 length=1028 payload=4; > write fsn=1 length=1028 "
	 "payload=1024 opcode=%u",
	 0xc6, 0xc7, 0},
	{RULE_IMMEDIATE_LAST, 1, "> write length=1028 payload=1024 opcode=%u", 0xc2, 0xc7, 0},
	{RULE_IMMEDIATE_LAST, 2, "> send_immediate posn=1; > send fsn=1 payload=1024 posn=%u", 2, 0,
	 0},
	{RULE_IMMEDIATE_POSITION, 1, "> read_immediate lacking=%u", 4, 0, 0},
	{RULE_ATOMIC_SINGLE, 1, "> compare_swap posn=%u", 1, 0, 0},
	{RULE_FETCH_ADD_ADDEND, 1, "> fetch_add compare=%u", 1, 0, 1ull << RULE_FETCH_ADD_COMPARE},
	{RULE_FETCH_ADD_COMPARE, 1, "> fetch_add operand=1 compare=%u", 1, 0, 0},
	{RULE_ATOMIC_ORIGINAL, 4, ATOMICS "< atomic_response r=1 timestamp=1 original=%u", 9, 7, 0},
	{RULE_ACK_FLOW, 3,
	 "> send timestamp=10; > send flow=1 fsn=1 msn=1 timestamp=20; < ack cumulative=1 max=1 "
	 "echo=20 flow=%u; > send fsn=1 msn=2 timestamp=30",
	 0, 1, 0},
	{RULE_ACK_TAG, 3,
	 "> send timestamp=10; > send fsn=1 tag=1 msn=50 timestamp=20; < ack cumulative=1 max=1 "
	 "echo=20 cdmsn=50 tag=%u; > send fsn=2 msn=1 timestamp=30",
	 0, 1, 0},
	{RULE_CUMULATIVE_ORDER, 5,
	 TWO_SENDS "< ack cumulative=1 max=1 echo=20;" THIRD_SEND
		   "< ack max=2 echo=30 cumulative=%u",
	 0, 1, 0},
	{RULE_MAX_FSN, 1, "< ack cumulative=0 max=%u", 65535, 0, 0},
	{RULE_NAK_PACKET, 3, TWO_SENDS "< ack status=0x62 max=1 cdmsn=1 echo=20 cumulative=%u", 0,
	 1, 0},
	{RULE_NAK_PACKET, 2, "> send tag=2; < ack status=0x20 tag=%u", 0, 2, 0},
	{RULE_RNR_BACKOFF, 1, "< ack status=%u", 0x30, 0x2f, 0},
	{RULE_CDMSN_CUMULATIVE, 5,
	 TWO_SENDS "< ack cumulative=1 max=1 cdmsn=1 echo=20;" THIRD_SEND
		   "< ack cumulative=2 max=2 echo=30 cdmsn=%u",
	 0, 1, 0},
	{RULE_CDMSN_CUMULATIVE, 3,
	 TWO_SENDS "< ack cumulative=1 max=1 echo=20 cdmsn=%u; > send fsn=2 msn=2 timestamp=30", 2,
	 1, 0},
	{RULE_NAK_MSN, 2, "> send msn=7; < ack status=0x61 cdmsn=%u", 6, 7, 0},
	{RULE_ACK_RATE, 1, "< ack rate=%u", 25000, 25, 0},
	{RULE_NAK_FLOW_COUNT, 1, "< ack status=0x60 flow=8 rate=%u", 9, 8, 0},
	{RULE_NAK_RATE, 1, "< ack status=0x62 rate=%u", 1, 0, 0},
	{RULE_ECHO_TIMESTAMP, 2, "> send timestamp=10; < ack echo=%u", 0, 10, 0},
	{RULE_ECHO_TIMESTAMP, 2, "> send fsn=9 timestamp=10; < ack cumulative=9 max=9 echo=%u",
	 2000000000, 11, 0},
	{RULE_HRNR_NO_VECTOR, 1, "< ack status=0x21 vector=%u", 32, 0, 0},
	{RULE_SACK_VECTOR, 1, "< ack status=1 max=2 bit=1 vector=%u", 0, 4, 0},
	{RULE_BRNR_VECTOR, 1, "< ack status=0x41 vector=%u", 4, 32, 0},
	{RULE_VECTORS_DISJOINT, 1, REFUSAL "max=2 bit=1 rnr_bit=%u", 1, 0, 0},
	{RULE_VECTOR_BIT_ORDER, 1, "< ack status=1 max=2 vector=32 bit=%u", 25, 1, 0},
	{RULE_CANCEL_CSN, 1,
	 "< rnr_cancel posted_csn=%u; > send csn=4;" REFUSAL
	 "cumulative=65535 cdmsn=65535 rnr_bit=0",
	 5, 3, 0},
	{RULE_CANCEL_HRNR, 2,
	 "< ack status=0x21; < rnr_cancel posted_csn=%u; > send csn=4;" REFUSAL
	 "cumulative=65535 cdmsn=65535 rnr_bit=0",
	 5, 3, 0},
	{RULE_CANCEL_FLOWS, 2, "< ack flow=3; < rnr_cancel flows=%u", 3, 4, 0},
	{RULE_CANCEL_RATE, 1, "< rnr_cancel rate=%u", 101, 100, 0},
	{RULE_CONTROL_ID, 2, ECHO "< control type=1 control_timestamp=5 payload=4 id=%u", 2, 1, 0},
	{RULE_ECHO_REPEATS, 2, ECHO "< control type=1 id=1 payload=4 control_timestamp=%u", 6, 5,
	 0},
	{RULE_ECHO_REPEATS, 2,
	 ECHO "< control type=1 id=1 payload=4 control_timestamp=5 echo_tag=%u", 1, 0, 0},
	{RULE_ECHO_REQUEST_STATE, 1, "> control error_state=%u", 1, 0, 0},
	{RULE_ECHO_RESPONSE_STATE, 1, "< control type=1 error_state=%u", 2, 6, 0},
	{RULE_ECHO_PAYLOAD, 2, ECHO "< control type=1 id=1 control_timestamp=5 payload=%u", 8, 4,
	 0},
	{RULE_ECHO_FLOWS, 2, "> send flow=3; > control flows=%u", 3, 4, 0},
	{RULE_HOP_LIMIT, 2, "> send ipv6=1; > send ipv6=1 fsn=1 hops=192 r=%u", 0, 1, 0},
	{RULE_UDP_CHECKSUM, 1, "> send checksum=%u", CODEC_CHECKSUM_WRONG, CODEC_CHECKSUM_RIGHT, 0},
	{RULE_UDP_CHECKSUM, 1, "> send ipv6=1 checksum=%u", CODEC_CHECKSUM_WRONG,
	 CODEC_CHECKSUM_RIGHT, 0},
	{RULE_MCRC, 1, "> send crc_error=%u", 1, 0, 0},
	{RULE_WELL_FORMED, 1, "> send opcode=%u", 0xc5, 0xc4, 0},
	{RULE_WELL_FORMED, 1, "< ack lacking=%u", 4, 0, 0},
};

static void play_with(struct checker *checker, const char *script, uint32_t value)
{
	const char *hole = strstr(script, "%u");
	char text[1024];

	snprintf(text, sizeof(text), "%.*s%u%s", (int)(hole - script), script, value, hole + 2);
	start(checker);
	play(checker, text);
}

static uint64_t broken_rules(const struct checker *checker)
{
	uint64_t broken = 0;

	for (size_t i = 0; i < checker->failure_count; i++)
		broken |= 1ull << checker->failures[i].rule;
	return broken;
}

static void assert_breaks(const struct breach *breach)
{
	struct checker checker;

	play_with(&checker, breach->script, breach->good);
	assert_clean(&checker, breach->script);
	checker_free(&checker);
	play_with(&checker, breach->script, breach->bad);
	if (broken_rules(&checker) != (1ull << breach->rule | breach->also))
		fail_msg("'%s' should break %s alone, and gave '%s'", breach->script,
			 capture_rules[breach->rule].id, checker.failures[0].message);
	assert_int_equal(checker.failures[0].frame, breach->frame);
	checker_free(&checker);
}

static uint64_t rules_broken_by_marks(uint32_t count_in_last)
{
	struct checker checker;
	char script[200];

	start(&checker);
	for (uint32_t i = 0; i < 32; i++) {
		snprintf(script, sizeof(script),
			 "> send ecn=3 fsn=%u msn=%u timestamp=%u; < ack cumulative=%u max=%u "
			 "echo=%u ce=%u",
			 i, i, i, i, i, i, i == 31 ? count_in_last : 0);
		play(&checker, script);
	}

	uint64_t broken = broken_rules(&checker);

	checker_free(&checker);
	return broken;
}

static void rules__each_has_packets_that_break_it(void **state UNUSED)
{
	uint64_t shown = rules_broken_by_marks(0);

	assert_int_equal(shown, 1ull << RULE_ACK_CE);
	assert_int_equal(rules_broken_by_marks(1), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(breaches); i++) {
		assert_breaks(&breaches[i]);
		shown |= 1ull << breaches[i].rule;
	}
	for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
		if (!(shown >> rule & 1) && !capture_rules[rule].why_invisible)
			fail_msg("nothing breaks %s", capture_rules[rule].id);
	}
}

static void atomics__follow_each_other_only_if_nothing_else_writes(void **state UNUSED)
{
	for (uint32_t exclusive = 0; exclusive < 2; exclusive++) {
		struct checker checker;

		start(&checker);
		checker.options.exclusive_atomics = exclusive;
		play(&checker, ATOMICS "< atomic_response fsn=1 msn=1 original=12");
		assert_int_equal(broken_rules(&checker),
				 (uint64_t)exclusive << RULE_ATOMIC_ORIGINAL);
		checker_free(&checker);
	}
}

static void rules__what_only_looks_wrong_is_no_violation(void **state UNUSED)
{
	static const char *const scripts[] = {
		/* Acknowledgments that changed places, and one for data that the capture lacks. */
		TWO_SENDS "< ack cumulative=1 max=1 cdmsn=1 echo=20; < ack echo=10",
		TWO_SENDS
		"< ack cumulative=2 max=2 cdmsn=2 echo=30; > send fsn=3 msn=3 timestamp=40",
		/* A late packet, behind an acknowledgment of later ones that the capture lacks. */
		TWO_SENDS
		"< ack cumulative=3 max=3 cdmsn=3 echo=20; > send fsn=2 msn=2 timestamp=30",
		/* Data reordered, lost or marked after the capture point. */
		TWO_SENDS "< ack cumulative=1 max=1 cdmsn=1 echo=10 ce=2",
		/* A retransmission that overtook the original, and copies of both. */
		"> send r=1 timestamp=9; > send timestamp=1; > send timestamp=1; > send r=1 "
		"timestamp=9",
		"> send; < ack status=0x21; > send t=1 timestamp=1; > send timestamp=2",
		"> send fsn=5 una=3 msn=2; < ack status=0x21 cumulative=2 max=5 cdmsn=2",
		/* The same QP numbers again, with another MTU. */
		"> write length=4096 payload=1024; > write length=8192 payload=2048 rkey=1 "
		"timestamp=9",
		"> write length=4 payload=4; > write flow=1 length=8 payload=8 timestamp=9",
		"> send fsn=9 una=9; < ack cumulative=9 max=9; > send fsn=1 timestamp=5; < ack "
		"echo=5",
		/* A small MTU, which the last packet does not show. */
		"> write fsn=2 posn=2 length=520 payload=8; > write length=520 payload=256",
		"> read length=1024; < read_response posn=1 payload=512",
		/* Padding that the pad field does not disclose, and a host whose hop limit is high.
		 */
		"> write length=5 payload=8",
		"> send ipv6=1 hops=255; > send ipv6=1 hops=255 fsn=1",
		ECHO "> control id=1 control_timestamp=6; < control type=1 id=1 "
		     "control_timestamp=5 payload=4",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(scripts); i++) {
		struct checker checker;

		start(&checker);
		play(&checker, scripts[i]);
		assert_clean(&checker, scripts[i]);
		checker_free(&checker);
	}
}

static void totals__count_each_byte_once(void **state UNUSED)
{
	struct checker checker;

	start(&checker);
	play(&checker,
	     "> send payload=100; > send payload=100 ecn=3; > send payload=100 r=1 t=1 timestamp=1;"
	     "> send flow=7 msn=1 payload=8;" REFUSAL "flow=7 cumulative=65535 rnr_bit=0 ce=1;"
	     "> send flow=7 fsn=1 una=1 msn=1 payload=8 timestamp=2");

	const struct totals *totals = &checker.connections.first->directions[0].totals;

	assert_clean(&checker, "totals");
	assert_int_equal(totals->bytes, 108);
	assert_true(totals->packets == 4 && totals->duplicates == 1 && totals->flows[0] == 0x81);
	assert_true(totals->retransmissions == 1 && totals->timeouts == 1 && totals->rnrs == 1);
	assert_true(totals->marks == 1 && totals->marks_reported == 1);
	checker_free(&checker);
}

static void totals__count_once_what_two_interfaces_saw(void **state UNUSED)
{
	struct checker checker;

	start(&checker);
	for (int interface = 0; interface < 2; interface++)
		play(&checker,
		     "> send payload=8; > send payload=8 r=1 timestamp=1 ecn=3;"
		     "> send payload=8 r=1 t=1 timestamp=2; < ack echo=1 ce=1; < ack echo=2;"
		     "> send fsn=1 msn=1 timestamp=3; < ack status=0x21 cumulative=1 max=1 cdmsn=1 "
		     "echo=3;"
		     "> send fsn=1 msn=1 timestamp=4; < ack status=0x62 cumulative=1 max=1 cdmsn=1 "
		     "echo=4");

	const struct totals *totals = &checker.connections.first->directions[0].totals;

	assert_clean(&checker, "two interfaces");
	assert_true(totals->packets == 5 && totals->duplicates == 5 && totals->bytes == 8);
	assert_true(totals->retransmissions == 2 && totals->timeouts == 1 && totals->marks == 1);
	assert_true(totals->acks == 4 && totals->marks_reported == 1);
	assert_true(totals->rnrs == 1 && totals->naks == 1);
	checker_free(&checker);
}

static void totals__know_a_copy_after_a_long_batch(void **state UNUSED)
{
	const uint32_t batch = 20000;
	struct checker checker;
	char script[200];

	start(&checker);
	for (uint32_t i = 0; i < 4 * batch; i++) {
		uint32_t fsn = i / (2 * batch) * batch + i % batch;

		snprintf(script, sizeof(script),
			 "> send fsn=%u una=%u msn=%u timestamp=%u payload=4; < ack cumulative=%u "
			 "max=%u cdmsn=%u echo=%u",
			 fsn, fsn, fsn, fsn, fsn, fsn, fsn, fsn);
		play(&checker, script);
	}

	const struct totals *totals = &checker.connections.first->directions[0].totals;

	assert_clean(&checker, "batches");
	assert_int_equal(totals->packets, 2 * batch);
	assert_int_equal(totals->acks, 2 * batch);
	assert_int_equal(totals->bytes, 8 * batch);
	checker_free(&checker);
}

static void history__stays_bounded_while_sequence_numbers_wrap(void **state UNUSED)
{
	struct checker checker;
	char script[200];

	start(&checker);
	for (uint32_t i = 0; i < 70000; i++) {
		uint32_t low = i & 0xffff, stamp = 0xffff0000 + i;

		snprintf(script, sizeof(script),
			 "> write fsn=%u una=%u msn=%u rkey=%u timestamp=%u length=4 payload=4;"
			 "< ack cumulative=%u max=%u cdmsn=%u echo=%u",
			 low, low, low, i, stamp, low, low, low, stamp);
		play(&checker, script);
	}

	const struct direction *direction = checker.connections.first->directions;

	assert_clean(&checker, "wraps");
	assert_int_equal(direction->totals.bytes, 4 * 70000);
	assert_int_equal(checker.verdicts[RULE_CUMULATIVE_ORDER].held, 70000 - 1);
	assert_in_range(direction->history.packets.count, 1, 16384);
	checker_free(&checker);
}

static void cache__grows_in_step_with_its_entries(void **state UNUSED)
{
	struct cache cache = {0};
	uint64_t seed = 1;

	for (uint32_t i = 0; i < 200; i++)
		cache_add(&cache, sizeof(uint64_t), random_next(&seed) >> 1);
	assert_in_range(cache.count, 200, 2048);
	seed = 1;
	for (uint32_t i = 0; i < 200; i++)
		assert_non_null(cache_find(&cache, sizeof(uint64_t), random_next(&seed) >> 1));
	cache_clear(&cache);
}

static void cdmsn__is_not_ordered_by_frames_that_are_out_of_time(void **state UNUSED)
{
	uint8_t frame[FRAME_BYTES];
	uint32_t length = build_frame("> send flow=1 fsn=1 msn=2 timestamp=30", frame);
	struct checker checker;

	start(&checker);
	play(&checker,
	     "> send flow=1 timestamp=10; > send msn=1 timestamp=20; < ack cdmsn=1 echo=20");
	checker_take_frame(&checker, DLT_EN10MB, MICROSECOND, frame, length, length);
	play(&checker, "< ack flow=1 cumulative=1 max=1 cdmsn=0 echo=30");
	assert_clean(&checker, "two interfaces");
	checker_free(&checker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(rules__each_has_packets_that_break_it),
		TEST(atomics__follow_each_other_only_if_nothing_else_writes),
		TEST(rules__what_only_looks_wrong_is_no_violation),
		TEST(cache__grows_in_step_with_its_entries),
		TEST(cdmsn__is_not_ordered_by_frames_that_are_out_of_time),
		TEST(totals__count_each_byte_once),
		TEST(totals__count_once_what_two_interfaces_saw),
		TEST(totals__know_a_copy_after_a_long_batch),
		TEST(history__stays_bounded_while_sequence_numbers_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
