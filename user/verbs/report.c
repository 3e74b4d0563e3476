#include "verbs/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"

bool report_is_switched_on(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value && strcmp(value, "0") != 0;
}

void report_line(const char *format, ...)
{
	char text[512];
	char line[ESCAPED_BYTES(sizeof(text))];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	escape_line(line, sizeof(line), text);
	fprintf(stderr, "mroce: %s\n", line);
}

static bool is_fault_of_host(int code)
{
	return code == ENOENT || code == ECONNREFUSED || code == EACCES || code == EPERM ||
	       code == EPROTO || code == ETIMEDOUT || code == ENETUNREACH || code == ENETDOWN ||
	       code == EMSGSIZE || code == ENOSPC || code == ENOMEM || code == EMFILE;
}

int report(const char *call, int error)
{
	if (error >= 0)
		return 0;
	if (is_fault_of_host(-error) || report_is_switched_on(VERBS_VERBOSE))
		report_line("%s: %s", call, error_message());
	errno = -error;
	return -error;
}
