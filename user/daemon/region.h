/* Memory regions, in a piece or in the client's ordinary memory. */
#pragma once

#include "daemon/client.h"

int region_open_space(struct call *call);
int region_create(struct call *call);
