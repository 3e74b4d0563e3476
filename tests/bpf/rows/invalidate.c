/* Send with invalidate (§8.8.4). */
#include "rows.h"

#define REVOKE(which, f, m, c, ...)                                                            \
	IN(OP_SEND_INVALIDATE, .key = (which), .fsn = (f), .msn = (m), .csn = (c), .bytes = 8, \
	   __VA_ARGS__)
#define REVOKED(c, bytes)                                                                     \
	{                                                                                     \
		OP_SEND_INVALIDATE, .csn = (c), .length = (bytes), .immediate = REVOCABLE_KEY \
	}
#define WITH_THE_KEY .key = REVOCABLE_KEY
/* §5.5: the data may have been delivered. */
#define CANNOT .spilled = 8, FAILS(STATUS_ACCESS, MRC_FAULT_INVALIDATE)

static void region_has_a_new_key(struct scene *scene)
{
	tables_region(scene->target->tables, REVOCABLE_KEY)->key ^= 0x10000;
}

static const struct row rows[] = {
	{"invalidate__takes_every_remote_right",
	 STEPS({WRITE8(0, 0, WITH_THE_KEY), PLACED, ACK(0, 0)},
	       {POST(1, .length = 64), REVOKE(REVOCABLE_KEY, 1, 1, 0), PLACED, ACK(1, 1),
		COMPLETES(REVOKED(0, 8))},
	       {WRITE8(2, 2, WITH_THE_KEY), NO_ACCESS},
	       {IN(OP_READ, .fsn = 3, .tag = 1, .length = 8, WITH_THE_KEY), BY_DAEMON, NO_ACCESS},
	       {IN(OP_FETCH_ADD, .fsn = 4, .tag = 2, .at = ALIGNED_AT, WITH_THE_KEY), BY_DAEMON,
		NO_ACCESS})},
	{"invalidate__leaves_local_use_and_other_keys",
	 STEPS({POST(2, .length = 8, WITH_THE_KEY), REVOKE(REVOCABLE_KEY, 0, 0, 0), PLACED,
		ACK(0, 0), COMPLETES(REVOKED(0, 8))},
	       {SEND8(1, 1, 1), PLACED, ACK(1, 1), COMPLETES(SENT8(1))},
	       {WRITE8(2, 2), PLACED, ACK(2, 2)})},
	{"invalidate__zero_length", STEPS({POST(1), IN(OP_SEND_INVALIDATE, WITH_THE_KEY), PLACED,
					   ACK(0, 0), COMPLETES(REVOKED(0, 0))})},
	{"invalidate__waits_for_an_earlier_write",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1)},
	       {WRITE8(1, 0, WITH_THE_KEY), PLACED, ACK(1, 1), COMPLETES(REVOKED(0, 8))},
	       {WRITE8(2, 2, WITH_THE_KEY), NO_ACCESS})},
	{"invalidate__waits_for_an_earlier_write_if_fenced", .setup.unordered = 1,
	 STEPS({POST(1, .length = 8, .is_fenced = true), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED,
		ACK(0, -1)},
	       {WRITE8(1, 0, WITH_THE_KEY), PLACED, ACK(1, 1), COMPLETES(REVOKED(0, 8))},
	       {WRITE8(2, 2, WITH_THE_KEY), NO_ACCESS})},
	/* §3.3: a completion in an unordered tag says nothing of earlier messages. */
	{"invalidate__takes_effect_with_an_early_completion", .setup.unordered = 1,
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1),
		COMPLETES(REVOKED(0, 8))},
	       {WRITE8(1, 0, WITH_THE_KEY), NO_ACCESS})},
	{"invalidate__last_packet_first",
	 STEPS({POST(1, .length = 2 * MTU), REVOKE(REVOCABLE_KEY, 0, 0, 0, .posn = 1), PLACED,
		ACK(0, -1)},
	       {WRITE8(1, 0, WITH_THE_KEY, .tag = 1), PLACED, ACK(1, 0)},
	       {IN(OP_SEND, .fsn = 2, .bytes = MTU), PLACED, ACK(2, 0),
		COMPLETES(REVOKED(0, MTU + 8))},
	       {WRITE8(3, 1, WITH_THE_KEY, .tag = 1), NO_ACCESS})},
	{"invalidate__duplicate_is_no_error",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), PLACED, ACK(0, 0),
		COMPLETES(REVOKED(0, 8))},
	       {REVOKE(REVOCABLE_KEY, 0, 0, 0), DUPLICATE, ACK(0, 0)})},
	{"invalidate__refused_packet_claims_nothing",
	 STEPS({REVOKE(REVOCABLE_KEY, 0, 0, 0), FIRST_IS_STARVED},
	       {POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 1, 0, 0, .una = 1), PLACED, ACK(1, 0),
		COMPLETES(REVOKED(0, 8))})},
	{"invalidate__failed_send_claims_nothing",
	 STEPS({POST(1, .length = 4, .tag = 1), REVOKE(REVOCABLE_KEY, 0, 0, 0, .tag = 1, .flow = 1),
		TOO_LONG},
	       {POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), PLACED, ACK(0, 0),
		COMPLETES(REVOKED(0, 8))})},
	{"invalidate__into_ordinary_memory",
	 STEPS({POST(1, .length = 8, .key = ORDINARY_KEY), REVOKE(REVOCABLE_KEY, 0, 0, 0),
		.parts = PARTS_WRITTEN, PLACED, ACK(0, 0), COMPLETES(REVOKED(0, 8))})},
	{"invalidate__spares_the_next_key_in_its_slot",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1)},
	       {.before = region_has_a_new_key,
		WRITE8(1, 0),
		PLACED,
		ACK(1, 1),
		COMPLETES(REVOKED(0, 8))},
	       {WRITE8(2, 2, .key = REVOCABLE_KEY ^ 0x10000), PLACED, ACK(2, 2)})},
	{"invalidate__unknown_key",
	 STEPS({POST(1, .length = 8), REVOKE(UNKNOWN_KEY, 0, 0, 0), CANNOT})},
	{"invalidate__key_zero", STEPS({POST(1, .length = 8), REVOKE(ZERO_KEY, 0, 0, 0), CANNOT})},
	{"invalidate__wrong_key_in_the_right_slot",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY ^ 0x10000, 0, 0, 0), CANNOT})},
	{"invalidate__other_domain",
	 STEPS({POST(1, .length = 8), REVOKE(OTHER_DOMAIN_KEY, 0, 0, 0), CANNOT})},
	{"invalidate__key_without_the_right",
	 STEPS({POST(1, .length = 8), REVOKE(GOOD_KEY, 0, 0, 0), CANNOT},
	       {REVOKE(GOOD_KEY, 0, 0, 0), NAK(STATUS_ACCESS)},
	       {WRITE8(0, 0, .tag = 1, .flow = 1), PLACED, ACK(0, 0)})},
	{"invalidate__key_already_invalid",
	 STEPS({POST(2, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), PLACED, ACK(0, 0),
		COMPLETES(REVOKED(0, 8))},
	       {REVOKE(REVOCABLE_KEY, 1, 1, 1), CANNOT})},
	{"invalidate__key_claimed_by_another_tag",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1)},
	       {POST(1, .length = 8, .tag = 1), REVOKE(REVOCABLE_KEY, 1, 0, 0, .tag = 1), CANNOT})},
};

TABLE(invalidate_rows, rows);
