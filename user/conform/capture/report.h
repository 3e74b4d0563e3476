/* What `mroce conform capture` prints. */
#pragma once

#include "conform/capture/checker.h"

void capture_print_rules(bool as_json);
/* Puts the failures in the order of their frames. */
void capture_print_report(struct checker *checker, bool as_json);
