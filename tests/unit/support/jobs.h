/*
 * The applications at both ends. Every completion is checked as it comes: for its order, its fields
 * and the bytes in memory. A buffer that both ends have finished with is wiped, as if it were
 * reused, so a late write to it shows.
 */
#pragma once

#include "host.h"

#define MAX_JOBS (1 << 17)
#define JOB_IMMEDIATE 0xa1b2c3d4u /* plus the job's id */
#define JOB_ADDEND 5		  /* what either atomic adds to its word */

/* Statuses, as lists of them are written. */
#define OK MROCE_STATUS_SUCCESS
#define FLUSHED MROCE_STATUS_FLUSHED
#define COMPLETE_FLUSHED MROCE_STATUS_COMPLETE_FLUSHED
#define NONE UINT8_MAX /* no completion, or none yet */

/* A message. Its place in the list is the id of its work request and of its receive. */
struct job {
	enum mroce_opcode opcode;
	uint32_t length;
	uint8_t tag;
	uint8_t flags;		 /* enum mrc_work_flag */
	uint8_t receive_flags;	 /* the same */
	bool lacks_receive;	 /* until the test posts it */
	uint32_t receive_length; /* zero for one that is long enough */
	uint32_t remote_skew;	 /* added to the remote address */
	/* Zero stands for HOST_KEY. */
	uint32_t local_key;
	uint32_t remote_key;
	uint32_t receive_key;

	/* Not for the test to set. */
	uint32_t offset; /* in an area of either host */
	bool has_receive;
	bool is_wiped;
};

struct jobs {
	struct host *requester;
	struct host *responder;
	uint32_t posted;
	uint32_t sent;	   /* completions of requests */
	uint32_t received; /* and of receives */
	uint32_t checked;  /* jobs whose memory jobs_expect_tidy() has taken back */
	uint32_t next_receive;
	uint32_t next_offset;
	uint32_t highest_offset;
	/* For each tag, the job after the latest one to complete. */
	uint32_t sent_before[HOST_TAGS];
	uint32_t received_before[HOST_TAGS];
	uint8_t statuses[MAX_JOBS];
	uint8_t receive_statuses[MAX_JOBS];
	struct job list[MAX_JOBS];
};

/* Posts the request, and its receive unless it is to lack that. Returns its id. */
uint32_t jobs_post(struct jobs *jobs, struct job job);

void jobs_post_receive(struct jobs *jobs, uint32_t id);

/* Posts receives for up to `count` of the jobs that lack one. */
void jobs_post_receives(struct jobs *jobs, uint32_t count);

/* Takes the completions at both ends. */
void jobs_poll(struct jobs *jobs);

/* Where the job's bytes go. */
uint8_t *jobs_destination(const struct jobs *jobs, uint32_t id);

bool jobs_has_landed(const struct jobs *jobs, uint32_t id);
bool jobs_is_untouched(const struct jobs *jobs, uint32_t id);

/* How often an atomic has been executed. */
uint64_t jobs_executions(const struct jobs *jobs, uint32_t id);

/* No byte was written outside a job, without its key or after it was done. Frees all buffers. */
void jobs_expect_tidy(struct jobs *jobs);

/* That too, and every request is complete, the first `count` with success at both ends. */
void jobs_expect_success(struct jobs *jobs, uint32_t count);

/* The jobs before `id` succeeded, it failed with `status`, and the rest were flushed. */
void jobs_expect_failure(struct jobs *jobs, uint32_t id, enum mroce_status status);

#define assert_statuses(jobs, array, ...)                                        \
	do {                                                                     \
		const uint8_t expected_[] = {__VA_ARGS__};                       \
		assert_int_equal((jobs).posted, sizeof(expected_));              \
		assert_memory_equal((jobs).array, expected_, sizeof(expected_)); \
	} while (0)

/* Each takes a status for every job. */
#define assert_requests(jobs, ...) assert_statuses(jobs, statuses, __VA_ARGS__)
#define assert_receives(jobs, ...) assert_statuses(jobs, receive_statuses, __VA_ARGS__)
