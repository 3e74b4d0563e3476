#include "cli/top/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/fields.h"

#define OF_QPS 1
#define OF_FLOWS 2
#define OF_BOTH (OF_QPS | OF_FLOWS)
/* What the process's name should get before a column that matters less gets any. */
#define PROCESS_WIDTH 12

const char *const order_names[ORDERS] = {"rate", "window", "rtt", "marks", "resent", "age"};

static const struct {
	const char *title;
	int width; /* negative for text; zero for what the rows need */
	uint32_t tables;
	int luxury; /* the highest goes first when room is short */
} columns[COLUMN_COUNT] = {
	[COLUMN_QP] = {"QP", 10, OF_QPS, 0},
	[COLUMN_FLOW] = {"FLOW", 10, OF_FLOWS, 0},
	[COLUMN_SOURCE_PORT] = {"SPORT", 5, OF_FLOWS, 0},
	[COLUMN_PID] = {"PID", 7, OF_QPS, 1},
	[COLUMN_USER] = {"USER", -8, OF_QPS, 2},
	[COLUMN_STATE] = {"STATE", -10, OF_QPS, 3},
	[COLUMN_FLOWS] = {"FLOWS", 5, OF_QPS, 2},
	[COLUMN_TX] = {"TX b/s", 6, OF_BOTH, 0},
	[COLUMN_RX] = {"RX b/s", 6, OF_BOTH, 0},
	[COLUMN_WINDOW] = {"WINDOW", 6, OF_BOTH, 0},
	[COLUMN_FLIGHT] = {"FLIGHT", 6, OF_BOTH, 4},
	[COLUMN_RTT] = {"RTT us", 8, OF_BOTH, 0},
	[COLUMN_MARKS] = {"MARK/s", 6, OF_BOTH, 0},
	[COLUMN_RESENT] = {"RETX/s", 6, OF_BOTH, 0},
	[COLUMN_INTERFACE] = {"INTERFACE", -15, OF_FLOWS, 0},
	[COLUMN_PEER] = {"PEER", 0, OF_QPS, 0},
	[COLUMN_PROCESS] = {"PROCESS", -PROCESS_WIDTH, OF_QPS, 0},
};
#define MOST_LUXURY 4

static const json_t *subject_of(const struct row *row)
{
	return row->flow ? row->flow : row->qp;
}

/* Like the rest, it gives NAN for what the row does not have. */
static double level(const struct row *row, const char *key)
{
	const json_t *value = json_object_get(subject_of(row), key);

	return value ? (double)json_integer_value(value) : NAN;
}

static double per_second(const struct row *row, const char *key)
{
	double growth = level(row, key) - (double)number_of(row->earlier, key);

	return row->seconds > 0 && growth >= 0 ? growth / row->seconds : NAN;
}

static double sum_of_known(double a, double b)
{
	return isnan(a) ? b : isnan(b) ? a : a + b;
}

static double value_of(const struct row *row, enum column column)
{
	switch (column) {
	case COLUMN_QP:
		return level(row, "number");
	case COLUMN_SOURCE_PORT:
		return level(row, "source_port");
	case COLUMN_PID:
		return level(row, "pid");
	case COLUMN_FLOWS:
		return level(row, "active_flows");
	case COLUMN_TX:
		return 8 * per_second(row, "bytes_sent");
	case COLUMN_RX:
		return 8 * per_second(row, "bytes_received");
	case COLUMN_WINDOW:
		return level(row, "window");
	case COLUMN_FLIGHT:
		return level(row, "in_flight");
	case COLUMN_RTT:
		return level(row, "rtt_ns") > 0 ? level(row, "rtt_ns") / MICROSECOND : NAN;
	case COLUMN_MARKS:
		return sum_of_known(per_second(row, "marks"), per_second(row, "marks_received"));
	case COLUMN_RESENT:
		return per_second(row, "retransmits");
	default:
		return NAN;
	}
}

/* Three digits and a power of 1000. */
static struct rate_text abbreviate(double value)
{
	struct rate_text out = {"-"};
	int power = 0;

	for (; value >= 999.5 && power < 4; power++)
		value /= 1000;
	if (!isnan(value))
		snprintf(out.text, sizeof(out.text), "%.3g%.*s", value, power > 0, &" kMGT"[power]);
	return out;
}

