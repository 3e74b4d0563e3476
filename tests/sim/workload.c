#include "workload.h"

#include <inttypes.h>

#include "atomics.h"
#include "board.h"
#include "draw.h"
#include "report.h"

/* In link delays: when a region goes, after its work was posted. */
#define LONGEST_LIFE 12

static uint32_t draw_count(const struct queue *queue)
{
	return draw_percent(50) ? 1 : draw_between(1, queue->max_buffers);
}

/* Spoils one of the segments that the operation's data reaches. */
static void spoil(struct buffer *list, const struct operation *operation)
{
	uint32_t offset = draw_below(operation->length);

	for (; list->next && offset >= list->segment.length; list = list->next)
		offset -= list->segment.length;
	buffer_spoil(list, operation->flaw, LONGEST_LIFE * lane_world(operation->lane)->delay);
}

static void prepare_local(struct operation *operation)
{
	struct lane *lane = operation->lane;

	if (operation->twin) {
		operation->local = operation->source = operation->twin->source;
		return;
	}
	operation->local = buffer_create(&lane->side->app->client.memory, operation->length,
					 draw_count(&lane->sends));
	if (!operation_asks(operation))
		buffer_fill(operation->local, operation->data);
	if (operation->fault == FAULT_LOCAL)
		spoil(operation->local, operation);
	if (operation->is_on_board && operation_is_write(operation)) {
		operation->source = operation->local;
		operation->source->is_kept = true;
	}
}

/* Returns the buffer that the request names at its peer, or NULL. */
static struct buffer *prepare_remote(struct operation *operation)
{
	struct app *peer = operation->lane->peer->side->app;
	struct operation *racer = operation_racer(operation);

	if (racer) {
		racer->remote = buffer_create(&peer->client.memory, racer->length, 1);
		buffer_spoil(racer->remote, FLAW_INVALIDATED, 0);
		return racer->remote;
	}
	if (operation->remote)
		return operation->remote;
	if (operation->is_on_board)
		return operation->remote = board_range(operation);
	if (operation_is_atomic(operation))
		return atomics_assign(operation, peer);
	if (operation->opcode == MROCE_OP_SEND_INVALIDATE) {
		operation->remote = buffer_create(&peer->client.memory, 1, 1);
		buffer_register(operation->remote);
	} else if (!operation_is_send(operation)) {
		operation->remote = buffer_create(&peer->client.memory, operation->length, 1);
	}
	/* Its region goes as soon as the work is known to be over. */
	if (operation->remote && draw_percent(20))
		buffer_register(operation->remote);
	if (operation_is_read(operation))
		buffer_fill(operation->remote, operation->data);
	return operation->remote;
}

static struct mrc_send_entry prepare(struct operation *operation)
{
	struct mrc_send_entry entry = {
		.immediate = operation->immediate,
		.work = {.id = operation->order,
			 .length = operation->length,
			 .flags = operation->flags,
			 .opcode = operation->opcode},
	};
	struct buffer *remote = prepare_remote(operation);

	prepare_local(operation);
	if (!remote)
		return entry;
	if (operation->fault == FAULT_REMOTE && operation->flaw != FLAW_INVALIDATED)
		spoil(remote, operation);
	entry.remote_address = remote->segment.address;
	entry.remote_key = remote->segment.key;
	entry.compare = operation->compare;
	entry.operand = operation->compare + operation->mark;
	if (operation->opcode == MROCE_OP_SEND_INVALIDATE)
		operation->immediate = entry.remote_key;
	return entry;
}

static void post_send(struct lane *lane)
{
	struct operation *operation = &lane->operations[lane->sends.index];
	struct mrc_send_entry entry = prepare(operation);
	struct app *app = lane->side->app;

	TRACE("post    qp %u tag %u request %u: opcode %u bytes %u flags %x msn %u fault %u/%u",
	      lane->side->number, lane->setup.number, operation->order, operation->opcode,
	      operation->length, operation->flags,
	      (uint16_t)(lane->sequence.send_msn + operation->order), operation->fault,
	      operation->flaw);
	client_post_send(&app->client, &lane->sends, lane->setup.index, &entry, operation->local);
	totals->gathered += operation->local && operation->local->next;
	operation->posted_at = events_now();
	lane->has_asked |= operation_asks(operation);
	if (operation->flags & MROCE_REQUEST_INLINE) {
		buffer_release(operation->local);
		operation->local = NULL;
	}
	if (operation->flags & MROCE_REQUEST_UNSIGNALLED && !lane->unsignalled++)
		LIST_INSERT_HEAD(&app->unsignalled_lanes, lane, unsignalled_link);
}

