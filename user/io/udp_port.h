/* A port made of UDP sockets, which takes no privilege. */
#pragma once

#include "io/port.h"

struct udp_port_report {
	bool is_segmenting;
	int segmenting_error; /* the errno that ended it, if any did */
	bool is_coalescing;
	uint32_t receive_buffer_bytes;
	uint32_t source_sockets;
	uint32_t source_socket_limit;
	uint64_t sent_from_other_port;
	uint64_t send_drops;
	uint64_t receive_drops;
};

/* Binds UDP port `number` on the interface, which no other daemon can then do. The process's
 * descriptors are shared among `port_count` such ports. */
int udp_port_open(struct port *port, const char *ifname, uint32_t ifindex, uint16_t number,
		  uint32_t port_count);

struct udp_port_report udp_port_report(const struct port *port);
