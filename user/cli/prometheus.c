#include "cli/prometheus.h"

#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "cli/fields.h"

/* Prometheus wants seconds and bytes. */
#define FROM_NS 1e-9
#define FROM_BITS 0.125

/* A family whose samples are one key of several objects. */
struct metric {
	const char *name;
	const char *key;
	const char *help;
	double scale; /* or zero */
};

/* The labels that say which object a sample is about, without braces. */
struct subject {
	char labels[1024];
};

static const struct metric use_metrics[] = {
	{"clients", "clients", "open contexts", 0},
	{"listeners", "listeners", "listeners", 0},
	{"qps", "qps", "QPs of all users", 0},
	{"regions", "regions", "registered regions", 0},
	{"memory_bytes", "memory_bytes", "kernel-mapped memory of all clients", 0},
};

static const struct metric interface_metrics[] = {
	{"received_frames_total", "frames_received", "MetaRoCE frames received", 0},
	{"received_bytes_total", "bytes_received", "their bytes, from the Ethernet header on", 0},
	{"sent_frames_total", "frames_sent", "MetaRoCE frames sent", 0},
	{"sent_bytes_total", "bytes_sent", "their bytes, from the Ethernet header on", 0},
	{"mtu_bytes", "link_mtu", "the link's MTU", 0},
	{"max_qp_mtu_bytes", "max_qp_mtu", "largest QP MTU over IPv4", 0},
	{"speed_bytes_per_second", "rate", "the link's rate; 0 if it is not known", FROM_BITS},
};

static const struct metric sending_metrics[] = {
	{"sent_packets_total", "packets_sent", "data packets sent, retransmissions included", 0},
	{"sent_bytes_total", "bytes_sent", "payload bytes sent, retransmissions included", 0},
	{"retransmits_total", "retransmits", "packets sent again under the same FSN", 0},
	{"timeouts_total", "timeouts", "retransmission timers that expired", 0},
	{"marks_total", "marks", "packets that the peer reported as marked CE", 0},
	{"window_packets", "window", "the congestion window", 0},
	{"in_flight_packets", "in_flight", "packets that await an acknowledgment", 0},
	{"smoothed_rtt_seconds", "rtt_ns", "smoothed round trip; 0 before any sample", FROM_NS},
};

static const struct metric receiving_metrics[] = {
	{"received_packets_total", "packets_received", "data packets placed", 0},
	{"received_bytes_total", "bytes_received", "payload bytes placed", 0},
	{"received_marks_total", "marks_received", "data packets that arrived marked CE", 0},
};

static const struct metric qp_metrics[] = {
	{"mtu_bytes", "mtu", "the QP MTU", 0},
	{"active_flows", "active_flows", "flows that have a window", 0},
	{"min_rtt_seconds", "min_rtt_ns", "shortest recent round trip", FROM_NS},
	{"advertised_bytes_per_second", "advertised_rate", "the receiver's rate; 0 is none",
	 FROM_BITS},
};

static void print_heading(const char *prefix, const char *name, const char *type, const char *help)
{
	printf("# HELP mroce_%s%s %s\n# TYPE mroce_%s%s %s\n", prefix, name, help, prefix, name,
	       type);
}

static struct subject add_label(struct subject subject, const char *name, const char *value)
{
	char line[sizeof(struct escaped_name)];
	char quoted[2 * sizeof(line)];
	size_t used = strlen(subject.labels);
	char *end = quoted;

	escape_line(line, sizeof(line), value);
	for (const char *next = line; *next; *end++ = *next++) {
		if (*next == '"' || *next == '\\')
			*end++ = '\\';
	}
	/* Half a label would spoil the whole output. */
	if (snprintf(subject.labels + used, sizeof(subject.labels) - used, "%s%s=\"%.*s\"",
		     used ? "," : "", name, (int)(end - quoted),
		     quoted) >= (int)(sizeof(subject.labels) - used))
		subject.labels[used] = '\0';
	return subject;
}

static struct subject add_number(struct subject subject, const char *name, intmax_t value)
{
	char text[32];

