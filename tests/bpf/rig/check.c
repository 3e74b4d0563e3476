#include "check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char context[128];

void check_context(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(context, sizeof(context), format, arguments);
	va_end(arguments);
}

void check_fail(const char *format, ...)
{
	char reason[256];
	char message[sizeof(context) + sizeof(reason) + 2];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	snprintf(message, sizeof(message), "%s%s%s", context, *context ? ": " : "", reason);
	/* Unlike fail_msg(), this puts the message in the test's report in every output format. */
	_assert_true(false, message, __FILE__, __LINE__);
	abort();
}

void check_number(const char *what, uint64_t got, uint64_t expected)
{
	if (got != expected)
		check_fail("%s is %" PRIu64 " (%#" PRIx64 "), not %" PRIu64 " (%#" PRIx64 ")", what,
			   got, got, expected, expected);
}

void check_bytes(const char *what, const void *got, const void *expected, size_t length)
{
	const uint8_t *left = got;
	const uint8_t *right = expected;
	size_t at = 0;

	if (!memcmp(got, expected, length))
		return;
	while (left[at] == right[at])
		at++;
	check_fail("byte %zu of %s is %#04x, not %#04x", at, what, left[at], right[at]);
}
