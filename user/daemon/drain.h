/* Requests to take a port out of use for maintenance, and to put it back (§7.5.1). */
#pragma once

#include "daemon/client.h"

int drain_begin(struct call *call);
int drain_end(struct call *call);
