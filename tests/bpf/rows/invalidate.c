/* Send with invalidate (§8.8.4): XDP places it, and the daemon completes it in its turn. */
#include "rows.h"

#define REVOKE(which, f, m, c, ...)                                                            \
	IN(OP_SEND_INVALIDATE, .key = (which), .fsn = (f), .msn = (m), .csn = (c), .bytes = 8, \
	   __VA_ARGS__)
#define REVOKED(c, bytes)                                                                     \
	{                                                                                     \
		OP_SEND_INVALIDATE, .csn = (c), .length = (bytes), .immediate = REVOCABLE_KEY \
	}
#define WITH_THE_KEY .key = REVOCABLE_KEY
#define LEFT_TO_THE_DAEMON(fsn, cdmsn) PLACED, ACK(fsn, cdmsn), ADVANCE
#define COMPLETED(c, bytes)                                                       \
	{                                                                         \
		REVOCATION, COMPLETES(REVOKED(c, bytes)), .counts.rx_messages = 1 \
	}
/* §5.5: the data may have been delivered. */
#define CANNOT .spilled = 8, FAILS(STATUS_ACCESS, MRC_FAULT_INVALIDATE)

static void region_has_a_new_key(struct scene *scene)
{
	tables_region(scene->target->tables, REVOCABLE_KEY)->key ^= 0x10000;
}

static void only_revokes(struct scene *scene, struct receiver *receiver,
			 const struct packet *in UNUSED)
{
	CHECK_EQUAL(receiver_revoke(receiver, scene->qp, scene->tags[0]), true);
	receiver_advance(receiver, scene->qp, scene->tags[0]);
}

static void finds_nothing_due(struct scene *scene, struct receiver *receiver,
			      const struct packet *in UNUSED)
{
	CHECK_EQUAL(receiver_revoke(receiver, scene->qp, scene->tags[0]), false);
}

static void make_good_key_revocable(struct scene *scene)
{
	tables_region(scene->target->tables, GOOD_KEY)->access |= MRC_ACCESS_REMOTE_INVALIDATE;
}

static const struct step earlier_write_comes_late[] = {
	{POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1)},
	{.chore = finds_nothing_due},
	{WRITE8(1, 0, WITH_THE_KEY), LEFT_TO_THE_DAEMON(1, 0)},
	COMPLETED(0, 8),
	{WRITE8(2, 2, WITH_THE_KEY), NO_ACCESS},
};

#define EARLIER_WRITE_COMES_LATE \
	.steps = earlier_write_comes_late, .step_count = ARRAY_LENGTH(earlier_write_comes_late)

