/* One run of the cluster. It exits with 1 if a request or a check fails, and 2 for bad options. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "../sim/draw.h"
#include "base/error.h"
#include "options.h"
#include "results.h"
#include "traffic.h"

void report_failure(const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "cluster: after %.3f us, ",
		(double)events_now() / (double)to_picos(MICROSECOND));
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_exit(1);
}

static void run(void)
{
	uint64_t end = options.duration ? to_picos(options.duration) : NEVER;

	while (traffic.unfinished && events_next() <= end) {
		CHECK(events_next() != NEVER, "%u connections wait for nothing",
		      traffic.unfinished);
		events_fire_next();
	}
	traffic_stop();
}

int main(int argc, char **argv)
{
	if (options_parse(argc, argv)) {
		fprintf(stderr, "cluster: %s\n", error_message());
		return 2;
	}
	draw_seed(options.seed);
	events_init(0);
	traffic_init();
	results_begin();
	run();
	results_print();
	hosts_free();
	return 0;
}
