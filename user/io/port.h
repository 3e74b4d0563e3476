/* An interface as a way to move frames: an AF_XDP socket on each of its queues. */
#pragma once

#include "abi/maps.h"
#include "io/xsk.h"

struct port {
	struct xsk *queues;
	uint32_t queue_count;
	uint32_t max_frame;
	bool lacks_multi_buffer; /* the link's MTU needs it, and the kernel does not have it */
	uint32_t busy_count;	 /* queues that have frames to flush or too few free slots */
	uint16_t busy[MRC_MAX_QUEUES];
	bool is_busy[MRC_MAX_QUEUES];
	bool is_congested;
};

/* Frames that any one queue can take while port_has_room() is true. */
#define PORT_ROOM 32

/* Binds every queue, which no other daemon can then do. XDP knows nothing of them yet. */
int port_open(struct port *port, const char *ifname, uint32_t link_mtu);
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

void port_flush(struct port *port);

/* Whether port_flush() has to be called again. */
static inline bool port_is_backlogged(const struct port *port)
{
	return port->busy_count;
}
