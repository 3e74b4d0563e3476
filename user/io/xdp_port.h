/* A port that is an AF_XDP socket on each queue of an interface. */
#pragma once

#include "io/bulk.h"
#include "io/nic.h"
#include "io/xsk.h"

enum xdp_transmit {
	TRANSMIT_MIXED, /* LANE_BULK by UDP sockets, and the rest by AF_XDP */
	TRANSMIT_AF_XDP,
	TRANSMIT_UDP,
};

/*
 * Binds every queue, which no other daemon can then do. XDP knows nothing of them yet. Zero-copy
 * works only with a program in the driver. Close the port also after a failure.
 */
int xdp_port_open(struct port *port, const struct nic *nic, uint32_t link_mtu, bool is_zero_copy,
		  struct xsk_polling polling);

/* Before it is split. The process's descriptors are shared among `port_count` ports. */
int xdp_port_add_bulk(struct port *port, uint32_t ifindex, uint32_t port_count);

/* After that. Its shares may be in use, but nobody may be choosing a frame's share. */
void xdp_port_set_transmit(struct port *port, enum xdp_transmit transmit);

/* No thread may be using the port or its shares. */
struct bulk_report xdp_port_bulk_report(const struct port *port);

/* Puts the sockets in the XDP program's map, as those of port `number`. */
int xdp_port_register(const struct port *port, int socket_map_fd, uint32_t number);

bool xdp_port_is_zero_copy(const struct port *port);
uint64_t xdp_port_locked_bytes(const struct port *port);
