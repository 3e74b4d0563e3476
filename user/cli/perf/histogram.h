/* Percentiles of any number of samples in fixed memory, to within half a percent. */
#pragma once

#include "base/util.h"

#define HISTOGRAM_PRECISION_BITS 7

struct histogram {
	uint64_t total;
	uint64_t counts[(65 - HISTOGRAM_PRECISION_BITS) << HISTOGRAM_PRECISION_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* The smallest value that `percent` of the samples do not exceed. */
double histogram_percentile(const struct histogram *histogram, double percent);
