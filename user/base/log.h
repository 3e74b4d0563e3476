#pragma once

#include "base/util.h"

/* Writes one line to standard error, after the program's name. It goes through escape_line(). */
void log_line(const char *format, ...) PRINTF_LIKE(1);
