/*
 * What the fabric's switches share with their control program. A link has two lanes, one for each
 * direction. scripts/lib/lab-fabric.sh makes the interfaces, addresses and classes named here.
 */
#ifndef LAB_FABRIC_H
#define LAB_FABRIC_H

#include <linux/types.h>

#include "forwarder.h"

enum {
	FABRIC_MAX = 16, /* of hosts, of a host's ports, and of a plane's leaves and spines */
	FABRIC_HOST_LINKS = FABRIC_MAX * FABRIC_MAX,
	FABRIC_LINKS = FABRIC_HOST_LINKS + FABRIC_MAX * FABRIC_MAX * FABRIC_MAX,
	FABRIC_LANES = 2 * FABRIC_LINKS,
};

enum {
	FABRIC_QUEUE_IN = 998,	  /* the interface with the HTB */
	FABRIC_QUEUE_OUT = 999,	  /* its peer */
	FABRIC_FIRST_PORT = 1000, /* plus a host link's number: the peer of that host's port */
};

/* Classes of the HTB. */
enum {
	FABRIC_CLASS_DIRECT = 0,
	FABRIC_CLASS_FIRST_LANE = 2, /* a lane's FIFO has its number too, and 1 is the HTB */
	FABRIC_CLASS_HOLD = 0xffff,
};

enum fabric_direction {
	FABRIC_UPLINK, /* away from the hosts */
	FABRIC_DOWNLINK,
	FABRIC_DIRECTIONS
};

enum fabric_state {
	FABRIC_UP,
	FABRIC_DOWN,
	FABRIC_SILENT,
	FABRIC_STATES
};

enum fabric_count {
	FABRIC_PACKETS, /* that reached the far end, without the extra copies */
	FABRIC_BYTES,	/* of those, from the Ethernet header on */
	FABRIC_OVERFLOWED,
	FABRIC_MARKED,
	FABRIC_DROPPED,	   /* by the loss fault */
	FABRIC_BLACKHOLED, /* while the link was down or silent */
	FABRIC_UNROUTABLE, /* crossed the link, and had no way on */
	FABRIC_DUPLICATED,
	FABRIC_CORRUPTED,
	FABRIC_REORDERED,
	FABRIC_COUNTS
};

/* Host h is on leaf h % leaves. There is a plane for each port, or one for all of them. */
struct fabric_shape {
	__u32 hosts, leaves, spines, planes, ports;
};

#define FABRIC_ECN_AUTO 0
#define FABRIC_ECN_OFF 0xffffffffU

/* Only the control program writes these. */
struct fabric_settings {
	__u64 rate;		     /* bits a second; with 0 the lane has no queue */
	__u64 threshold[LAB_FAULTS]; /* as in struct lab_port */
	__u64 reorder_threshold;
	__u64 state_since_us; /* Unix time */
	__u32 state;
	__u32 queue_bytes;
	__u32 ecn_bytes; /* or FABRIC_ECN_* */
	__u32 reorder_us;
};

/* Only the switches write these. */
struct fabric_traffic {
	__u64 counts[FABRIC_COUNTS];
	__u64 last_entry_ns;
	__u32 entered, left; /* bytes into and out of the queue; they wrap */
};

static inline __u32 fabric_host_link(__u32 host, __u32 port)
{
	return port * FABRIC_MAX + host;
}

static inline __u32 fabric_spine_link(__u32 plane, __u32 leaf, __u32 spine)
{
	return FABRIC_HOST_LINKS + (plane * FABRIC_MAX + leaf) * FABRIC_MAX + spine;
}

static inline __u32 fabric_lane(__u32 link, enum fabric_direction direction)
{
	return link * FABRIC_DIRECTIONS + direction;
}

static inline __u32 fabric_backlog(const struct fabric_traffic *traffic)
{
	__s32 bytes = (__s32)(traffic->entered - traffic->left);

	return bytes > 0 ? (__u32)bytes : 0;
}

/* A packet that finds this many bytes in the queue is marked. */
static inline __u32 fabric_ecn_bytes(const struct fabric_settings *settings)
{
	return settings->ecn_bytes == FABRIC_ECN_AUTO ? settings->queue_bytes / 4
						      : settings->ecn_bytes;
}

#endif
