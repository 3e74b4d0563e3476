/* A port that is an AF_XDP socket on each queue of an interface. */
#pragma once

#include "io/nic.h"
#include "io/xsk.h"

/*
 * Binds every queue, which no other daemon can then do. XDP knows nothing of them yet. Zero-copy
 * works only with a program in the driver. Close the port also after a failure.
 */
int xdp_port_open(struct port *port, const struct nic *nic, uint32_t link_mtu, bool is_zero_copy,
		  struct xsk_polling polling);

/* Puts the sockets in the XDP program's map, as those of port `number`. */
int xdp_port_register(const struct port *port, int socket_map_fd, uint32_t number);

bool xdp_port_is_zero_copy(const struct port *port);
uint64_t xdp_port_locked_bytes(const struct port *port);
