/* The model's judgment of a run as a whole. */
#include "atomics.h"
#include "model.h"

static const struct operation *find_unfinished(const struct lane *lane)
{
	bool can_post = !lane->side->is_destroyed && (lane->tag || !lane->side->has_ended);

	if (can_post && lane->complete < lane->count)
		return &lane->operations[lane->complete];
	if (!model_is_doomed(lane) && lane->received < lane->taker_count)
		return lane->takers[lane->received];
	return NULL;
}

const struct operation *model_find_unfinished(const struct world *world)
{
	const struct operation *operation = NULL;

	for (uint32_t i = 0; i < 2 * world->connection_count; i++) {
		const struct side *side = world_side(world, i);

		for (uint32_t j = 0; j < side->connection->lane_count && !operation; j++)
			operation = find_unfinished(&side->lanes[j]);
	}
	return operation;
}

static void conclude_operation(const struct operation *operation)
{
	bool is_denied = operation->fault == FAULT_REMOTE && model_must_fail(operation);

	if (operation_is_atomic(operation)) {
		atomics_check_word(operation);
		EXPECT(operation, !is_denied || operation->word->seen == operation->word->initial,
		       "was executed without the right");
	} else if (operation_is_write(operation) && !operation->is_on_board) {
		EXPECT(operation,
		       buffer_holds_at_most(operation->remote, operation->data,
					    is_denied ? 0 : operation->length),
		       "failed, and left bytes that it must not");
	}
}

void model_conclude(const struct world *world)
{
	for (uint32_t i = 0; i < 2 * world->connection_count; i++) {
		const struct side *side = world_side(world, i);

		for (uint32_t j = 0; j < side->connection->lane_count; j++) {
			const struct lane *lane = &side->lanes[j];

			for (uint32_t order = 0; order < lane->sends.index; order++)
				conclude_operation(&lane->operations[order]);
		}
	}
	model_conclude_receives(world);
}
