/*
 * The applications at both ends. Every completion is checked as it comes: for its order, its fields
 * and the bytes in memory. A buffer that both ends have finished with is wiped, as if it were
 * reused, so a late write to it shows.
 */
#pragma once

#include "abi/send_queue.h"
#include "host.h"
#include "mroce/mroce.h"

#define MAX_JOBS (1 << 17)

enum flaw {
	FLAW_NONE,
	FLAW_REMOTE_KEY,    /* of a Write */
	FLAW_SHORT_RECEIVE, /* for a Send */
	FLAW_RECEIVE_KEY,   /* for a Send */
};

/* A message. Its place in the list is the id of its work request and of its receive. */
struct job {
	enum mroce_opcode opcode;
	enum flaw flaw;
	uint32_t length;
	uint32_t offset; /* in the responder's memory */
	enum mroce_status status;
};

struct jobs {
	struct host *responder;
	/* Each of these counts jobs from the first; one that takes no receive is stepped over. */
	uint32_t posted;
	uint32_t receives_posted;
	uint32_t sent;
	uint32_t received;
	uint32_t wiped;
	uint32_t next_offset;
	uint32_t highest_offset;
	struct job list[MAX_JOBS];
};

/* Returns the work request for a new job. */
struct mrc_send_entry jobs_add(struct jobs *jobs, enum mroce_opcode opcode, uint32_t length,
			       enum flaw flaw);

/* Writes a job's bytes from `offset` on, which is a multiple of eight. None of them is zero. */
void jobs_fill(uint8_t *bytes, uint64_t id, uint32_t offset, uint32_t length);

/* Posts receives for up to `count` of the jobs that lack one. */
void jobs_post_receives(struct jobs *jobs, uint32_t count);

void jobs_on_sent(struct jobs *jobs, const struct mrc_completion_entry *completion);

/* Takes the responder's completions. */
void jobs_poll(struct jobs *jobs);

/* The first `count` jobs succeeded at both ends, and no byte outside the others was written. */
void jobs_expect_success(struct jobs *jobs, uint32_t count);

/* The jobs before `id` succeeded, it failed with `status`, and the rest were flushed. */
void jobs_expect_failure(struct jobs *jobs, uint32_t id, enum mroce_status status);
