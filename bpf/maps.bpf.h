/* The maps. Each has BTF for its key and value, so that bpftool prints fields by name. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "abi/maps.h"

#define SHARED_ARRAY(name, value_type, entries)    \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, entries);      \
		__type(key, uint32_t);             \
		__type(value, value_type);         \
	} name SEC(".maps")

#define PER_CPU(name, value_type, entries)               \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); \
		__uint(max_entries, entries);            \
		__type(key, uint32_t);                   \
		__type(value, value_type);               \
	} name SEC(".maps")

/*
 * Arrays of any length that the daemon makes. The last two arguments describe them: by type if they
 * have BTF and by size if not, since Linux 6.1 lets in only arrays that agree on that.
 */
#define ARRAY_OF_ARRAYS(name, entries, inner_key, inner_value)       \
	struct name##_inner {                                        \
		__uint(type, BPF_MAP_TYPE_ARRAY);                    \
		__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP); \
		__uint(max_entries, 1);                              \
		inner_key;                                           \
		inner_value;                                         \
	};                                                           \
	struct {                                                     \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);            \
		__uint(max_entries, entries);                        \
		__type(key, uint32_t);                               \
		__array(values, struct name##_inner);                \
	} name SEC(".maps")

SHARED_ARRAY(mroce_config, struct mrc_config, 1);
SHARED_ARRAY(mroce_reach, struct mrc_reach, 1);
SHARED_ARRAY(mroce_bell, struct mrc_bell, 1);
SHARED_ARRAY(mroce_qp_index, struct mrc_qp_index, 1);
SHARED_ARRAY(mroce_regions, struct mrc_region, MRC_RANDOM_SLOTS);
SHARED_ARRAY(mroce_cqs, struct mrc_cq, MRC_MAX_CQS);
SHARED_ARRAY(mroce_srqs, struct mrc_srq, MRC_MAX_SRQS);
SHARED_ARRAY(mroce_qps, struct mrc_qp, MRC_FIRST_CHUNK_ENTRIES);
SHARED_ARRAY(mroce_tags, struct mrc_tag, MRC_FIRST_CHUNK_ENTRIES);
ARRAY_OF_ARRAYS(mroce_more_qps, MRC_MAX_CHUNKS, __type(key, uint32_t),
		__type(value, struct mrc_qp));
ARRAY_OF_ARRAYS(mroce_more_tags, MRC_MAX_CHUNKS, __type(key, uint32_t),
		__type(value, struct mrc_tag));
ARRAY_OF_ARRAYS(mroce_pieces, MRC_MAX_PIECES, __uint(key_size, sizeof(uint32_t)),
		__uint(value_size, MRC_ELEMENT_BYTES));
PER_CPU(mroce_counters, struct mrc_counters, 1);
PER_CPU(mroce_traffic, struct mrc_traffic, MRC_MAX_PORTS);
PER_CPU(mroce_cpu, struct mrc_cpu, 1);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MRC_MAX_ADDRESSES);
	__type(key, struct mrc_local_address);
	__type(value, uint32_t);
} mroce_addresses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, MRC_MAX_PORTS *MRC_MAX_QUEUES);
	__type(key, uint32_t);
	__type(value, uint32_t);
} mroce_sockets SEC(".maps");

/* Only wakes the daemon; the news itself is in mroce_bell. 64 KiB is the largest page size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
} mroce_wake SEC(".maps");

/* Holds a ring buffer of any size, and only while there is a capture. */
struct mroce_tap_inner {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__array(values, struct mroce_tap_inner);
} mroce_tap SEC(".maps");

const volatile struct mrc_layout_stamp mroce_layout SEC(MRC_LAYOUT_SECTION) = MRC_LAYOUT_STAMP;

/* Returns `length` with the bounds that a helper's size argument needs, or zero if outside them. */
MRC_INLINE uint64_t bounded_length(uint64_t length, uint64_t max)
{
	length--;
	MRC_OPAQUE(length);
	if (length >= max)
		return 0;
	MRC_OPAQUE(length);
	return length + 1;
}

MRC_INLINE void *lookup(void *map, uint32_t key)
{
	return bpf_map_lookup_elem(map, &key);
}
