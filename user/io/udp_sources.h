/*
 * A flow is a UDP source port (§7.1), and the kernel sends only from a socket's own. These are the
 * sockets of the ports in use, bound on demand and shared by all QPs.
 */
#pragma once

#include <sys/queue.h>

#include "io/udp_socket.h"
#include "proto/wire.h"

#define UDP_ENTROPY_PORTS (UINT16_MAX + 1 - MRC_FIRST_ENTROPY_PORT)

struct udp_source {
	TAILQ_ENTRY(udp_source) link;
	uint64_t time; /* of the latest use if it is open, or else when it may next be tried */
	int fd;
	bool is_open;
	uint8_t holds;
};

struct udp_sources {
	uint32_t ifindex;
	uint32_t count;
	uint32_t limit;
	bool mimics_frames; /* as in struct udp_binding */
	uint64_t life;	    /* of one that is idle */
	TAILQ_HEAD(udp_source_list, udp_source)
	by_age; /* the open ones, from the least recently used */
	struct udp_source by_port[2][UDP_ENTROPY_PORTS]; /* IPv4 and IPv6 */
};

/*
 * How many sockets each of `port_count` ports may bind: together a quarter of the descriptors, and
 * each a quarter of the entropy ports, since others need some of both. It also makes room for them
 * in the table of descriptors, each growth of which takes milliseconds once there are threads.
 */
uint32_t udp_sources_reserve(int any_fd, uint32_t port_count);

/* `sources` must be all zeros. */
void udp_sources_init(struct udp_sources *sources, uint32_t ifindex, uint32_t limit, uint64_t life);
void udp_sources_close(struct udp_sources *sources);

/* The socket that sends from `port`, valid until the next call, or -1 if there can be none. */
int udp_sources_get(struct udp_sources *sources, uint8_t ip_version, uint16_t port, uint64_t now);

/* Keeps the socket that was just got open, until it is released. */
struct udp_source *udp_sources_hold_latest(struct udp_sources *sources);

static inline void udp_source_release(struct udp_source *source)
{
	source->holds--;
}

/* Gives idle ports back to the host, a few at a time. Returns when to call again, or NEVER. */
uint64_t udp_sources_expire(struct udp_sources *sources, uint64_t now);
