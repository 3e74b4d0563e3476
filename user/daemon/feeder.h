/*
 * A further engine thread. The protocol runs on the engine's first thread alone. Most of a packet's
 * cost comes after that, in its copy, its CRC and the system call, and a feeder does those for its
 * share of each port.
 *
 * Whoever holds the engine's lock adds packets to the feeder's ring. One with a payload in
 * kernel-mapped memory only points there, so that memory is in use until feeder_drain().
 */
#pragma once

#include <pthread.h>

#include "core/datagram.h"
#include "daemon/placement.h"
#include "io/port_set.h"

/* Enough that it does not run dry while the first thread sends a batch of its own. */
#define FEEDER_JOBS 128

struct feeder_job {
	uint64_t made_at;
	uint32_t lane;
	uint32_t length;
	bool is_whole; /* `frame` holds it; otherwise it is made from the three below */
	struct mrc_envelope envelope;
	struct datagram datagram;
	struct mrc_headers headers;
	_Alignas(uint16_t) uint8_t frame[PORT_MAX_FRAME];
};

struct feeder {
	pthread_t thread;
	clockid_t cpu_clock;
	uint64_t spin;
	int wake_fd;
	int room_fd; /* the engine's, rung when a ring that was awaited has room */

	/* Written under the engine's lock. */
	_Alignas(MRC_CACHE_LINE) uint64_t added;
	uint64_t announced;
	uint32_t ready_ports;
	bool is_stopping;

	/* Written by the feeder. */
	_Alignas(MRC_CACHE_LINE) uint64_t taken;
	uint64_t flushed;
	uint64_t frames; /* that its ports took */
	uint64_t dropped;
	uint32_t sleeps;
	uint32_t is_awaited;

	/* It holds this while it uses its ports. */
	_Alignas(MRC_CACHE_LINE) pthread_mutex_t lock;
	struct port_set ports;
	struct feeder_job jobs[FEEDER_JOBS];
};

int feeder_start(struct feeder **made, const struct placement *placement, uint32_t thread,
		 uint64_t spin, int room_fd);
void feeder_stop(struct feeder *feeder);

/* Returns once it is done with every packet that was added before. Any thread may call it. */
void feeder_drain(struct feeder *feeder);

/* The rest need the engine's lock. */

/* NULL takes the port away. */
void feeder_set_port(struct feeder *feeder, uint32_t number, struct port *share);

static inline uint64_t feeder_backlog(const struct feeder *feeder)
{
	return feeder->added - mrc_load(&feeder->taken);
}

/* When the oldest packet was added that it has not yet given to the kernel, or NEVER. */
static inline uint64_t feeder_waits_since(const struct feeder *feeder)
{
	uint64_t flushed = mrc_load(&feeder->flushed);

	return flushed == feeder->added ? NEVER : feeder->jobs[flushed % FEEDER_JOBS].made_at;
}

/* Whether it can take PORT_ROOM packets. */
static inline bool feeder_has_room(const struct feeder *feeder)
{
	return feeder_backlog(feeder) <= FEEDER_JOBS - PORT_ROOM;
}

/* The same, and if not, `room_fd` will be rung. */
bool feeder_await_room(struct feeder *feeder);

/* Room for a frame that the caller writes itself, or NULL. */
uint8_t *feeder_next_frame(struct feeder *feeder, uint32_t length);
void feeder_commit(struct feeder *feeder, uint32_t lane, uint32_t length, uint64_t now);

/* Returns false if there is no room. */
bool feeder_lend(struct feeder *feeder, uint32_t lane, const struct mrc_envelope *envelope,
		 const struct datagram *datagram, uint64_t now);

/* Wakes it if it has new packets. */
void feeder_announce(struct feeder *feeder);
