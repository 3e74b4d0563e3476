#include "cli/perf/histogram.h"

/* Each power of two is cut into this many buckets. */
#define STEPS ((uint64_t)1 << HISTOGRAM_PRECISION_BITS)

void histogram_add(struct histogram *histogram, uint64_t value)
{
	uint64_t shift = (uint64_t)(63 - __builtin_clzll(value | STEPS) - HISTOGRAM_PRECISION_BITS);

	histogram->counts[shift * STEPS + (value >> shift)]++;
	histogram->total++;
}

static double middle_of(uint64_t bucket)
{
	uint64_t shift = MAX(bucket / STEPS, 1) - 1;

	return (double)((bucket - shift * STEPS) << shift) +
	       (double)(((uint64_t)1 << shift) - 1) / 2;
}

double histogram_percentile(const struct histogram *histogram, double percent)
{
	uint64_t seen = 0;

	for (uint64_t bucket = 0; bucket < ARRAY_LENGTH(histogram->counts); bucket++) {
		seen += histogram->counts[bucket];
		if (seen && (double)seen * 100 >= percent * (double)histogram->total)
			return middle_of(bucket);
	}
	return 0;
}
