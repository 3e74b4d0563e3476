/* These programs end at their first failure. */
#pragma once

#include <err.h>
#include <stdlib.h>

#include "base/clock.h"
#include "mroce/mroce.h"

/* Only a failure waits this long, so it allows for sanitizers on a busy machine. */
#define PATIENCE_MS 60000

/* For the result of a call to libmroce. */
static inline int must(int result)
{
	if (result < 0)
		errx(1, "%s", mroce_error_message());
	return result;
}

static inline void *must_allocate(size_t count, size_t bytes)
{
	void *memory = calloc(count, bytes);

	if (!memory)
		errx(1, "out of memory");
	return memory;
}

static inline struct mroce_context *must_open(const char *socket_path)
{
	struct mroce_context *context;

	must(mroce_context_open(MROCE_OPTIONS(mroce_context_options, .socket_path = socket_path),
				&context));
	return context;
}

static inline uint64_t must_parse(const char *text, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*text < '0' || *text > '9' || *end || value > most)
		errx(2, "'%s' is not a whole number up to %ju", text, (uintmax_t)most);
	return value;
}
