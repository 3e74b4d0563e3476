#pragma once

#include "abi/control.h"
#include "abi/tap.h"
#include "base/util.h"

struct capture_choices {
	struct mrc_capture_request request;
	const char *path; /* "-" for standard output */
	const char *interface;
	const char *peer;
	uint64_t count;	   /* or zero */
	uint64_t duration; /* or zero */
	bool wants_help;
};

extern const char capture_help[];

int capture_parse_options(struct capture_choices *options, int argc, char **argv);

/* Completes the request's filter, and fails if it names what the daemon does not have. */
int capture_resolve_options(struct capture_choices *options);
