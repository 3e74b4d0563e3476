/* What a perfect transport could do on the same fabric, with no loss and no fault. */
#pragma once

#include "base/util.h"

/*
 * Picoseconds until the last completion: the time that the busiest set of parallel links needs for
 * its data frames, plus the shortest round trip. An all-reduce may need longer for its
 * dependencies.
 */
uint64_t ideal_time(void);

/* The payload that all connections together could carry in bits per second, at equal rates. */
double ideal_goodput(void);
