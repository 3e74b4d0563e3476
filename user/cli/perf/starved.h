/*
 * --starved-tag: a second tag on the first QP. The client fills its queue with Sends before the
 * run, and the server posts no receive for them until after it.
 */
#pragma once

#include "cli/perf/endpoint.h"

struct starved {
	struct plan plan; /* of the tag's own Sends */
	struct endpoint *endpoint;
	struct region region;
	struct mroce_cq *cq;
	struct mroce_tag *tag;
};

/* For both ends, once the endpoint is equipped. */
int starved_open(struct starved *starved, struct endpoint *endpoint, const struct plan *plan);

/* Before the endpoint is closed. Accepts one that is all zero. */
void starved_close(struct starved *starved);

/* The client's steps: before the run, after it, and after starved_feed() at the server. */
int starved_fill(struct starved *starved);
int starved_check_waiting(struct starved *starved);
int starved_await_sends(struct starved *starved);

/* Receives every Send, and times the first few. */
int starved_feed(struct starved *starved, struct resume_times *times);
