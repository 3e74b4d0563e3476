/* The daemon's account of itself, as JSON. */
#pragma once

#include "daemon/client.h"

int stats_report(struct call *call);
