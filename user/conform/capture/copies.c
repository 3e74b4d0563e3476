#include "conform/capture/copies.h"

#include "conform/capture/connection.h"

/* The last so many packets are known, and up to as many before them. */
#define GENERATION 65536
#define SLOTS ((size_t)8 * GENERATION)

static uint64_t key_of(const struct codec_datagram *datagram, const struct codec_packet *packet)
{
	uint64_t key = cache_digest(0, &datagram->source, sizeof(datagram->source));

	key = cache_digest(key, &datagram->destination, sizeof(datagram->destination));
	key = cache_digest(key, packet->field, sizeof(packet->field));
	key = cache_digest(key, packet->fsn_vector.bytes, packet->fsn_vector.length);
	return cache_digest(key, packet->rnr_vector.bytes, packet->rnr_vector.length);
}

struct transmission *copies_get(struct copies *copies, const struct codec_datagram *datagram,
				const struct codec_packet *packet, uint64_t time)
{
	uint64_t key = key_of(datagram, packet);
	struct transmission *found = cache_find(&copies->newer, sizeof(*found), key);

	if (!found)
		found = cache_find(&copies->older, sizeof(*found), key);
	if (found && are_comparable(time, found->time)) {
		found->is_copied = true;
		return found;
	}
	if (copies->newer_count == GENERATION) {
		cache_clear(&copies->older);
		*copies = (struct copies){.older = copies->newer};
	}
	copies->newer_count++;
	found = cache_add_within(&copies->newer, sizeof(*found), key, SLOTS);
	found->time = time;
	return found;
}

void copies_free(struct copies *copies)
{
	cache_clear(&copies->newer);
	cache_clear(&copies->older);
}
