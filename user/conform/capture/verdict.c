#include <stdarg.h>

#include "conform/capture/checker.h"

void rule_holds(const struct sighting *seen, enum rule rule)
{
	seen->checker->verdicts[rule].held++;
}

void rule_unknown(const struct sighting *seen, enum rule rule, const char *why)
{
	seen->checker->verdicts[rule].unknown++;
	seen->checker->verdicts[rule].why_unknown = why;
}

__attribute__((format(printf, 4, 0))) static void
record(struct checker *checker, uint64_t frame, enum rule rule, const char *format, va_list values)
{
	if (++checker->verdicts[rule].broken > FAILURES_KEPT)
		return;

	struct failure *failure = &checker->failures[checker->failure_count++];

	failure->frame = frame;
	failure->rule = rule;
	vsnprintf(failure->message, sizeof(failure->message), format, values);
}

void rule_broken_at(const struct sighting *seen, uint64_t frame, enum rule rule, const char *format,
		    ...)
{
	va_list values;

	va_start(values, format);
	record(seen->checker, frame, rule, format, values);
	va_end(values);
}

bool rule_require(const struct sighting *seen, enum rule rule, bool holds, const char *format, ...)
{
	va_list values;

	if (holds) {
		rule_holds(seen, rule);
		return true;
	}
	va_start(values, format);
	record(seen->checker, seen->frame, rule, format, values);
	va_end(values);
	return false;
}
