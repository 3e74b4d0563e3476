/* The tables. Their expected values come from the sections of the specification that they cite. */
#pragma once

#include "../rig/row.h"

extern const struct table classify_rows;
extern const struct table validate_rows;
extern const struct table write_rows;
extern const struct table send_rows;
extern const struct table place_rows;
extern const struct table nak_rows;
extern const struct table flow_rows;
extern const struct table rnr_rows;
extern const struct table completion_rows;
extern const struct table handover_rows;
extern const struct table ack_rows;

#define MTU 1024
#define IMMEDIATE 0xfeedface
