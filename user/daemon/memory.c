#include "daemon/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

/* Making and removing a piece take milliseconds, and so happen on the worker. */
struct piece_job {
	struct job job;
	struct daemon *daemon;
	struct client *waiter; /* NULL once it has its answer, or has gone */
	uint32_t slot;
	uint64_t bytes;
	uint64_t spare_bytes;	  /* what the limit leaves with this piece */
	uint64_t own_spare_bytes; /* and what its user's does */
	uid_t uid;
	struct bill bill;
	struct piece_map map;
	struct ledger_entry *entry;
	int error;
	char message[MRC_MESSAGE_BYTES];
};

static void run_removal(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);

	maps_destroy_piece(&self->daemon->maps, &self->map);
	ledger_release(self->entry);
	/* That looks at every piece, so only the last of a row does it. */
	if (mrc_fetch_add(&self->daemon->removals_waiting, UINT32_MAX) == 1)
		ledger_settle(&self->daemon->ledger, self->uid);
}

static void finish_removal(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);

	ids_give_back(&self->daemon->piece_slots, self->slot);
	bill_close(&self->bill);
	free(self);
}

/* The worker keeps its order, so the memory is free before any later piece is made. */
static void start_removal(struct piece_job *job)
{
	job->daemon->memory_bytes -= job->bytes;
	bill_refund(&job->bill, RESOURCE_MEMORY, job->bytes);
	maps_doom_piece(&job->daemon->maps, job->slot);
	mrc_fetch_add(&job->daemon->removals_waiting, 1);
	job->job = (struct job){.run = run_removal, .finish = finish_removal};
	worker_submit(&job->daemon->worker, &job->job);
}

static void destroy_piece(struct object *object)
{
	struct piece *piece = CONTAINER_OF(object, struct piece, object);

	/* No region or ring leads here any more, so the engine cannot be looking. */
	piece->job->daemon->maps.tables.pieces[piece->job->slot] = NULL;
	start_removal(piece->job);
	free(piece);
}

static int make(struct piece_job *job)
{
	int error = maps_create_piece(&job->daemon->maps, job->slot, job->bytes, &job->map);

	if (error || !job->map.is_in_kernel)
		return error;
	job->entry = ledger_add(&job->daemon->ledger, job->map.fd, job->bytes, job->uid);
	return job->entry ? 0 : -ENOMEM;
}

static int refuse_for_held(uint64_t bytes, const char *setting)
{
	return FAIL(ENOMEM,
		    "%s of freed memory is still mapped, by forked children for one, and counts "
		    "against the daemon's %s; end them",
		    quantity_format(QUANTITY_BYTES, bytes).text, setting);
}

static void run_creation(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);
	struct ledger_sums held = ledger_settle(&self->daemon->ledger, self->uid);

	if (held.all > self->spare_bytes)
		self->error = refuse_for_held(held.all, "memory_limit");
	else if (held.own > self->own_spare_bytes)
		self->error = refuse_for_held(held.own, "user_memory_limit");
	else
		self->error = make(self);
	snprintf(self->message, sizeof(self->message), "%s", error_message());
}

static int deliver_piece(struct call *call, struct piece_job *job)
{
	if (job->error)
		return FAIL(ENOMEM, "%s", job->message);

	struct piece *piece = object_create(call, OBJECT_PIECE, sizeof(*piece), destroy_piece);

	if (!piece)
		return -ENOMEM;
	piece->job = job;
	job->daemon->maps.tables.pieces[job->slot] = job->map.memory;
	call_pass(call, job->map.fd);
	job->map.fd = -1;
	return 0;
}

static void finish_creation(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);
	struct call call = {.client = self->waiter};
	int error = -ECANCELED;

	if (call.client) {
		call.client->awaited_piece = NULL;
		self->waiter = NULL;
		error = deliver_piece(&call, self);
		call_respond(&call, call.client->request_watch.fd, error);
	}
	if (error)
		start_removal(self);
}

