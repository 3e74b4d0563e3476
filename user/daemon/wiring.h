/* Which local port is paired with which of a peer's (§7.5.2), from what the routes say. No I/O. */
#pragma once

#include "core/ports.h"

enum wiring {
	WIRING_AUTO,   /* full among ports that share a subnet, and otherwise planes */
	WIRING_PLANES, /* each port with one other */
	WIRING_FULL,   /* each port with every one that it has a route to */
};

enum reach_kind {
	REACH_NONE,
	REACH_UNKNOWN, /* the local port is down, and so has no routes */
	REACH_ROUTED,
	REACH_DIRECT,
};

struct reach {
	uint8_t kind;	       /* enum reach_kind */
	uint8_t prefix_length; /* of the route */
};

struct wire {
	uint8_t local;
	uint8_t remote;
};

struct wiring_survey {
	struct reach reach[MRC_MAX_PORTS][MRC_MAX_PORTS]; /* by local port, and then remote */
	struct wire first;				  /* which is known to be joined */
	/* Ports share an address, or have link-local ones, so a subnet says nothing of the wiring.
	 */
	bool is_ambiguous;
};

const char *wiring_name(enum wiring wiring);
int wiring_parse(const char *name, enum wiring *wiring);

/*
 * Returns how many pairs there are. They start with `first`, neighbours differ in both ports where
 * that can be, and the ports take turns.
 */
uint32_t wiring_plan(enum wiring wiring, const struct wiring_survey *survey,
		     struct wire wires[MAX_PORT_PAIRS]);
