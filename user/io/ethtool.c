#include "io/ethtool.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/channel.h"

/* The kernel has 64 or so. */
#define MAX_FEATURES 256

int ethtool_ask(const char *ifname, void *command)
{
	struct ifreq request = {.ifr_data = command};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	strncpy(request.ifr_name, ifname, sizeof(request.ifr_name) - 1);

	int error = fd < 0 || ioctl(fd, SIOCETHTOOL, &request) < 0 ? -errno : 0;

	close_fd(&fd);
	return error;
}

bool ethtool_has_feature(const char *ifname, const char *name)
{
	union {
		struct ethtool_gfeatures head;
		uint8_t room[sizeof(struct ethtool_gfeatures) +
			     MAX_FEATURES / 32 * sizeof(struct ethtool_get_features_block)];
	} states = {.head = {.cmd = ETHTOOL_GFEATURES, .size = MAX_FEATURES / 32}};
	union {
		struct ethtool_gstrings head;
		uint8_t room[sizeof(struct ethtool_gstrings) +
			     (size_t)MAX_FEATURES * ETH_GSTRING_LEN];
	} names = {.head = {.cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES}};

	/* The kernel writes as many names as it has, whatever the room. */
	if (ethtool_ask(ifname, &states) || states.head.size > MAX_FEATURES / 32 ||
	    ethtool_ask(ifname, &names))
		return false;
	for (size_t i = 0; i < names.head.len; i++) {
		if (!strncmp((char *)names.head.data + i * ETH_GSTRING_LEN, name, ETH_GSTRING_LEN))
			return states.head.features[i / 32].active >> i % 32 & 1;
	}
	return false;
}

uint64_t ethtool_link_rate(const char *ifname)
{
	struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};

	ethtool_ask(ifname, &settings);

	uint32_t megabits = (uint32_t)settings.speed_hi << 16 | settings.speed;

	return megabits == (uint32_t)SPEED_UNKNOWN ? 0 : megabits * MEGABIT;
}
