/* What the XDP object and the daemon agree on, beyond proto/state.h. */
#pragma once

#include "proto/arrival.h"
#include "proto/counters.h"
#include "proto/state.h"

/* Raise this with every change to what is in a map; a daemon adopts only its own layout. */
#define MRC_LAYOUT_VERSION 15

#define MRC_PROGRAM_NAME "mroce"
#define MRC_LAYOUT_SECTION ".rodata.mroce"

#define MRC_MAX_QUEUES 1024 /* per port */
#define MRC_MAX_ADDRESSES 1024

/* Client memory comes in pieces, each an array of elements this big. */
#define MRC_ELEMENT_BYTES 65536
#define MRC_MAX_PIECES 4096

/*
 * The QP and tag tables grow by chunks, so that an idle host pays for neither and `bpftool map
 * dump` stays short. Chunk 0 belongs to the object; the daemon makes the others.
 */
#define MRC_FIRST_CHUNK_ENTRIES 8
#define MRC_MAX_CHUNKS 256

struct mrc_layout_stamp {
	uint32_t version;
	/* Catches a change of layout for which the version was not raised. */
	uint32_t state_bytes;
};

#define MRC_LAYOUT_STAMP                                                                         \
	{                                                                                        \
		MRC_LAYOUT_VERSION, sizeof(struct mrc_qp) + sizeof(struct mrc_tag) +             \
					    sizeof(struct mrc_cq) + sizeof(struct mrc_region) +  \
					    sizeof(struct mrc_counters) + sizeof(struct mrc_cpu) \
	}

/* The key of mroce_addresses, whose value is the number of the port that has the address. */
struct mrc_local_address {
	uint32_t ifindex; /* of the interface that runs the program: a VLAN's parent */
	struct mrc_address address;
	struct mrc_mac mac;
	uint16_t vlan_id;
};

/*
 * For each map of maps, the slot from which it is surely empty. Only daemons use this: on Linux 6.1
 * even a look at an empty slot waits for a grace period, so a wipe cannot try them all.
 */
struct mrc_reach {
	uint32_t more_qps;
	uint32_t more_tags;
	uint32_t pieces;
	uint32_t taps;
};

/* The MetaRoCE frames of one port, with their Ethernet headers. */
struct mrc_traffic {
	uint64_t frames_received;
	uint64_t bytes_received;
	uint64_t frames_sent;
	uint64_t bytes_sent;
};

struct mrc_cpu {
	uint64_t gate; /* counts entries to the receive core and exits from it: odd while inside */
	struct mrc_arrival arrival;
	uint16_t framing[MRC_MAX_FRAMING_BYTES / 2]; /* of the frame, and then of its reply */
};

MRC_INLINE mrc_handle mrc_make_handle(uint32_t chunk, uint32_t entry)
{
	return (chunk << 16 | entry) + 1;
}

MRC_INLINE uint32_t mrc_handle_chunk(mrc_handle handle)
{
	return (handle - 1) >> 16;
}

MRC_INLINE uint32_t mrc_handle_entry(mrc_handle handle)
{
	return (handle - 1) & 0xffff;
}

/* Where a queue's AF_XDP socket is in mroce_sockets. */
MRC_INLINE uint32_t mrc_socket_key(uint32_t port, uint32_t queue)
{
	return port * MRC_MAX_QUEUES + queue;
}
