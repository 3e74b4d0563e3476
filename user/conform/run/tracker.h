/* The runner's end of a QP as a receiver: what it has, and the acknowledgment that says so. */
#pragma once

#include "conform/run/run.h"

enum receipt {
	RECEIPT_NONE,
	RECEIPT_DELIVERED,
	RECEIPT_REFUSED,
};

/* Returns whether the packet's FSN was new. The first receipt of an FSN stands. */
bool tracker_record(struct connection *connection, const json_t *packet, enum receipt receipt);

/* Puts the state of a recorded packet's flow and tag into an acknowledgment's fields. */
void tracker_report(const struct connection *connection, const json_t *packet, json_t *fields);
