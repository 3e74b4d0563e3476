/* The model of send queues. */
#include "model.h"

#include "atomics.h"
#include "workload.h"

void model_fail(const struct operation *operation, const char *what)
{
	const struct lane *lane = operation->lane;

	report_failure("qp %u tag %u request %u (opcode %u, %u bytes, msn %u, status %u) %s",
		       lane->side->number, lane->setup.number, operation->order, operation->opcode,
		       operation->length, (uint16_t)(lane->sequence.send_msn + operation->order),
		       operation->status, what);
}

static bool has_posted_fault(const struct lane *lane)
{
	return lane->faulty && lane->faulty->order < lane->sends.index;
}

static bool is_ended_from_outside(const struct lane *lane)
{
	const struct connection *connection = lane->side->connection;

	/* A QP fails only while tag 0 is its only one. */
	return connection->is_cut || connection->is_impatient ||
	       (connection->has_failed && lane->setup.number) || has_posted_fault(lane->peer);
}

bool model_is_doomed(const struct lane *lane)
{
	return is_ended_from_outside(lane) || has_posted_fault(lane);
}

/* A peer that has failed refuses the responses to its own Reads, which ends this end at once. */
bool model_is_disturbed(const struct lane *lane)
{
	return is_ended_from_outside(lane) || (has_posted_fault(lane) && lane->peer->has_asked);
}

bool model_may_fail(const struct operation *operation)
{
	const struct lane *lane = operation->lane;

	return model_is_disturbed(lane) ||
	       (lane->faulty && operation->order >= lane->faulty->order);
}

bool model_must_fail(const struct operation *operation)
{
	return operation->fault && operation->flaw != FLAW_DEREGISTERED &&
	       operation->flaw != FLAW_INVALIDATED;
}

void model_expect_landed(struct operation *write)
{
	if (write->has_landed)
		return;
	EXPECT(write, buffer_holds(write->remote, write->data, 0, write->length),
	       "is not all in its target, though it counts as delivered");
	write->has_landed = true;
	buffer_release(write->remote);
	write->remote = NULL;
}

static void expect_delivered(struct operation *operation)
{
	bool is_watched = !operation->lane->side->connection->is_looped;

	EXPECT(operation, operation->is_sent || !is_watched, "was passed before it was sent");
	if (operation_takes_receive(operation))
		EXPECT(operation, operation->is_received && !operation->receive_status,
		       "was passed before its receive had succeeded");
	if (operation_is_write(operation))
		model_expect_landed(operation);
	else if (operation_is_atomic(operation))
		EXPECT(operation, atomics_may_have_run(operation),
		       "was passed before it was executed");
}

void model_expect_turn(const struct operation *operation)
{
	struct lane *lane = operation->lane;

	for (; lane->delivered < operation->order; lane->delivered++)
		expect_delivered(&lane->operations[lane->delivered]);
}

static void expect_sent_whole(const struct operation *send)
{
	const struct receive *receive = model_find_receive(send);

	if (send->is_received)
		EXPECT(send,
		       !send->receive_status ||
			       send->receive_status == MROCE_STATUS_COMPLETE_FLUSHED,
		       "arrived, yet its receive says otherwise");
	else if (!send->lane->peer->side->is_destroyed)
		EXPECT(send, receive && buffer_holds(receive->buffer, send->data, 0, send->length),
		       "completed before its receive held it");
}

static void expect_done(struct operation *operation)
{
	EXPECT(operation, !model_must_fail(operation), "got past its fault");
	if (operation_is_send(operation))
		expect_sent_whole(operation);
	else if (operation_is_write(operation))
		model_expect_landed(operation);
	else if (operation_is_atomic(operation))
		atomics_check_result(operation);
	else
		EXPECT(operation,
		       buffer_holds(operation->local, operation->data, 0, operation->length),
		       "completed with wrong bytes");
}

static enum mroce_status status_of_fault(const struct operation *operation)
{
	static const enum mroce_status statuses[] = {
		[FAULT_LOCAL] = MROCE_STATUS_LOCAL_PROTECTION,
		[FAULT_REMOTE] = MROCE_STATUS_REMOTE_ACCESS,
		[FAULT_RECEIVE] = MROCE_STATUS_REMOTE_OPERATION,
		[FAULT_TOO_LONG] = MROCE_STATUS_REMOTE_INVALID,
	};

	return statuses[operation->fault];
}

