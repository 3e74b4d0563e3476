/* What clients can learn of the daemon's ports, and the news of changes to them. */
#pragma once

#include "daemon/client.h"

int port_info_query(struct call *call);
int port_info_watch(struct call *call);
int port_info_find_path(struct call *call);

/* Tells the clients that watch of each port that is not as it was at the last call. */
void port_info_announce(struct daemon *daemon);
