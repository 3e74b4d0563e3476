/*
 * Verbs has only errno, so reasons go to standard error: always if the host is at fault, and with
 * `mroce run --verbose` also if the program is, since programs try things to see what works.
 */
#pragma once

#include "base/error.h"
#include "mroce/mroce.h"

/* Set by `mroce run`. */
#define VERBS_VERBOSE "MROCE_VERBS_VERBOSE"
#define VERBS_REMAP "MROCE_VERBS_REMAP"
#define VERBS_ORDERED "MROCE_VERBS_ORDERED"
#define VERBS_PROFILE "MROCE_VERBS_PROFILE"

/* Whether one of those is set, and neither empty nor 0. */
bool report_is_switched_on(const char *variable);

/* Ends a public call. For a negative errno, reports the current message and sets errno. Returns the
 * errno. */
int report(const char *call, int error);

/* A line that is always printed. */
void report_line(const char *format, ...) PRINTF_LIKE(1);

/* Passes on the result of a libmroce call, and makes its message the current one if it failed. */
static inline int from_mroce(int result)
{
	return result < 0 ? FAIL(-result, "%s", mroce_error_message()) : result;
}
