#include "daemon/region.h"

#include <stdlib.h>

#include "base/error.h"
#include "daemon/memory.h"

#define REMOTE_RIGHTS                                                                        \
	(MROCE_ACCESS_REMOTE_WRITE | MROCE_ACCESS_REMOTE_READ | MROCE_ACCESS_REMOTE_ATOMIC | \
	 MROCE_ACCESS_REMOTE_INVALIDATE)
#define IS_SAME_BIT(name) ((int)MROCE_ACCESS_##name == (int)MRC_ACCESS_##name)

_Static_assert(IS_SAME_BIT(REMOTE_WRITE) && IS_SAME_BIT(REMOTE_READ) &&
		       IS_SAME_BIT(REMOTE_ATOMIC) && IS_SAME_BIT(REMOTE_INVALIDATE),
	       "the API's remote rights are the core's");

struct region {
	struct object object;
	struct piece *piece; /* NULL if it is all in ordinary memory */
	uint32_t key;
};

int region_open_space(struct call *call)
{
	struct engine *engine = &call->client->daemon->engine;
	struct client_space *space = call->client->engine.space;

	if (call->extras.fd < 0 || space->fd >= 0)
		return FAIL(EPROTO, "the request must bring /proc/self/mem, and only once");
	engine_lock(engine);

	int error = copier_open_space(space, call->extras.fd);

	engine_unlock(engine);
	if (error)
		return error;
	call->extras.fd = -1;
	call->client->space_owner = call->extras.sender;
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
	engine_quiesce(&daemon->engine);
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

static int check_access(const struct mrc_region_request *request)
{
	uint64_t access = request->access;

	if (access & ~(uint64_t)(MROCE_ACCESS_READ_ONLY | REMOTE_RIGHTS))
		return FAIL(EINVAL, "the access flags have a bit that this version does not know");
	if (access & MROCE_ACCESS_READ_ONLY &&
	    access & (MROCE_ACCESS_REMOTE_WRITE | MROCE_ACCESS_REMOTE_ATOMIC))
		return FAIL(EINVAL, "a region cannot be both read-only and writable by peers");
	return 0;
}

static int check_iova(const struct mrc_region_request *request)
{
	uint64_t memory = request->location.piece ? request->location.offset - request->head
						  : request->address;

	if (request->length && request->length - 1 > UINT64_MAX - request->iova)
		return FAIL(EINVAL, "the region would run past the highest iova");
	/* A word that is aligned for the peer would not be in memory. */
	if (request->access & MROCE_ACCESS_REMOTE_ATOMIC &&
	    (request->iova - memory) % MRC_ATOMIC_BYTES)
		return FAIL(EINVAL,
			    "a region for atomics needs an iova that equals its address modulo %d",
			    MRC_ATOMIC_BYTES);
	return 0;
}

/*
 * A forked child has the socket too, and may have given up its parent's privilege. A process
 * outside the daemon's PID namespace has no ID here.
 */
static bool is_space_owner(const struct client *client, const struct ucred *sender)
{
	const struct ucred *owner = &client->space_owner;

	return sender->pid == owner->pid &&
	       (owner->pid || (sender->uid == owner->uid && sender->gid == owner->gid));
}

static int check_ordinary(const struct call *call)
{
	const struct mrc_region_request *request = &call->request->region;
	const struct client *client = call->client;

	if (client->engine.space->fd < 0)
		return FAIL(EINVAL, "the context has not opened its ordinary memory to the daemon");
	if (!is_space_owner(client, &call->extras.sender))
		return FAIL(EPERM, "the context is another process's; open one in this process");
	if (request->address > INT64_MAX || request->length > INT64_MAX - request->address)
		return FAIL(EINVAL, "the range reaches outside the address space");
	return 0;
}

static int find_memory(struct call *call, struct piece **piece)
{
	const struct mrc_region_request *request = &call->request->region;
	bool has_edges = request->head || request->tail;

	if (has_edges && (!request->location.piece || request->head >= request->length ||
			  request->tail >= request->length - request->head))
		return FAIL(EINVAL, "the region has no kernel-mapped part between its ends");
	if (request->location.piece) {
		*piece = piece_find_range(call->client, &request->location,
					  request->length - request->head - request->tail);
		if (!*piece)
			return -EINVAL;
	}
	return *piece && !has_edges ? 0 : check_ordinary(call);
}

int region_create(struct call *call)
{
	const struct mrc_region_request *request = &call->request->region;
	struct daemon *daemon = call->client->daemon;
	struct piece *piece = NULL;
	uint32_t domain;
	int error = client_find_domain(call->client, request->domain, &domain);

	error = error ? error : find_memory(call, &piece);
	error = error ? error : check_access(request);
	error = error ? error : check_iova(request);
	if (error)
		return error;

	struct region *region = object_create(call, OBJECT_REGION, sizeof(*region), destroy_region);

	if (!region)
		return error_negate(errno);
	region->piece = piece;
	region->key = call->response.number = draw_key(&daemon->maps.tables);
	if (piece)
		piece->object.users++;
	daemon->region_count++;

	struct mrc_region *shared = tables_region(&daemon->maps.tables, region->key);

	shared->access = (uint32_t)(request->access & REMOTE_RIGHTS) |
			 (request->access & MROCE_ACCESS_READ_ONLY ? 0 : MRC_ACCESS_LOCAL_WRITE);
	shared->domain = domain;
	shared->piece = piece ? piece_slot(piece) : MRC_ORDINARY;
	shared->address = request->iova;
	shared->length = request->length;
	shared->offset = piece ? request->location.offset : request->address;
	shared->head = request->head;
	shared->tail = request->tail;
	shared->client_address = request->address;
	mrc_store(&shared->key, region->key);
	return 0;
}