static void expect_waited(const struct operation *operation, uint64_t limit)
{
	EXPECT(operation, limit && events_now() >= operation->posted_at + limit, "timed out early");
	totals->timed_out++;
}

static void check_first_failure(const struct operation *operation)
{
	const struct lane *lane = operation->lane;

	EXPECT(operation, model_may_fail(operation), "failed for no reason");
	if (operation->status == status_of_fault(operation))
		return;
	if (operation->status == MROCE_STATUS_TIMEOUT)
		expect_waited(operation, lane->side->settings.work_timeout);
	else if (operation->status == MROCE_STATUS_RNR_RETRY_EXCEEDED)
		expect_waited(operation, lane->side->settings.rnr_timeout);
	else
		EXPECT(operation,
		       model_is_disturbed(lane) &&
			       (operation->status == MROCE_STATUS_FLUSHED ||
				operation->status == MROCE_STATUS_REMOTE_OPERATION),
		       "failed with the wrong status");
}

/* With no farewell, a Send that was given up keeps an SRQ's receives while its QP lasts. */
static void make_up_for_lost_receives(struct lane *lane)
{
	struct inbox *inbox = lane->peer->inbox;

	if (inbox->lane || lane->side->terms.has_farewell)
		return;
	inbox->pool += lane->peer->own_inbox.queue.ring.depth;
	workload_wake_inbox(inbox);
}

static void check_failure(struct operation *operation)
{
	struct lane *lane = operation->lane;

	if (lane->has_failed) {
		EXPECT(operation,
		       operation->status == MROCE_STATUS_FLUSHED ||
			       operation->status == MROCE_STATUS_COMPLETE_FLUSHED,
		       "is not flushed, after an error");
	} else {
		check_first_failure(operation);
		make_up_for_lost_receives(lane);
	}
	lane->has_failed = true;
	if (operation->status == MROCE_STATUS_COMPLETE_FLUSHED)
		expect_done(operation);
	if (lane->took_farewell && !lane->faulty && !lane->peer->faulty &&
	    !lane->side->connection->is_impatient && operation->status == MROCE_STATUS_FLUSHED &&
	    !operation_asks(operation))
		EXPECT(operation, operation->order >= lane->delivered,
		       "was flushed, though the peer had it before its farewell");
}

static void count(const struct operation *operation)
{
	uint64_t *const by_opcode[] = {
		[MROCE_OP_SEND] = &totals->sends,
		[MROCE_OP_SEND_IMMEDIATE] = &totals->send_immediates,
		[MROCE_OP_WRITE] = &totals->writes,
		[MROCE_OP_WRITE_IMMEDIATE] = &totals->write_immediates,
		[MROCE_OP_SEND_INVALIDATE] = &totals->send_invalidates,
		[MROCE_OP_READ] = &totals->reads,
		[MROCE_OP_READ_IMMEDIATE] = &totals->read_immediates,
		[MROCE_OP_FETCH_ADD] = &totals->fetch_adds,
		[MROCE_OP_COMPARE_SWAP] = &totals->compare_swaps,
	};
	const struct lane *lane = operation->lane;
	uint8_t status = operation->status;

	totals->flushed += status == MROCE_STATUS_FLUSHED;
	totals->complete_flushed += status == MROCE_STATUS_COMPLETE_FLUSHED;
	totals->failed_locally += status == MROCE_STATUS_LOCAL_PROTECTION;
	totals->failed_remotely +=
		status >= MROCE_STATUS_REMOTE_INVALID && status <= MROCE_STATUS_REMOTE_OPERATION;
	if (status)
		return;
	(*by_opcode[operation->opcode])++;
	totals->empty += !operation->length;
	totals->empty_writes += operation_is_empty_write(operation);
	totals->shared_writes += operation->is_on_board && operation_is_write(operation);
	totals->shared_reads += operation->is_on_board && operation_is_read(operation);
	totals->serial_writes += operation->follows && operation_is_write(operation);
	totals->inlined += (operation->flags & MROCE_REQUEST_INLINE) != 0;
	totals->unsignalled += (operation->flags & MROCE_REQUEST_UNSIGNALLED) != 0;
	totals->fenced += (operation->flags & MROCE_REQUEST_FENCE) != 0;
	totals->completion_fenced += (operation->flags & MROCE_REQUEST_COMPLETION_FENCE) != 0;
	totals->early_sends += operation->order != lane->complete;
	totals->looped += lane->side->connection->is_looped;
	totals->msn_wraps +=
		operation->order && !(uint16_t)(lane->sequence.send_msn + operation->order);
}

