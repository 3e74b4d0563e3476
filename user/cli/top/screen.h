/* mroce top on a terminal. */
#pragma once

#include "cli/top/table.h"

/* Returns once the user leaves, with the terminal as it was. Starts with the flows of `qp`, if set.
 */
int screen_run(uint64_t interval, enum order order, uint32_t qp);
