/* What an interface's driver says of it. */
#pragma once

#include "base/util.h"

/*
 * `command` is one of linux/ethtool.h, and stays as it is for a driver that does not answer.
 * Returns zero or a negative errno, and sets no message.
 */
int ethtool_ask(const char *ifname, void *command);

/* Whether an offload is on. `name` is the kernel's, such as rx-lro. */
bool ethtool_has_feature(const char *ifname, const char *name);

/* Zero if the driver does not know. */
uint64_t ethtool_link_rate(const char *ifname);
