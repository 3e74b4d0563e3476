/* cmocka, with the headers that it expects first, and checks that say what they were about. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"

/* Sets what every later failure begins with: a step's number, or the seed that replays it. */
void check_context(const char *format, ...) PRINTF_LIKE(1);

_Noreturn void check_fail(const char *format, ...) PRINTF_LIKE(1);

void check_number(const char *what, uint64_t got, uint64_t expected);
void check_bytes(const char *what, const void *got, const void *expected, size_t length);

#define CHECK_EQUAL(got, expected) check_number(#got, (uint64_t)(got), (uint64_t)(expected))
