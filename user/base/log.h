#pragma once

#include "base/util.h"

/* Writes one line to standard error, after the program's name. It goes through escape_line(). */
void log_line(const char *format, ...) PRINTF_LIKE(1);

/* From now on writes at most `lines` in each `period`, or with zero all. Says how many were not. */
void log_set_limit(uint64_t lines, uint64_t period);

/* How many were not written, in all. */
uint64_t log_suppressed(void);
