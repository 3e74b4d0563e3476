#include "daemon/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

/* Keys are drawn at random until one finds a free slot, so some must stay free. */
#define MAX_REGIONS (MRC_RANDOM_SLOTS / 16 * 15)

/* Making and removing a piece take milliseconds, and so happen on the worker. */
struct piece_job {
	struct job job;
	struct daemon *daemon;
	struct client *waiter; /* NULL once it has its answer, or has gone */
	uint32_t slot;
	uint64_t bytes;
	uint64_t spare_bytes; /* what the limit leaves with this piece */
	struct piece_map map;
	int error;
	char message[MRC_MESSAGE_BYTES];
};

struct region {
	struct object object;
	struct piece *piece;
	uint32_t key;
};

static void run_removal(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);

	maps_destroy_piece(&self->daemon->maps, self->slot, &self->map);
	if (self->map.id)
		ledger_add(&self->daemon->ledger, self->map.id, self->bytes);
}

static void finish_removal(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);

	ids_give_back(&self->daemon->piece_slots, self->slot);
	free(self);
}

/* The worker keeps its order, so the memory is free before any later piece is made. */
static void start_removal(struct piece_job *job)
{
	job->daemon->memory_bytes -= job->bytes;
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

static void run_creation(struct job *job)
{
	struct piece_job *self = CONTAINER_OF(job, struct piece_job, job);
	uint64_t held = ledger_settle(&self->daemon->ledger);

	if (held > self->spare_bytes)
		self->error = FAIL(ENOMEM,
				   "%s of freed memory is still mapped, by forked children for "
				   "one, and counts against the daemon's memory_limit; end them",
				   quantity_format(QUANTITY_BYTES, held).text);
	else
		self->error =
			maps_create_piece(&self->daemon->maps, self->slot, self->bytes, &self->map);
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

	if (!job || !ids_take(&daemon->piece_slots, MRC_MAX_PIECES, &job->slot)) {
		free(job);
		return FAIL(ENOMEM,
			    "the daemon has no room for another piece of memory; free some");
	}
	job->job = (struct job){.run = run_creation, .finish = finish_creation};
	job->daemon = daemon;
	job->waiter = call->client;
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

/* The client's piece that has all `bytes` at `location`, or NULL with the message set. */
static struct piece *find_range(struct client *client, const struct mrc_location *location,
				uint64_t bytes)
{
	struct piece *piece = object_find(client, location->piece, OBJECT_PIECE);

	if (piece && (bytes > piece->job->bytes || location->offset > piece->job->bytes - bytes)) {
		error_set("the range reaches outside the context's memory");
		return NULL;
	}
	return piece;
}

void piece_release(struct piece *piece)
{
	if (piece)
		piece->object.users--;
}

int ring_locate(struct client *client, const struct mrc_location *location, uint32_t depth,
		uint32_t max_depth, size_t entry_bytes, struct mrc_ring *ring, struct piece **held)
{
	if (!is_power_of_two(depth) || depth > max_depth || location->offset % MRC_CACHE_LINE)
		return FAIL(EINVAL, "the queue's depth or alignment is wrong");

	struct piece *piece = find_range(client, location, mrc_ring_bytes(depth, entry_bytes));

	if (!piece)
		return -EINVAL;
	*ring = (struct mrc_ring){location->offset, piece->job->slot, depth};
	piece->object.users++;
	*held = piece;
	return 0;
}

static void destroy_region(struct object *object)
{
	struct region *region = CONTAINER_OF(object, struct region, object);
	struct daemon *daemon = object->client->daemon;
	struct mrc_region *shared = tables_region(&daemon->maps.tables, region->key);

	engine_lock(&daemon->engine);
	mrc_store(&shared->key, 0);
	engine_unlock(&daemon->engine);
	maps_quiesce(&daemon->maps);
	daemon->region_count--;
	piece_release(region->piece);
	free(region);
}

static uint32_t draw_key(const struct tables *tables)
{
	for (;;) {
		uint32_t key = daemon_random();

		if (key && !tables_region(tables, key)->key)
			return key;
	}
}

int region_create(struct call *call)
{
	const struct mrc_region_request *request = &call->request->region;
	struct daemon *daemon = call->client->daemon;
	struct piece *piece = find_range(call->client, &request->location, request->length);

	if (!piece)
		return -EINVAL;
	if (request->access & ~(uint64_t)(MROCE_ACCESS_READ_ONLY | MROCE_ACCESS_REMOTE_WRITE))
		return FAIL(EINVAL, "the access flags have a bit that this version does not know");
	if (request->access & MROCE_ACCESS_READ_ONLY && request->access & MROCE_ACCESS_REMOTE_WRITE)
		return FAIL(EINVAL, "a region cannot be both read-only and writable by peers");
	if (daemon->region_count == MAX_REGIONS)
		return FAIL(ENOSPC, "the daemon holds its limit of %d regions; deregister some",
			    MAX_REGIONS);

	struct region *region = object_create(call, OBJECT_REGION, sizeof(*region), destroy_region);

	if (!region)
		return -ENOMEM;
	region->piece = piece;
	region->key = call->response.number = draw_key(&daemon->maps.tables);
	piece->object.users++;
	daemon->region_count++;

	struct mrc_region *shared = tables_region(&daemon->maps.tables, region->key);

	shared->access =
		(request->access & MROCE_ACCESS_READ_ONLY ? 0 : MRC_ACCESS_LOCAL_WRITE) |
		(request->access & MROCE_ACCESS_REMOTE_WRITE ? MRC_ACCESS_REMOTE_WRITE : 0);
	shared->domain = call->client->domain;
	shared->piece = piece->job->slot;
	shared->address = request->address;
	shared->length = request->length;
	shared->offset = request->location.offset;
	mrc_store(&shared->key, region->key);
	return 0;
}