static const struct row rows[] = {
	{"invalidate__takes_every_remote_right",
	 STEPS({WRITE8(0, 0, WITH_THE_KEY), PLACED, ACK(0, 0)},
	       {POST(1, .length = 64), REVOKE(REVOCABLE_KEY, 1, 1, 0), LEFT_TO_THE_DAEMON(1, 0)},
	       COMPLETED(0, 8), {WRITE8(2, 2, WITH_THE_KEY), NO_ACCESS},
	       {IN(OP_READ, .fsn = 3, .tag = 1, .length = 8, WITH_THE_KEY), BY_DAEMON, NO_ACCESS},
	       {IN(OP_FETCH_ADD, .fsn = 4, .tag = 2, .at = ALIGNED_AT, WITH_THE_KEY), BY_DAEMON,
		NO_ACCESS})},
	{"invalidate__leaves_local_use_and_other_keys",
	 STEPS({POST(2, .length = 8, WITH_THE_KEY), REVOKE(REVOCABLE_KEY, 0, 0, 0),
		LEFT_TO_THE_DAEMON(0, -1)},
	       COMPLETED(0, 8), {SEND8(1, 1, 1), PLACED, ACK(1, 1), COMPLETES(SENT8(1))},
	       {WRITE8(2, 2), PLACED, ACK(2, 2)})},
	{"invalidate__zero_length",
	 STEPS({POST(1), IN(OP_SEND_INVALIDATE, WITH_THE_KEY), LEFT_TO_THE_DAEMON(0, -1)},
	       COMPLETED(0, 0))},
	{"invalidate__holds_later_messages_until_nothing_can_land",
	 STEPS({POST(2, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1)},
	       {.chore = only_revokes},
	       {WRITE8(0, 0, WITH_THE_KEY, .tag = 1, .flow = 1), NO_ACCESS},
	       {SEND8(1, 1, 1), LEFT_TO_THE_DAEMON(1, -1)},
	       {REVOCATION, COMPLETES(REVOKED(0, 8), SENT8(1)), .counts.rx_messages = 2},
	       {.chore = finds_nothing_due})},
	{"invalidate__each_needs_its_own_revocation",
	 STEPS({POST(2, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1)},
	       {.before = make_good_key_revocable,
		REVOKE(GOOD_KEY, 1, 1, 1),
		LEFT_TO_THE_DAEMON(1, -1)},
	       {REVOCATION, COMPLETES(REVOKED(0, 8)), .counts.rx_messages = 1, ADVANCE},
	       {REVOCATION,
		COMPLETES({OP_SEND_INVALIDATE, .csn = 1, .length = 8, .immediate = GOOD_KEY}),
		.counts.rx_messages = 1},
	       {WRITE8(2, 2), NO_ACCESS})},
	{"invalidate__waits_for_an_earlier_write", EARLIER_WRITE_COMES_LATE},
	{"invalidate__waits_even_in_an_unordered_tag", .setup.unordered = 1,
	 EARLIER_WRITE_COMES_LATE},
	{"invalidate__last_packet_first",
	 STEPS({POST(1, .length = 2 * MTU), REVOKE(REVOCABLE_KEY, 0, 0, 0, .posn = 1), PLACED,
		ACK(0, -1)},
	       {.chore = finds_nothing_due},
	       {WRITE8(1, 0, WITH_THE_KEY, .tag = 1), PLACED, ACK(1, 0)},
	       {IN(OP_SEND, .fsn = 2, .bytes = MTU), LEFT_TO_THE_DAEMON(2, -1)},
	       COMPLETED(0, MTU + 8), {WRITE8(3, 1, WITH_THE_KEY, .tag = 1), NO_ACCESS})},
	{"invalidate__duplicate_is_no_error",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1)},
	       {REVOKE(REVOCABLE_KEY, 0, 0, 0), DUPLICATE, ACK(0, -1)}, COMPLETED(0, 8),
	       {REVOKE(REVOCABLE_KEY, 0, 0, 0), DUPLICATE, ACK(0, 0)})},
	{"invalidate__refused_packet_claims_nothing",
	 STEPS({REVOKE(REVOCABLE_KEY, 0, 0, 0), FIRST_IS_STARVED},
	       {POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 1, 0, 0, .una = 1),
		LEFT_TO_THE_DAEMON(1, -1)},
	       COMPLETED(0, 8))},
	{"invalidate__failed_send_claims_nothing",
	 STEPS({POST(1, .length = 4, .tag = 1), REVOKE(REVOCABLE_KEY, 0, 0, 0, .tag = 1, .flow = 1),
		TOO_LONG},
	       {POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1)},
	       COMPLETED(0, 8))},
	{"invalidate__into_ordinary_memory",
	 STEPS({POST(1, .length = 8, .key = ORDINARY_KEY), REVOKE(REVOCABLE_KEY, 0, 0, 0),
		.parts = PARTS_WRITTEN, LEFT_TO_THE_DAEMON(0, -1)},
	       COMPLETED(0, 8))},
	{"invalidate__spares_the_next_key_in_its_slot",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1),
		.after = region_has_a_new_key},
	       COMPLETED(0, 8), {WRITE8(1, 1, .key = REVOCABLE_KEY ^ 0x10000), PLACED, ACK(1, 1)})},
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
	 STEPS({POST(2, .length = 8), REVOKE(REVOCABLE_KEY, 0, 0, 0), LEFT_TO_THE_DAEMON(0, -1)},
	       COMPLETED(0, 8), {REVOKE(REVOCABLE_KEY, 1, 1, 1), CANNOT})},
	{"invalidate__key_claimed_by_another_tag",
	 STEPS({POST(1, .length = 8), REVOKE(REVOCABLE_KEY, 0, 1, 0), PLACED, ACK(0, -1)},
	       {POST(1, .length = 8, .tag = 1), REVOKE(REVOCABLE_KEY, 1, 0, 0, .tag = 1), CANNOT})},
};

TABLE(invalidate_rows, rows);
