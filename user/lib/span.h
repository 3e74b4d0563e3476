/* A range of addresses. It is empty unless `start` is below `end`. */
#pragma once

#include "base/util.h"

struct span {
	uintptr_t start;
	uintptr_t end;
};

#define ALL_ADDRESSES ((struct span){0, UINTPTR_MAX})

static inline size_t span_length(struct span span)
{
	return span.start < span.end ? span.end - span.start : 0;
}

static inline struct span span_common(struct span a, struct span b)
{
	return (struct span){MAX(a.start, b.start), MIN(a.end, b.end)};
}

static inline bool span_overlaps(struct span a, struct span b)
{
	return span_length(span_common(a, b));
}

static inline struct span span_longer(struct span a, struct span b)
{
	return span_length(b) > span_length(a) ? b : a;
}

/* The longer of what is left on the two sides of an obstacle. */
static inline struct span span_avoid(struct span span, struct span obstacle)
{
	if (!span_overlaps(span, obstacle))
		return span;
	return span_longer((struct span){span.start, obstacle.start},
			   (struct span){obstacle.end, span.end});
}
