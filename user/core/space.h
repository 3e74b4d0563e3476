/*
 * A client's ordinary memory. Reaching it takes system calls, which can block, so the core only
 * lists copies; the owner carries them out in batches, with no lock held.
 *
 * One batch runs at a time. Its jobs are judged when it begins and again when it finishes, and only
 * then acknowledged. So while none is running, no byte is on its way to a buffer.
 */
#pragma once

#include "core/endpoint.h"

#define SPACE_MAX_COPIES (2 * MAX_BURST * MRC_MAX_SEGMENTS)
#define SPACE_BUCKETS 127

enum copy_kind {
	COPY_FROM_CLIENT,
	COPY_TO_CLIENT,
	/* For these two, `bytes` is a struct atomic_operands. */
	COPY_FETCH_ADD,
	COPY_COMPARE_SWAP,
};

struct atomic_operands {
	uint64_t operand;
	uint64_t compare;
	uint64_t original; /* the owner sets it */
};

struct copy {
	uint64_t address;
	uint8_t *bytes;
	uint32_t length;
	uint8_t kind;	 /* enum copy_kind */
	bool has_failed; /* the owner sets it */
};

STAILQ_HEAD(space_jobs, space_job);
SLIST_HEAD(space_bucket, space_job);

struct space {
	TAILQ_ENTRY(space) busy_link;
	struct device *device;
	LIST_HEAD(, endpoint) endpoints;
	struct space_jobs waiting;
	struct space_jobs running;
	struct space_bucket frames[SPACE_BUCKETS]; /* of the batch that is beginning, by FSN */
	size_t waiting_bytes;
	bool is_listed; /* among the device's busy spaces */
	bool is_running;
	bool is_paused;
	bool is_awaited; /* by an endpoint */
	uint32_t copy_count;
	struct copy copies[SPACE_MAX_COPIES];
};

void space_init(struct space *space, struct device *device);

/* After its endpoints are removed, and its batch has finished or is abandoned. */
void space_free(struct space *space);

/* Starts the next batch of any space, and returns that space or NULL. It may have no copies. */
struct space *space_begin_next(struct device *device);

/* After the copies are done. An owner that abandons the batch calls space_free() instead. */
void space_finish(struct space *space);

/* While it is paused no batch begins. */
void space_pause(struct space *space, bool is_paused);

/* For the core's own files. Each job that cannot be queued is lost like a packet. */

void space_add_frame(struct endpoint *endpoint, const uint8_t *frame, uint32_t length);
bool space_add_burst(struct endpoint *endpoint, const struct burst *burst);
bool space_add_atomic(struct tag *tag);

/* Drops the endpoint's waiting jobs. */
void space_forget(struct endpoint *endpoint);
