/* What a daemon that is started with no options would do, given the facts. */
#pragma once

#include "cli/doctor/facts.h"

struct outlook {
	bool uses_xdp;
	bool could_use_xdp; /* given the privileges, or a cure for its VLAN */
	const char *datapath_reason;

	/* If it could. */
	struct forecast native;
	struct forecast zero_copy;
	struct nic_queues queues;
	uint32_t max_queues;
	uint64_t locked_bytes;
};

struct outlook outlook_of(const struct facts *facts);

/* The largest QP MTU, or zero. */
uint32_t outlook_qp_mtu(const struct facts *facts, bool uses_xdp, uint32_t ip_version);

/* With the keys of mroce stats, and a running daemon's own values where it serves the interface. */
json_t *outlook_describe(const struct facts *facts, const struct outlook *outlook);
