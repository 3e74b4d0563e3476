#pragma once

#include <stdint.h>

/* Runs one seed from start to end. A failure ends the process. */
void run_seed(uint64_t seed);
