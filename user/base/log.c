#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"

void log_line(const char *format, ...)
{
	char text[1024];
	char line[ESCAPED_BYTES(sizeof(text))];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	escape_line(line, sizeof(line), text);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
