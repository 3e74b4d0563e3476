/* What the kernel and the driver say of an interface. Asking changes nothing, and needs no root. */
#pragma once

#include <linux/ethtool.h>
#include <net/if.h>

#include "base/util.h"

#define LINUX(major, minor) ((uint32_t)(major) << 16 | (minor))

/* As in linux/netdev.h of Linux 6.3, which Debian 12 lacks. */
enum nic_xdp_feature {
	NIC_XDP_BASIC = 1 << 0,
	NIC_XDP_REDIRECT = 1 << 1,
	NIC_XDP_TRANSMIT = 1 << 2,
	NIC_XDP_ZERO_COPY = 1 << 3,
	NIC_XDP_MULTI_BUFFER = 1 << 5,
};

struct nic_queues {
	uint32_t rx;
	uint32_t tx; /* the first ones, and no more than `rx` */
};

struct nic {
	char name[IF_NAMESIZE];
	char driver[32];
	uint32_t kernel;       /* LINUX() */
	uint32_t kernel_patch; /* the third number of its version */
	uint32_t page_bytes;
	uint32_t cpus;
	bool has_af_xdp;
	bool has_multi_buffer; /* in AF_XDP */
	bool tells_features;
	uint64_t features;
	uint32_t zero_copy_buffers; /* for each frame, at most */
	struct ethtool_channels channels;
	struct nic_queues queues;
	uint32_t rx_ring;
	bool has_lro;
	bool has_hardware_gro;
};

/* Errors: as nic_count_queues(). */
int nic_survey(struct nic *nic, const char *ifname, uint32_t ifindex);

/* Errors: -ENODEV, or a lack of descriptors. */
int nic_count_queues(const char *ifname, uint32_t ifindex, struct nic_queues *queues);

/*
 * Returns a descriptor that is readable after ethtool has changed any interface, or a negative
 * errno if the kernel does not tell.
 */
int nic_watch_changes(void);
void nic_skip_changes(int fd);
