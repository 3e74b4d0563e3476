#include "cli/perf/report.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (250 * MILLISECOND)
#define CLEAR_LINE "\r\033[K"

static const struct {
	const char *preposition;
	const char *verified;
} wording[OPERATION_COUNT] = {
	[OPERATION_WRITE] = {"to", "every byte, at the server"},
	[OPERATION_SEND] = {"to", "every byte, at the server"},
	[OPERATION_READ] = {"from", "every byte, at this end"},
	[OPERATION_ATOMIC] = {"on", "every returned value, and the server's memory at the end"},
};

static double per_second(uint64_t amount, uint64_t span)
{
	return span ? (double)amount * SECOND / (double)span : 0;
}

static double gbps(const struct plan *plan, uint64_t messages, uint64_t span)
{
	return per_second(messages * plan->size, span) * 8 / 1e9;
}

void progress_start(struct progress *progress, uint64_t now)
{
	*progress =
		(struct progress){isatty(STDERR_FILENO) ? now + PROGRESS_INTERVAL : NEVER, now, 0};
}

void progress_update(struct progress *progress, const struct perf_options *options,
		     const struct results *results, uint64_t now)
{
	if (now < progress->due)
		return;

	uint64_t messages = results->messages - progress->shown_messages;
	uint64_t span = now - progress->shown_at;

	fprintf(stderr, CLEAR_LINE "%5.1f s  %6.2f Gb/s  %9.0f messages/s  %" PRIu64 " done",
		(double)(now - results->started) / SECOND, gbps(&options->plan, messages, span),
		per_second(messages, span), results->messages);
	*progress = (struct progress){now + PROGRESS_INTERVAL, now, results->messages};
}

void progress_end(const struct progress *progress)
{
	if (progress->due != NEVER)
		fputs(CLEAR_LINE, stderr);
}

static double latency_us(const struct results *results, double percent)
{
	return histogram_percentile(&results->latencies, percent) / MICROSECOND;
}

static json_t *timeline_json(const struct plan *plan, const struct results *results)
{
	const struct timeline *timeline = &results->timeline;
	json_t *rates = json_array();

	for (uint64_t i = 0; i < timeline->length; i++)
		json_array_append_new(
			rates, json_real(gbps(plan, timeline->messages[i], timeline->interval)));
	return json_pack("{s:I, s:f, s:o}", "start_unix_us",
			 (json_int_t)(results->started_unix / MICROSECOND), "interval_s",
			 (double)timeline->interval / SECOND, "gbps", rates);
}

static void print_timeline(const struct plan *plan, const struct timeline *timeline)
{
	for (uint64_t i = 0; i < timeline->length; i++)
		printf("  from %7.3f s %.3f Gb/s\n", (double)(i * timeline->interval) / SECOND,
		       gbps(plan, timeline->messages[i], timeline->interval));
}

static void print_json(const struct perf_options *options, const struct results *results,
		       uint64_t span)
{
	const struct plan *plan = &options->plan;
	json_t *report = json_pack("{s:s, s:s}", "operation", operation_name(plan->operation),
				   "memory", plan->is_ordinary ? "ordinary" : "mapped");
	const struct {
		const char *key;
		uint64_t value;
	} counts[] = {
		{"size", plan->size},
		{"qps", plan->qps},
		{"depth", plan->depth},
		{"mtu", results->mtu},
		{"messages", results->messages},
		{"bytes", results->messages * plan->size},
		{"packets", results->traffic.packets},
		{"retransmits", results->traffic.retransmits},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(counts); i++)
		json_object_set_new(report, counts[i].key,
				    json_integer((json_int_t)counts[i].value));
	json_object_set_new(report, "seconds", json_real((double)span / SECOND));
	json_object_set_new(report, "gbps", json_real(gbps(plan, results->messages, span)));
	json_object_set_new(report, "ops_per_s", json_real(per_second(results->messages, span)));
	json_object_set_new(report, "longest_stall_ms",
			    json_real((double)results->longest_stall / MILLISECOND));
	if (options->latency) {
		json_object_set_new(report, "p50_us", json_real(latency_us(results, 50)));
		json_object_set_new(report, "p99_us", json_real(latency_us(results, 99)));
	}
	if (results->resume.longest) {
		json_object_set_new(report, "resume_p50_us",
				    json_real((double)results->resume.median / MICROSECOND));
		json_object_set_new(report, "resume_max_us",
				    json_real((double)results->resume.longest / MICROSECOND));
	}
	if (plan->verify)
		json_object_set_new(report, "verified", json_boolean(results->is_verified));
	if (options->interval)
		json_object_set_new(report, "timeline", timeline_json(plan, results));
	json_dumpf(report, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(report);
}

static void print_text(const struct perf_options *options, const struct results *results,
		       uint64_t span)
{
	const struct plan *plan = &options->plan;

	printf("%s %s %s: %" PRIu64 " messages of %" PRIu64 " bytes in %.2f s, on %" PRIu64
	       " QP%s with MTU %u%s\n",
	       operation_name(plan->operation), wording[plan->operation].preposition, options->host,
	       results->messages, plan->size, (double)span / SECOND, plan->qps,
	       plan->qps == 1 ? "" : "s", results->mtu,
	       plan->is_ordinary ? ", in ordinary memory" : "");
	if (options->latency)
		printf("  latency        p50 %.2f us, p99 %.2f us, from post to completion\n",
		       latency_us(results, 50), latency_us(results, 99));
	printf("  goodput        %.3f Gb/s, %.0f messages/s\n", gbps(plan, results->messages, span),
	       per_second(results->messages, span));
	printf("  retransmits    %" PRIu64 " of %" PRIu64 " packets\n",
	       results->traffic.retransmits, results->traffic.packets);
	printf("  longest stall  %.2f ms\n", (double)results->longest_stall / MILLISECOND);
	if (results->resume.longest)
		printf("  starved tag    p50 %.2f us, max %.2f us, from posting a receive to its "
		       "completion\n",
		       (double)results->resume.median / MICROSECOND,
		       (double)results->resume.longest / MICROSECOND);
	if (plan->verify)
		printf("  verified       %s\n",
		       results->is_verified ? wording[plan->operation].verified : "NO");
	print_timeline(plan, &results->timeline);
}

void report_print(const struct perf_options *options, const struct results *results)
{
	uint64_t span = results->last_completion - results->started;

	if (options->json)
		print_json(options, results, span);
	else
		print_text(options, results, span);
}
