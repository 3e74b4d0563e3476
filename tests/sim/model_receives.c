/* The model of receive queues and SRQs. */
#include <inttypes.h>

#include "model.h"
#include "workload.h"

#define REMOTE_RIGHTS (~(uint32_t)MRC_ACCESS_LOCAL_WRITE)

/* No completion tells which receive of an SRQ a message is filling, but the tag's ring does. */
struct receive *model_find_receive(const struct operation *operation)
{
	const struct lane *lane = operation->lane->peer;
	const struct world *world = lane_world(lane);

	if (lane->inbox->lane)
		return operation->receive;

	const struct mrc_work *work = queue_entry(&lane->own_inbox.queue, operation->receive_order);

	return work->id && work->id <= world->receive_count &&
			       !world->receives[work->id].is_complete
		       ? &world->receives[work->id]
		       : NULL;
}

static struct operation *find_operation(const struct lane *lane, const struct receive *receive)
{
	const struct lane *sender = lane->peer;

	if (receive->operation)
		return receive->operation;
	for (uint32_t i = sender->received; i < sender->taker_count; i++) {
		if (!(lane->setup.flags & MROCE_QUEUE_UNORDERED_RECEIVES) ||
		    model_find_receive(sender->takers[i]) == receive)
			return sender->takers[i];
	}
	report_failure("receive %" PRIu64 " completed with no message for it", receive->id);
}

static uint8_t last_opcode(const struct operation *operation)
{
	switch (operation->opcode) {
	case MROCE_OP_SEND_IMMEDIATE:
		return MRC_OP_SEND_IMMEDIATE;
	case MROCE_OP_SEND_INVALIDATE:
		return MRC_OP_SEND_INVALIDATE;
	case MROCE_OP_WRITE_IMMEDIATE:
		return MRC_OP_WRITE_IMMEDIATE_LAST;
	case MROCE_OP_READ_IMMEDIATE:
		return MRC_OP_READ_IMMEDIATE;
	default:
		return operation->lane->side->settings.send_last ? MRC_OP_SEND_LAST : MRC_OP_SEND;
	}
}

static void expect_read_over(struct operation *read)
{
	EXPECT(read,
	       read->lane->side->connection->is_looped || read->lane->peer->took_farewell ||
		       read->acked_responses == operation_packets(read),
	       "completed at the responder before its response was acknowledged");
	EXPECT(read, read->is_complete || buffer_holds(read->local, read->data, 0, read->length),
	       "completed at the responder before its data had arrived");
	buffer_release(read->remote);
	read->remote = NULL;
}

static void expect_invalidated(struct operation *send)
{
	const struct host *host = client_host(&send->lane->peer->side->app->client);
	const struct mrc_region *region = tables_region(host->tables, send->immediate);
	const struct operation *racer = operation_racer(send);

	EXPECT(send, region->key != send->immediate || !(region->access & REMOTE_RIGHTS),
	       "completed, and left its key valid");
	if (racer && racer->remote)
		buffer_seal(racer->remote);
	totals->raced_invalidations += racer != NULL;
	buffer_release(send->remote);
	send->remote = NULL;
}

static void expect_arrived(struct operation *operation, const struct receive *receive)
{
	EXPECT(operation, operation->order < operation->lane->sends.index,
	       "was received before it was posted");
	EXPECT(operation, !model_must_fail(operation), "was received in spite of its fault");
	if (operation_is_send(operation))
		EXPECT(operation,
		       buffer_holds(receive->buffer, operation->data, 0, operation->length),
		       "was received with wrong bytes");
	else if (operation_is_write(operation))
		model_expect_landed(operation);
	else
		expect_read_over(operation);
}

static void check_success(struct operation *operation, const struct receive *receive,
			  const struct mrc_completion_entry *completion)
{
	const struct lane *lane = operation->lane->peer;

	expect_arrived(operation, receive);
	EXPECT(operation,
	       completion->opcode == last_opcode(operation) &&
		       completion->length == operation->length,
	       "was received with a wrong opcode or length");
	EXPECT(operation,
	       operation->opcode == MROCE_OP_SEND || completion->immediate == operation->immediate,
	       "was received with a wrong immediate or key");
	if (operation->opcode == MROCE_OP_SEND_INVALIDATE)
		expect_invalidated(operation);
	if (!(lane->setup.flags & MROCE_QUEUE_UNORDERED_RECEIVES) ||
	    receive->flags & MRC_WORK_COMPLETION_FENCE)
		model_expect_turn(operation);
	totals->early_receives += operation->receive_order != operation->lane->received;
	totals->shared_receives += !receive->operation;
	totals->scattered += receive->buffer && receive->buffer->next;
	totals->csn_wraps += operation->receive_order &&
			     !(uint16_t)(lane->sequence.receive_csn + operation->receive_order);
}

