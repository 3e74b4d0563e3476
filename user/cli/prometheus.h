#pragma once

#include <jansson.h>

/* Prints the daemon's report in Prometheus' text format. QP numbers are left out. */
void prometheus_print(const json_t *stats);
