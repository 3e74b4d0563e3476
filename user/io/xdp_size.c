#include "io/xdp_size.h"

#include <stdio.h>
#include <unistd.h>

#include "abi/maps.h"
#include "base/error.h"

struct xsk_options xdp_size_options(const struct nic *nic, uint32_t link_mtu, bool is_zero_copy)
{
	return (struct xsk_options){
		.ifname = nic->name,
		.nic_ring = nic->rx_ring,
		.max_frame = xsk_max_frame(link_mtu, nic->has_multi_buffer),
		.is_zero_copy = is_zero_copy,
	};
}

uint32_t xdp_size_max_queues(const struct xsk_options *options)
{
	uint64_t allowed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / 4;

	return (uint32_t)MIN(MAX(allowed / xsk_locked_bytes(options), 1), MRC_MAX_QUEUES);
}

struct queue_command xdp_size_command(const struct nic *nic, uint32_t count)
{
	struct queue_command command;

	if (nic->channels.combined_count)
		snprintf(command.text, sizeof(command.text), "ethtool -L %s combined %u", nic->name,
			 count);
	else
		snprintf(command.text, sizeof(command.text), "ethtool -L %s rx %u tx %u", nic->name,
			 count, MIN(count, nic->queues.tx));
	return command;
}

int xdp_size_check(const struct nic *nic, const struct xsk_options *options)
{
	uint32_t most = xdp_size_max_queues(options);

	if (nic->queues.rx <= most)
		return 0;
	return FAIL(E2BIG, "%s has %u queues, and %s %u; lower that with: %s", nic->name,
		    nic->queues.rx,
		    most == MRC_MAX_QUEUES ? "mroced serves at most"
					   : "a quarter of this host's memory is enough for",
		    most, xdp_size_command(nic, most).text);
}