	snprintf(text, sizeof(text), "%jd", value);
	return add_label(subject, name, text);
}

static void print_sample(const char *prefix, const char *name, const struct subject *subject,
			 intmax_t value, double scale)
{
	printf(*subject->labels ? "mroce_%s%s{%s} " : "mroce_%s%s%s ", prefix, name,
	       subject->labels);
	if (scale > 0)
		printf("%.15g\n", (double)value * scale);
	else
		printf("%jd\n", value);
}

/* `rows` is an array of [labels, object]. A family's samples have to stand together. */
static void print_family(const char *prefix, const struct metric *metric, const json_t *rows)
{
	const char *last_word = strrchr(metric->name, '_');
	bool has_heading = false;
	const json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		const json_t *value = json_object_get(json_array_get(row, 1), metric->key);
		struct subject subject;

		if (!value)
			continue;
		if (!has_heading)
			print_heading(prefix, metric->name,
				      last_word && !strcmp(last_word, "_total") ? "counter"
										: "gauge",
				      metric->help);
		has_heading = true;
		snprintf(subject.labels, sizeof(subject.labels), "%s",
			 json_string_value(json_array_get(row, 0)));
		print_sample(prefix, metric->name, &subject, json_integer_value(value),
			     metric->scale);
	}
}

#define PRINT_FAMILIES(prefix, metrics, rows)                       \
	for (size_t each = 0; each < ARRAY_LENGTH(metrics); each++) \
	print_family(prefix, &(metrics)[each], rows)

static void add_row(json_t *rows, struct subject subject, const json_t *object)
{
	json_array_append_new(rows, json_pack("[s, O]", subject.labels, object));
}

static void print_histogram(const char *prefix, struct subject subject, const json_t *counts)
{
	intmax_t total = 0;

	for (const struct rtt_bucket *bucket = rtt_buckets; bucket->key; bucket++) {
		char bound[32] = "+Inf";

		if (bucket->most != NEVER)
			snprintf(bound, sizeof(bound), "%g", (double)bucket->most * FROM_NS);

		struct subject bounded = add_label(subject, "le", bound);

		total += number_of(counts, bucket->key);
		print_sample(prefix, "rtt_seconds_bucket", &bounded, total, 0);
	}
	print_sample(prefix, "rtt_seconds_sum", &subject, number_of(counts, "rtt_sum_us"), 1e-6);
	print_sample(prefix, "rtt_seconds_count", &subject, total, 0);
}

static void print_counter(const json_t *values, const struct counter_info *counter)
{
	if (!counter->is_split) {
		print_sample(counter->name, "_total", &(struct subject){""},
			     number_of(values, counter->name), 0);
		return;
	}
	for (const char *const *by = (const char *const[]){"kernel", "daemon", NULL}; *by; by++) {
		struct subject subject = add_label((struct subject){""}, "by", *by);
		char key[64];

		snprintf(key, sizeof(key), "%s_%s", counter->name, *by);
		print_sample(counter->name, "_total", &subject, number_of(values, key), 0);
	}
}

static void print_counters(const json_t *values)
{
	for (const struct counter_info *counter = counter_list; counter->name; counter++) {
		if (counter_is_of_histogram(counter))
			continue;
		print_heading(counter->name, "_total", "counter", counter->help);
		print_counter(values, counter);
	}
	print_heading("", "rtt_seconds", "histogram", "round-trip samples of all QPs");
	print_histogram("", (struct subject){""}, values);
}

static void print_controllers(const json_t *controllers)
{
	const json_t *controller;
	const char *name;
	json_t *value;
	size_t i;

	print_heading("controller_", "events_total", "counter", "what a controller has counted");
	json_array_foreach(controllers, i, controller) {
		struct subject owner =
			add_label((struct subject){""}, "controller", text_of(controller, "name"));

		json_object_foreach(json_object_get(controller, "counters"), name, value) {
			struct subject subject = add_label(owner, "event", name);

			print_sample("controller_", "events_total", &subject,
				     json_integer_value(value), 0);
		}
	}
}

