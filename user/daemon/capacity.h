/* How much the daemon has of each thing that its users share. */
#pragma once

#include "daemon/daemon.h"

#define MAX_LISTENERS 16384
#define MAX_QUEUED_EVENTS 131072
/* Keys are drawn at random until one finds a free slot, so some must stay free. */
#define MAX_REGIONS (MRC_RANDOM_SLOTS / 16 * 15)

/* Sets the quotas up, once the datapath is chosen. */
void capacity_divide(struct daemon *daemon);
