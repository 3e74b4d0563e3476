/* Non-blocking TCP sockets that keep to one interface and notice a peer's death. */
#pragma once

#include "base/util.h"
#include "proto/frame.h"

/* The keep-alives of an idle connection. */
#define TCP_PROBE_AFTER_S 5
#define TCP_PROBE_INTERVAL_S 1

struct tcp_service {
	uint32_t ifindex;
	uint16_t port;
	/* A peer's kernel answers keep-alive probes, even while its program is stopped. */
	uint64_t silence_limit;
};

/* Each returns a descriptor or a negative errno, and sets no message. */
int tcp_bind(uint32_t ip_version, struct tcp_service service);
/* With no `source`, the kernel chooses one. */
int tcp_connect(const struct mrc_address *source, const struct mrc_address *address,
		struct tcp_service service);

int tcp_set_silence_limit(int fd, uint64_t limit);

/* The time since the peer was last heard, or zero while something is still to be read. */
uint64_t tcp_silence(int fd);

/* Zero once a connection is made, or else a negative errno. */
int tcp_result(int fd);

int tcp_addresses(int fd, struct mrc_address *local, struct mrc_address *peer);

/* The path's MTU as the kernel knows it, or UINT32_MAX. */
uint32_t tcp_path_mtu(int fd, uint32_t ip_version);

/* The local address and the MTU that a connection to `address` would have. Sends nothing. */
int tcp_survey(const struct mrc_address *address, struct tcp_service service,
	       struct mrc_address *local, uint32_t *path_mtu);

/* Makes close() send a reset, which leaves neither end in TIME_WAIT. */
void tcp_reset_on_close(int fd);
