/* Who may aim packets at an address whose daemon has not agreed to it. */
#pragma once

#include <sys/socket.h>

#include "daemon/client.h"

/* By the groups that the process at the other end of `fd` had when it connected. */
bool rights_allow_by_hand(const struct settings *settings, int fd, const struct ucred *peer);

/* `deed` completes "may not". Errors: -EPERM. */
int rights_check_by_hand(const struct client *client, const char *deed);
