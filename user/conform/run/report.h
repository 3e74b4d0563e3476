/* Cases and their outcomes, as a table, JSON and JUnit XML. */
#pragma once

#include "conform/run/run.h"

struct results {
	struct outcome *outcomes;
	size_t count;
	uint64_t duration;
};

size_t results_count(const struct results *results, enum verdict verdict);

void report_list(const struct results *results, json_t *parameters, bool json);
void report_row(const struct outcome *outcome);
/* The failures in full, and the counts. */
void report_ending(const struct results *results);
void report_json(const struct results *results);
void report_junit(const struct results *results, FILE *file);
