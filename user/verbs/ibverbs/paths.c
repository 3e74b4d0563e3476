#include "verbs/ibverbs/paths.h"

#include <stdlib.h>

#include "verbs/ibverbs/port.h"

#define MAX_VECTORS (2 * MROCE_MAX_PATHS)

static bool is_filled_with(const union ibv_gid *gid, uint64_t bits)
{
	return gid->global.subnet_prefix == bits && gid->global.interface_id == bits;
}

static int read_vector(struct ibv_context *context, const struct ibv_ah_attr *attr,
		       struct address_vector *vector)
{
	const struct ibv_global_route *grh = &attr->grh;
	int error = 0;

	*vector = (struct address_vector){
		.has_local = attr->port_num != UINT8_MAX || grh->sgid_index != UINT8_MAX,
		.has_peer = !is_filled_with(&grh->dgid, UINT64_MAX),
	};
	if (!vector->has_local && !vector->has_peer)
		return FAIL(EINVAL, "the address vector names neither end");

	/* A pool's entry is known by its markers, with or without is_global. */
	bool has_gids = attr->is_global || !vector->has_local || !vector->has_peer;

	if (vector->has_local) {
		vector->path.port = attr->port_num - 1u;
		error = port_find_gid(context, attr->port_num, has_gids ? grh->sgid_index : 0,
				      &vector->path.local);
	}
	if (error || !vector->has_peer)
		return error == -ENODATA ? -EINVAL : error;
	if (!has_gids)
		return port_find_lid(&vector->path.local, attr->dlid, &vector->path.peer);
	memcpy(&vector->path.peer, &grh->dgid, sizeof(vector->path.peer));
	return is_filled_with(&grh->dgid, 0) ? FAIL(EINVAL, "grh.dgid is zero; give the peer's GID")
					     : 0;
}

static bool is_same_path(const struct mroce_path *a, const struct mroce_path *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static int too_many(void)
{
	return FAIL(EINVAL, "a QP can have %d pairs of GIDs at most", MROCE_MAX_PATHS);
}

static bool add_once(struct mroce_path *list, int *count, const struct mroce_path *path)
{
	for (int i = 0; i < *count; i++) {
		if (is_same_path(&list[i], path))
			return true;
	}
	if (*count == MROCE_MAX_PATHS)
		return false;
	list[(*count)++] = *path;
	return true;
}

int paths_list(const struct paths *paths, struct mroce_path list[MROCE_MAX_PATHS])
{
	const struct address_vector *vectors = paths->vectors;
	bool has_pools = false;
	int count = 0;

	for (uint32_t i = 0; i < paths->count; i++)
		has_pools |= !vectors[i].has_local || !vectors[i].has_peer;
	for (uint32_t i = 0; i < paths->count; i++) {
		for (uint32_t j = 0; vectors[i].has_local && j < paths->count; j++) {
			struct mroce_path path = {vectors[i].path.port, vectors[i].path.local,
						  vectors[j].path.peer};

			if (vectors[j].has_peer && (has_pools || i == j) &&
			    !add_once(list, &count, &path))
				return too_many();
		}
	}
	return count;
}

int paths_add(struct paths *paths, struct ibv_context *context, const struct ibv_ah_attr *attr)
{
	struct mroce_path list[MROCE_MAX_PATHS];
	struct address_vector vector;
	int error = read_vector(context, attr, &vector);

	if (error)
		return error;
	for (uint32_t i = 0; i < paths->count; i++) {
		if (is_same_path(&paths->vectors[i].path, &vector.path))
			return 0;
	}
	if (paths->count == MAX_VECTORS)
		return too_many();

	struct address_vector *vectors =
		reallocarray(paths->vectors, paths->count + 1, sizeof(vector));

	if (!vectors)
		return FAIL(ENOMEM, "out of memory");
	paths->vectors = vectors;
	vectors[paths->count++] = vector;

	int count = paths_list(paths, list);

	paths->count -= count < 0;
	return MIN(count, 0);
}

void paths_clear(struct paths *paths)
{
	free(paths->vectors);
	*paths = (struct paths){0};
}