static bool is_sending(const json_t *flow)
{
	return json_object_get(flow, "window");
}

static const char *interface_of(const struct row *row)
{
	const json_t *pairs = json_object_get(row->qp, "pairs");

	return is_sending(row->flow)
		       ? text_of(json_array_get(pairs, (size_t)number_of(row->flow, "pair")),
				 "interface")
		       : "-";
}

static struct line cell_of(const struct row *row, enum column column)
{
	double value = value_of(row, column);
	struct line cell = {"-"};

	if (column == COLUMN_FLOW)
		snprintf(cell.text, LINE_BYTES, "%s %2jd", is_sending(row->flow) ? "tx" : "rx",
			 number_of(row->flow, "flow"));
	else if (column == COLUMN_USER)
		snprintf(cell.text, LINE_BYTES, "%s", owner_of(row->qp).text);
	else if (column == COLUMN_INTERFACE)
		snprintf(cell.text, LINE_BYTES, "%s", interface_of(row));
	else if (column == COLUMN_STATE || column == COLUMN_PEER || column == COLUMN_PROCESS)
		snprintf(cell.text, LINE_BYTES, "%s",
			 text_of(row->qp, column == COLUMN_STATE  ? "state"
					  : column == COLUMN_PEER ? "peer"
								  : "process"));
	else if (column == COLUMN_TX || column == COLUMN_RX || column == COLUMN_MARKS ||
		 column == COLUMN_RESENT)
		snprintf(cell.text, LINE_BYTES, "%s", abbreviate(value).text);
	else if (!isnan(value))
		snprintf(cell.text, LINE_BYTES, "%.*f", column == COLUMN_RTT, value);
	return cell;
}

static double key_of(const struct row *row, enum order order)
{
	const double keys[ORDERS] = {
		[ORDER_RATE] = sum_of_known(value_of(row, COLUMN_TX), value_of(row, COLUMN_RX)),
		[ORDER_WINDOW] = value_of(row, COLUMN_WINDOW),
		[ORDER_RTT] = value_of(row, COLUMN_RTT),
		[ORDER_MARKS] = value_of(row, COLUMN_MARKS),
		[ORDER_RESENT] = value_of(row, COLUMN_RESENT),
	};

	return isnan(keys[order]) ? -1 : keys[order];
}

static int compare_rows(const void *one, const void *other)
{
	const struct row *a = one;
	const struct row *b = other;

	if (a->key != b->key)
		return a->key < b->key ? 1 : -1;
	return (a->place > b->place) - (a->place < b->place);
}

static void add_row(struct table *table, struct row row, enum order order)
{
	if (!table->rows)
		return;
	row.key = key_of(&row, order);
	row.place = table->count;
	table->rows[table->count++] = row;
}

static struct table sorted(struct table table)
{
	if (table.rows)
		qsort(table.rows, table.count, sizeof(*table.rows), compare_rows);
	return table;
}

static double seconds_between(const json_t *earlier, const json_t *later)
{
	return earlier ? (double)(number_of(later, "time_ns") - number_of(earlier, "time_ns")) /
				 SECOND
		       : 0;
}

/* For a list that is in the order of `key`, as is what is looked for. `*next` starts at zero. */
static const json_t *find_next(const json_t *list, size_t *next, const char *key, intmax_t wanted)
{
	const json_t *entry;

	while ((entry = json_array_get(list, *next)) && number_of(entry, key) < wanted)
		++*next;
	return entry && number_of(entry, key) == wanted ? entry : NULL;
}

struct table table_of_qps(const json_t *report, const json_t *earlier, enum order order)
{
	const json_t *qps = json_object_get(report, "qps");
	struct table table = {.rows = calloc(json_array_size(qps) + 1, sizeof(struct row)),
			      .peer_width = (int)strlen("PEER")};
	const json_t *qp;
	size_t next = 0;
	size_t i;

