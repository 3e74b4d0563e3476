/* UDP sockets that keep to one interface, never block, and never fragment. */
#pragma once

#include "base/util.h"

/* The most that one call can send or receive, whether as one datagram or as a run of them. */
#define UDP_MAX_BYTES 65536
/* Every flow's window. The kernel doubles it. */
#define UDP_RECEIVE_BUFFER_BYTES (16 << 20)

struct udp_binding {
	uint32_t ifindex;
	uint16_t port;
	uint8_t ip_version;
	/* Its IP headers are those of mrc_build_frame(), so that both take one path. */
	bool mimics_frames;
};

struct udp_socket_usage {
	uint32_t receive_buffer_bytes;
	uint32_t drops;
};

/* Both return a descriptor or a negative errno, and set no message. The first can send too. */
int udp_open_receiver(struct udp_binding binding);
int udp_open_send_only(struct udp_binding binding);

/* Whether the kernel knows UDP_SEGMENT, and whether it gives this receiver runs of datagrams. */
bool udp_can_segment(int fd);
bool udp_is_coalescing(int fd);

struct udp_socket_usage udp_socket_usage(int fd);
