#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/escape.h"

static struct {
	pthread_mutex_t lock;
	uint64_t lines;
	uint64_t period;
	uint64_t period_ends;
	uint64_t written; /* in this period */
	uint64_t untold;
	uint64_t suppressed;
} limit = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void start_period(uint64_t now)
{
	if (limit.untold)
		fprintf(stderr, "%s: %" PRIu64 " line%s suppressed\n",
			program_invocation_short_name, limit.untold,
			limit.untold == 1 ? " was" : "s were");
	limit.untold = limit.written = 0;
	limit.period_ends = now + limit.period;
}

static bool admit(void)
{
	uint64_t now = clock_now();

	if (now >= limit.period_ends)
		start_period(now);
	if (!limit.lines || limit.written++ < limit.lines)
		return true;
	if (!limit.untold++)
		fprintf(stderr, "%s: too many lines; suppressing more for a while\n",
			program_invocation_short_name);
	limit.suppressed++;
	return false;
}

void log_set_limit(uint64_t lines, uint64_t period)
{
	pthread_mutex_lock(&limit.lock);
	limit.lines = lines;
	limit.period = period;
	start_period(clock_now());
	pthread_mutex_unlock(&limit.lock);
}

uint64_t log_suppressed(void)
{
	pthread_mutex_lock(&limit.lock);
	uint64_t count = limit.suppressed;
	pthread_mutex_unlock(&limit.lock);

	return count;
}

void log_line(const char *format, ...)
{
	char text[1024];
	char line[ESCAPED_BYTES(sizeof(text))];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	escape_line(line, sizeof(line), text);
	pthread_mutex_lock(&limit.lock);
	if (admit())
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
	pthread_mutex_unlock(&limit.lock);
}
