#include "base/ids.h"

bool ids_take(struct ids *ids, uint32_t limit, uint32_t *id)
{
	for (uint32_t word = 0; word < ARRAY_LENGTH(ids->used); word++) {
		if (ids->used[word] == UINT64_MAX)
			continue;

		uint32_t bit = (uint32_t)__builtin_ctzll(~ids->used[word]);

		if (word * 64 + bit >= limit)
			return false;
		ids->used[word] |= (uint64_t)1 << bit;
		*id = word * 64 + bit;
		return true;
	}
	return false;
}

void ids_give_back(struct ids *ids, uint32_t id)
{
	ids->used[id / 64] &= ~((uint64_t)1 << id % 64);
}
