/* What a run measured, and how it is shown. */
#pragma once

#include "cli/perf/histogram.h"
#include "cli/perf/perf.h"
#include "cli/perf/timeline.h"

struct results {
	uint64_t started;
	uint64_t started_unix;
	uint64_t last_completion;
	uint64_t longest_stall;
	uint64_t messages;
	struct traffic traffic; /* of both ends */
	struct resume_times resume;
	uint32_t mtu;
	bool is_verified;
	struct histogram latencies;
	struct timeline timeline;
};

/* One line on standard error that is rewritten as the run goes, if that is a terminal. */
struct progress {
	uint64_t due;
	uint64_t shown_at;
	uint64_t shown_messages;
};

void progress_start(struct progress *progress, uint64_t now);
void progress_update(struct progress *progress, const struct perf_options *options,
		     const struct results *results, uint64_t now);
void progress_end(const struct progress *progress);

void report_print(const struct perf_options *options, const struct results *results);
