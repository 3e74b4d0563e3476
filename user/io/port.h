/* An interface as a way to move frames: an AF_XDP socket on each of its queues. */
#pragma once

#include "abi/maps.h"
#include "io/xsk.h"

struct port_queue {
	struct xsk xsk;
	uint64_t backlogged_since; /* zero unless the kernel has been leaving it frames */
	bool is_busy;
};

struct port {
	struct port_queue *queues;
	uint32_t queue_count;
	uint32_t tx_queue_count; /* the first ones; a NIC may have more that only receive */
	uint32_t max_frame;
	bool lacks_multi_buffer; /* the link's MTU needs it, and the kernel does not have it */
	bool is_congested;
	uint32_t busy_count; /* queues that have frames to flush or too few free slots */
	uint16_t busy[MRC_MAX_QUEUES];
	uint64_t flush_at; /* when port_flush() is due even if nothing is committed, or NEVER */
};

/* Frames that any queue that is not stuck can take while port_has_room() is true. */
#define PORT_ROOM 32

/*
 * Binds every queue, which no other daemon can then do. XDP knows nothing of them yet. Zero-copy
 * works only with a program in the driver; otherwise set `must_copy`.
 */
int port_open(struct port *port, const char *ifname, uint32_t link_mtu, bool must_copy);
void port_close(struct port *port);

/* Puts the sockets in the XDP program's map, as those of port `number`. */
int port_register(const struct port *port, int socket_map_fd, uint32_t number);

/* Returns whether there were any frames. */
bool port_receive(struct port *port, xsk_frame_fn *on_frame, void *context);

static inline bool port_has_room(const struct port *port)
{
	return !port->is_congested;
}

/* Frames with the same `lane` keep their order. Returns NULL if its queue is full. */
uint8_t *port_next_frame(struct port *port, uint32_t lane, uint32_t length);
void port_commit(struct port *port, uint32_t lane, uint32_t length);

void port_flush(struct port *port, uint64_t now);

static inline bool port_is_zero_copy(const struct port *port)
{
	return port->queues[0].xsk.is_zero_copy;
}
