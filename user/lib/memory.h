/* Memory regions. */
#pragma once

#include "lib/context.h"

/* For a region that the daemon no longer has. */
void mr_release_memory(struct handle *handle);