static enum mroce_status status_of_fault(const struct operation *operation)
{
	if (operation->fault == FAULT_TOO_LONG)
		return MROCE_STATUS_LOCAL_LENGTH;
	if (operation->fault == FAULT_RECEIVE)
		return MROCE_STATUS_LOCAL_PROTECTION;
	if (operation->fault == FAULT_REMOTE && operation->opcode == MROCE_OP_SEND_INVALIDATE)
		return MROCE_STATUS_BAD_INVALIDATE;
	return MROCE_STATUS_FLUSHED;
}

static void check_failure(struct operation *operation, const struct receive *receive,
			  const struct mrc_completion_entry *completion)
{
	const struct lane *sender = operation->lane;

	EXPECT(operation, model_is_doomed(sender), "had its receive fail for no reason");
	EXPECT(operation, operation->receive_order == sender->received && !completion->length,
	       "had its receive fail out of turn, or with a length");
	if (completion->status == MROCE_STATUS_COMPLETE_FLUSHED) {
		expect_arrived(operation, receive);
		return;
	}
	EXPECT(operation,
	       completion->status == MROCE_STATUS_FLUSHED ||
		       completion->status == status_of_fault(operation),
	       "had its receive fail with the wrong status");
	EXPECT(operation, !operation->is_complete || operation->status || operation_asks(operation),
	       "succeeded, yet its receive says that it did not arrive");
	EXPECT(operation, !sender->peer->took_farewell || operation->order >= sender->succeeded,
	       "succeeded, as the farewell said, yet its receive was flushed");
	totals->failed_receives += completion->status != MROCE_STATUS_FLUSHED;
}

static void retire(struct receive *receive)
{
	receive->is_complete = true;
	buffer_release(receive->buffer);
	receive->buffer = NULL;
	receive->inbox->completed++;
}

void model_take_receive(struct lane *lane, const struct mrc_completion_entry *completion)
{
	struct world *world = lane_world(lane);
	struct lane *sender = lane->peer;

	TRACE("done    qp %u tag %u receive %" PRIu64 ": status %u", lane->side->number,
	      lane->setup.number, completion->id, completion->status);
	CHECK(completion->id && completion->id <= world->receive_count,
	      "a receive that was never posted completed");

	struct receive *receive = &world->receives[completion->id];

	CHECK(!receive->is_complete && receive->inbox == lane->inbox,
	      "receive %" PRIu64 " completed twice, or on another tag", receive->id);

	struct operation *operation = find_operation(lane, receive);

	EXPECT(operation, !operation->is_received, "took two receives");
	EXPECT(operation,
	       buffer_holds_at_most(receive->buffer, operation->data,
				    operation_is_send(operation) ? operation->length : 0),
	       "left bytes in its receive that are not its own");
	if (completion->status)
		check_failure(operation, receive, completion);
	else
		check_success(operation, receive, completion);
	operation->is_received = true;
	operation->receive_status = completion->status;
	while (sender->received < sender->taker_count &&
	       sender->takers[sender->received]->is_received)
		sender->received++;
	retire(receive);
	world->progress_at = events_now();
	workload_wake_inbox(lane->inbox);
}

void model_abandon_receives(struct lane *lane)
{
	for (uint32_t i = 0; i < lane->own_inbox.queue.index; i++) {
		struct receive *receive = lane->peer->takers[i]->receive;

		if (!receive->is_complete)
			retire(receive);
	}
}

void model_conclude_receives(const struct world *world)
{
	for (uint64_t id = 1; id <= world->receive_count; id++) {
		const struct receive *receive = &world->receives[id];

		CHECK(receive->is_complete || !receive->operation,
		      "receive %" PRIu64 " was never flushed", id);
		CHECK(buffer_holds_at_most(receive->buffer, (const uint8_t *)"", 0),
		      "receive %" PRIu64 " was written, and never completed", id);
	}
	for (uint32_t i = 0; i < world->app_count; i++) {
		const struct inbox *srq = world->apps[i]->srq;

		CHECK(!srq || srq->completed == srq->queue.header->device_index.value,
		      "a receive that was drawn from an SRQ never came back");
	}
}
