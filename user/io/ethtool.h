/* What an interface's driver says of it. */
#pragma once

#include "base/util.h"

/* `command` is one of linux/ethtool.h, and stays as it is for a driver that does not answer. */
void ethtool_ask(const char *ifname, void *command);

/* Zero if the driver does not know. */
uint64_t ethtool_link_rate(const char *ifname);