	json_array_foreach(qps, i, qp) {
		const json_t *old = find_next(json_object_get(earlier, "qps"), &next, "id",
					      number_of(qp, "id"));

		/* A new daemon gives out the same ids. */
		if (number_of(old, "number") != number_of(qp, "number"))
			old = NULL;
		add_row(&table,
			(struct row){.qp = qp,
				     .earlier = old,
				     .seconds = seconds_between(old ? old : earlier, qp)},
			order);
		table.peer_width = MAX(table.peer_width, (int)strlen(text_of(qp, "peer")));
	}
	return sorted(table);
}

static void add_flows(struct table *table, const struct row *qp, const char *key, enum order order)
{
	const json_t *old_flows = json_object_get(qp->earlier, key);
	bool is_new = !json_object_get(qp->earlier, "pairs");
	const json_t *flow;
	size_t next = 0;
	size_t i;

	json_array_foreach(json_object_get(qp->qp, key), i, flow) {
		struct row row = {
			.qp = qp->qp,
			.flow = flow,
			.earlier = find_next(old_flows, &next, "flow", number_of(flow, "flow")),
			.seconds = old_flows || is_new ? qp->seconds : 0,
		};

		add_row(table, row, order);
	}
}

struct table table_of_flows(const struct row *qp, enum order order)
{
	size_t count = json_array_size(json_object_get(qp->qp, "tx_flows")) +
		       json_array_size(json_object_get(qp->qp, "rx_flows"));
	struct table table = {.rows = calloc(count + 1, sizeof(struct row)), .is_of_flows = true};

	add_flows(&table, qp, "tx_flows", order);
	add_flows(&table, qp, "rx_flows", order);
	return sorted(table);
}

static int width_of(const struct table *table, enum column column, int luxury)
{
	if (!(columns[column].tables & (table->is_of_flows ? OF_FLOWS : OF_QPS)) ||
	    columns[column].luxury > luxury)
		return 0;
	return columns[column].width ? columns[column].width : -table->peer_width;
}

static int affordable_luxury(const struct table *table, int width)
{
	for (int luxury = MOST_LUXURY; luxury; luxury--) {
		int needed = -1;

		for (enum column column = 0; column < COLUMN_COUNT; column++) {
			int own = abs(width_of(table, column, luxury));

			needed += own ? own + 1 : 0;
		}
		if (needed <= width)
			return luxury;
	}
	return 0;
}

/* With no `row`, the heading. */
struct line table_line(const struct table *table, const struct row *row, int width)
{
	int luxury = affordable_luxury(table, width);
	struct line line = {""};
	size_t used = 0;

	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		int own = width_of(table, column, luxury);

		if (own && used < LINE_BYTES)
			used += (size_t)snprintf(line.text + used, LINE_BYTES - used, "%*s ", own,
						 row ? cell_of(row, column).text
						     : columns[column].title);
	}
	used = strlen(line.text);
	while (used && line.text[used - 1] == ' ')
		line.text[--used] = '\0';
	return line;
}

struct line table_heading(const struct table *table, int width)
{
	return table_line(table, NULL, width);
}

struct line table_title(const json_t *report)
{
	const json_t *in_use = json_object_get(report, "in_use");
	struct line line;

	snprintf(line.text, LINE_BYTES,
		 "mroced %s, datapath %s: %jd QPs, %zu shown, %.1f MiB of memory",
		 text_of(report, "version"), text_of(report, "datapath"), number_of(in_use, "qps"),
		 json_array_size(json_object_get(report, "qps")),
		 (double)number_of(in_use, "memory_bytes") / MIB);
	return line;
}

struct line table_totals(const json_t *report, const json_t *earlier)
{
	struct row device = {.qp = json_object_get(report, "counters"),
			     .earlier = json_object_get(earlier, "counters"),
			     .seconds = seconds_between(earlier, report)};
	struct line line;

	snprintf(line.text, LINE_BYTES,
		 "all QPs: TX b/s %s, RX b/s %s, marks/s %s, retransmissions/s %s",
		 abbreviate(8 * per_second(&device, "tx_bytes")).text,
		 abbreviate(8 * per_second(&device, "rx_bytes")).text,
		 abbreviate(per_second(&device, "tx_ce_marked") +
			    per_second(&device, "rx_ce_marked"))
			 .text,
		 abbreviate(per_second(&device, "retransmits")).text);
	return line;
}
