/* The host's ports, and the ways from them to a peer's (§7.5.2). */
#pragma once

#include "base/util.h"
#include "proto/frame.h"
#include "proto/state.h"

/* No QP has more flows than this, so none could use more pairs. */
#define MAX_PORT_PAIRS MRC_MAX_FLOWS

struct port_status {
	uint32_t count;
	uint16_t ready;		      /* a bit for each port that is up, and not drained */
	uint64_t rate[MRC_MAX_PORTS]; /* zero if it is not known */
};

/* The sum of the rates of a set of ports, or zero if one of them is not known. */
static inline uint64_t port_status_rate(const struct port_status *status, uint64_t ports)
{
	uint64_t sum = 0;

	FOR_EACH_BIT(port, ports) {
		if (!status->rate[port % MRC_MAX_PORTS])
			return 0;
		sum += status->rate[port % MRC_MAX_PORTS];
	}
	return sum;
}

/* How to reach a peer. Frames whose two addresses are the same never leave the device. */
struct next_hop {
	struct mrc_envelope envelope;
	uint8_t port; /* the local one */
	bool is_known;
};

/* A remote port that the peer's reports say nothing of. */
#define UNNUMBERED_PORT UINT8_MAX

/* A local port and a remote one that the topology joins. */
struct port_pair {
	const struct next_hop *next_hop;
	uint8_t remote_port; /* its bit in the peer's active port set, or UNNUMBERED_PORT */
};

/* Frames that take one path: those with the same local port and UDP source port. */
static inline uint32_t lane_of(uint32_t port, const struct mrc_envelope *envelope)
{
	return port << 16 | envelope->source_port;
}

/* A mark on a lane: the frame is one of several that follow each other, or must not pass those. */
#define LANE_BULK (1u << 31)
#define LANE_THREAD_SHIFT 24

/* Bulk also names the owner's thread that is to send it. */
static inline uint32_t lane_for_bulk(uint32_t lane, uint32_t thread)
{
	return lane | LANE_BULK | thread << LANE_THREAD_SHIFT;
}

static inline uint32_t lane_thread(uint32_t lane)
{
	return (lane & ~LANE_BULK) >> LANE_THREAD_SHIFT;
}

/* The same lane of another port, with no mark. */
static inline uint32_t lane_on(uint32_t port, uint32_t lane)
{
	return port << 16 | (lane & UINT16_MAX);
}

static inline uint32_t lane_port(uint32_t lane)
{
	return lane >> 16 & UINT8_MAX;
}

/* What a port is told: the source port, and the mark. */
static inline uint32_t lane_source(uint32_t lane)
{
	return lane & (LANE_BULK | UINT16_MAX);
}