static void print_daemon(const json_t *stats)
{
	struct subject subject = {""};
	json_t *rows = json_array();

	add_row(rows, subject, json_object_get(stats, "in_use"));
	subject = add_label(subject, "version", text_of(stats, "version"));
	subject = add_label(subject, "datapath", text_of(stats, "datapath"));
	print_heading("", "info", "gauge", "the daemon");
	print_sample("", "info", &subject, 1, 0);
	PRINT_FAMILIES("", use_metrics, rows);
	json_decref(rows);
}

static void print_interfaces(const json_t *interfaces)
{
	json_t *rows = json_array();
	const json_t *interface;
	size_t i;

	print_heading("interface_", "ready", "gauge", "whether the interface may transmit");
	json_array_foreach(interfaces, i, interface) {
		struct subject subject =
			add_label((struct subject){""}, "interface", text_of(interface, "name"));

		add_row(rows, subject, interface);
		print_sample("interface_", "ready", &subject,
			     !strcmp(text_of(interface, "state"), "ready"), 0);
	}
	PRINT_FAMILIES("interface_", interface_metrics, rows);
	json_decref(rows);
}

/* Metrics are widely read, and a QP's number would let a reader send to it. */
static struct subject subject_of_qp(const json_t *qp)
{
	return add_number((struct subject){""}, "id", number_of(qp, "id"));
}

static void print_qp_info(const json_t *qp)
{
	struct subject subject = subject_of_qp(qp);

	subject = add_number(subject, "uid", number_of(qp, "uid"));
	subject = add_number(subject, "pid", number_of(qp, "pid"));
	subject = add_label(subject, "state", text_of(qp, "state"));
	subject = add_label(subject, "peer", text_of(qp, "peer"));
	subject = add_label(subject, "profile", text_of(qp, "profile"));
	subject = add_label(subject, "process", text_of(qp, "process"));
	print_sample("qp_", "info", &subject, 1, 0);
}

static void print_qps(const json_t *qps)
{
	json_t *rows = json_array();
	const json_t *qp;
	size_t i;

	print_heading("qp_", "info", "gauge", "a QP, its owner and its peer");
	json_array_foreach(qps, i, qp) {
		print_qp_info(qp);
		add_row(rows, subject_of_qp(qp), qp);
	}
	PRINT_FAMILIES("qp_", qp_metrics, rows);
	PRINT_FAMILIES("qp_", sending_metrics, rows);
	PRINT_FAMILIES("qp_", receiving_metrics, rows);
	json_decref(rows);
	print_heading("qp_", "rtt_seconds", "histogram", "round-trip samples");
	json_array_foreach(qps, i, qp) {
		if (json_object_get(qp, "rtt_histogram"))
			print_histogram("qp_", subject_of_qp(qp),
					json_object_get(qp, "rtt_histogram"));
	}
}

static json_t *rows_of_flows(const json_t *qps, const char *key)
{
	json_t *rows = json_array();
	const json_t *qp;
	const json_t *flow;
	size_t i;
	size_t j;

	json_array_foreach(qps, i, qp) {
		json_array_foreach(json_object_get(qp, key), j, flow)
			add_row(rows,
				add_number(subject_of_qp(qp), "flow", number_of(flow, "flow")),
				flow);
	}
	return rows;
}

static void print_flows(const json_t *qps)
{
	json_t *sending = rows_of_flows(qps, "tx_flows");
	json_t *receiving = rows_of_flows(qps, "rx_flows");

	PRINT_FAMILIES("flow_", sending_metrics, sending);
	PRINT_FAMILIES("flow_", receiving_metrics, receiving);
	json_decref(sending);
	json_decref(receiving);
}

void prometheus_print(const json_t *stats)
{
	const json_t *qps = json_object_get(stats, "qps");

	print_daemon(stats);
	print_interfaces(json_object_get(stats, "interfaces"));
	print_counters(json_object_get(stats, "counters"));
	print_controllers(json_object_get(stats, "controllers"));
	if (!json_array_size(qps))
		return;
	print_qps(qps);
	print_flows(qps);
}
