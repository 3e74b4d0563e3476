#include "plan.h"

#include "board.h"
#include "draw.h"
#include "scratch.h"

static uint8_t draw_opcode(const struct mix *mix)
{
	for (;;) {
		uint32_t opcode = draw_below(MROCE_OP_COMPARE_SWAP + 1);

		if (mix->opcodes >> opcode & 1)
			return (uint8_t)opcode;
	}
}

static uint32_t draw_length(uint32_t longest, uint32_t mtu)
{
	uint32_t kind = draw_below(10);

	if (kind < 1)
		return 0;
	if (kind < 4)
		return draw_scaled(longest);
	if (kind < 7 || longest <= mtu)
		return draw_between(1, longest);

	uint32_t edge = mtu * draw_between(1, longest / mtu) - 1 + (uint32_t)DRAW_FROM(0, 1, 1, 2);

	return MIN(edge, longest);
}

static uint32_t length_for(const struct operation *operation, const struct mix *mix)
{
	const struct side *side = operation->lane->side;
	const struct inbox *inbox = operation->lane->peer->inbox;
	uint32_t mtu = side->connection->mtu;

	if (operation_is_atomic(operation))
		return MRC_ATOMIC_BYTES;
	if (!operation_is_send(operation) || inbox->lane) {
		uint32_t length = draw_length(mix->max_length, mtu);
		bool can_be_empty = operation->opcode != MROCE_OP_WRITE ||
				    operation->lane->setup.flags & MROCE_QUEUE_EMPTY_WRITES;

		return MAX(length, !can_be_empty);
	}

	uint32_t length = draw_length(MIN(inbox->receive_length, mix->max_length), mtu);

	/* §8.8.3: with no Send Last, only a short packet or a full receive ends a Send. */
	if (!side->settings.send_last && length && length % mtu == 0 &&
	    length != inbox->receive_length)
		length--;
	return length;
}

static uint8_t draw_flags(const struct operation *operation, const struct mix *mix)
{
	uint8_t flags = 0;

	if (draw_percent(mix->fence_percent))
		flags |= MROCE_REQUEST_FENCE;
	if (draw_percent(mix->fence_percent))
		flags |= MROCE_REQUEST_COMPLETION_FENCE;
	if (draw_percent(mix->unsignalled_percent))
		flags |= MROCE_REQUEST_UNSIGNALLED;
	if (!operation_asks(operation) && operation->length <= operation->lane->max_inline &&
	    draw_percent(50))
		flags |= MROCE_REQUEST_INLINE;
	return flags;
}

static bool can_fail_at(const struct operation *operation, enum fault_site site, enum flaw flaw)
{
	const struct lane *peer = operation->lane->peer;

	if (site == FAULT_REMOTE && operation->opcode == MROCE_OP_SEND_INVALIDATE)
		return flaw != FLAW_PAST_REGION && flaw != FLAW_UNMAPPED;
	if (!operation->length || operation->is_on_board)
		return false;
	if (site == FAULT_LOCAL)
		return !(operation->flags & MROCE_REQUEST_INLINE) &&
		       (flaw != FLAW_NO_RIGHT || operation_asks(operation));
	if (site == FAULT_REMOTE)
		return !operation_is_send(operation);
	if (site == FAULT_RECEIVE)
		return operation_is_send(operation) && peer->inbox->lane;
	return operation_is_send(operation) && peer->side->terms.exact_sends;
}

static bool can_race_invalidation(const struct operation *operation)
{
	return operation_is_write(operation) && operation->length && !operation->is_on_board &&
	       operation->order && operation[-1].opcode == MROCE_OP_SEND_INVALIDATE;
}

static struct operation *draw_victim(const struct lane *lane)
{
	for (uint32_t i = draw_percent(40) ? 0 : lane->count; i < lane->count; i++) {
		if (can_race_invalidation(&lane->operations[i]))
			return &lane->operations[i];
	}
	return &lane->operations[draw_below(lane->count)];
}

static void plan_fault(struct lane *lane)
{
	struct operation *operation = draw_victim(lane);
	const struct inbox *inbox = lane->peer->inbox;
	enum fault_site site = draw_between(FAULT_LOCAL, FAULT_TOO_LONG);
	enum flaw flaw = draw_percent(35) ? FLAW_DEREGISTERED : draw_below(FLAW_DEREGISTERED);

	if (can_race_invalidation(operation)) {
		site = FAULT_REMOTE;
		flaw = FLAW_INVALIDATED;
	} else if (!can_fail_at(operation, site, flaw)) {
		return;
	}
	operation->fault = (uint8_t)site;
	operation->flaw = (uint8_t)(site == FAULT_TOO_LONG ? FLAWS : flaw);
	if (site == FAULT_TOO_LONG && !inbox->lane) {
		operation->length = inbox->receive_length + draw_scaled(2 * MRC_MAX_MTU);
		operation->flags &= (uint8_t)~MROCE_REQUEST_INLINE;
	}
	lane->faulty = operation;
	lane->side->connection->has_faults = true;
}

static void plan_waits(struct lane *lane)
{
	uint32_t after_change = 0;

	for (uint32_t order = 0; order < lane->count; order++) {
		struct operation *operation = &lane->operations[order];

		if (operation_is_empty_write(operation))
			continue;
		if (operation_is_read(operation) || (operation_is_write(operation) &&
						     lane->setup.flags & MROCE_QUEUE_SERIAL_WRITES))
			operation->follows = after_change;
		if (!operation_is_read(operation))
			after_change = order + 1;
	}
}

static void draw_operation(struct operation *operation, const struct mix *mix)
{
	operation->opcode = draw_opcode(mix);
	operation->length = length_for(operation, mix);
	operation->immediate = (uint32_t)draw_bits();
	operation->data = memory_draw_data();
	operation->fence = operation->order ? operation[-1].fence : 0;
	board_plan(operation);
	operation->flags |= draw_flags(operation, mix);
	if (operation->flags & MROCE_REQUEST_FENCE)
		operation->fence = operation->order;
}

void plan_lane(struct lane *lane, const struct mix *mix, uint32_t packets)
{
	bool is_ordered =
		lane->setup.flags & (MROCE_QUEUE_ORDERED_DATA | MROCE_QUEUE_SERIAL_WRITES);

	lane->operations = scratch_alloc(packets * sizeof(*lane->operations));
	lane->takers = scratch_alloc(packets * sizeof(void *));
	lane->board = is_ordered && packets ? board_create(lane) : NULL;
	for (uint32_t planned = 0; planned < packets; lane->count++) {
		struct operation *operation = &lane->operations[lane->count];

		operation->lane = lane;
		operation->order = lane->count;
		draw_operation(operation, mix);
		operation->receive_order = lane->taker_count;
		if (operation_takes_receive(operation))
			lane->takers[lane->taker_count++] = operation;
		planned += operation_packets(operation);
	}
	if (is_ordered)
		plan_waits(lane);
	if (!lane->count || !draw_percent(mix->fault_percent))
		return;
	for (uint32_t tries = 0; tries < 8 && !lane->faulty; tries++)
		plan_fault(lane);
}
