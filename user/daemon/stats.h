/* The daemon's account of itself, as JSON. It comes in parts, so that no request takes long. */
#pragma once

#include "daemon/client.h"

int stats_report(struct call *call);
