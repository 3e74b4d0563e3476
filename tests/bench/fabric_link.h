/* One libfabric endpoint with one buffer, joined to another. A failure ends the program. */
#pragma once

#include <rdma/fabric.h>
#include <stdbool.h>
#include <stdint.h>

#define LINK_MAX_DEPTH 256

struct link {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *events;
	struct fid_av *addresses;
	struct fid_cq *completions;
	struct fid_ep *endpoint;
	struct fid_mr *region;
	uint8_t *buffer;
	fi_addr_t peer;
	uint64_t peer_buffer; /* as RMA names it */
	uint64_t peer_key;
};

/* For the result of a call to libfabric. */
int64_t link_must(int64_t result, const char *action);

/*
 * Both ends call this. `control` is a TCP connection between them, whose local address the
 * endpoint takes. It is a connected one if the provider has those, and else reliable datagram.
 */
void link_open(struct link *link, int control, bool is_server, const char *provider, size_t bytes);
void link_close(struct link *link);

/* Makes progress, and returns the number of operations that have completed. */
uint64_t link_poll(struct link *link);
