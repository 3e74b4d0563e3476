/* Requests that fail, and what both ends then see. */
#pragma once

#include "fixture.h"

#define LENGTH (2 * MTU + 100)
/* Where the requests before and after the bad one go. The bad one stays below both. */
#define EARLIER (REGION_BYTES / 2)
#define LATER (EARLIER + LENGTH)

/* For an end that may meet the error itself, or first hear that the other has. */
#define EITHER_FAILURE ((enum mroce_event_type)0)

/* Registers a part of the server's region again, away from its start. */
struct mroce_mr *new_window(size_t length, uint64_t access);

struct mroce_send_request aimed_at(struct mroce_send_request request, const struct mroce_mr *mr,
				   int64_t offset);

void expect_failure(const struct end *end, enum mroce_event_type type);

/* Posts `bad` between two good Writes. */
void fails_with(struct mroce_send_request bad, enum mroce_status status,
		enum mroce_event_type server_event);

/* The same, and `bad` neither writes to the server's region nor uses a receive. */
void is_refused(struct mroce_send_request bad, enum mroce_status status,
		enum mroce_event_type server_event);

/* With a NAK for its key, range or rights. */
void is_refused_by_server(struct mroce_send_request bad);
