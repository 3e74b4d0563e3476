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
extern const struct table response_rows;
extern const struct table request_rows;
extern const struct table invalidate_rows;
extern const struct table scatter_rows;
extern const struct table order_rows;
extern const struct table srq_rows;
extern const struct table hint_rows;
extern const struct table ordinary_rows;
extern const struct table remapped_rows;
extern const struct table vlan_rows;

#define MTU 1024
#define IMMEDIATE 0xfeedface
#define WRONG_KEY .key = UNKNOWN_KEY

#define NO_ACCESS FAILS(STATUS_ACCESS, MRC_FAULT_REMOTE_ACCESS)
#define INVALID FAILS(STATUS_INVALID, MRC_FAULT_INVALID_REQUEST)
#define TOO_LONG FAILS(STATUS_INVALID, MRC_FAULT_TOO_LONG)
#define BAD_RECEIVE FAILS(STATUS_OPERATIONAL, MRC_FAULT_RECEIVE_ACCESS)
#define FORBIDDEN FAILS(STATUS_INVALID, MRC_FAULT_FORBIDDEN)
#define FIRST_IS_REFUSED REFUSED, BRNR(-1, 0, -1, 0, 1)
#define FIRST_IS_STARVED STARVED, BRNR(-1, 0, -1, 0, 1)