int piece_create(struct call *call)
{
	struct daemon *daemon = call->client->daemon;
	uint64_t bytes = call->request->piece_bytes;
	uint64_t limit = daemon->settings.memory_limit;

	if (!bytes || bytes % MRC_ELEMENT_BYTES || call->client->awaited_piece)
		return FAIL(EINVAL, "the request for memory is malformed");
	if (bytes > limit - daemon->memory_bytes)
		return FAIL(ENOMEM,
			    "%s more would pass the daemon's memory_limit of %s, with %s in use; "
			    "free some or raise it",
			    quantity_format(QUANTITY_BYTES, bytes).text,
			    quantity_format(QUANTITY_BYTES, limit).text,
			    quantity_format(QUANTITY_BYTES, daemon->memory_bytes).text);

	struct piece_job *job = calloc(1, sizeof(*job));

	if (!job)
		return FAIL(ENOMEM, "the daemon is out of memory");
	bill_open(&job->bill, call->client->bill.user);
	if (bill_charge(&job->bill, RESOURCE_MEMORY, bytes) ||
	    bill_charge(&job->bill, RESOURCE_PIECES, 1)) {
		bill_close(&job->bill);
		free(job);
		return -ENOMEM;
	}
	ids_take(&daemon->piece_slots, MRC_MAX_PIECES, &job->slot); /* the bill holds one */
	job->own_spare_bytes = user_room(job->bill.user, RESOURCE_MEMORY);
	job->job = (struct job){.run = run_creation, .finish = finish_creation};
	job->daemon = daemon;
	job->waiter = call->client;
	job->uid = call->client->uid;
	job->bytes = bytes;
	daemon->memory_bytes += bytes;
	job->spare_bytes = limit - daemon->memory_bytes;
	job->map.fd = -1;
	call->client->awaited_piece = job;
	call->is_deferred = true;
	worker_submit(&daemon->worker, &job->job);
	return 0;
}

void piece_abandon(struct piece_job *job)
{
	if (job)
		job->waiter = NULL;
}

struct piece *piece_find_range(struct client *client, const struct mrc_location *location,
			       uint64_t bytes)
{
	struct piece *piece = object_find(client, location->piece, OBJECT_PIECE);

	if (piece && (bytes > piece->job->bytes || location->offset > piece->job->bytes - bytes)) {
		error_set("the range reaches outside the context's memory");
		return NULL;
	}
	return piece;
}

uint32_t piece_slot(const struct piece *piece)
{
	return piece->job->slot;
}

void piece_release(struct piece *piece)
{
	if (piece)
		piece->object.users--;
}

int ring_locate(struct client *client, const struct mrc_queue_request *request,
		const struct ring_limits *limits, struct mrc_ring *ring, struct piece **held)
{
	uint32_t entry_bytes = request->entry_bytes;

	if (!is_power_of_two(request->depth) || request->depth > limits->max_depth ||
	    request->ring.offset % MRC_CACHE_LINE || entry_bytes % MRC_CELL_BYTES ||
	    entry_bytes < limits->min_entry_bytes || entry_bytes > limits->max_entry_bytes)
		return FAIL(EINVAL, "the queue's depth, entry size or alignment is wrong");

	uint64_t bytes = mrc_ring_bytes(request->depth, entry_bytes);
	struct piece *piece = piece_find_range(client, &request->ring, bytes);

	if (!piece)
		return -EINVAL;
	/* Each entry costs the daemon memory too, which memory_limit is thus to bound. */
	if (bytes > piece->job->bytes - piece->ring_bytes)
		return FAIL(EINVAL, "the queue overlaps others");
	piece->ring_bytes += bytes;
	*ring = (struct mrc_ring){request->ring.offset, piece->job->slot, request->depth,
				  entry_bytes};
	piece->object.users++;
	*held = piece;
	return 0;
}

void ring_release(struct piece *piece, const struct mrc_ring *ring)
{
	if (piece)
		piece->ring_bytes -= mrc_ring_bytes(ring->depth, ring->entry_bytes);
	piece_release(piece);
}
