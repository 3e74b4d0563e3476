/* Requests that name a host, which may have several addresses. */
#pragma once

#include "lib/context.h"

struct host_call {
	struct mrc_request *request;
	struct mrc_address *address; /* in the request */
	int (*attempt)(struct mroce_context *context, struct mrc_request *request,
		       struct mrc_response *response);
	/* Whether a failure stands, so that no further address is tried. */
	bool (*is_final)(int error, const struct mrc_response *response);
};

/* Tries each address in turn, and returns the last result. */
int host_call(struct mroce_context *context, const char *host, const struct host_call *call,
	      struct mrc_response *response);

/* An `is_final` that passes over only the addresses that are unreachable. */
bool host_has_route(int error, const struct mrc_response *response);