static bool can_post_send(const struct lane *lane)
{
	return lane->tag && lane->side->is_connected && !lane->side->is_destroyed &&
	       lane->sends.index < lane->count && queue_has_room(&lane->sends);
}

static void post_sends(struct event *event)
{
	struct lane *lane = CONTAINER_OF(event, struct lane, posting);

	for (uint32_t left = draw_scaled(2 * lane->sends.ring.depth); left && can_post_send(lane);
	     left--)
		post_send(lane);
	lane_world(lane)->progress_at = events_now();
	workload_wake_lane(lane);
}

void workload_wake_lane(struct lane *lane)
{
	lane->posting.fire = post_sends;
	if (!lane->posting.timer.position && can_post_send(lane))
		event_due_in(&lane->posting, draw_scaled(lane->longest_pause));
}

static uint32_t receive_length_for(const struct operation *operation)
{
	const struct side *sender = operation->lane->side;
	bool must_fill = operation->opcode == MROCE_OP_SEND && !sender->settings.send_last &&
			 operation->length % sender->connection->mtu == 0;
	uint32_t spare = must_fill || draw_percent(50) ? 0 : draw_scaled(2 * MRC_MIN_MTU);

	if (operation->fault == FAULT_TOO_LONG)
		return operation->length - draw_scaled(operation->length);
	return spare + (operation_is_send(operation) ? operation->length : 0);
}

static void post_receive(struct inbox *inbox)
{
	struct client *client = &inbox->app->client;
	struct mrc_doorbell *doorbell = &client->memory.process.doorbell;
	struct world *world = inbox->app->world;
	struct lane *lane = inbox->lane;
	struct operation *operation = lane ? lane->peer->takers[inbox->queue.index] : NULL;
	struct mrc_work work = {
		.id = ++world->receive_count,
		.length = lane ? receive_length_for(operation) : inbox->receive_length,
		.flags = draw_percent(10) ? MRC_WORK_COMPLETION_FENCE : 0,
	};
	struct receive *receive = &world->receives[work.id];

	*receive = (struct receive){
		.inbox = inbox,
		.operation = operation,
		.buffer = buffer_create(&client->memory, work.length, draw_count(&inbox->queue)),
		.id = work.id,
		.flags = work.flags,
	};
	if (operation)
		operation->receive = receive;
	if (operation && operation->fault == FAULT_RECEIVE)
		spoil(receive->buffer, operation);
	TRACE("post    qp %u tag %u receive %" PRIu64 ": bytes %u flags %x",
	      lane ? lane->side->number : 0, lane ? lane->setup.number : 0, work.id, work.length,
	      work.flags);
	client_post_receive(client, &inbox->queue, lane ? &doorbell->tags : &doorbell->srqs,
			    lane ? lane->setup.index : inbox->srq.index, &work, receive->buffer);
}

static bool wants_receive(const struct inbox *inbox)
{
	const struct lane *lane = inbox->lane;

	if (lane && (!lane->tag || lane->side->is_destroyed ||
		     inbox->queue.index == lane->peer->taker_count))
		return false;
	return inbox->queue.index - inbox->completed < inbox->pool;
}

static bool can_post_receive(const struct inbox *inbox)
{
	return wants_receive(inbox) && queue_has_room(&inbox->queue);
}

static void post_receives(struct event *event)
{
	struct inbox *inbox = CONTAINER_OF(event, struct inbox, posting);

	for (uint32_t left = draw_scaled(2 * inbox->pool); left && can_post_receive(inbox); left--)
		post_receive(inbox);
	workload_wake_inbox(inbox);
}

void workload_wake_inbox(struct inbox *inbox)
{
	inbox->posting.fire = post_receives;
	if (inbox->posting.timer.position || inbox->is_full || !wants_receive(inbox))
		return;
	inbox->is_full = !queue_has_room(&inbox->queue);
	if (inbox->is_full)
		LIST_INSERT_HEAD(&inbox->app->full_inboxes, inbox, full_link);
	else
		event_due_in(&inbox->posting, draw_scaled(inbox->longest_pause));
}

void workload_retry(struct app *app)
{
	for (struct inbox *inbox = LIST_FIRST(&app->full_inboxes), *next; inbox; inbox = next) {
		next = LIST_NEXT(inbox, full_link);
		if (!queue_has_room(&inbox->queue))
			continue;
		LIST_REMOVE(inbox, full_link);
		inbox->is_full = false;
		workload_wake_inbox(inbox);
	}
}
