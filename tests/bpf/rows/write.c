/* Write and Write with immediate (§8.3, §8.4). */
#include "rows.h"

#define LONG_WRITE (2 * MTU + 5)
/* The packets of a message of LONG_WRITE bytes. */
#define FULL(code, f, p, ...) \
	IN(code, .fsn = (f), .posn = (p), .at = 33, .length = LONG_WRITE, .bytes = MTU, __VA_ARGS__)
#define TAIL(code, f, ...)                                                                    \
	IN(code, .fsn = (f), .posn = 2, .at = 33, .length = LONG_WRITE, .bytes = 5, .pad = 3, \
	   __VA_ARGS__)
#define LONG_WRITE_COMPLETES \
	COMPLETES({OP_WRITE_IMMEDIATE_LAST, .length = LONG_WRITE, .immediate = IMMEDIATE})

static void every_padding(struct scene *scene)
{
	for (int32_t i = 0; i < 16; i++)
		PLAY(scene, WRITE8(i, i, .pad = (uint32_t)i), PLACED, ACK(i, i));
}

/* §5.2.5 */
static void undisclosed_padding(struct scene *scene)
{
	for (int32_t i = 0; i < 3; i++)
		PLAY(scene,
		     IN(OP_WRITE, .fsn = i, .msn = i, .at = 16 * i, .length = 7 - (uint32_t)i,
			.bytes = 8),
		     PLACED, .trimmed = 1 + (uint32_t)i, ACK(i, i));
}

static const struct row rows[] = {
	{"write__a_short_one_that_does_not_ask_shares_the_next_acknowledgment",
	 STEPS({WRITE8(0, 0, .quiet = true), PLACED, .counts.rx_messages = 1},
	       {WRITE8(1, 1), PLACED, ACK(1, 1)})},
	{"write__one_byte",
	 STEPS({IN(OP_WRITE, .length = 1, .bytes = 1, .pad = 3), PLACED, ACK(0, 0)})},
	{"write__not_padded", STEPS({IN(OP_WRITE, .length = 5, .bytes = 5), PLACED, ACK(0, 0)})},
	{"write__exactly_one_mtu",
	 STEPS({IN(OP_WRITE, .length = MTU, .bytes = MTU), PLACED, ACK(0, 0)})},
	{"write__last_byte_of_the_region",
	 STEPS({IN(OP_WRITE, .at = REGION_BYTES - 1, .length = 1, .bytes = 1, .pad = 3), PLACED,
		ACK(0, 0)})},
	{"write__every_padding", .generate = every_padding},
	{"write__undisclosed_padding", .generate = undisclosed_padding},
	{"write__undisclosed_padding_with_exact_sends", .setup.exact_sends = true,
	 .generate = undisclosed_padding},
	{"write__in_order",
	 STEPS({FULL(OP_WRITE, 0, 0, .quiet = true), PLACED},
	       {FULL(OP_WRITE, 1, 1), PLACED, ACK(1, -1)}, {TAIL(OP_WRITE, 2), PLACED, ACK(2, 0)})},
	{"write__backwards_on_one_flow", STEPS({TAIL(OP_WRITE, 2), PLACED, SACK(-1, 2, -1, 0x4)},
					       {FULL(OP_WRITE, 1, 1), PLACED, SACK(-1, 2, -1, 0x6)},
					       {FULL(OP_WRITE, 0, 0), PLACED, ACK(2, 0)})},
	{"write__sprayed_over_flows", STEPS({FULL(OP_WRITE, 0, 1, .flow = 7), PLACED, ACK(0, -1)},
					    {TAIL(OP_WRITE, 0, .flow = 2), PLACED, ACK(0, -1)},
					    {FULL(OP_WRITE, 0, 0, .flow = 4), PLACED, ACK(0, 0)})},
	{"write__takes_no_receive_and_ignores_its_csn",
	 STEPS({POST(1, .length = 8), WRITE8(0, 0, .csn = 999), PLACED, ACK(0, 0)},
	       {SEND8(1, 1, 0), PLACED, ACK(1, 1), COMPLETES(SENT8(0))})},
	{"write__last_packet_of_the_longest_message", .setup.mtu = 4096,
	 STEPS({IN(OP_WRITE, .key = HUGE_KEY, .at = HUGE_AT, .length = HUGE_BYTES, .posn = 65535,
		   .bytes = 4096),
		PLACED, ACK(0, -1)})},
	{"write_immediate__one_packet",
	 STEPS({POST(1, .length = 64),
		IN(OP_WRITE_IMMEDIATE_LAST, .length = 8, .bytes = 8, .immediate = IMMEDIATE),
		PLACED, ACK(0, 0),
		COMPLETES({OP_WRITE_IMMEDIATE_LAST, .length = 8, .immediate = IMMEDIATE})})},
	{"write_immediate__zero_length_needs_no_key",
	 STEPS({POST(1), IN(OP_WRITE_IMMEDIATE_LAST, .key = ZERO_KEY, .immediate = 1), PLACED,
		ACK(0, 0), COMPLETES({OP_WRITE_IMMEDIATE_LAST, .immediate = 1})})},
	{"write_immediate__in_order",
	 STEPS({POST(1), FULL(OP_WRITE_IMMEDIATE, 0, 0), PLACED, ACK(0, -1)},
	       {FULL(OP_WRITE_IMMEDIATE, 1, 1), PLACED, ACK(1, -1)},
	       {TAIL(OP_WRITE_IMMEDIATE_LAST, 2, .immediate = IMMEDIATE), PLACED, ACK(2, 0),
		LONG_WRITE_COMPLETES})},
	{"write_immediate__last_packet_first",
	 STEPS({POST(1), TAIL(OP_WRITE_IMMEDIATE_LAST, 0, .immediate = IMMEDIATE), PLACED,
		ACK(0, -1)},
	       {FULL(OP_WRITE_IMMEDIATE, 0, 0, .flow = 1), PLACED, ACK(0, -1)},
	       {FULL(OP_WRITE_IMMEDIATE, 1, 1), PLACED, ACK(1, 0), LONG_WRITE_COMPLETES})},
	{"write_immediate__longest_packet", .setup.mtu = 8192,
	 STEPS({POST(1), IN(OP_WRITE_IMMEDIATE_LAST, .length = 8192, .bytes = 8192, .pad = 15),
		PLACED, ACK(0, 0), COMPLETES({OP_WRITE_IMMEDIATE_LAST, .length = 8192})})},
};

TABLE(write_rows, rows);
