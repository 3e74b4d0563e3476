#include "results.h"

#include <jansson.h>
#include <stdio.h>

#include "ideal.h"
#include "options.h"
#include "traffic.h"

#define MAX_SAMPLES 100000
#define DIGITS 6

static json_t *timeline;
static struct event sampling;

static double microseconds(uint64_t picos)
{
	return (double)picos / (double)to_picos(MICROSECOND);
}

static double gbps(uint64_t bytes, uint64_t picos)
{
	return picos ? 8.0 * (double)bytes * PICOS_PER_NANO / (double)picos : 0;
}

static void put_real(json_t *object, const char *key, double value)
{
	json_object_set_new(object, key, json_real(value));
}

static void put_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static uint64_t all_drops(void)
{
	return link_totals.queue_drops + link_totals.fault_drops + link_totals.random_drops;
}

static double mean_window(void)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < traffic.count; i++)
		sum += traffic.connections[i].qp->endpoint.sender.window.total;
	return (double)sum / traffic.count;
}

static void take_sample(struct event *event)
{
	static uint64_t bytes, drops, marks;
	json_t *sample = json_object();

	CHECK(json_array_size(timeline) < MAX_SAMPLES,
	      "the timeline is too long; raise --timeline");
	put_real(sample, "time_us", microseconds(events_now()));
	put_real(sample, "gbps", gbps(traffic.checked_bytes - bytes, to_picos(options.timeline)));
	put_real(sample, "window", mean_window());
	put_count(sample, "drops", all_drops() - drops);
	put_count(sample, "marks", link_totals.marks - marks);
	put_count(sample, "peak_queue", link_totals.recent_peak_queue);
	json_array_append_new(timeline, sample);
	bytes = traffic.checked_bytes;
	drops = all_drops();
	marks = link_totals.marks;
	link_totals.recent_peak_queue = 0;
	event_due_in(event, to_picos(options.timeline));
}

void results_begin(void)
{
	if (!options.timeline)
		return;
	timeline = json_array();
	sampling.fire = take_sample;
	event_due_in(&sampling, to_picos(options.timeline));
}

/* Each connection's rate is over the time to its own end. */
static void put_rates(json_t *results, uint64_t elapsed)
{
	double sum = 0, squares = 0, slowest = (double)UINT64_MAX, fastest = 0;
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < traffic.count; i++) {
		const struct connection *connection = &traffic.connections[i];
		double rate = gbps(connection->completed_bytes,
				   options.duration ? elapsed : connection->completed_at);

		bytes += connection->completed_bytes;
		sum += rate;
		squares += rate * rate;
		slowest = MIN(slowest, rate);
		fastest = MAX(fastest, rate);
	}
	put_count(results, "bytes", bytes);
	put_count(results, "checked_bytes", traffic.checked_bytes);
	put_real(results, "gbps", gbps(bytes, elapsed));
	put_real(results, "ideal_gbps",
		 options.duration ? ideal_goodput() / GIGABIT : gbps(bytes, ideal_time()));
	put_real(results, "slowest_gbps", slowest);
	put_real(results, "mean_gbps", sum / traffic.count);
	put_real(results, "fastest_gbps", fastest);
	put_real(results, "fairness", squares > 0 ? sum * sum / squares / traffic.count : 0);
}

static json_t *summarize(const struct mrc_counters *counters)
{
	uint64_t elapsed = options.duration ? to_picos(options.duration) : events_now();
	json_t *results = json_pack("{s:b, s:s, s:s}", "simulation", true, "pattern",
				    pattern_names[options.pattern], "profile", options.profile);

	put_count(results, "connections", traffic.count);
	put_real(results, "time_us", microseconds(elapsed));
	if (!options.duration) {
		put_real(results, "ideal_us", microseconds(ideal_time()));
		put_real(results, "slowdown", (double)elapsed / (double)ideal_time());
	}
	put_rates(results, elapsed);
	put_real(results, "longest_stall_us", microseconds(traffic.longest_stall));
	put_count(results, "packets", counters->tx_data);
	put_count(results, "queue_drops", link_totals.queue_drops);
	put_count(results, "random_drops", link_totals.random_drops);
	put_count(results, "fault_drops", link_totals.fault_drops);
	put_count(results, "marks", link_totals.marks);
	put_count(results, "retransmits", counters->retransmits);
	put_count(results, "timeouts", counters->timeouts);
	put_count(results, "peak_queue", link_totals.peak_queue);
	return results;
}

static json_t *list_counters(const struct mrc_counters *counters)
{
	json_t *list = json_object();

#define PUT_COUNTER(name, help) put_count(list, #name, counters->name);
	MRC_COUNTERS(PUT_COUNTER, PUT_COUNTER)
	return list;
}

/* Times are in nanoseconds, and rates in bits per second. */
static json_t *list_options(void)
{
	json_t *list = json_object();

#define PUT_OPTION(name, ...) put_count(list, #name, options.name);
	OPTIONS(PUT_OPTION)
	put_real(list, "loss", (double)options.loss / FRACTION_ONE);
	put_count(list, "tx_flows", options.settings.tx_flows);
	return list;
}

static void print_value(const json_t *value, int width)
{
	if (json_is_real(value))
		printf("%*.*g", width, DIGITS, json_real_value(value));
	else if (json_is_integer(value))
		printf("%*" JSON_INTEGER_FORMAT, width, json_integer_value(value));
	else
		printf("%*s", width, json_is_string(value) ? json_string_value(value) : "yes");
}

static void print_text(json_t *results)
{
	const char *key;
	json_t *value, *sample;
	size_t index;

	json_object_foreach(json_array_get(timeline, 0), key, value)
		printf("%12s", key);
	json_array_foreach(timeline, index, sample) {
		putchar('\n');
		json_object_foreach(sample, key, value)
			print_value(value, 12);
	}
	if (json_array_size(timeline))
		puts("\n");
	json_object_foreach(results, key, value) {
		printf("%-17s", key);
		print_value(value, 13);
		putchar('\n');
	}
}

void results_print(void)
{
	struct mrc_counters counters = hosts_counters();
	json_t *results = summarize(&counters);

	if (options.wants_json) {
		json_object_set_new(results, "options", list_options());
		json_object_set_new(results, "counters", list_counters(&counters));
		if (timeline)
			json_object_set(results, "timeline", timeline);
		json_dumpf(results, stdout, JSON_REAL_PRECISION(DIGITS));
		putchar('\n');
	} else {
		print_text(results);
	}
	json_decref(results);
	json_decref(timeline);
}
