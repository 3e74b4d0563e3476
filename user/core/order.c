#include "core/order.h"

#include <string.h>

#include "core/stream.h"

static bool is_write(const struct message *message)
{
	return message->entry.work.opcode == MROCE_OP_WRITE ||
	       message->entry.work.opcode == MROCE_OP_WRITE_IMMEDIATE;
}

/* Whether it changes the bytes at its remote address. */
static bool has_target(const struct message *message)
{
	return message->entry.work.length && (is_write(message) || message_is_atomic(message));
}

/* Keys are left out, since two can name the same bytes. */
static bool overlap(const struct mrc_send_entry *one, const struct mrc_send_entry *other)
{
	return one->remote_address - other->remote_address < other->work.length ||
	       other->remote_address - one->remote_address < one->work.length;
}

static bool repeats(const struct message *write, const struct message *earlier)
{
	const struct mrc_send_entry *one = &write->entry;
	const struct mrc_send_entry *other = &earlier->entry;

	return is_write(earlier) && one->remote_address == other->remote_address &&
	       one->remote_key == other->remote_key && one->work.length == other->work.length &&
	       !((one->work.flags ^ other->work.flags) & MRC_WORK_INLINE) &&
	       message_extra_bytes(&one->work) == message_extra_bytes(&other->work) &&
	       !memcmp(write->segments, earlier->segments, message_extra_bytes(&one->work));
}

/* Requests start in turn, so all before this order will have completed when the Write starts. */
static uint64_t first_rival(const struct message *write)
{
	const struct stream *stream = write->stream;
	uint64_t in_window = write->order - MIN(write->order, MRC_MESSAGE_WINDOW - 1);

	return MAX(MAX(stream_oldest(stream), in_window), stream->data_order.after_awaited);
}

static bool take_from_gap(struct data_order *order, const struct mrc_send_entry *write)
{
	uint64_t skipped = write->remote_address - order->gap_address;

	if (skipped > order->gap_length || write->work.length > order->gap_length - skipped)
		return false;
	order->gap_address += skipped + write->work.length;
	order->gap_length -= skipped + write->work.length;
	return true;
}

static void note_repeated(struct data_order *order, const struct message *repeated)
{
	order->repeated = repeated;
	order->repeated_order = repeated->order;
}

/*
 * Two rival Writes are disjoint or the same, or one would have waited for the other. So to repeat
 * any of them is enough, unless an atomic has come since.
 */
static bool continues_cycle(struct data_order *order, const struct message *write)
{
	if (!order->repeated ||
	    order->repeated_order < MAX(first_rival(write), order->after_atomic))
		return false;

	const struct message *next = TAILQ_NEXT(order->repeated, link);

	if (!repeats(write, next))
		return false;
	note_repeated(order, next);
	return true;
}

/* Returns the order after the rival that the Write must wait for, or zero. */
static uint64_t search_rivals(struct data_order *order, const struct message *write)
{
	const struct mrc_send_entry *entry = &write->entry;
	const struct message *rival = write;
	uint64_t end = entry->remote_address + entry->work.length;
	uint64_t gap_length = UINT64_MAX - entry->work.length;
	uint64_t after = 0;

	for (uint64_t first = first_rival(write); !after && rival->order > first;) {
		rival = TAILQ_PREV(rival, message_list, link);
		if (!has_target(rival))
			continue;
		if (!overlap(entry, &rival->entry)) {
			gap_length = MIN(gap_length, rival->entry.remote_address - end);
		} else if (repeats(write, rival)) {
			note_repeated(order, rival);
			return 0;
		} else {
			after = rival->order + 1;
		}
	}
	order->gap_address = end;
	order->gap_length = gap_length;
	return after;
}

static uint64_t wait_of_write(struct data_order *order, const struct message *write)
{
	if (!has_target(write) || take_from_gap(order, &write->entry) ||
	    continues_cycle(order, write))
		return 0;
	return search_rivals(order, write);
}

void order_place(struct message *message, uint32_t queue_flags)
{
	struct data_order *order = &message->stream->data_order;

	if (!(queue_flags & (MROCE_QUEUE_ORDERED_DATA | MROCE_QUEUE_SERIAL_WRITES)) ||
	    message_is_empty_write(message))
		return;

	bool is_read = mrc_is_read(message_wire_opcode(message, false, false));

	if (is_read || (is_write(message) && queue_flags & MROCE_QUEUE_SERIAL_WRITES))
		message->starts_at = order->after_change;
	else if (is_write(message))
		message->starts_at = wait_of_write(order, message);
	order->after_awaited = MAX(order->after_awaited, message->starts_at);
	if (!is_read)
		order->after_change = message->order + 1;
	/* It waits for nothing here, since the peer executes it in its turn (§3.3.1). */
	if (message_is_atomic(message)) {
		order->after_atomic = message->order + 1;
		order->gap_length = 0;
	}
}
