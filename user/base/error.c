#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[512];

void error_set(const char *format, ...)
{
	char text[sizeof(message)];
	int saved_errno = errno;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(message, text, sizeof(text));
	errno = saved_errno;
}

const char *error_message(void)
{
	return message;
}
