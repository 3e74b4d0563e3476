/* Memory that lasts for one run. Nothing here fails: the run does. */
#pragma once

#include "base/util.h"

/* Zeroed. */
void *scratch_alloc(size_t bytes);

/* For big tables. Its pages start as zeros, and keep what earlier runs left in them. */
void *scratch_mapping(size_t bytes);

/* Takes all of it back, and fails the run if any other block of the heap is left. */
void scratch_release(void);
