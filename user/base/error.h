/* The one error convention: return a negative errno, and leave a line that says why. */
#pragma once

#include <errno.h>

#include "base/util.h"

/* Sets this thread's message, which may be one of the arguments. Keeps errno. */
void error_set(const char *format, ...) PRINTF_LIKE(1);

const char *error_message(void);

/* `return FAIL(EINVAL, "...")`. Macros, so that checkers can see that the result is negative. */
#define FAIL(code, ...) (error_set(__VA_ARGS__), error_negate(code))

/* For a call that set errno: the message ends with the system's words for it. */
#define FAIL_ERRNO(format, ...) FAIL(errno, format ": %m", ##__VA_ARGS__)

static inline int error_negate(int code)
{
	int negated = -code;

	return negated < 0 ? negated : -EIO;
}
