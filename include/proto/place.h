/* Copying a payload to the memory that a key names, or scattering it over a list of those. */
#pragma once

#include "proto/env.h"

/* Places `arrival->target`, if its key allows the whole segment. Returns an enum mrc_placement. */
MRC_STEP int mrc_place(mrc_env *env, const struct mrc_arrival *arrival, uint32_t domain)
{
	if (MRC_MISSING(arrival))
		return MRC_DENIED;

	const struct mrc_target *target = &arrival->target;
	const struct mrc_segment *segment = &target->segment;

	/* No byte is touched, so no key is needed. */
	if (!target->length)
		return MRC_PLACED;

	struct mrc_region *region = mrc_env_region(env, segment->key);

	if (!region || !mrc_region_allows(region, segment->key, domain, target->access,
					  segment->address, segment->length))
		return MRC_DENIED;

	struct mrc_spot spot = mrc_region_spot(
		region, segment->address - region->address + target->offset, target->length);

	return (int)mrc_env_place(
		env, arrival->udp_offset + arrival->packet.layout.header_bytes + target->from,
		spot.piece, spot.offset, target->length);
}

/* Copies out the struct mrc_work at an offset that is a multiple of a cell. */
MRC_INLINE bool mrc_read_work(mrc_env *env, struct mrc_buffers *buffers, uint32_t piece,
			      uint64_t offset)
{
	struct mrc_work *work = mrc_env_cell(env, piece, offset);

	if (!work)
		return false;
	buffers->work.id = mrc_peek(&work->id);
	buffers->work.length = mrc_peek(&work->length);
	buffers->work.segment_count = mrc_peek(&work->segment_count);
	buffers->work.flags = mrc_peek(&work->flags);
	buffers->offset = offset + sizeof(*work);
	buffers->piece = piece;
	return true;
}

/* Holds a count of segments to the `entry_bytes` that they and their header lie in. */
MRC_INLINE void mrc_limit_segments(struct mrc_buffers *buffers, uint32_t entry_bytes)
{
	buffers->work.segment_count =
		(uint8_t)mrc_min(buffers->work.segment_count,
				 entry_bytes / (uint32_t)sizeof(struct mrc_segment) - 1);
}

/* Places what belongs in the next of `arrival->buffers`. Returns an enum mrc_placement. */
MRC_STEP int mrc_scatter_next(mrc_env *env, struct mrc_arrival *arrival, uint32_t domain)
{
	if (MRC_MISSING(arrival))
		return MRC_DENIED;

	struct mrc_buffers *buffers = &arrival->buffers;
	struct mrc_target *target = &arrival->target;
	uint64_t offset = buffers->offset;

	if (!buffers->work.segment_count)
		return MRC_DENIED;
	buffers->work.segment_count--;
	buffers->offset += sizeof(struct mrc_segment);

	uint8_t *cell = mrc_env_cell(env, buffers->piece, offset & -(uint64_t)MRC_CELL_BYTES);

	if (!cell)
		return MRC_DENIED;
	MRC_OPAQUE(offset);

	struct mrc_segment *segment = (void *)(cell + (offset & sizeof(*segment)));

	target->segment.address = mrc_peek(&segment->address);
	target->segment.length = mrc_peek(&segment->length);
	target->segment.key = mrc_peek(&segment->key);
	if (target->offset >= target->segment.length) {
		target->offset -= target->segment.length;
		return MRC_PLACED;
	}
	target->length = mrc_min(arrival->packet.payload_length - target->from,
				 target->segment.length - target->offset);

	int placement = mrc_place(env, arrival, domain);

	target->from += target->length;
	target->offset = 0;
	return placement;
}

/* Places the payload `offset` bytes into `arrival->buffers`. Returns an enum mrc_placement. */
MRC_STEP int mrc_scatter(mrc_env *env, struct mrc_arrival *arrival, uint32_t domain,
			 uint32_t offset)
{
	int result = MRC_PLACED;

	if (MRC_MISSING(arrival))
		return MRC_DENIED;
	arrival->target.access = MRC_ACCESS_LOCAL_WRITE;
	arrival->target.offset = offset;
	arrival->target.from = 0;
#ifdef __bpf__
#pragma clang loop unroll(disable)
#endif
	for (uint32_t left = MRC_MAX_SEGMENTS;
	     arrival->target.from < arrival->packet.payload_length; left--) {
		int placement = left ? mrc_scatter_next(env, arrival, domain) : MRC_DENIED;

		if (placement == MRC_DENIED)
			return MRC_DENIED;
		if (placement == MRC_PLACED_LATER)
			result = MRC_PLACED_LATER;
	}
	return result;
}

/* Drops padding that the sender did not disclose (§5.2.5). Returns whether the payload fits. */
MRC_INLINE bool mrc_trim_to(struct mrc_packet *packet, uint32_t room)
{
	if (packet->payload_length <= room)
		return true;
	if (packet->data.pad || packet->payload_length - room > MRC_MAX_UNDISCLOSED_PAD)
		return false;
	packet->payload_length = room;
	return true;
}

/* Whether the payload is exactly its POSN's part of a message of `length` bytes. */
MRC_INLINE bool mrc_fits_message(struct mrc_packet *packet, uint32_t length, uint32_t mtu)
{
	uint32_t offset = packet->data.posn * mtu;

	return (offset < length || !offset) && mrc_trim_to(packet, length - offset) &&
	       packet->payload_length == mrc_min(length - offset, mtu);
}
