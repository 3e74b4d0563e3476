/* How much memory an interface's AF_XDP sockets lock, and how many of them there may be. */
#pragma once

#include "io/nic.h"
#include "io/xsk.h"

/* For the first queue. */
struct xsk_options xdp_size_options(const struct nic *nic, uint32_t link_mtu, bool is_zero_copy);

/* Locked memory cannot be reclaimed, so an interface gets a quarter of the host's at most. */
uint32_t xdp_size_max_queues(const struct xsk_options *options);

struct queue_command {
	char text[80];
};

/* The command that leaves the interface `count` queues. */
struct queue_command xdp_size_command(const struct nic *nic, uint32_t count);

/* Errors: -E2BIG. */
int xdp_size_check(const struct nic *nic, const struct xsk_options *options);
