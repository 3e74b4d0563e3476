#include "board.h"

#include <string.h>

#include "draw.h"
#include "scratch.h"

/* Their sources and expected bytes last as long as the run. */
#define MAX_OPERATIONS 300
#define RECENT_WRITES 4

struct board {
	struct buffer *buffer; /* NULL until it is first needed */
	const uint8_t *initial;
	uint8_t *planned;      /* its bytes, after the operations so far */
	uint32_t *after_reads; /* for each byte, the order that follows its latest Read */
	struct operation *recent[RECENT_WRITES];
	uint32_t length;
	uint32_t operations;
	uint32_t repeat_percent;
};

struct board *board_create(const struct lane *lane)
{
	struct board *board = scratch_alloc(sizeof(*board));
	uint32_t mtu = lane->side->connection->mtu;

	board->length = (uint32_t)DRAW_FROM(8, 100, mtu, 4 * mtu);
	board->repeat_percent = (uint32_t)DRAW_FROM(10, 50, 90);
	board->initial = memory_draw_data();
	board->planned = memcpy(scratch_alloc(board->length), board->initial, board->length);
	board->after_reads = scratch_alloc(board->length * sizeof(*board->after_reads));
	return board;
}

static void plan_read(struct board *board, struct operation *read)
{
	read->data = memcpy(scratch_alloc(read->length), board->planned + read->board_offset,
			    read->length);
	for (uint32_t i = 0; i < read->length; i++)
		board->after_reads[read->board_offset + i] = read->order + 1;
}

static void plan_write(struct board *board, struct operation *write)
{
	struct operation **recent = &board->recent[draw_below(RECENT_WRITES)];

	if (*recent && draw_percent(board->repeat_percent)) {
		write->twin = *recent;
		write->board_offset = write->twin->board_offset;
		write->length = write->twin->length;
		write->data = write->twin->data;
	}
	*recent = write;
	memcpy(board->planned + write->board_offset, write->data, write->length);
	/* Nothing else keeps it from overtaking a Read. */
	for (uint32_t i = 0; i < write->length; i++) {
		if (board->after_reads[write->board_offset + i] > write->fence)
			write->flags |= MROCE_REQUEST_FENCE;
	}
}

void board_plan(struct operation *operation)
{
	struct board *board = operation->lane->board;
	bool is_read = operation_is_read(operation);

	if (!board || board->operations == MAX_OPERATIONS || !operation->length ||
	    !(is_read || operation_is_write(operation)) || draw_percent(25))
		return;
	board->operations++;
	operation->is_on_board = true;
	operation->length = draw_scaled(MIN(operation->length, board->length));
	operation->board_offset = draw_below(board->length - operation->length + 1);
	if (is_read)
		plan_read(board, operation);
	else
		plan_write(board, operation);
}

struct buffer *board_range(const struct operation *operation)
{
	const struct lane *lane = operation->lane;
	struct board *board = lane->board;
	struct buffer *range = scratch_alloc(sizeof(*range));

	if (!board->buffer) {
		board->buffer =
			buffer_create(&lane->peer->side->app->client.memory, board->length, 1);
		buffer_fill(board->buffer, board->initial);
	}
	range->is_kept = true;
	range->bytes = board->buffer->bytes + operation->board_offset;
	range->segment = board->buffer->segment;
	range->segment.address += operation->board_offset;
	range->segment.length = operation->length;
	return range;
}
