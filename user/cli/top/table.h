/* What mroce top shows: the difference between two reports, as lines of text. */
#pragma once

#include <jansson.h>

#include "base/util.h"

#define LINE_BYTES 512

enum column {
	COLUMN_QP,
	COLUMN_FLOW,
	COLUMN_SOURCE_PORT,
	COLUMN_PID,
	COLUMN_USER,
	COLUMN_STATE,
	COLUMN_FLOWS,
	COLUMN_TX,
	COLUMN_RX,
	COLUMN_WINDOW,
	COLUMN_FLIGHT,
	COLUMN_RTT,
	COLUMN_MARKS,
	COLUMN_RESENT,
	COLUMN_INTERFACE,
	COLUMN_PEER,
	COLUMN_PROCESS,
	COLUMN_COUNT,
};

enum order {
	ORDER_RATE,
	ORDER_WINDOW,
	ORDER_RTT,
	ORDER_MARKS,
	ORDER_RESENT,
	ORDER_AGE,
	ORDERS,
};

/* A QP, or one of its flows. It points into the reports. */
struct row {
	const json_t *qp;
	const json_t *earlier; /* the same QP or flow in the earlier report, or NULL */
	const json_t *flow;    /* or NULL */
	double seconds;	       /* between the two; zero if that is not known */
	double key;	       /* that it is sorted by */
	size_t place;	       /* in the report */
};

struct table {
	struct row *rows;
	size_t count;
	bool is_of_flows;
	int peer_width;
};

struct line {
	char text[LINE_BYTES];
};

extern const char *const order_names[ORDERS];

/* `earlier` may be NULL. Both leave the table empty if there is no memory. Free its `rows`. */
struct table table_of_qps(const json_t *report, const json_t *earlier, enum order order);
struct table table_of_flows(const struct row *qp, enum order order);

/* Columns that matter less are left out until the rest fit in `width`. */
struct line table_heading(const struct table *table, int width);
struct line table_line(const struct table *table, const struct row *row, int width);

/* The two lines about the whole device. */
struct line table_title(const json_t *report);
struct line table_totals(const json_t *report, const json_t *earlier);
