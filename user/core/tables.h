/* The host's view of the shared state: plain pointers, wherever the memory came from. */
#pragma once

#include "abi/maps.h"

struct chunk_list {
	uint8_t *chunk[MRC_MAX_CHUNKS];
};

struct tables {
	struct mrc_config *config;
	struct mrc_bell *bell;
	struct mrc_qp_index *qp_index;
	struct mrc_region *regions; /* MRC_RANDOM_SLOTS of them */
	struct mrc_cq *cqs;	    /* MRC_MAX_CQS */
	struct mrc_srq *srqs;	    /* MRC_MAX_SRQS */
	struct chunk_list qps;
	struct chunk_list tags;
	uint8_t *pieces[MRC_MAX_PIECES];
};

static inline void *chunk_list_entry(const struct chunk_list *list, mrc_handle handle,
				     size_t entry_bytes)
{
	if (!handle)
		return NULL;
	return list->chunk[mrc_handle_chunk(handle)] + mrc_handle_entry(handle) * entry_bytes;
}

static inline struct mrc_qp *tables_qp(const struct tables *tables, mrc_handle handle)
{
	return chunk_list_entry(&tables->qps, handle, sizeof(struct mrc_qp));
}

static inline struct mrc_tag *tables_tag(const struct tables *tables, mrc_handle handle)
{
	return chunk_list_entry(&tables->tags, handle, sizeof(struct mrc_tag));
}

static inline struct mrc_region *tables_region(const struct tables *tables, uint32_t key)
{
	return &tables->regions[mrc_slot_of(tables->qp_index, key)];
}

static inline mrc_handle *tables_qp_slot(const struct tables *tables, uint32_t number)
{
	return &tables->qp_index->by_number[mrc_slot_of(tables->qp_index, number)];
}

static inline struct mrc_ring_header *tables_ring(const struct tables *tables,
						  const struct mrc_ring *ring)
{
	return (struct mrc_ring_header *)(tables->pieces[ring->piece] + ring->offset);
}

/* Where a range is that a key allows. */
struct location {
	uint8_t *bytes;	  /* NULL if any of it is in ordinary memory */
	uint64_t address; /* in the client, in that case */
};

/* For `length` bytes from `offset` of a segment, all of which the key must allow. */
static inline bool tables_locate_part(const struct tables *tables, uint32_t domain, uint32_t access,
				      const struct mrc_segment *segment, uint32_t offset,
				      uint32_t length, struct location *location)
{
	struct mrc_region *region = tables_region(tables, segment->key);

	if (!mrc_region_allows(region, segment->key, domain, access, segment->address,
			       segment->length))
		return false;

	struct mrc_spot spot =
		mrc_region_spot(region, segment->address - region->address + offset, length);

	location->address = spot.offset;
	location->bytes =
		spot.piece == MRC_ORDINARY ? NULL : tables->pieces[spot.piece] + spot.offset;
	return true;
}

static inline bool tables_locate(const struct tables *tables, uint32_t domain, uint32_t access,
				 const struct mrc_segment *segment, struct location *location)
{
	return tables_locate_part(tables, domain, access, segment, 0, segment->length, location);
}
