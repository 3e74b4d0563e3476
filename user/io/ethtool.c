#include "io/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/channel.h"

void ethtool_ask(const char *ifname, void *command)
{
	struct ifreq request = {.ifr_data = command};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	strncpy(request.ifr_name, ifname, sizeof(request.ifr_name) - 1);
	ioctl(fd, SIOCETHTOOL, &request);
	close_fd(&fd);
}

uint64_t ethtool_link_rate(const char *ifname)
{
	struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};

	ethtool_ask(ifname, &settings);

	uint32_t megabits = (uint32_t)settings.speed_hi << 16 | settings.speed;

	return megabits == (uint32_t)SPEED_UNKNOWN ? 0 : megabits * MEGABIT;
}
