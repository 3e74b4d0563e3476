/*
 * An interface as a way to move frames, whatever moves them. One thread at a time may use it, or
 * each of its shares.
 */
#pragma once

#include "base/util.h"
#include "io/tap.h"

/* Room for a payload of 8192 bytes and its headers. */
#define PORT_MAX_FRAME (8192 + 1024)
/* Frames that any lane that is not stuck can take while port_has_room() is true. */
#define PORT_ROOM 32
/* Frames to queue before the kernel is called: as many of 4096 bytes as one UDP message holds. */
#define PORT_BATCH 15
/* After this many calls of port_receive(), every frame that was in an AF_XDP socket is taken. */
#define PORT_DRAIN_ROUNDS 16

struct port;

/* The frame is aligned to two bytes, and lasts only as long as the call. */
typedef void port_frame_fn(void *context, const uint8_t *frame, uint32_t length);

struct port_backend {
	bool (*receive)(struct port *port, port_frame_fn *on_frame, void *context);
	uint8_t *(*next_frame)(struct port *port, uint32_t lane, uint32_t length);
	void (*commit)(struct port *port, uint32_t lane, uint32_t length);
	void (*flush)(struct port *port, uint64_t now);
	int (*fd)(const struct port *port, uint32_t i);
	void (*close)(struct port *port);
	int (*open_share)(struct port *port, struct port *share);
	void (*close_share)(struct port *share); /* or NULL */
	bool needs_neighbours;
	bool receives_by_system_call; /* even when no frame waits */
};

/* io/xdp_port.h and io/udp_port.h open one. */
struct port {
	const struct port_backend *backend;
	union {
		struct xdp_share *xdp;
		struct udp_port *udp;
	};
	uint32_t fd_count;
	uint32_t max_frame;
	bool lacks_multi_buffer; /* the kernel's AF_XDP does */
	bool is_congested;
	uint64_t flush_at;  /* when port_flush() is due even if nothing is committed, or NEVER */
	uint32_t way_count; /* by which frames can leave at once: its transmit queues */
	/* See port_split(). */
	uint32_t share_count;
	uint32_t first_share;
	uint32_t dealt_count; /* of shares that the ways are dealt to */
	bool spreads_bulk;    /* every share takes LANE_BULK of any lane */
	struct port *shares;
	/* For those who watch. Each share has its own. */
	struct tap *tap; /* or NULL */
	uint32_t number;
	uint8_t *frame; /* the latest from port_next_frame() */
	uint64_t frames_sent;
	uint64_t bytes_sent;
};

/* Accepts a port that is all zeros, or whose opening failed. */
void port_close(struct port *port);

/*
 * Makes `count` shares, and deals its ways out to the first `dealt` of them, from share `first` on.
 * Share 0 is the port itself. The others are ports that only transmit, and close with it.
 */
int port_split(struct port *port, uint32_t count, uint32_t dealt, uint32_t first);

static inline struct port *port_share(struct port *port, uint32_t share)
{
	return share ? &port->shares[share - 1] : port;
}

/* Lanes in use differ by any fixed step. The factor, 2^16 over the golden ratio, evens them out. */
static inline uint32_t port_way_of(const struct port *port, uint32_t lane)
{
	return (lane * 40503 & UINT16_MAX) * port->way_count >> 16;
}

static inline uint32_t port_share_of(const struct port *port, uint32_t lane)
{
	return port->shares ? (port_way_of(port, lane) + port->first_share) % port->dealt_count : 0;
}

static inline bool port_is_open(const struct port *port)
{
	return port->backend;
}

/* The descriptors that are readable while frames wait. */
static inline uint32_t port_fd_count(const struct port *port)
{
	return port->fd_count;
}

static inline int port_fd(const struct port *port, uint32_t i)
{
	return port->backend->fd(port, i);
}

/* Whether a frame's MAC addresses matter. If not, any unicast ones will do, zeros included. */
static inline bool port_needs_neighbours(const struct port *port)
{
	return port->backend->needs_neighbours;
}

/* Passes on the frames that are waiting, up to a batch. Returns whether there were any. */
static inline bool port_receive(struct port *port, port_frame_fn *on_frame, void *context)
{
	return port->backend->receive(port, on_frame, context);
}

static inline bool port_has_room(const struct port *port)
{
	return !port->is_congested;
}

/*
 * The `lane` is the frame's source port, with or without LANE_BULK. Frames with the same one keep
 * their order. Returns NULL if its queue is full, or the frame too long.
 */
static inline uint8_t *port_next_frame(struct port *port, uint32_t lane, uint32_t length)
{
	port->frame =
		length <= port->max_frame ? port->backend->next_frame(port, lane, length) : NULL;
	return port->frame;
}

static inline void port_commit(struct port *port, uint32_t lane, uint32_t length)
{
	if (port->tap)
		tap_frame(port->tap, port->number, port->frame, length);
	port->frames_sent++;
	port->bytes_sent += length;
	port->backend->commit(port, lane, length);
}

static inline void port_flush(struct port *port, uint64_t now)
{
	port->backend->flush(port, now);
}