static void retire(struct operation *operation)
{
	struct lane *lane = operation->lane;

	operation->is_complete = true;
	buffer_release(operation->local);
	operation->local = NULL;
	if (operation_is_read(operation)) {
		buffer_release(operation->remote);
		operation->remote = NULL;
	}
	if (operation->flags & MROCE_REQUEST_UNSIGNALLED && !--lane->unsignalled)
		LIST_REMOVE(lane, unsignalled_link);
	while (lane->complete < lane->count && lane->operations[lane->complete].is_complete)
		lane->complete++;
	while (lane->succeeded < lane->complete && !lane->operations[lane->succeeded].status)
		lane->succeeded++;
}

/* Whether it can have completed long before its slot was freed. */
static bool may_have_gone_unseen(const struct operation *operation)
{
	return operation->lane->setup.flags & MROCE_QUEUE_UNORDERED_SENDS &&
	       operation->flags & MROCE_REQUEST_UNSIGNALLED &&
	       !(operation->flags & MROCE_REQUEST_COMPLETION_FENCE);
}

static void complete(struct operation *operation, uint8_t status)
{
	struct lane *lane = operation->lane;

	TRACE("done    qp %u tag %u request %u: status %u", lane->side->number, lane->setup.number,
	      operation->order, status);
	operation->status = status;
	if (status) {
		check_failure(operation);
	} else {
		EXPECT(operation, !lane->has_failed || may_have_gone_unseen(operation),
		       "succeeded after an error");
		expect_done(operation);
	}
	count(operation);
	retire(operation);
	lane_world(lane)->progress_at = events_now();
	workload_wake_lane(lane);
}

/* Every request before `end` is said to be complete. */
static void complete_unsignalled(struct lane *lane, uint32_t end, const char *otherwise)
{
	while (lane->complete < end) {
		struct operation *operation = &lane->operations[lane->complete];

		EXPECT(operation, operation->flags & MROCE_REQUEST_UNSIGNALLED, otherwise);
		complete(operation, MROCE_STATUS_SUCCESS);
	}
}

static void take_send(struct lane *lane, const struct mrc_completion_entry *completion)
{
	CHECK(completion->id < lane->sends.index, "a request that was never posted completed");

	struct operation *operation = &lane->operations[completion->id];

	EXPECT(operation, !operation->is_complete, "completed twice");
	EXPECT(operation, completion->status || !(operation->flags & MROCE_REQUEST_UNSIGNALLED),
	       "is unsignalled, and has a completion");
	EXPECT(operation,
	       completion->opcode == operation->opcode &&
		       completion->length == (completion->status ? 0 : operation->length),
	       "completed with a wrong opcode or length");
	if (completion->status || !(lane->setup.flags & MROCE_QUEUE_UNORDERED_SENDS) ||
	    operation->flags & MROCE_REQUEST_COMPLETION_FENCE)
		complete_unsignalled(lane, operation->order, "was overtaken by a later completion");
	complete(operation, completion->status);
}

void model_observe(struct app *app)
{
	struct mrc_completion_entry completion;

	while (queue_poll(&app->client.completions, &completion)) {
		struct side *side = world_find_side(app->world, completion.qp_number);
		struct lane *lane = side ? side->lanes_by_tag[completion.tag] : NULL;

		CHECK(lane && lane->tag && side->app == app && !side->is_destroyed,
		      "a completion names qp %u tag %u, which its client does not have",
		      completion.qp_number, completion.tag);
		if (completion.source == MRC_FROM_SEND_QUEUE)
			take_send(lane, &completion);
		else
			model_take_receive(lane, &completion);
	}
	for (struct lane *lane = LIST_FIRST(&app->unsignalled_lanes), *next; lane; lane = next) {
		next = LIST_NEXT(lane, unsignalled_link);
		complete_unsignalled(lane, lane->sends.header->device_index.value,
				     "left its queue with no completion");
	}
	atomics_observe(app);
}

void model_abandon(struct side *side)
{
	for (uint32_t i = 0; i < side->connection->lane_count; i++) {
		struct lane *lane = &side->lanes[i];

		while (lane->complete < lane->sends.index) {
			lane->operations[lane->complete].status = MROCE_STATUS_FLUSHED;
			retire(&lane->operations[lane->complete]);
		}
		model_abandon_receives(lane);
	}
}
